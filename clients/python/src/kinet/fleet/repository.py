"""How a job names its repository: a URL or a path, and optionally `#BRANCH`."""

import os
import re
from dataclasses import dataclass

from .job import FleetError

PROTOCOLS = ("https", "http", "ssh", "git", "file")


@dataclass(frozen=True)
class Repository:
    location: str
    branch: str | None

    @classmethod
    def parse(cls, text: str) -> "Repository":
        location, _, branch = text.partition("#")
        scheme, is_url, rest = location.partition("://")
        login = rest.partition("/")[0].rpartition("@")[0]
        if is_url and ("?" in rest or ":" in login or (login and scheme != "ssh")):
            raise FleetError(
                "A repository's URL holds a login or a query, which would stay in Temporal's history. "
                "Remove it, and give the workers a git credential helper or an SSH key."
            )
        is_option = any(part.startswith("-") for part in (location, branch, rest))
        is_helper = re.match(r"[\w+.-]+::", location) or (is_url and scheme not in PROTOCOLS)
        if not location or not text.isprintable() or is_option or is_helper:
            raise FleetError(f"{text!r} is no repository. Give a path, or a URL for one of {', '.join(PROTOCOLS)}.")
        return cls(location, branch or None)

    def absolute(self) -> "Repository":
        """A worker has another working directory."""
        is_path = ":" not in self.location.partition("/")[0]
        return Repository(os.path.abspath(self.location), self.branch) if is_path else self

    def short_name(self) -> str:
        """Its last word, fit to be part of a file's name."""
        last = re.split("[/:]", self.location.rstrip("/").removesuffix(".git").rstrip("/"))[-1]
        return re.sub(r"[^A-Za-z0-9._-]", "_", last)[:60]

    def __str__(self) -> str:
        return self.location + (f"#{self.branch}" if self.branch else "")

"""A fresh clone for one attempt, and the patch of what was done to it."""

import asyncio
import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

from .repository import PROTOCOLS, Repository

# Files are checked out and read back byte for byte, whatever a .gitattributes says.
VERBATIM = "* -text -filter -ident -working-tree-encoding !eol !diff\n"
WITHOUT_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "HOME": os.devnull}


class GitError(Exception):
    """Git failed, and its own words say why."""


class Checkout:
    """The agent gets `tree`. The patch is made with a copy of `.git` that was put aside before the agent ran."""

    def __init__(self, folder: Path, repository: Repository) -> None:
        self.tree = folder / "work" / repository.short_name().strip(".").ljust(1, "_")
        self.base = ""
        self._repository = repository
        self._pristine = folder / "pristine.git"
        self._folder = folder

    async def clone(self, depth: int) -> None:
        options = ["--quiet", "--no-checkout", "--no-local", "--template="]
        options += [f"--depth={depth}"] if depth else []
        options += [f"--branch={self._repository.branch}"] if self._repository.branch else []
        # Only this step has the worker's own config, for its credentials.
        env = {**os.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_ALLOW_PROTOCOL": ":".join(PROTOCOLS)}
        await _git(["clone", *options, "--", self._repository.location, str(self.tree)], self._folder, env)
        own = self.tree / ".git"
        (own / "info").mkdir(exist_ok=True)
        (own / "info/attributes").write_text(VERBATIM)
        self.base = (await self._git("rev-parse", "--revs-only", "HEAD", GIT_DIR=str(own))).decode().strip()
        if not self.base:
            raise GitError("The repository has no commit on its default branch. Name a branch as URL#BRANCH.")
        await self._git("reset", "--quiet", "--hard", GIT_DIR=str(own))
        await asyncio.to_thread(shutil.copytree, own, self._pristine)

    async def patch(self) -> tuple[bytes, int]:
        """All that differs from `base`, committed or not, and in how many files."""
        if self.tree.is_symlink() or not self.tree.is_dir():
            raise GitError("The agent removed or replaced its clone, so there is no patch.")
        tracked = await self._tracked_by_the_agent()
        await asyncio.to_thread(_remove_git_folders, self.tree)
        await self._git("add", "--all")
        # The agent may have committed files that are ignored.
        ignored = await self._git("ls-files", "-z", "--others", "--ignored", "--exclude-standard")
        if forced := tracked.intersection(ignored.split(b"\0")[:-1]):
            await self._git("update-index", "--add", "-z", "--stdin", stdin=b"\0".join(forced) + b"\0")
        names = await self._git("diff-index", "--cached", "--name-only", "-z", self.base)
        return await self._git("diff-index", "--cached", "--patch", "--binary", self.base), names.count(b"\0")

    async def _tracked_by_the_agent(self) -> set[bytes]:
        index = self.tree / ".git/index"
        if not index.is_file():
            return set()
        return set((await self._git("ls-files", "-z", GIT_INDEX_FILE=str(index))).split(b"\0"))

    async def _git(self, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes:
        where = {"GIT_DIR": str(self._pristine), "GIT_WORK_TREE": str(self.tree)}
        env = {"PATH": os.environ.get("PATH", os.defpath), **WITHOUT_CONFIG, **where, **variables}
        return await _git(list(arguments), self.tree, env, stdin)


def _remove_git_folders(tree: Path) -> None:
    """Git would leave out the files of a nested repository, and would run a submodule's config to see its state."""
    for folder, folders, files in os.walk(tree):
        for name in [name for name in folders + files if name.lower() == ".git"]:
            path = Path(folder, name)
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()


async def _git(arguments: list[str], cwd: Path, env: dict[str, str], stdin: bytes = b"") -> bytes:
    # In a session of its own, ssh has no terminal to ask on, and a cancel can end git's helpers too.
    git = await asyncio.create_subprocess_exec(
        "git", *arguments, cwd=cwd, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE, start_new_session=True
    )
    try:
        output, errors = await git.communicate(stdin)
    except BaseException:
        with suppress(ProcessLookupError):
            os.killpg(git.pid, signal.SIGKILL)
        await git.wait()
        raise
    if git.returncode:
        raise GitError(f"git {arguments[0]} failed: {errors.decode(errors='replace').strip()[-2000:]}")
    return output

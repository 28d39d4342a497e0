"""Puts the binary that KINET_BINARY names into the wheel, as the command `kinet`."""

import os
import re
import sysconfig
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleBinary(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        binary = os.environ.get("KINET_BINARY", "")
        if not (os.path.isabs(binary) and os.path.isfile(binary) and os.access(binary, os.X_OK)):
            raise SystemExit(f"Set KINET_BINARY to the absolute path of the kinet executable. It is {binary!r}.")
        platform = os.environ.get("KINET_WHEEL_PLATFORM") or re.sub(r"[-.]", "_", sysconfig.get_platform())
        if not re.fullmatch(r"\w+", platform):
            raise SystemExit(f"KINET_WHEEL_PLATFORM is {platform!r}. Give one tag, such as manylinux_2_28_x86_64.")
        build_data["tag"] = f"py3-none-{platform}"
        build_data["pure_python"] = False
        build_data["shared_scripts"] = {binary: "kinet"}

"""Where the kinet executable is."""

import os

from .errors import NotInstalledError


def find_binary() -> str:
    """The path in KINET_BINARY, or else that of the executable which came with this package."""
    if chosen := os.environ.get("KINET_BINARY"):
        if not (os.path.isfile(chosen) and os.access(chosen, os.X_OK)):
            raise NotInstalledError(f"KINET_BINARY is {chosen!r}, which is no executable. Correct it or unset it.")
        return os.path.abspath(chosen)
    packages = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    # Where `pip install --target` puts a command, and where every other kind of install does.
    for folder in ("bin", "../../../bin"):
        path = os.path.normpath(os.path.join(packages, folder, "kinet"))
        if os.path.isfile(path):
            return path
    raise NotInstalledError("This install of kinet has no executable. Install the wheel, or set KINET_BINARY to one.")

"""Points get published, so the user's home folder is not spelled out in them."""

import os
from pathlib import Path


def public_path(path: Path) -> str:
    """A path with ~ for the home folder."""
    home = str(Path.home()).rstrip(os.sep)
    if home and path.is_relative_to(home):
        return "~" + str(path).removeprefix(home)
    return str(path)


def public_text(text: str) -> str:
    """A message or a log with ~ for the home folder, and with nothing that JSON cannot hold."""
    home = str(Path.home()).rstrip(os.sep)
    if home:
        text = text.replace(home + os.sep, "~/")
    return text.encode(errors="replace").decode()

"""Where a team keeps its results: a branch of a git repository, a folder, or a store that fsspec reaches."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ckflow.share.remotes.base import Content, Fetched, Remote, RemoteError
from ckflow.share.remotes.folder import FolderRemote
from ckflow.util.workspace import cache_folder

__all__ = ["Content", "Fetched", "Remote", "RemoteError", "open_remote"]


@contextlib.contextmanager
def open_remote(text: str, *, folder: Path | None = None, may_create: bool = False) -> Iterator[Remote]:
    """The remote that a user named, for as long as the block lasts.

    `folder` is where the text was written: a relative path starts there, and a name such as origin is its checkout's.
    It is the current folder unless given. `may_create` is for a push, which may start a folder that is not there yet.
    A branch or a bucket's folder that is not there yet is an empty remote, with a warning.
    """
    folder = folder or Path.cwd()
    scratches = cache_folder() / "remotes"
    scratches.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratches) as scratch:
        yield FolderRemote(folder / Path(text).expanduser(), Path(scratch), may_create=may_create)

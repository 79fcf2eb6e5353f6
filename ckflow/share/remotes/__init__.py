"""Where a team keeps its results: a branch of a git repository, a folder, or a store that fsspec reaches."""

import contextlib
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from ckflow.share.remotes.address import GitAddress, StoreAddress, read_address, without_login
from ckflow.share.remotes.base import Content, Fetched, Remote, RemoteError
from ckflow.share.remotes.folder import FolderRemote
from ckflow.share.remotes.git_branch import GitRemote
from ckflow.share.remotes.store import StoreRemote
from ckflow.util.workspace import cache_folder

__all__ = ["Content", "Fetched", "Remote", "RemoteError", "open_remote", "without_login"]

_ABANDONED_AFTER_S = 24 * 3600


@contextlib.contextmanager
def open_remote(text: str, *, folder: Path | None = None, may_create: bool = False) -> Iterator[Remote]:
    """The remote that a user named, for as long as the block lasts.

    `folder` is where the text was written: a relative path starts there, and a name such as origin is its checkout's.
    It is the current folder unless given. `may_create` is for a push, which may start a folder that is not there yet.
    A branch or a bucket's folder that is not there yet is an empty remote, with a warning.
    """
    folder = (folder or Path.cwd()).absolute()
    address = read_address(text, folder)
    with tempfile.TemporaryDirectory(dir=_scratch_parent()) as scratch:
        if isinstance(address, GitAddress):
            yield GitRemote(address, folder, Path(scratch))
        elif isinstance(address, StoreAddress):
            yield StoreRemote(address.url, Path(scratch))
        else:
            yield FolderRemote(address, Path(scratch), may_create=may_create)


def _scratch_parent() -> Path:
    """Where each open remote has a folder of its own. Those that killed commands left are cleared away."""
    parent = cache_folder() / "remotes"
    parent.mkdir(parents=True, exist_ok=True)
    for scratch in parent.iterdir():
        with contextlib.suppress(OSError):  # its own command, or another, may be deleting it
            if time.time() - scratch.stat().st_mtime > _ABANDONED_AFTER_S:
                shutil.rmtree(scratch)
    return parent

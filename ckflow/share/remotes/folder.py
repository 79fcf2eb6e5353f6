"""A remote in a folder of this machine, which may be a network share that several users write to."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from shlex import quote

from ckflow.share.remotes.base import MISSING, NOT_A_FILE, Content, Remote, RemoteError, too_large
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.files import rename_unless_there
from ckflow.util.notices import log
from ckflow.util.progress import step

#: What FAT, some SMB shares and some FUSE file systems answer when asked for a hard link or a file's mode.
_UNSUPPORTED = (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS)


class FolderRemote(Remote):
    """Files in a folder. fsspec's own local files are not written whole, and are read through links."""

    def __init__(self, root: Path, scratch: Path, *, may_create: bool) -> None:
        super().__init__(str(root), scratch)
        self._root = Path(os.path.realpath(root))  # which, unlike `resolve`, takes a loop of links
        try:
            is_folder = stat.S_ISDIR(root.stat().st_mode)
        except FileNotFoundError:
            self._check_may_start(root, may_create)
            return
        except OSError as error:
            raise RemoteError(f"cannot reach {root}: {error.strerror}.", "Check the path and your access.") from None
        if not is_folder:
            raise InputError(f"{root} is a file, so it cannot be a remote.", "To read an archive, use ckflow import.")

    def _check_may_start(self, root: Path, may_create: bool) -> None:
        """A missing folder is more often a typing mistake, or a share that is not mounted, than a new remote."""
        beside = [path.name for path in root.parent.glob("*/")]
        hint = did_you_mean(root.name, beside)
        if not (may_create and root.parent.is_dir()):
            fix = f"To start a new remote there: mkdir -p {quote(str(root))}"
            raise InputError(f"there is no folder {root}.{hint}", fix)
        log.warning("%s", f"there is no folder {root} yet, so this starts a new remote.{hint}")

    def _names(self, prefix: str) -> Iterator[str]:
        try:
            yield from self._walk("", prefix) if self._root.exists() else ()
        except OSError as error:
            raise RemoteError(
                f"cannot list {error.filename}: {error.strerror}.", "Ask its owner to let you read it."
            ) from None

    def _walk(self, folder: str, prefix: str) -> Iterator[str]:
        with os.scandir(self._root / folder) as entries:
            for entry in entries:
                name = folder + entry.name
                if entry.name.startswith("."):
                    continue
                if not entry.is_dir(follow_symlinks=False):
                    if prefix.startswith(f"{name}/"):
                        raise self._not_a_folder(self._root / name)
                    yield name
                elif name.startswith(prefix) or prefix.startswith(f"{name}/"):
                    yield from self._walk(f"{name}/", prefix)

    def _not_a_folder(self, path: Path) -> RemoteError:
        return RemoteError(f"{path} should be a folder, but is a link or a file.", "Move it out of the remote.")

    def _fetch(self, places: Mapping[str, Path], max_bytes: int) -> dict[str, str]:
        refused = {}
        with step(f"Reading {self.label}", len(places), "files") as progress:
            for name, place in places.items():
                if reason := _copy_plain_file(self._root / name, place, max_bytes):
                    refused[name] = reason
                progress.advance()
        return refused

    def _add(self, stages: Sequence[Mapping[str, Content]], message: str) -> list[str]:
        added = []
        try:
            self._root.mkdir(exist_ok=True)
            with step(f"Writing to {self.label}", sum(map(len, stages)), "files") as progress:
                for stage in stages:
                    for name, content in stage.items():
                        if self._write(self._root / name, content):
                            added.append(name)
                        progress.advance()
        except OSError as error:
            fix = "Once that is mended, push again."
            if isinstance(error, PermissionError):
                fix = f"Its owner can share it with a group: chgrp -R GROUP {quote(self.label)}, and chmod -R g+rwXs"
            raise RemoteError(f"cannot write to {self.label}: {error.strerror}.", fix) from None
        return added

    def _write(self, path: Path, content: Content) -> bool:
        """Write a file whole, unless its name is taken."""
        self._make_folders(path.parent)
        if os.path.lexists(path):
            return False
        partial = _partial_beside(path)
        try:
            with partial.open("xb") as file:
                if isinstance(content, bytes):
                    file.write(content)
                else:
                    with content.open("rb") as source:
                        shutil.copyfileobj(source, file)
                file.flush()
                os.fsync(file.fileno())  # a file that a power cut emptied would keep its name for ever
            self._share(partial, 0o644)
            return _rename_unless_taken(partial, path)
        finally:
            partial.unlink(missing_ok=True)

    def _make_folders(self, folder: Path) -> None:
        if folder == self._root:
            return
        self._make_folders(folder.parent)
        if not os.path.lexists(folder):
            # Another user must never meet it before it has its permissions.
            partial = _partial_beside(folder)
            partial.mkdir()
            try:
                self._share(partial, 0o3777)
                # A rename replaces an empty folder, which another push may be about to write in.
                (partial / ".keep").touch()
                rename_unless_there(partial, folder)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
        if folder.is_symlink() or not folder.is_dir():
            raise self._not_a_folder(folder)

    def _share(self, path: Path, bits: int) -> None:
        """Give something new the group and permissions of the remote's top folder, whatever this user's umask."""
        top, own = self._root.stat(), path.stat()
        mode = top.st_mode & bits
        if own.st_gid != top.st_gid:
            if top.st_gid in (os.getegid(), *os.getgroups()):
                os.chown(path, -1, top.st_gid)
            else:  # to the top folder, this user's group are others
                mode = (mode & 0o707) | (mode & 0o007) << 3
        if stat.S_IMODE(own.st_mode) != mode:
            try:
                path.chmod(mode)
            except OSError as error:
                if error.errno not in _UNSUPPORTED:  # such file systems have one mode for all their files
                    raise


def _partial_beside(path: Path) -> Path:
    return path.with_name(f".{secrets.token_hex(6)}.partial")


def _rename_unless_taken(partial: Path, path: Path) -> bool:
    try:
        path.hardlink_to(partial)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
        if os.path.lexists(path):
            return False
        partial.rename(path)
    return True


def _copy_plain_file(path: Path, place: Path, max_bytes: int) -> str:
    """Copy a file, or say why not. A link could lead to any file of this machine, and a pipe would never end."""
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode) or path.resolve() != path:
            return NOT_A_FILE
        if status.st_size > max_bytes:
            return too_large(max_bytes)
        source = os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
    except (FileNotFoundError, NotADirectoryError):
        return MISSING
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    with source, place.open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return ""

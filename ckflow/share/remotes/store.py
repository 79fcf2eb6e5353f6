"""A remote in a store that fsspec reaches, such as a bucket of S3."""

import contextlib
import posixpath
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from ckflow.share.remotes.address import without_login
from ckflow.share.remotes.base import MISSING, NOT_A_FILE, Content, Remote, RemoteError, too_large
from ckflow.util.errors import CkflowError, InputError, did_you_mean
from ckflow.util.notices import log, printable
from ckflow.util.progress import step

Result = TypeVar("Result")
_S3 = ("s3", "s3a")
#: Stores of objects. They have no real folders, and show an object only once all of it has arrived.
_OBJECT_STORES = (*_S3, "gs", "gcs", "az", "abfs")
_REQUESTS_AT_ONCE = 16
_PIECE_BYTES = 16 << 20
_S3_LOGIN = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, to a login that may do this."


class StoreRemote(Remote):
    """The files below a URL. The login and the server's address come from the store's own settings."""

    def __init__(self, url: str, scratch: Path) -> None:
        super().__init__(without_login(url).rstrip("/"), scratch)
        self._url = url
        self._protocol, _, rest = url.partition("://")
        self._has_objects = self._protocol in _OBJECT_STORES
        if self._has_objects and (not rest.partition("/")[0] or "//" in rest or {".", ".."} & set(rest.split("/"))):
            raise InputError(f"cannot read the URL {without_login(url)}", f"Write {self._protocol}://BUCKET/FOLDER.")
        if self._protocol in _S3 and without_login(url) != url:
            raise InputError(f"the URL of {self.label} cannot hold a login or a query.", _S3_LOGIN)
        #: What the listings so far said of each file.
        self._details: dict[str, dict[str, Any]] = {}
        with self._explained("reach"), step(f"Asking {self.label}"):
            self._store, root = _connect(url, self._protocol)
            self._root: str = root.rstrip("/")
            self._check_is_there()

    def _check_is_there(self) -> None:
        """Only the last part of the URL may be missing, or in a bucket all but the bucket."""
        with contextlib.suppress(FileNotFoundError):
            entries = self._store.ls(self._root or "/", detail=True)
            if any(entry["name"] == self._root and entry["type"] == "file" for entry in entries):
                raise InputError(f"{self.label} is a file, so it cannot be a remote.", "Name a folder.")
            return
        parent, name = posixpath.split(self._root)
        outer = self._root.partition("/")[0] if self._has_objects else parent
        beside = []
        try:
            with contextlib.suppress(PermissionError):  # a login may be kept to its own folder
                self._store.ls(outer or "/")
        except FileNotFoundError:
            kind = "bucket" if self._has_objects else "folder"
            raise RemoteError(f"there is no {kind} '{outer}' for {self.label}.", self._address_fix()) from None
        with contextlib.suppress(FileNotFoundError, PermissionError):
            beside = [posixpath.basename(path.rstrip("/")) for path in self._store.ls(parent or "/", detail=False)]
        log.warning(
            "%s", f"there is nothing at {self.label} yet. The first push starts it.{did_you_mean(name, beside)}"
        )

    def _address_fix(self) -> str:
        if self._protocol in _S3:
            return "Check the bucket's name and, for a server other than Amazon's, AWS_ENDPOINT_URL."
        return "Check the URL, and the store's settings for fsspec."

    @contextlib.contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except CkflowError:
            raise
        except Exception as error:  # each store's library has errors of its own
            said = printable(without_login(str(error) or type(error).__name__, self._url))[:500].rstrip(".")
            fix = self._address_fix()
            if isinstance(error, PermissionError) or "credentials" in said.lower() or "profile" in said:
                fix = _S3_LOGIN if self._protocol in _S3 else "Give the store a login that may do this."
            raise RemoteError(f"cannot {verb} {self.label}: {said}.", fix) from None

    def _path(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _names(self, prefix: str) -> Iterable[str]:
        folder, _, start = prefix.rpartition("/")
        top = self._path(folder).rstrip("/")
        found = {}
        with self._explained("list"), step(f"Listing {self.label}"):
            if self._protocol in _S3:
                found = self._store.find(top, prefix=start, detail=True)
            elif self._has_objects:
                found = self._store.find(top, detail=True)
            else:
                with contextlib.suppress(FileNotFoundError):
                    # `find` would pass over a folder that it cannot read.
                    for _, _, files in self._store.walk(top or "/", detail=True, on_error=_raise_unless_missing):
                        found.update({details["name"]: details for details in files.values()})
        # Some consoles make an empty object whose name ends in / to stand for a folder.
        files = {path.removeprefix(self._path("")): one for path, one in found.items() if not path.endswith("/")}
        self._details.update(files)
        return files

    def _each(self, title: str, work: Callable[[str], Result], names: Collection[str]) -> dict[str, Result]:
        """Do something for each name, many at once where the store's library allows it."""
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE if self._store.async_impl else 1)
        results = {}
        try:
            with step(f"{title} {self.label}", len(names), "files") as progress:
                for name, result in zip(names, pool.map(work, names), strict=True):
                    results[name] = result
                    progress.advance()
        finally:
            pool.shutdown(cancel_futures=True)
        return results

    def _fetch(self, places: Mapping[str, Path], max_bytes: int) -> dict[str, str]:
        with self._explained("read"):
            reasons = self._each("Reading", lambda name: self._copy(name, places[name], max_bytes), places)
        return {name: reason for name, reason in reasons.items() if reason}

    def _copy(self, name: str, place: Path, max_bytes: int) -> str:
        """Copy a file here, or say why not."""
        path = self._path(name)
        try:
            details = self._details.get(name) or self._store.info(path)
            size = details["size"]
            if details["type"] != "file" or details.get("islink"):
                return NOT_A_FILE
            if size > max_bytes:
                return too_large(max_bytes)
            with place.open("wb") as copy:
                for start in range(0, size, _PIECE_BYTES):
                    copy.write(self._store.cat_file(path, start=start, end=min(start + _PIECE_BYTES, size)))
        except FileNotFoundError:
            return MISSING
        return ""

    def _add(self, stages: Sequence[Mapping[str, Content]], message: str) -> list[str]:
        with self._explained("write to"):
            return [name for stage in stages for name in self._add_stage(stage)]

    def _add_stage(self, stage: Mapping[str, Content]) -> list[str]:
        written = self._each("Writing to", lambda name: self._write(name, stage[name]), stage)
        return [name for name, is_new in written.items() if is_new]

    def _write(self, name: str, content: Content) -> bool:
        """Write a file whole, unless its name is taken."""
        path = self._path(name)
        # Not every server heeds the request to create only.
        if name in self._details or self._store.isfile(path):
            return False
        if not self._has_objects:
            return self._write_and_rename(path, content)
        try:
            self._upload(path, content, mode="create")
        except OSError:
            # Servers differ in how they say that another push came first.
            if self._store.isfile(path):
                return False
            raise
        return True

    def _write_and_rename(self, path: str, content: Content) -> bool:
        folder = posixpath.dirname(path)
        partial = f"{folder}/.{secrets.token_hex(6)}.partial"
        self._store.makedirs(folder, exist_ok=True)
        self._upload(partial, content)
        if self._store.isfile(path):
            self._store.rm_file(partial)
            return False
        self._store.mv(partial, path)
        return True

    def _upload(self, path: str, content: Content, **options: str) -> None:
        if isinstance(content, bytes):
            self._store.pipe_file(path, content, **options)
        else:
            self._store.put_file(str(content), path, **options)


def _raise_unless_missing(error: Exception) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _connect(url: str, protocol: str) -> tuple[Any, str]:
    """fsspec's file system for a URL, and the URL's path in it."""
    try:
        import fsspec

        if protocol not in fsspec.available_protocols():
            hint = did_you_mean(protocol, [*fsspec.available_protocols(), "ssh", "https"])
            raise InputError(f"neither git nor fsspec knows URLs that start with {protocol}://.{hint}")
        # Others write at the same time, so an earlier listing says nothing.
        options = {"use_listings_cache": False} if protocol in _OBJECT_STORES else {}
        store, root = fsspec.url_to_fs(url, skip_instance_cache=True, **options)
    except ImportError as error:
        if protocol in _S3:
            raise RemoteError("a remote on S3 needs s3fs.", "Install it: pip install 'ckflow[s3]'") from None
        fix = f"Install fsspec, and the package that it names for {protocol}://."
        raise RemoteError(f"a remote at {protocol}:// needs a package that is missing: {error}", fix) from None
    return store, root

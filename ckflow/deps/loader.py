"""Which shared libraries a file loads. This is the one walk through them, in the dynamic loader's order."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from ckflow.deps.libraries import C_LIBRARY


class Loadable(Protocol):
    """A program or a library, on any machine."""

    @property
    def needed(self) -> Collection[str]: ...
    @property
    def search_folders(self) -> Sequence[str]: ...
    @property
    def is_rpath(self) -> bool: ...
    @property
    def is_driver(self) -> bool: ...


File = TypeVar("File", bound=Loadable)


@dataclass(frozen=True)
class Need(Generic[File]):
    """One file's need for a library."""

    user: File
    name: str
    #: None if it was not found. The C library is never looked for.
    library: File | None


def needs_of(
    files: Iterable[File],
    find: Callable[[File, str, Sequence[str]], File | None],
    folders_of: Callable[[File], Sequence[str]] = lambda file: file.search_folders,
) -> Iterator[Need[File]]:
    """All that some files need, directly or through each other. What a driver needs is the driver's own affair.

    `find` is asked once for each name, with its first user and the folders that the loader would search for that one.
    """
    found: dict[str, File | None] = {}
    waiting: deque[tuple[File, list[str]]] = deque((file, []) for file in files)
    while waiting:
        user, inherited = waiting.popleft()
        folders = list(folders_of(user))
        if user.is_rpath:  # unlike a RUNPATH, it also serves the libraries that it leads to
            folders = inherited = [*folders, *inherited]
        elif not user.search_folders:
            folders = inherited
        for name in user.needed:
            if name not in found:
                library = found[name] = None if C_LIBRARY.fullmatch(name) else find(user, name, folders)
                if library and not library.is_driver:
                    waiting.append((library, inherited))
            yield Need(user, name, found[name])

"""Noticing which of the host's files a program's hooks read, through Python's audit events."""

import contextlib
import functools
import importlib.util
import os
import site
import sys
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ckflow.reuse.inputs import hash_input
from ckflow.util.hashing import hash_of
from ckflow.util.workspace import BUNDLED

_watching = threading.local()


class HookReads:
    """The files that one hooks module has read. A module keeps what it has read, so all count for every point."""

    def __init__(self) -> None:
        self.digests: dict[Path, str] = {}
        #: Changes when the module must be loaded afresh.
        self.version = ""

    def forget_if_changed(self) -> None:
        """Start afresh if a file that was read has changed.

        In a process that lives on, such as a notebook's, a file may change between two sweeps.
        """
        now = {path: hash_input(path) for path in list(self.digests)}
        if now != self.digests:
            self.digests = {}
            self.version = hash_of(self.version, list(now.values()))

    @contextlib.contextmanager
    def watching(self, ignored: Iterable[Path | str]) -> Iterator[None]:
        """Note what this thread opens outside the `ignored` folders, which are accounted for in other ways."""
        skipped = (*_python_folders(), *(os.path.join(folder, "") for folder in ignored))  # noqa: PTH118
        outer = getattr(_watching, "opened", None)
        opened: dict[str, bool] = {}
        _watching.opened = opened
        try:
            yield
        finally:
            _watching.opened = outer
            for name, was_read in opened.items():
                path = _source_of(os.path.abspath(name))  # noqa: PTH100 - there may be 50,000 images
                if was_read and not f"{path}/".startswith(skipped) and path.isprintable() and Path(path).exists():
                    self.digests[Path(path)] = hash_input(Path(path))


@functools.cache
def reads_of_hooks(_path: Path, _source_hash: str) -> HookReads:
    """The `HookReads` of a hooks module, made once for each version of its source."""
    _listen()
    return HookReads()


def note_read(path: Path) -> None:
    """Count as read a file or folder that a hook hands on without opening it."""
    if (opened := getattr(_watching, "opened", None)) is not None:
        opened.setdefault(str(path), True)


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or (opened := getattr(_watching, "opened", None)) is None:
        return
    path, _, flags = arguments
    if isinstance(path, int):
        return
    if flags & (os.O_WRONLY | os.O_RDWR):
        opened[os.fsdecode(path)] = False
    elif os.path.isfile(path):  # noqa: PTH113
        opened.setdefault(os.fsdecode(path), True)


@functools.cache
def _python_folders() -> tuple[str, ...]:
    ours = [Path(__file__).parents[1], BUNDLED / "programs", BUNDLED / "packages"]
    folders = [Path(os.__file__).parent, *site.getsitepackages(), site.getusersitepackages(), *ours]
    return (*(f"{folder}/" for folder in folders), "/proc/", "/sys/", "/dev/")


def _source_of(path: str) -> str:
    if "/__pycache__/" in path:
        with contextlib.suppress(ValueError):
            return importlib.util.source_from_cache(path)
    return path

"""Noticing what a program's hooks read on the host, through Python's audit events."""

import contextlib
import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ckflow.loading.imports import STANDARD_LIBRARY, UserImports, site_folders, top_names
from ckflow.reuse.inputs import hash_input
from ckflow.schema.reads import ABSENT
from ckflow.util import hashing
from ckflow.util.hashing import hash_files, hash_of
from ckflow.util.workspace import BUNDLED

#: Ends the name of a folder of which only the names were read.
_LISTED = "*"
#: Ends the name of a link that was followed by hand, as `Path.resolve` does.
_FOLLOWED = "->"
#: Among a point's hook reads: the folder where ckflow was called, if a relative path started there.
CALLED_FROM = "$(pwd)"
_READS_A_LINK = "ckflow.readlink"
_STARTS_A_PROCESS = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.fork")
_OF_FILES = ("open", "os.listdir", "os.scandir", "sqlite3.connect", _READS_A_LINK)
_OWN_CODE = f"{Path(__file__).parents[1]}/"
_STANDARD_LIBRARY = (STANDARD_LIBRARY, "<frozen ")
_watching = threading.local()
#: Among what a point could not check.
HOOKS_START_PROCESSES = "the files that are read by the processes that its hooks start"


@dataclass(eq=False)
class _Call:
    """What one call of a hook has done so far."""

    #: What it first did with each path. Writing overrides the others.
    opened: dict[str, Literal["read", "missed", "written"]] = field(default_factory=dict)
    starts_processes: bool = False


#: The calls that are going on, in any thread.
_calls: list[_Call] = []


class HookReads:
    """The files that one hooks module has read. A module keeps what it has read, so they count for later points too."""

    def __init__(self) -> None:
        self.digests: dict[Path, str] = {}
        #: The inputs of all the configurations that it has been given. Each belongs to those that name or open it.
        self.inputs: set[Path] = set()
        #: All that it has read, in the ignored folders too.
        self.opened: set[str] = set()
        self.unchecked: list[str] = []
        #: The folder that its relative paths started from. Empty if it has used none.
        self.called_from = ""
        #: Changes when the module must be loaded afresh.
        self.version = ""
        #: What this version has imported. None until it is loaded.
        self.imports: UserImports | None = None

    def forget_if_changed(self) -> None:
        """Start afresh if a file that was read has changed.

        In a process that lives on, such as a notebook's, a file may change between two sweeps.
        """
        now = {path: hook_digest(path) for path in list(self.digests)}
        if now != self.digests or self.called_from not in ("", str(Path.cwd())):
            self.digests, self.imports, self.called_from = {}, None, ""
            self.version = hash_of(self.version, list(now.values()))

    @contextlib.contextmanager
    def watching(self, ignored: Iterable[Path | str], opened: set[Path]) -> Iterator[None]:
        """Note what this thread reads, and add it to `opened`. The `ignored` folders are accounted for elsewhere."""
        skipped = (*_python_folders(), *(os.path.join(folder, "") for folder in ignored))  # noqa: PTH118
        outer, call = getattr(_watching, "call", None), _Call()
        _watching.call = call
        _calls.append(call)
        try:
            yield
        finally:
            _calls.remove(call)
            _watching.call = outer
            used = call.opened.copy()
            for name, use in (dict.fromkeys(_hiding_modules(used), "missed") | used).items():
                path = _source_of(os.path.abspath(name))  # noqa: PTH100 - there may be 50,000 images
                if use == "read":
                    self.opened.add(path)
                if use == "written" or f"{path}/".startswith(skipped) or not path.isprintable():
                    continue
                digest = hook_digest(Path(path))
                if use == "missed" or digest != ABSENT:  # what was read and is gone was a temporary file
                    self.digests[Path(path)] = digest
                    opened.add(Path(path))
                    if not Path(name).is_absolute():
                        self.called_from = str(Path.cwd())
            if call.starts_processes:
                self.unchecked = [HOOKS_START_PROCESSES]


def _hiding_modules(used: Iterable[str]) -> Iterator[str]:
    """The files that Python would import in place of the modules among these, if they were there."""
    folders = [os.path.abspath(folder) for folder in sys.path]  # noqa: PTH100
    for path in map(_source_of, used):
        folder, name = os.path.split(path.removesuffix("/__init__.py").removesuffix(".py"))
        if path.endswith(".py") and folder in folders and not path.startswith(_python_folders()):
            for earlier in folders[: folders.index(folder)]:
                yield from (f"{earlier}/{name}.py", f"{earlier}/{name}/__init__.py")


def names_a_file(path: Path) -> bool:
    """False for a key of `HookReads.digests` that stands for a listing or a link."""
    return path.name not in (_LISTED, _FOLLOWED)


def hook_digest(path: Path) -> str:
    """The digest of a key of `HookReads.digests`, as it is now."""
    if path.name == _LISTED and os.path.isdir(path.parent):  # noqa: PTH112 - a name may be too long for Path
        return hash_of(sorted(map(ascii, os.listdir(path.parent))))  # noqa: PTH208
    if path.name == _FOLLOWED and path.parent.is_symlink():
        return hash_of(ascii(path.parent.readlink()))
    return hash_input(path)


def libraries_named_in(modules: Iterable[Path]) -> list[str]:
    """The top modules that some Python files may import from outside Python and ckflow.

    An import gives no audit event once ckflow itself, or other hooks, have made it. So the text says which count.
    """
    return sorted(top_names(modules) - {"", "ckflow", *sys.stdlib_module_names})


@functools.cache
def library_digest(name: str) -> str:
    """Empty for what is not in site-packages, since that is seen to be read. A process imports a library only once."""
    files = {}
    for folder in map(Path, site_folders()):
        for path in [*folder.glob(f"{name}.*"), *folder.glob(f"{name}/**/*")]:
            if path.parent.name != "__pycache__" and path.is_file():
                files[str(path.relative_to(folder))] = path
    return hash_files(files) if files else ""


@functools.cache
def reads_of_hooks(_path: Path, _source_hash: str) -> HookReads:
    """The `HookReads` of a hooks module, made once for each version of its source."""
    _listen()
    return HookReads()


def note_read(path: Path) -> None:
    """Count as read a file or folder that a hook hands on without opening it."""
    if call := getattr(_watching, "call", None):
        call.opened.setdefault(str(path), "read")


def hash_file(path: Path) -> str:
    """A short hash of a file's content. It counts as reading the file, even when the hash is remembered."""
    note_read(path)
    return hashing.hash_file(Path(path))


@functools.cache
def _listen() -> None:
    sys.addaudithook(_on_event)
    readlink = os.readlink

    @functools.wraps(readlink)
    def audited_readlink(path: Any, **options: Any) -> Any:  # Python has no event for this
        text = readlink(path, **options)
        if not options:
            sys.audit(_READS_A_LINK, path)
        return text

    os.readlink = audited_readlink


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if not _calls or event not in (*_OF_FILES, *_STARTS_A_PROCESS):
        return
    is_hooks_doing = _is_the_hooks_doing(3 if event == _READS_A_LINK else 2)
    if own := getattr(_watching, "call", None):
        _note(own, event, arguments, is_hooks_doing=is_hooks_doing)
    elif is_hooks_doing:  # in a thread that some hook has started
        for call in _calls.copy():
            _note(call, event, arguments, is_hooks_doing=True)


def _note(call: _Call, event: str, arguments: tuple[Any, ...], *, is_hooks_doing: bool) -> None:
    if event in _STARTS_A_PROCESS:
        call.starts_processes |= is_hooks_doing
    elif isinstance(arguments[0], int):
        return  # a descriptor, which was noted when it was opened
    elif event == "sqlite3.connect":
        path = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
        if os.path.isfile(path):  # noqa: PTH113
            call.opened.setdefault(path, "read")
    elif event == "open":
        path, _, flags = arguments
        exists = os.path.exists(path)  # noqa: PTH110
        if flags & (os.O_WRONLY | os.O_TRUNC) or (flags & os.O_CREAT and not exists):
            call.opened[os.fsdecode(path)] = "written"
        elif os.path.isfile(path):  # noqa: PTH113
            call.opened.setdefault(os.fsdecode(path), "read")
        elif not exists and is_hooks_doing:
            call.opened.setdefault(os.fsdecode(path), "missed")
    elif is_hooks_doing:
        ending = _FOLLOWED if event == _READS_A_LINK else _LISTED
        call.opened.setdefault(os.path.join(os.fsdecode(arguments[0] or "."), ending), "read")  # noqa: PTH118


def _is_the_hooks_doing(depth: int) -> bool:
    """False for an import, and for what ckflow does on a hook's behalf, which it accounts for itself.

    `depth` is the number of this module's own frames on the stack.
    """
    frame = sys._getframe(depth)
    while frame.f_back and frame.f_code.co_filename.startswith((*_STANDARD_LIBRARY, *site_folders())):
        if frame.f_code.co_filename.startswith(("<frozen importlib", _OWN_CODE)):
            return False
        frame = frame.f_back
    return not frame.f_code.co_filename.startswith(_OWN_CODE)


@functools.cache
def _python_folders() -> tuple[str, ...]:
    ours = (_OWN_CODE, f"{BUNDLED / 'programs'}/", f"{BUNDLED / 'packages'}/")
    return (STANDARD_LIBRARY, *site_folders(), *ours, "/proc/", "/sys/")


def _source_of(path: str) -> str:
    if "/__pycache__/" in path:
        with contextlib.suppress(ValueError):
            return importlib.util.source_from_cache(path)
    return path

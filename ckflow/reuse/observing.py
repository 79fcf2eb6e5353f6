"""From the files that an observed command used to a record of its reads, and from that to what has changed since."""

import fnmatch
import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from ckflow.board.inspection import FileState, Inspector
from ckflow.board.timing import Access, Observation
from ckflow.reuse.variables import recorded_values
from ckflow.schema.reads import ABSENT, Reads, name_some
from ckflow.transport.file_cache import OWN_FOLDERS
from ckflow.transport.link import Link
from ckflow.util.hashing import hash_of

#: Starts the digest of a file that is known by its size and times, and not by its content.
_BY_STAMP = "t"
#: Matches no file, so the point is measured again.
_CHANGED_MEANWHILE = "?"


@dataclass(frozen=True)
class Scope:
    """The circumstances of a command whose reads are recorded or checked."""

    #: Its working folder, where that is the user's own and not a copy.
    folder: str = ""
    #: Variables that count even if no file that it read names them.
    variables: Collection[str] = ()
    #: Variables that ckflow sets for it, so that their values outside do not count.
    overridden: Collection[str] = ()


class ReadsTracker:
    """The recorder and checker of the part of `Reads` that is on one target."""

    def __init__(self, link: Link, stopwatch: str) -> None:
        self.inspector = Inspector(link, stopwatch)
        # What is in these is named by its content, and is accounted for where it is made.
        self._ignored = (*(f"{link.file_cache.root}/{name}/" for name in OWN_FOLDERS), "/dev/pts/", "/run/")
        self._tools: dict[str, FileState | None] = {}

    def record(self, observations: Sequence[Observation], scope: Scope, tools: Iterable[str] = ()) -> Reads:
        """Record what runs read. `tools` are names looked up on PATH, besides those that were observed."""
        reads = Reads()
        for observation in observations:
            if observation.problem:
                reads.unchecked.append(f"every file that it reads, because {observation.problem}")
        inputs, outputs = self._sort_accesses(observations, scope, reads.unchecked)
        with_content = [path for path, access in inputs.items() if _needs_content(access)]
        states = self.inspector.states(with_content, {path: inputs[path].after for path in with_content})
        search_path, tool_names = self._search_path(), set(tools)
        files_read = [path for path, access in inputs.items() if access.after[0] in "fF"]
        for path, access in inputs.items():
            folder, name = posixpath.split(path)
            if access.after[0] == "d":
                if path in states:
                    for pattern in _listing_patterns(path, scope, files_read, outputs):
                        label = f"{self._short(path, scope)}/{pattern}"
                        reads.listings[label] = _listing_digest(states[path], pattern)
                continue
            if folder in search_path:
                tool_names.add(name)
            if access.after[0] != ABSENT or folder not in search_path:
                reads.add_file(self._short(path, scope), _observed_digest(access, states.get(path)))
        tool_states = self._tool_states(tool_names)
        self._add_tools_and_variables(reads, scope, tool_states, states.values())
        return reads

    def current(self, recorded: Reads, scope: Scope) -> Reads:
        """What a record would hold now."""
        reads, digests = Reads(), recorded.paths()
        paths = {short: self._whole(short, scope) for short in digests}
        by_stamp = [paths[short] for short, digest in digests.items() if digest.startswith(_BY_STAMP)]
        folders = {key: self._whole(posixpath.dirname(key), scope) for key in recorded.listings}
        states = self.inspector.states({*paths.values(), *folders.values()} - set(by_stamp))
        states |= self.inspector.stamps(by_stamp)
        for short, path in paths.items():
            reads.add_file(short, _digest(states[path]))
        for key, folder in folders.items():
            reads.listings[key] = _listing_digest(states[folder], posixpath.basename(key))
        tool_states = self._tool_states(recorded.tools)
        self._add_tools_and_variables(reads, scope, tool_states, states.values())
        return reads

    def _sort_accesses(
        self, observations: Sequence[Observation], scope: Scope, unchecked: list[str]
    ) -> tuple[dict[str, Access], set[str]]:
        """The paths that were only read or looked at, and those that were written."""
        inputs: dict[str, Access] = {}
        outputs: set[str] = set()
        rewritten = []
        for observation in observations:
            for access in observation.accesses:
                path = normal_path(access.path)
                # Python looks at a module's source before it uses the compiled copy.
                if path in outputs or f"{path}/".startswith(self._ignored) or "/__pycache__" in path:
                    continue
                if not path.isprintable():
                    unchecked.append("a file whose name is not text")
                elif access.is_output:
                    outputs.add(path)
                    inputs.pop(path, None)
                    if access.kind == "r" and access.before[0] in "fF":
                        rewritten.append(self._short(path, scope))
                elif access.after[0] != "o" and (path not in inputs or access.kind == "r"):
                    inputs[path] = access
        if rewritten:
            unchecked.append(f"{name_some(rewritten)}, which it both reads and changes")
        return inputs, outputs

    def _add_tools_and_variables(
        self, reads: Reads, scope: Scope, tools: Mapping[str, FileState | None], files: Iterable[FileState]
    ) -> None:
        reads.tools = {name: _digest(state) if state else ABSENT for name, state in tools.items()}
        named = set(scope.variables)
        for state in [*files, *tools.values()]:
            if state:
                named.update(state.variables)
        reads.variables = recorded_values(named - set(scope.overridden), self.inspector.environment)

    def _search_path(self) -> list[str]:
        folders = self.inspector.environment.get("PATH", "").split(":")
        return [normal_path(folder) for folder in folders if folder.startswith("/")]

    def _tool_states(self, names: Iterable[str]) -> dict[str, FileState | None]:
        """The file that PATH gives for each name, looked up once while ckflow has the target.

        If it changes meanwhile, a point records the older state, and is only measured again needlessly.
        """
        wanted, search_path = sorted(names), self._search_path()
        new = [name for name in wanted if name not in self._tools]
        found = self.inspector.stamps(f"{folder}/{name}" for name in new for folder in search_path)
        chosen: dict[str, str] = {}
        for path, state in found.items():
            if state.stamp[0] in "fF" and state.is_executable:
                chosen.setdefault(posixpath.basename(path), path)
        states = self.inspector.states(chosen.values())
        for name in new:
            self._tools[name] = states[chosen[name]] if name in chosen else None
        return {name: self._tools[name] for name in wanted}

    def _roots(self, scope: Scope) -> dict[str, str]:
        roots = {".": scope.folder, "~": self.inspector.environment.get("HOME", "")}
        return {mark: folder.rstrip("/") for mark, folder in roots.items() if folder.rstrip("/")}

    def _short(self, path: str, scope: Scope) -> str:
        """Points get published and folders get moved, so neither home nor the working folder is spelled out."""
        for mark, root in self._roots(scope).items():
            if f"{path}/".startswith(f"{root}/"):
                return mark + path.removeprefix(root)
        return path

    def _whole(self, short: str, scope: Scope) -> str:
        mark, slash, rest = short.partition("/")
        return self._roots(scope).get(mark, mark) + slash + rest


def normal_path(path: str) -> str:
    """The path without // and /./. A .. stays, because it means something else after a symbolic link."""
    return re.sub(r"/(\.?/)+", "/", f"{path}/").rstrip("/") or "/"


def _needs_content(access: Access) -> bool:
    """A small file that was only looked at counts by content too, so that a fresh checkout changes nothing."""
    return access.after[0] == "f" or (access.kind == "r" and access.after[0] in "Fd")


def _digest(state: FileState) -> str:
    if state.stamp[0] == ABSENT:
        return ABSENT
    return state.digest or _BY_STAMP + state.stamp[-12:]


def _observed_digest(access: Access, state: FileState | None) -> str:
    if state is None:
        return _digest(FileState(access.after, is_executable=False))
    return _digest(state) if state.stamp == access.after else _CHANGED_MEANWHILE


def _listing_patterns(folder: str, scope: Scope, files_read: Collection[str], outputs: Collection[str]) -> list[str]:
    """Which names matter in a folder that was listed.

    All do, except where results and logs pile up: in the working folder, and in any that the command writes to.
    There, only names that end like the files that it read do.
    """
    suffixes: dict[str, set[str]] = defaultdict(set)
    for use, paths in (("read", files_read), ("written", outputs)):
        for path in paths:
            if posixpath.dirname(path) == folder:
                suffixes[use].add(posixpath.splitext(path)[1])
    if folder != scope.folder and not suffixes["written"]:
        return ["*"]
    return [f"*{glob.escape(suffix)}" for suffix in sorted(suffixes["read"] - suffixes["written"]) if suffix]


def _listing_digest(state: FileState, pattern: str) -> str:
    names = [name for name in fnmatch.filter(state.names, pattern) if name[0] != "." and name != "__pycache__"]
    return hash_of(sorted(map(ascii, names)))[:12]

"""Bringing back the files that a point's last run wrote. Globs are matched on the host, so no shell sees one."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from glob import escape, has_magic
from pathlib import Path, PurePosixPath
from shlex import join

from ckflow.board.inspection import Inspector
from ckflow.measure.locked_target import LockedTarget
from ckflow.schema.point_parts import OutputFile
from ckflow.schema.program import check_output_glob
from ckflow.schema.reads import name_some
from ckflow.schema.templates import fill
from ckflow.schema.values import Config, as_text
from ckflow.store.contents import ContentStore
from ckflow.store.outputs import MAX_OUTPUT_BYTES, MAX_OUTPUT_FILES, is_safe_name
from ckflow.util.errors import CkflowError, InputError, LinkError

#: Linux dates files by a clock that may tick this slowly. Two writes within one tick can leave the same stamp.
_TICK_S = 0.011
#: How many files are watched for being appended to, and by how many of their last bytes.
_MOST_WATCHED, _END_BYTES = 20, 256
MAX_SEARCHED = 20_000
#: A glob, and those of its parts that are still to be matched below some path.
_Rest = tuple[str, tuple[str, ...]]


def filled_globs(templates: Sequence[str], choices: Config) -> list[str]:
    """The globs of one configuration. A choice's value stands for itself, whatever characters it holds."""
    values = {name: escape(as_text(value)) for name, value in choices.items()}
    try:
        return [check_output_glob(fill(template, values)) for template in templates]
    except KeyError as error:
        raise InputError(f"an output uses the choice {error}, which has no value.") from None


class OutputCollector:
    """One point's output files. Points share a working folder, so only a file that the run changed counts."""

    def __init__(self, locked: LockedTarget, globs: Sequence[str], store: ContentStore) -> None:
        self._locked, self._globs, self._store = locked, globs, store
        self.files: dict[str, OutputFile] = {}
        self.warnings: list[str] = []
        #: Empty until a run is about to start.
        self._folder = ""
        self._stamps: dict[str, str] = {}
        self._ends: dict[str, tuple[int, bytes]] = {}

    def before_run(self, folder: str) -> None:
        """Note what is in the folder. Any run may turn out to be the last."""
        start = time.monotonic()
        self._folder, self._stamps = folder, {}
        for stamps in self._find().values():
            self._stamps |= stamps
        if self._stamps:
            self._ends = self._read_ends(sorted(self._stamps)[:_MOST_WATCHED])
            time.sleep(max(0, start + _TICK_S - time.monotonic()))

    def collect(self) -> None:
        """Fetch what has been written since `before_run`."""
        written: set[str] = set()
        for pattern, stamps in self._find().items():
            changed = [name for name, stamp in stamps.items() if stamp != self._stamps.get(name)]
            written.update(changed)
            if not stamps:
                self.warnings.append(f"no output: no file in the working folder matches {pattern!r}.")
            elif not changed:
                self.warnings.append(f"no output: the last run did not write any file that matches {pattern!r}.")
        self._fetch(self._plain_files(sorted(written)))

    def _find(self) -> dict[str, dict[str, str]]:
        if not self._folder:
            return {}
        try:
            return find_files(self._locked, self._folder, self._globs)
        except TooManyNamesError:
            self.warnings.append(f"no output: its globs lead to over {MAX_SEARCHED:,} files and folders. Narrow them.")
            self._globs = []  # without a whole listing, an old file could pass for a new one
            return {}

    def _plain_files(self, names: Sequence[str]) -> list[str]:
        self._leave_out([name for name in names if not is_safe_name(name)], "a name must be printable UTF-8")
        paths = {f"{self._folder}/{name}": name for name in names if is_safe_name(name)}
        links = links_among(self._locked, list(paths))
        self._leave_out([paths[path] for path in sorted(links)], "links are not followed")
        plain = [name for path, name in paths.items() if path not in links]
        self._leave_out(plain[MAX_OUTPUT_FILES:], f"a point keeps at most {MAX_OUTPUT_FILES:,} files")
        return plain[:MAX_OUTPUT_FILES]

    def _fetch(self, names: Sequence[str]) -> None:
        sizes = dict(zip(names, self._ask_of_each(names, 'wc -c < "$path"'), strict=True))
        room, too_large, unreadable = MAX_OUTPUT_BYTES, [], []
        for name, size in sizes.items():
            if size and int(size[0]) > room:
                too_large.append(name)
                continue
            content = self._read(name) if size else None
            if content is None:
                unreadable.append(name)
            elif len(content) > room:
                too_large.append(name)
            else:
                room -= len(content)
                self.files[name] = OutputFile(self._store.add(content), len(content))
                self._warn_if_appended(name, content)
        self._leave_out(too_large, f"a point keeps at most {MAX_OUTPUT_BYTES >> 20} MB of files")
        self._leave_out(unreadable, "it could not be read")

    def _read(self, name: str) -> bytes | None:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                self._locked.link.transport.get(f"{self._folder}/{name}", Path(scratch, "file"))
            except LinkError:
                raise
            except CkflowError:
                return None
            return Path(scratch, "file").read_bytes()

    def _read_ends(self, names: Sequence[str]) -> dict[str, tuple[int, bytes]]:
        """The size and the last bytes of each file."""
        answers = self._ask_of_each(names, f'wc -c < "$path" && tail -c {_END_BYTES} "$path" | od -An -v -tx1')
        ends = {}
        for name, words in zip(names, answers, strict=True):
            if len(words) > 1:
                ends[name] = (int(words[0]), bytes.fromhex("".join(words[1:])))
        return ends

    def _warn_if_appended(self, name: str, content: bytes) -> None:
        size, end = self._ends.get(name, (0, b""))
        if 0 < size < len(content) and content[size - len(end) : size] == end:
            self.warnings.append(
                f"output appended to: the first {size:,} bytes of {name} seem to be from before the last run, and "
                "may be another point's. Have the command start the file afresh."
            )

    def _ask_of_each(self, names: Sequence[str], script: str) -> list[list[str]]:
        """The words that a script prints for each file, whose path it has in $path."""
        if not names:
            return []
        paths = join(f"{self._folder}/{name}" for name in names)
        loop = f"for path in {paths}; do {{ {script}; }} 2>/dev/null; echo /; done"
        said = self._locked.link.file_cache.must(loop, f"look at the outputs on {self._locked.name}")
        return [answer.split() for answer in said.split("/")[:-1]]

    def _leave_out(self, names: Sequence[str], reason: str) -> None:
        if names:
            self.warnings.append(f"output left out: {name_some([repr(name) for name in names])}: {reason}.")


class TooManyNamesError(Exception):
    """The globs lead to more than MAX_SEARCHED files and folders."""


def find_files(locked: LockedTarget, folder: str, globs: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each glob, the stamps of its files by their paths within `folder`. A folder stands for all that it holds."""
    # A new inspector, because the shared one remembers listings.
    inspector = Inspector(locked.link, locked.stopwatch.path)
    found: dict[str, dict[str, str]] = {glob: {} for glob in globs}
    level: dict[str, set[_Rest]] = defaultdict(set)
    for glob in globs:
        _descend(level, folder, (glob, PurePosixPath(glob).parts))
    searched = 0
    while level:
        searched += len(level)
        if searched > MAX_SEARCHED:
            raise TooManyNamesError
        folders = {}
        for path, state in inspector.stamps(level).items():
            if state.stamp[0] == "d":
                folders[path] = level[path]
            elif state.stamp[0] in "fF":
                for glob, parts in level[path]:
                    if parts in ((), ("**",)):
                        found[glob][path.removeprefix(f"{folder}/")] = state.stamp
        links = links_among(locked, list(folders))
        level = defaultdict(set)
        for path, state in inspector.states(folders).items():
            names = [name for name in state.names if name not in (".", "..")]
            for rest in folders[path]:
                # A link may lead back to a folder above it.
                if rest[1][:1] != ("**",) or path not in links:
                    _match_entries(level, path, names, rest)
    return found


def _descend(level: dict[str, set[_Rest]], path: str, rest: _Rest) -> None:
    """Note that `rest` is to be matched below a path. Parts without wildcards need no listing."""
    glob, parts = rest
    while parts and not has_magic(parts[0]):
        path, parts = f"{path}/{parts[0]}", parts[1:]
    level[path].add((glob, parts))


def _match_entries(level: dict[str, set[_Rest]], folder: str, names: Sequence[str], rest: _Rest) -> None:
    glob, parts = rest
    parts = parts or ("**",)
    if parts[0] == "**" and parts[1:]:
        _match_entries(level, folder, names, (glob, parts[1:]))
    for name in names:
        if name.startswith(".") and not parts[0].startswith("."):
            continue
        if parts[0] == "**":
            level[f"{folder}/{name}"].add((glob, parts))
        elif fnmatchcase(name, parts[0]):
            _descend(level, f"{folder}/{name}", (glob, parts[1:]))


def links_among(locked: LockedTarget, paths: Sequence[str]) -> set[str]:
    """Those of the target's paths that are symbolic links."""
    if not paths:
        return set()
    script = f'for path in {join(paths)}; do if [ -L "$path" ]; then echo link; else echo other; fi; done'
    kinds = locked.link.file_cache.must(script, f"look at the files of {locked.name}").split()
    return {path for path, kind in zip(paths, kinds, strict=True) if kind == "link"}

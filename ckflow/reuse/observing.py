"""From the paths that an observed command used to a record of its reads, and from that to what is there now.

No path is excused by its name. What a run wrote before it read it is its own output, and all else that it used counts.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ckflow.board.inspection import FileState, Inspector
from ckflow.board.timing import Observation
from ckflow.schema.reads import ABSENT, FOLDER, LINK, SPECIAL, Context, Reads, is_of_a_file, name_some
from ckflow.schema.variables import counted_values, environment_digest, login_digest, runtime_variables
from ckflow.transport.file_cache import OWN_FOLDERS
from ckflow.transport.link import Link
from ckflow.util.hashing import hash_of

#: Starts the digest of a file that is known by its size and times, and not by its content.
_BY_STAMP = "t"
#: Matches no file, so the point is measured again.
CHANGED_MEANWHILE = "?"
#: A stamp starts with its type and its version. See stopwatch.h.
_VERSION_END = 13
_KERNEL_FILE = "k"


@dataclass(frozen=True)
class Scope:
    """The circumstances of a command whose reads are recorded or checked."""

    #: Its working folder, where that is the user's own and not a copy.
    folder: str = ""
    #: The variables that its own words name. They count whatever they are.
    typed: Collection[str] = ()
    #: Those that its sources and inputs name, whose copies on the target are not tracked.
    named: Collection[str] = ()
    #: Those that ckflow sets for it, so that their values outside do not count.
    overridden: Collection[str] = ()
    #: False for ckflow's own OpenCL runner, which looks for no command.
    uses_search_path: bool = True
    #: False for a build, whose product does not follow such variables as OMP_NUM_THREADS, nor its process's limits.
    counts_runtimes: bool = True


@dataclass
class _PathUse:
    """All that one run did with one path."""

    before: str
    after: str
    #: The letters of `Access.use`, in the order of their first occurrence.
    uses: str = ""

    @property
    def is_output(self) -> bool:
        """Whether nothing that was there before can have reached the run."""
        before_writing, written, _ = self.uses.partition("w")
        return self.uses == "a" or (written != "" and not set(before_writing) & set("rl"))

    @property
    def was_changed(self) -> bool:
        is_written = self.after[0] in "fF" and bool(set(self.uses) & set("wa"))
        return is_written or self.before[:_VERSION_END] != self.after[:_VERSION_END]

    @property
    def was_read_and_is_gone(self) -> bool:
        """Then its content is not known, as when the run renames its folder."""
        return self.uses[0] == "r" and self.before[0] in "fF" and self.after[0] == ABSENT

    @property
    def may_change_the_next_run(self) -> bool:
        """Whether the run looked at it and then changed it, as when a cache is filled."""
        return self.was_changed and self.uses[0] != "w" and self.uses != "a"


@dataclass
class Seen:
    """What one observed run used, as it was at the run's end. Paths are whole."""

    #: As in `Reads.files`, with each file's version.
    digests: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    listings: dict[str, str] = field(default_factory=dict)
    kernel_files: dict[str, str] = field(default_factory=dict)
    #: The variables that its files name.
    named: set[str] = field(default_factory=set)
    #: The paths that it wrote, and that are still there. Those in ckflow's own folders are among them.
    written: set[str] = field(default_factory=set)
    #: The files that it opened or looked at, and that it then changed in any way, as a database is. In those too.
    updated: set[str] = field(default_factory=set)
    #: The version in which it left each file that it wrote afresh, outside ckflow's own folders.
    made: dict[str, str] = field(default_factory=dict)
    #: Outside those folders: all that it left, and the version of each file or link that it found and used.
    left: set[str] = field(default_factory=set)
    found: dict[str, str] = field(default_factory=dict)
    #: The paths that it used before it wrote to them, in ckflow's own folders too, and those of them that it opened.
    used: set[str] = field(default_factory=set)
    opened: set[str] = field(default_factory=set)
    #: The paths that it looked for, and that were not there before or after.
    missed: set[str] = field(default_factory=set)
    #: The folders that it listed, in ckflow's own folders too.
    listed: set[str] = field(default_factory=set)
    #: The digest of each path that it looked at and then changed.
    left_changed: dict[str, str] = field(default_factory=dict)
    #: Those of them that it read too, and that each run leaves different.
    rewritten: list[str] = field(default_factory=list)
    #: Whether the next run will find all as this one did, and so use the same paths.
    is_steady: bool = True
    problems: list[str] = field(default_factory=list)

    def add_uses_of(self, earlier: "Seen") -> None:
        """Count the paths that the point's first run used: a new copy has no cache, so it needs what filled one."""
        self.used |= earlier.used
        self.opened |= earlier.opened
        self.listed |= earlier.listed
        self.missed |= earlier.missed
        self.left |= earlier.left

    def add_reads_of(self, other: "Seen") -> None:
        """Count what another run read, as this one used something that it made."""
        self.digests = other.digests | self.digests
        self.versions = other.versions | self.versions
        self.listings = other.listings | self.listings
        self.kernel_files = other.kernel_files | self.kernel_files
        self.named |= other.named
        self.problems = list(dict.fromkeys([*self.problems, *other.problems]))


class ReadsTracker:
    """The recorder and checker of the part of `Reads` that is on one target."""

    def __init__(self, link: Link, stopwatch: str) -> None:
        self.inspector = Inspector(link, stopwatch)
        # ckflow names what it puts there by a hash, and accounts for it where it is made: copies, builds and tools.
        # A replay is the exception, since its folder stands for the user's own.
        folders = "|".join(name for name in OWN_FOLDERS if name != "replays")
        start = rf"{re.escape(link.file_cache.root)}/({folders})(/for_[0-9a-f]{{12}})?"  # with one `trial.cache`
        self._own_path = re.compile(rf"{start}(/([\w.+-]+-)?[0-9a-f]{{16}}\b|$)")
        self._root = link.file_cache.root
        self._tools: dict[str, tuple[str, FileState] | None] = {}
        #: For each file that a run has left in a working copy, that run.
        self._writers: dict[str, Seen] = {}

    def see(self, observation: Observation, earlier: Seen | None = None) -> Seen:
        """Take the digests of what a run has just used. `earlier` is the first run of the same command."""
        seen = Seen(problems=[observation.problem] if observation.problem else [])
        uses = self._path_uses(observation, seen)
        for path, use in uses.items():
            if "w" in use.uses and use.after[0] in "fF":
                seen.made[path] = use.after[:_VERSION_END]
            if path in seen.written or path in seen.updated:
                seen.left.add(path)
            was_there = use.before[0] not in (ABSENT, FOLDER)
            if was_there and not use.is_output and ("r" in use.uses or use.after[0] != ABSENT):
                seen.found[path] = use.before[:_VERSION_END]
        versions_before = earlier.versions | earlier.made if earlier else {}
        if earlier:
            seen.add_uses_of(earlier)
        wanted = {path: use for path, use in uses.items() if use.may_change_the_next_run or not use.is_output}
        with_content = [path for path, use in wanted.items() if _needs_content(use)]
        states = self.inspector.states(with_content, {path: wanted[path].after for path in with_content})
        for path, use in wanted.items():
            digest = _observed_digest(use, states.get(path))
            if use.may_change_the_next_run:
                seen.is_steady = False
                seen.left_changed[path] = digest
            if use.is_output:
                continue
            if not use.was_changed:
                version = seen.versions[path] = use.after[:_VERSION_END]
                if versions_before.get(path, version) != version:
                    digest = CHANGED_MEANWHILE
            elif not earlier or earlier.left_changed.get(path) != digest or use.was_read_and_is_gone:
                seen.rewritten.append(path)
                continue
            seen.digests[path] = digest
            if path in states:
                seen.named.update(states[path].variables)
        self._follow_working_copy(observation, seen)
        return seen

    def _follow_working_copy(self, observation: Observation, seen: Seen) -> None:
        """A working copy starts afresh each time, so what an earlier run left in it counts as what that run read."""
        in_copy = [access for access in observation.accesses if access.path.startswith(f"{self._root}/scratch/")]
        writers = {}
        for access in in_copy:
            if access.use not in "wa":
                seen.is_steady &= access.before[:_VERSION_END] == access.after[:_VERSION_END]
                if access.path in self._writers and access.before[0] != ABSENT and not is_bytecode(access.path):
                    writers[id(self._writers[access.path])] = self._writers[access.path]
        for writer in writers.values():
            seen.add_reads_of(writer)
        self._writers |= {access.path: seen for access in in_copy if access.path in seen.written}

    def record(self, runs: Sequence[Seen], scope: Scope, first_word: str = "") -> Reads:
        """Record what some runs read, one after another. `first_word` starts a command that was not observed."""
        reads, context = Reads(), Context()
        written: set[str] = set()
        named: set[str] = set()
        versions = {}
        for seen in runs:
            for path, digest in seen.digests.items():
                if path not in written or path in seen.written:
                    reads.add_file(self._short(path, scope), digest)
                    versions[self._short(path, scope)] = seen.versions.get(path)
            context.listings |= {self._short(path, scope): stamp for path, stamp in seen.listings.items()}
            context.kernel_files |= seen.kernel_files
            reads.unchecked += [f"every file that it reads, because {problem}" for problem in seen.problems]
            if seen.rewritten:
                names = name_some(self._short(path, scope) for path in seen.rewritten)
                reads.unchecked.append(f"{names}, which it both reads and changes")
            written |= seen.written
            named |= seen.named
        reads.is_partial = any(seen.problems for seen in runs)
        reads.unchecked = list(dict.fromkeys(reads.unchecked))
        # A file that every run writes again has another time after each.
        if None not in versions.values():
            context.times = _times_digest(reads, versions)
        reads.context = context
        tools = self._tools_among({path for seen in runs for path, digest in seen.digests.items() if digest != ABSENT})
        self._add_variables(reads, scope, named, [first_word] if first_word and "/" not in first_word else tools)
        return reads

    def current(self, recorded: Reads, scope: Scope) -> Reads:
        """What the same paths and variables give now."""
        reads, digests, before = Reads(), recorded.paths(), recorded.context or Context()
        paths = {short: self._whole(short, scope) for short in digests}
        with_content = [paths[short] for short, digest in digests.items() if is_of_content(digest)]
        states = self.inspector.states(with_content)
        named = {name for state in states.values() for name in state.variables}
        states |= self.inspector.stamps({*paths.values(), *before.kernel_files} - set(with_content))
        for short, path in paths.items():
            reads.add_file(short, _digest(states[path]))
        reads.context = Context(
            listings=self.listings(before.listings, scope),
            kernel_files={path: version_of(states[path]) for path in before.kernel_files},
        )
        if before.times:
            versions = {short: version_of(states[path]) for short, path in paths.items()}
            reads.context.times = _times_digest(recorded, versions)
        self._add_variables(reads, scope, named, recorded.tools)
        return reads

    def overwritten(self, made: Mapping[str, str]) -> list[str]:
        """Those files of `Seen.made` that are no longer as they were left."""
        states = self.inspector.stamps(made) if made else {}
        return [path for path, state in states.items() if version_of(state) != made[path]]

    def note_changes_since(self, seen: Seen) -> None:
        """Mark the files that a run read, and that have other content now."""
        read = {path: version for path, version in seen.versions.items() if is_of_content(seen.digests[path])}
        if paths := [path for path in self.overwritten(read) if not is_bytecode(path)]:
            for path, state in self.inspector.states(paths).items():
                if _digest(state) != seen.digests[path]:
                    seen.digests[path] = CHANGED_MEANWHILE

    def listings(self, folders: Iterable[str], scope: Scope) -> dict[str, str]:
        """The digest of the names in each of some recorded folders, as they are now."""
        paths = {short: self._whole(short, scope) for short in folders}
        stamps = self.inspector.listings(paths.values())
        return {short: stamps[path][:_VERSION_END] for short, path in paths.items()}

    def digest_of_files(self, paths: Iterable[str], folder: str) -> str:
        """One digest of some files' contents, and of their names within a folder."""
        states = self.inspector.states(paths)
        return hash_of({ascii(path.removeprefix(folder)): _digest(state) for path, state in states.items()})

    def _path_uses(self, observation: Observation, seen: Seen) -> dict[str, _PathUse]:
        """What the run did with each path that is tracked. Listings and the kernel's files go straight to `seen`."""
        uses: dict[str, _PathUse] = {}
        for access in observation.accesses:
            path, before, after = access.path, access.before[:_VERSION_END], access.after[:_VERSION_END]
            if access.use != "w" and path not in seen.written:
                seen.used.add(path)
                if access.use in "ra":
                    seen.opened.add(path)
            if access.use in "rs" and before != after and after[0] in "fF":
                seen.updated.add(path)
            if access.use == "d":
                seen.listed.add(path)
            if access.use not in "wa" and before[0] == after[0] == ABSENT:
                seen.missed.add(path)
            if access.use in "wa" and after[0] != ABSENT:
                seen.written.add(path)
            if self._own_path.match(path) or (f"{self._root}/".startswith(f"{path}/") and access.use in "sl"):
                continue  # the folders above ckflow's own are looked at on the way there, and differ between users
            if not path.isprintable():
                seen.problems.append("the name of one is not text")
            elif access.use == "d":
                if after[0] != ABSENT:  # otherwise it was the run's own temporary folder
                    seen.listings[path] = after
                    seen.is_steady &= before == after
            elif after[0] == _KERNEL_FILE:
                if before == after:  # otherwise it is like a clock
                    seen.kernel_files[path] = after
            else:
                uses.setdefault(path, _PathUse(access.before, access.after)).uses += access.use
        return uses

    def _add_variables(self, reads: Reads, scope: Scope, named: set[str], tools: Iterable[str]) -> None:
        assert reads.context
        environment = {name: text for name, text in self.inspector.environment.items() if name not in scope.overridden}
        named = {*named, *scope.named}
        for name in tools:
            reads.tools[name] = ABSENT
            if tool := self._tool(name):
                path, state = tool
                # Two virtualenvs have the same python, so its place counts too.
                reads.tools[name] = hash_of(ascii(self._short(path, scope)), state.digest or _digest(state))[:12]
                named.update(state.variables)
        if scope.counts_runtimes:
            named |= runtime_variables(environment)
            reads.process = self.inspector.process
        reads.variables = counted_values(named, environment, typed=scope.typed)
        reads.context.login = login_digest(named, environment)
        reads.context.environment = environment_digest(self.inspector.environment)
        if scope.uses_search_path:
            reads.context.search_path = hash_of(ascii(environment.get("PATH")))[:8]

    def _search_path(self) -> list[str]:
        return [folder for folder in self.inspector.environment.get("PATH", "").split(":") if folder[:1] == "/"]

    def _tools_among(self, paths: Collection[str]) -> list[str]:
        """The names for which PATH gives one of these paths."""
        folders = set(self._search_path())
        names = {posixpath.basename(path) for path in paths if posixpath.dirname(path) in folders}
        return [name for name in sorted(names) if (tool := self._tool(name)) and tool[0] in paths]

    def _tool(self, name: str) -> tuple[str, FileState] | None:
        """The file that PATH gives for a name. It is looked up once while ckflow has the target."""
        if name not in self._tools:
            found = self.inspector.stamps(posixpath.join(folder, name) for folder in self._search_path())
            paths = [path for path, state in found.items() if state.stamp[0] in "fF" and state.is_executable]
            self._tools[name] = (paths[0], self.inspector.states(paths[:1])[paths[0]]) if paths else None
        return self._tools[name]

    def _roots(self, scope: Scope) -> dict[str, str]:
        roots = {".": scope.folder, "~": self.inspector.home}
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


def doubts_between(before: Context, now: Context) -> tuple[list[str], list[str]]:
    """What differs: that which can lead a run to other files, and then the rest."""
    leading = [f"the names in {path}" for path, stamp in before.listings.items() if now.listings.get(path) != stamp]
    if before.search_path != now.search_path:
        leading.append("$PATH")
    rest = [path for path, stamp in before.kernel_files.items() if now.kernel_files.get(path) != stamp]
    if before.times != now.times:
        rest.append("the times of its files")
    if before.login != now.login:
        rest.append("the login's variables")
    if before.environment != now.environment:
        rest.append("a variable that none of its files name")
    return leading, rest


def build_context(reads: Reads) -> str:
    """A digest of what may change a build unseen. It starts from nothing, so the times of files do not."""
    assert reads.context
    context = reads.context
    return hash_of(context.listings, context.search_path, context.login, context.environment)[:8]


def _needs_content(use: _PathUse) -> bool:
    """A small file that was only looked at counts by content too, so that a fresh checkout has the same digests."""
    return "l" not in use.uses and (use.after[0] == "f" or (use.after[0] == "F" and "r" in use.uses))


def version_of(state: FileState) -> str:
    """The part of a stamp that changes when the file is written."""
    return state.stamp[:_VERSION_END]


def is_bytecode(path: str) -> bool:
    """Python checks its cached bytecode against the source, so that can carry nothing from one run to another."""
    return path.endswith(".pyc") or "__pycache__" in path.split("/")


def is_of_content(digest: str) -> bool:
    """Whether a digest is of a file's bytes, and not of its size and times."""
    return is_of_a_file(digest) and not digest.startswith(_BY_STAMP)


def _digest(state: FileState) -> str:
    if state.is_link:
        return LINK + state.stamp[1:_VERSION_END]
    if state.stamp[0] in (ABSENT, FOLDER, SPECIAL):
        return state.stamp[0]
    return state.digest or _BY_STAMP + hash_of(state.stamp)[:12]


def _observed_digest(use: _PathUse, state: FileState | None) -> str:
    if state is None:
        is_link = "l" in use.uses or use.after[0] == "l"
        return _digest(FileState(use.after, is_executable=False, is_link=is_link))
    return _digest(state) if state.stamp == use.after else CHANGED_MEANWHILE


def _times_digest(reads: Reads, versions: Mapping[str, str | None]) -> str:
    return hash_of({path: versions[path] for path in reads.regular_files()})[:8]

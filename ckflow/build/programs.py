"""Cached builds of a program. A build is observed, and reused only while all that it read is unchanged."""

import contextlib
import dataclasses
import os
import secrets
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

import msgspec
from filelock import FileLock

from ckflow.board.timing import Job, Run, Stopwatch
from ckflow.build.libraries import Library, libraries_to_send, make_portable
from ckflow.build.made_libraries import MadeLibraries, folders_to_put_first, list_made
from ckflow.build.recipes import UNSET_FLAGS, Recipe
from ckflow.build.tools import BUILD_TIMEOUT_S
from ckflow.reuse.observing import ReadsTracker, Scope, Seen, build_context
from ckflow.reuse.own_files import note_own_files, note_own_files_in_place
from ckflow.reuse.shared_files import SharedFiles, shared_file_warnings
from ckflow.reuse.sources import ProgramSources, searched_text
from ckflow.schema.program import Program
from ckflow.schema.reads import ABSENT, LINK, Reads, changed_keys, is_of_a_file, name_some
from ckflow.schema.variables import variables_named_in
from ckflow.transport.base import full_disk
from ckflow.transport.link import Link
from ckflow.util.errors import BuildFailed, InputError
from ckflow.util.hashing import hash_file, hash_files, hash_of
from ckflow.util.notices import log, warn_once
from ckflow.util.privacy import public_path
from ckflow.util.progress import step
from ckflow.util.trees import Tree

#: Gives the stopwatch and the tracker of the machine that builds: the target or the host.
Instruments = Callable[[Link], tuple[Stopwatch, ReadsTracker]]
#: Observing adds some hundredths of a second to a compiler's time, which matters only in a build shorter than this.
_TIMED_AGAIN_BELOW_S = 5
#: What `build_context` covers, for messages.
_CONTEXT = "the environment or a listed folder"


class BuildRecord(msgspec.Struct, frozen=True):
    """One build, and what it read."""

    reads: Reads
    #: Within the recipe's folder. Empty if the build failed.
    name: str = ""
    seconds: float = 0
    binary_bytes: int = 0
    #: What a build for a board loads from outside its folder, by name.
    libraries: dict[str, Library] = {}
    #: A digest of the files that it made.
    made: str = ""
    #: The version of each file that it made outside its folder, where any other build may overwrite it.
    outside: dict[str, str] = {}
    warnings: list[str] = []
    #: None in the record of an earlier release.
    made_libraries: MadeLibraries | None = None

    @property
    def digest(self) -> str:
        """Of what it read. The folders that it searched in vain follow from $PATH, which is in its context."""
        return hash_of({label: digest for label, digest in self.reads.labelled().items() if digest != ABSENT})


@dataclass(frozen=True)
class Built:
    """A finished build, on the target."""

    folder: str
    binary: str
    #: Whether the folder also holds the program's files, as it does after `build.command`.
    has_sources: bool
    seconds: float
    binary_bytes: int
    was_cached: bool
    #: The folder of the shared libraries that were sent with it, if any were.
    libraries: str = ""
    #: Folders, from where the program runs, with libraries that it made and that the target has too.
    first_folders: tuple[str, ...] = ()
    #: The names of the libraries that it made, and of those that are sent only if the board lacks them.
    made_libraries: tuple[str, ...] = ()
    needed_libraries: tuple[str, ...] = ()


class Builder:
    """The builder of one program for one target."""

    def __init__(
        self,
        program: Program,
        sources: ProgramSources,
        link: Link,
        instruments: Instruments,
        shared_files: Callable[[Link], SharedFiles],
        *,
        again: bool = False,
    ) -> None:
        """With `again`, it takes no build from the cache."""
        self._again, self._shared_files = again, shared_files
        self._program, self._files, self._link, self._instruments = program, sources.own, link, instruments
        self._sources, self._tree, self._subfolder = sources, sources.copy, sources.subfolder
        self._is_command = bool(program.build and program.build.command)
        files = {name: path for name, path in sources.tree.files.items() if name != "program.yaml"}
        self._files_hash = dataclasses.replace(sources.tree, files=files).hash()
        #: By the recipe's key. While ckflow has the target, all the points of a recipe get one build.
        self._records: dict[str, BuildRecord] = {}
        self._made: set[str] = set()
        self._failures: dict[str, BuildFailed] = {}
        self._changes: dict[tuple[str, ...], list[str]] = {}
        self._lacking: dict[str, dict[str, Path]] = {}
        self._first: dict[str, tuple[str, ...]] = {}

    def build(self, recipe: Recipe) -> Built:
        record = self.reads(recipe)
        if recipe.key in self._failures:
            raise self._failures[recipe.key]
        folder = f"{self._folder(recipe)}/{record.name}"
        if self._is_sent(recipe):
            folder = self._link.file_cache.send_tree(Tree.read(Path(folder)))
        binary = self._binary(recipe, folder) if recipe.binary else ""
        made = record.made_libraries or MadeLibraries()
        return Built(
            folder,
            binary,
            self._is_command,
            record.seconds,
            record.binary_bytes,
            was_cached=recipe.key not in self._made,
            libraries=self._send_libraries(recipe, record),
            first_folders=self._first_folders(recipe, made, folder),
            made_libraries=tuple(Path(path).name for path in made.paths),
            needed_libraries=tuple(record.libraries),
        )

    def code_hash(self, recipe: Recipe) -> str:
        """A hash of the machine code that a recipe builds. Empty if the build fails, or its code cannot be told."""
        record = self.reads(recipe)
        if recipe.key in self._failures:
            return ""
        folder = f"{self._folder(recipe)}/{record.name}"
        if recipe.builder.transport.is_local:
            # A command may also build libraries, which can differ where the binary does not.
            files = {str(path.relative_to(folder)): path for path in sorted(Path(folder).rglob("*")) if _is_elf(path)}
            return hash_files(files) if files else ""
        if self._is_command:
            return ""
        with tempfile.TemporaryDirectory() as scratch:
            recipe.builder.transport.get(f"{folder}/{recipe.binary}", Path(scratch, "binary"))
            return hash_file(Path(scratch, "binary"))

    def reads(self, recipe: Recipe) -> BuildRecord:
        """The record of a build that is up to date, which is made now if the cache has none."""
        if recipe.key not in self._records:
            self._warn_of_unset_flags(recipe)
            folder = self._folder(recipe)
            with FileLock(f"{folder}.lock") if recipe.builder.transport.is_local else contextlib.nullcontext():
                self._records[recipe.key] = self._up_to_date(recipe)
        return self._records[recipe.key]

    def check_still_there(self, recipe: Recipe, used: Collection[str]) -> None:
        """Refuse to go on if the runs use a file that the build made outside its folder, and that has been replaced."""
        made = {path: version for path, version in self.reads(recipe).outside.items() if path in used}
        if not self._is_sent(recipe) and (names := self._instruments(recipe.builder)[1].overwritten(made)):
            raise InputError(
                f"the runs use {name_some(names)}, which lies outside their build's folder and has been overwritten.",
                "Have the build write within the folder where it runs, so that each commit and choice has its own.",
            )

    def withdraw(self, recipe: Recipe, path: str) -> None:
        """Give a build to no further point, because a run keeps this file in its folder."""
        if self._is_sent(recipe):
            raise InputError(
                f"the runs keep {Path(path).name} beside their binary, where other points would find it.",
                "Have them keep it in the folder where they run.",
            )
        log.info("building %s again, because its runs keep %s in its build", self._program.name, Path(path).name)
        record = self._records.pop(recipe.key)
        recipe.builder.file_cache.must(f"rm -f {quote(f'{self._folder(recipe)}/{record.digest}.json')}", "drop a build")

    def stamp(self, recipe: Recipe, reads: Reads) -> None:
        """Put the digests of a build in the reads of a point that uses it."""
        assert reads.context
        record = self.reads(recipe)
        reads.build, reads.context.build, reads.context.built = record.digest, build_context(record.reads), record.made

    def changes(self, recipe: Recipe, reads: Reads) -> list[str]:
        """What has changed since the build that a point's reads were stamped with. In doubt, it builds to see."""
        assert reads.context
        key = (recipe.key, reads.build, reads.context.build, reads.context.built)
        if key not in self._changes:
            self._changes[key] = self._find_changes(recipe, *key[1:])
        return self._changes[key]

    def _find_changes(self, recipe: Recipe, digest: str, context: str, made: str) -> list[str]:
        for record in read_records(recipe.builder, self._folder(recipe)):
            if record.digest != digest or not record.reads.context:
                continue
            now = self._current(recipe, record)
            if changed := changed_keys(record.reads.labelled(), now.labelled()):
                return changed
            if build_context(now) == context and not record.reads.unchecked:
                return []
        record = self.reads(recipe)
        if record.digest != digest:
            return ["a file or variable"]
        # Many builds make other bytes each time, so that counts only where the cause may lie outside them.
        is_explained = build_context(record.reads) == context and not record.reads.unchecked
        if is_explained or record.made == made:
            return []
        return ["what it makes" if record.reads.unchecked else _CONTEXT]

    def _warn_of_unset_flags(self, recipe: Recipe) -> None:
        environment = self._instruments(recipe.builder)[1].inspector.environment
        if self._is_command and (names := [name for name in UNSET_FLAGS if environment.get(name)]):
            warn_once(f"a build does not get your {', '.join(names)}. To use them, set them in the build's command.")

    def _send_libraries(self, recipe: Recipe, record: BuildRecord) -> str:
        if recipe.key not in self._lacking:
            self._lacking[recipe.key] = libraries_to_send(record.libraries, self._link)
        files = self._lacking[recipe.key]
        return self._link.file_cache.send_tree(files) if files else ""

    def _first_folders(self, recipe: Recipe, made: MadeLibraries, folder: str) -> tuple[str, ...]:
        if recipe.key not in self._first:
            folders = folders_to_put_first(made, folder, self._link)
            self._first[recipe.key] = tuple(os.path.relpath(f"/{one}", f"/{self._subfolder}") for one in folders)
        return self._first[recipe.key]

    def _binary(self, recipe: Recipe, folder: str) -> str:
        return str(Path(folder, self._subfolder, recipe.binary))

    def _is_sent(self, recipe: Recipe) -> bool:
        """Whether it is built on the host for another machine."""
        return recipe.builder is not self._link and not self._link.transport.is_local

    def _is_in_place(self, recipe: Recipe) -> bool:
        """Whether the compiler reads the program's own folder, where it also finds headers such as ../common/x.h."""
        return not self._is_command and recipe.builder.transport.is_local

    def _folder(self, recipe: Recipe) -> str:
        files = self._files_hash
        if self._is_in_place(recipe):
            # Only to keep programs apart: the record says which files count, so an edit to data builds nothing.
            files = hash_files({word: self._files[word] for word in recipe.words if word in self._files})
            files += self._program.chosen_commit + self._program.tree_changes
        if self._is_sent(recipe):
            files += " portable"
        return f"{recipe.builder.file_cache.root}/builds/{hash_of(recipe.key, files, self._program.name)}"

    def _scope(self, recipe: Recipe) -> Scope:
        environment = self._instruments(recipe.builder)[1].inspector.environment
        typed = variables_named_in(os.fsencode(join(recipe.words)), environment)
        if self._is_in_place(recipe):
            return Scope(os.path.realpath(self._program.folder), typed, (), recipe.overridden, counts_runtimes=False)
        named: set[str] = set()
        for path in self._tree.files.values():
            named |= variables_named_in(searched_text(path).encode(), environment)
        return Scope("", typed, named, recipe.overridden, counts_runtimes=False)

    def _current(self, recipe: Recipe, record: BuildRecord) -> Reads:
        return self._instruments(recipe.builder)[1].current(record.reads, self._scope(recipe))

    def _up_to_date(self, recipe: Recipe) -> BuildRecord:
        """A build from the cache, if nothing that it read has changed and its context is the same. Else a new one."""
        reasons: list[list[str]] = []
        doubted = []
        for record in [] if self._again else read_records(recipe.builder, self._folder(recipe)):
            # A failure is tried again, and so is a build of which not everything is known.
            if not record.name or not record.reads.context or record.reads.unchecked or record.reads.opened is None:
                continue
            if self._is_command and record.made_libraries is None:
                continue
            # A cached record may name a library of its own that is gone.
            if any(one.is_own and one.path and not Path(one.path).exists() for one in record.libraries.values()):
                continue
            now = self._current(recipe, record)
            overwritten = self._instruments(recipe.builder)[1].overwritten(record.outside)
            if changed := changed_keys(record.reads.labelled(), now.labelled()) or overwritten:
                reasons.append(changed)
            elif build_context(now) == build_context(record.reads):
                return record
            else:
                doubted.append(record)
        if doubted or reasons:
            reasons.sort(key=len)
            cause = _CONTEXT if doubted else name_some(reasons[0])
            log.info("building %s again, because of a change to %s", self._program.name, cause)
        kind = ("build", self._program.name, recipe.builder.target.name)
        with step(f"building {self._program.name}", kind=kind):
            record = self._make(recipe)
        for earlier in doubted:
            if (earlier.digest, earlier.made) == (record.digest, record.made):
                # The earlier copy stays, since another process may be running it. Its libraries have paths within it.
                recipe.builder.transport.run(f"rm -rf {quote(f'{self._folder(recipe)}/{record.name}')}")
                record = msgspec.structs.replace(record, name=earlier.name, libraries=earlier.libraries)
        write_record(recipe.builder, self._folder(recipe), record)
        return record

    def _make(self, recipe: Recipe) -> BuildRecord:
        builder, name = recipe.builder, secrets.token_hex(4)
        stopwatch, tracker = self._instruments(builder)
        folder = f"{self._folder(recipe)}/{name}"
        job = self._prepare(recipe, folder)
        (run,) = stopwatch.run(dataclasses.replace(job, observe=True))
        assert run.observation
        seen = tracker.see(run.observation)
        reads = tracker.record([seen], self._scope(recipe))
        if self._is_in_place(recipe):
            note_own_files_in_place(reads, self._sources, os.path.realpath(job.folder), [seen])
        else:
            note_own_files(reads, self._sources, folder if self._is_command else job.folder, [seen])
        made = tracker.digest_of_files([path for path in seen.written if path.startswith(f"{folder}/")], folder)
        if not self._is_command and not run.failure() and run.wall_s < _TIMED_AGAIN_BELOW_S:
            (run,) = stopwatch.run(job)
        try:
            size = self._binary_size(recipe, folder, run)
            libraries = self._make_portable(recipe, folder, reads) if self._is_sent(recipe) else {}
            record = BuildRecord(reads, name, round(run.wall_s, 4), size, libraries, made, seen.made)
            record = msgspec.structs.replace(record, warnings=self._warnings(recipe, seen, reads))
            if self._is_command:
                made_libraries = list_made(builder, folder, {*self._tree.files, *self._tree.links}, seen.written)
                record = msgspec.structs.replace(record, made_libraries=made_libraries)
        except BuildFailed as failure:
            builder.transport.run(f"rm -rf {quote(folder)}")
            self._failures[recipe.key] = failure
            record = BuildRecord(reads)
        self._made.add(recipe.key)
        return record

    def _warnings(self, recipe: Recipe, seen: Seen, reads: Reads) -> list[str]:
        """Of what a build used that an earlier one may have made with other choices."""
        shared, owner = self._shared_files(recipe.builder), hash_of(recipe.key, self._files_hash)
        warnings = shared_file_warnings("its build", shared.used_by(owner, seen), owner, reads.variables)
        shared.save(owner, [seen], reads.variables)
        if self._is_command and (names := self._sources.ignored_by_git(reads.opened or [])):
            warnings.append(
                f"ignored source: its build read {name_some(names)}, which git ignores. If a build by hand made that, "
                "it may be of other choices, so remove it."
            )
        return warnings

    def _make_portable(self, recipe: Recipe, folder: str, reads: Reads) -> dict[str, Library]:
        """Give the libraries that the build needs, and add to `reads` those that the linker did not open."""
        host = recipe.builder

        def ask_compiler(name: str) -> str:
            script = f'{recipe.setup}"${{CC:-$CXX}}" -print-file-name={quote(name)}'
            return host.transport.run(script).stdout.strip()

        read = _as_opened(reads, self._program.folder)
        libraries = make_portable(Path(folder), host.file_cache.root, self._link.abi, read, ask_compiler)
        unread = Reads()
        for library in libraries.values():
            if library.path and not library.is_own and Path(library.path) not in read:
                for path in (library.path, os.path.realpath(library.path)):
                    unread.add_file(public_path(Path(path)), "")
        if unread.files:
            now = self._instruments(host)[1].current(unread, self._scope(recipe))
            reads.variables |= now.variables
            for path, digest in now.paths().items():
                reads.add_file(path, digest)
        return libraries

    def _prepare(self, recipe: Recipe, folder: str) -> Job:
        file_cache = recipe.builder.file_cache
        if self._is_command:
            start = f"{folder}/{self._subfolder}"
            stopwatch, _ = self._instruments(recipe.builder)
            script = f"{stopwatch.copy_script(self._tree, folder)} && mkdir -p {quote(start)}"
            if recipe.binary:  # one left by the user's own build must not pass for this one's
                script += f" && rm -f {quote(self._binary(recipe, folder))}"
            file_cache.must(script, "prepare a build folder")
            # The cache may lie in a checkout, and git would answer for that.
            setup = f"{recipe.setup}export GIT_CEILING_DIRECTORIES={quote(self._folder(recipe))}\n"
            return Job(recipe.words, start, BUILD_TIMEOUT_S, setup, reset=f"rm -rf {quote(folder)} && {script}")
        binary = f"{folder}/{recipe.binary}"
        file_cache.must(f"mkdir -p {quote(binary.rpartition('/')[0])}", "prepare a build folder")
        sources = str(self._program.folder) if self._is_in_place(recipe) else file_cache.send_tree(self._tree)
        return Job([*recipe.words, "-o", binary], sources, BUILD_TIMEOUT_S, recipe.setup)

    def _binary_size(self, recipe: Recipe, folder: str, run: Run) -> int:
        """Raises BuildFailed if there is no binary."""
        # That is no fault of this configuration, so it must not be stored as one.
        if run.failure() and (full := full_disk(recipe.builder.target.name, run.log)):
            raise full
        if run.failure():
            raise BuildFailed("the build failed", run.log_end)
        if not recipe.binary:
            return 0
        size = recipe.builder.transport.run(f"wc -c < {quote(self._binary(recipe, folder))}").stdout.strip()
        if not size:
            raise BuildFailed(f"the build did not make {recipe.binary}")
        return int(size)


def _as_opened(reads: Reads, folder: Path) -> list[Path]:
    """The host's files that a build read, each by the name that it asked for: libz.so, and not where that led."""
    links, files = [], []
    for name, digest in reads.paths().items():
        path = Path(folder, os.path.expanduser(name))  # noqa: PTH111 - Path refuses ~nobody
        if digest.startswith(LINK) and path.is_file():
            links.append(path)
        elif is_of_a_file(digest):
            files.append(path)
    led_to = {os.path.normpath(link.parent / link.readlink()) for link in links if link.is_symlink()}
    return [path for path in [*links, *files] if os.path.normpath(path) not in led_to]


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def read_records(link: Link, folder: str) -> list[BuildRecord]:
    """The records in a recipe's folder. One that is damaged, or whose build is gone, is passed over."""
    listing = link.transport.run(f'cd {quote(folder)} && ls && for f in *.json; do cat "$f"; echo; done').stdout
    lines = listing.splitlines()
    records = []
    for line in lines:
        try:
            record = msgspec.json.decode(line, type=BuildRecord)
        except msgspec.DecodeError:
            continue
        if not record.name or record.name in lines:
            records.append(record)
    return records


def write_record(link: Link, folder: str, record: BuildRecord) -> None:
    """Store the record of a build in the cache."""
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(msgspec.json.encode(record))
        link.transport.put(Path(file.name), f"{folder}/{record.digest}.json")

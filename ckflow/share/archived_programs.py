"""`export --with-programs`: which of the files that a point was measured from may leave this machine."""

import functools
import hashlib
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from ckflow.reuse.packing import Packer, Take, files_of, folder_place, levels_up, lies_beside
from ckflow.schema.point import Point, result_uid
from ckflow.schema.reads import name_some
from ckflow.share.measured_files import MeasuredFiles, MeasuredFinder
from ckflow.store.experiments import Experiment
from ckflow.store.manifests import Manifest, is_safe_place
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.git import GitError, checkout_root, git
from ckflow.util.hashing import sha256_of
from ckflow.util.notices import count, log, summary_of
from ckflow.util.privacy import known_secrets, public_path
from ckflow.util.trees import Tree
from ckflow.util.workspace import BUNDLED, Workspace

#: A larger source or input is only named, by its hash.
MAX_INCLUDED_BYTES = 16 << 20


class ProgramArchiver:
    """Packs the programs of one archive, and keeps what the user should know of them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        #: The number of points that go without their program, by its name and the reason.
        self.failures: Counter[tuple[str, str]] = Counter()
        self._notes: dict[tuple[str, str], None] = {}
        self._by_hash: dict[str, None] = {}
        #: The files that travel, and the sources that stay, of those that git does not track.
        self._untracked: set[str] = set()
        self._unread: set[str] = set()
        #: The rest of a program's repository, which stays whether git tracks it or not.
        self._outside: set[str] = set()
        #: What was read of the system and of virtualenvs, by folder.
        self._installed: dict[str, set[str]] = defaultdict(set)
        self._tracked_in = functools.cache(_tracked_in)

    def add(self, experiment: Experiment, points: Sequence[Point], copy: Experiment) -> None:
        """Put the programs of some of an experiment's points into its copy."""
        imported, store = experiment.imported(), copy.manifests

        sha256 = functools.cache(sha256_of)

        @functools.cache
        def put(home: Path, path: Path) -> None:
            content = path.read_bytes()
            if hashlib.sha256(content).hexdigest() != sha256(path):
                raise InputError(f"{_shown(path)} changed while it was being packed.")
            warn_of_secrets(public_path(path), content)
            if not self._is_tracked(home, path):
                self._untracked.add(_shown(path))
            store.contents.add(content)

        def pack(found: MeasuredFiles) -> Manifest:
            """No content is stored until the manifest is whole, so nothing travels of a program that is left out."""
            included = []

            def take(path: Path, is_included: bool) -> str:
                if is_included:
                    included.append(path)
                return sha256(path)

            manifest = self._pack(found, take)
            for path in included:
                put(found.program.typed_in, path)
            return manifest

        # The points of a suite have the same files.
        manifests: dict[str, Manifest] = {}
        with MeasuredFinder(self._workspace, self._is_tracked) as finder:
            for point in points:
                try:
                    if experiment.manifests.has(point.uid):
                        store.copy_from(experiment.manifests, point.uid)
                        continue
                    if point.uid in imported or point.source.origin:
                        raise InputError("it was imported without its program.")
                    if result_uid(point) not in manifests:
                        found = finder.find(known_secrets().revealed(point))
                        manifests[result_uid(point)] = pack(found)
                    manifest = manifests[result_uid(point)]
                except (CkflowError, OSError) as error:
                    self.failures[point.program, error.message if isinstance(error, CkflowError) else str(error)] += 1
                    continue
                store.add(point.uid, manifest)
                self._notes |= dict.fromkeys((point.program, note) for note in manifest.notes)

    def log_summary(self) -> None:
        """Say what the archive holds that git does not, and what it lacks."""
        if self._untracked:
            log.info("packed %s that git does not track:", count(len(self._untracked), "file"))
            for name in sorted(self._untracked):
                log.info("  %s", name)
        if unread := self._unread - self._untracked:
            log.info("left out what git does not track and no run was seen to read: %s", summary_of(unread))
        if self._outside:
            log.info("left out what is outside a program's folder and was not opened: %s", summary_of(self._outside))
        if self._installed:
            folders = [f"{count(len(names), 'file')} in {folder}" for folder, names in sorted(self._installed.items())]
            log.info("the other machine needs its own system and virtualenvs. It read %s", ", ".join(folders))
        for program, note in self._notes:
            log.warning("%s: %s", program, note)
        for (program, reason), points in self.failures.items():
            log.warning("left out the program of %s of %s: %s", count(points, "point"), program, reason)
        if self._by_hash:
            limit = MAX_INCLUDED_BYTES >> 20
            log.info("over %d MB, so only named by hash, and for you to pass on: %s", limit, summary_of(self._by_hash))

    def _is_tracked(self, home: Path, path: Path, *, is_link: bool = False) -> bool:
        """Whether git tracks the content that a path leads to, or else a link itself. ckflow's own programs count.

        Only the repository of the program's `home` counts, with its submodules: another clone may be private.
        """
        real, cache = _real(path, is_link=is_link), self._workspace.cache
        is_of_a_commit = real.is_relative_to(cache / "commits")
        if is_of_a_commit or (real.is_relative_to(BUNDLED / "programs") and not checkout_root(BUNDLED)):
            return True
        root = checkout_root(home.resolve())
        return root is not None and os.path.relpath(real, root) in self._tracked_in(root)

    def _pack(self, found: MeasuredFiles, take: Take) -> Manifest:
        """The one place that decides whether a file is included, only named by its hash, or left out."""
        program, products = found.program, _build_products(found)
        is_tracked = functools.partial(self._is_tracked, program.typed_in)
        sources, links, unread = {}, {}, []
        for name, path in found.sources.items():
            if not found.may_travel(name, functools.partial(is_tracked, path)):
                unread.append(name)
            elif name not in products:
                sources[name] = path
        for name, text in found.tree.links.items():
            if not found.may_travel(name, functools.partial(is_tracked, program.folder / name, is_link=True)):
                unread.append(name)
            elif name in found.tree.outside:  # it names a path of this machine
                found.notes.append(f"the link {name} leads outside, and is not included")
            else:
                links[name] = text
        beside = sources | found.others
        names = [*beside, *links, *(given.name for given in found.inputs if lies_beside(program, given))]
        folder = folder_place("source", program.folder, max(map(levels_up, names), default=0))
        packer = Packer(folder, take, program.subfolder)
        manifest = packer.manifest
        for given in found.inputs:
            place = packer.place_input(given, is_beside=lies_beside(program, given))
            members = files_of(given.path)
            packer.add(place, members, included=self._fits(given.name, members))
        for name, path in beside.items():
            packer.add(folder, {name: path}, included=self._fits(name, {name: path}))
        packer.keep_time_order(folder, beside)
        for name in sorted(found.used_folders, reverse=True):
            place = os.path.normpath(f"{folder}/{name}")
            is_empty = not any(other.startswith(f"{place}/") for other in [*manifest.files, *manifest.empty_folders])
            if is_empty and is_safe_place(place):
                manifest.empty_folders.append(place)
        manifest.declared += found.declared
        # A command that spells out its own folder is given the copy's path in its place.
        if not program.has_sources and program.folder.name and str(program.folder) in program.command:
            manifest.declared.append(str(program.folder))
            manifest.inputs.setdefault(str(program.folder), folder)
        empty_folders = [name for name in found.tree.empty_folders if not found.is_outside(name)]
        packer.add_links(folder, Tree(links=links, empty_folders=empty_folders))
        for name in links:
            is_packed = os.path.normpath(f"{folder}/{name}") in manifest.links
            if is_packed and not is_tracked(program.folder / name, is_link=True):
                self._untracked.add(_shown(program.folder / name, is_link=True))
        for env in found.envs:
            members = files_of(Path(env.path))
            if members and _is_small(members):
                packer.add_env(env)
            else:
                manifest.notes.append(f"its dependency {env.name} is too large, and is not included")
        unread = [name for name in unread if os.path.normpath(f"{folder}/{name}") not in manifest.files]
        self._note_what_stays(manifest, found, unread, products)
        if known_secrets().masked(manifest) != manifest:
            manifest.notes.append("the name of a file holds a secret, and is masked, so the program may not find it")
            manifest = known_secrets().masked(manifest)
        if (unsafe := manifest.unsafe_place(must_print=True)) is not None:
            raise InputError(f"an archive cannot hold a file named {unsafe!r}.")
        return manifest

    def _fits(self, name: str, files: Mapping[str, Path]) -> bool:
        is_small = _is_small(files)
        if not is_small:
            self._by_hash[name] = None
        return is_small

    def _note_what_stays(
        self, manifest: Manifest, found: MeasuredFiles, unread: list[str], products: list[str]
    ) -> None:
        manifest.notes += found.notes
        if products:
            manifest.notes.append(f"left out what its build makes again: {name_some(products)}")
        outside = set(filter(found.is_outside, unread))
        self._outside.update(_shown_source(found, name) for name in outside)
        unknown = {*unread, *found.unopened} - set(products)
        if found.is_fully_observed:
            self._unread.update(_shown_source(found, name) for name in set(unread) - outside - found.looked_at)
            if looked_at := unknown & found.looked_at:
                manifest.notes.append(
                    f"left out what it only looked at, and did not open: {summary_of(looked_at)}. If it needs one, "
                    "add that to git in the program's folder, or measure again with --input"
                )
        else:
            if own := unknown - outside:
                manifest.notes.append(
                    f"it was not fully observed, so it may need these, which are not included: "
                    f"{summary_of(own)}. Add them to git in the program's folder, or measure again with a warm-up run"
                )
            if outside:
                manifest.notes.append("its runs may need more of its repository than is included")
        if left_out := {*unread, *products, *found.lost}:
            manifest.left_out, manifest.supplied = len(left_out), found.supplied
        for folder, names in found.installed.items():
            self._installed[folder] |= names


def warn_of_secrets(name: str, content: bytes) -> None:
    """A file travels as it is, since a mask would make it another file."""
    for variable in known_secrets().found_in(content):
        log.warning("%s holds the value of $%s, and travels as it is", name, variable)


def _tracked_in(root: Path) -> set[str]:
    try:
        return set(git(root, "ls-files", "-z", "--recurse-submodules").split("\0"))
    except GitError as error:
        log.warning("taking all of %s as untracked: %s", root, error.message)
        return set()


def _real(path: Path, *, is_link: bool) -> Path:
    return path.parent.resolve() / path.name if is_link else path.resolve()


def _shown(path: Path, *, is_link: bool = False) -> str:
    """A file or link by where it really is, from the current folder if it lies there."""
    real = _real(path, is_link=is_link)
    return str(real.relative_to(Path.cwd())) if real.is_relative_to(Path.cwd()) else public_path(real)


def _shown_source(found: MeasuredFiles, name: str) -> str:
    """By its place in the user's checkout, though it came from a commit's tree in the cache."""
    program = found.program
    own = posixpath.relpath(f"/{name}", f"/{program.subfolder}") if program.subfolder else name
    return _shown(program.typed_in / own, is_link=name in found.tree.links)


def _is_small(files: Mapping[str, Path]) -> bool:
    return sum(path.stat().st_size for path in files.values()) <= MAX_INCLUDED_BYTES


def _build_products(found: MeasuredFiles) -> list[str]:
    """What the user's own builds left among the sources. An object file that the build cannot make again stays."""
    build = found.program.build
    if not build:
        return []
    given = " ".join([*build.sources, *build.flags])
    stems = Counter(Path(name).stem for name in found.sources)
    products = []
    for name, path in found.sources.items():
        has_source = stems[path.stem] > 1
        if name in given.split():
            is_product = False
        elif path.suffix in (".o", ".obj"):
            is_product = has_source
        elif path.suffix:
            is_product = False
        else:  # `make` would take a binary for up to date, though it is for the sender's machine
            is_product = _is_binary(path) and (has_source or _is_made_by_rule(name, found))
        if is_product or name == build.binary:
            products.append(name)
    return products


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _is_made_by_rule(name: str, found: MeasuredFiles) -> bool:
    """Whether the build's command or a makefile names a file as one that it writes."""
    assert found.program.build
    command = found.program.build.command
    texts = [command if isinstance(command, str) else " ".join(command)]
    for path in found.sources.values():
        if path.name.lower() in ("makefile", "gnumakefile"):
            texts.append(path.read_text("utf-8", "replace"))
    word = re.escape(Path(name).name)
    rule = rf"-o\s*(\S*/)?{word}(\s|;|$)|^{word}\s*:|^(TARGET|BIN|PROG|EXE)\w*\s*[:?]?=\s*{word}\s*$"
    return any(re.search(rule, text, re.MULTILINE) for text in texts)

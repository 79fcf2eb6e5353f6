"""`export --with-programs`: which of the files that a point was measured from may leave this machine."""

import functools
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ckflow.reuse.packing import Packer, Take, files_of, folder_place, levels_up, lies_beside
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.point import Point
from ckflow.schema.program import Program
from ckflow.schema.reads import name_some
from ckflow.share.measured_files import MeasuredFiles, MeasuredFinder
from ckflow.store.experiments import Experiment
from ckflow.store.manifests import Manifest
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.hashing import checksum
from ckflow.util.notices import count, log
from ckflow.util.trees import Tree
from ckflow.util.workspace import Workspace

#: A larger source or input is only named, by its hash.
MAX_INCLUDED_BYTES = 16 << 20
_SECRET_NAME = re.compile(
    r"(^|/)(\.(git|hg|svn|ssh|aws|gnupg|kube|docker)(/|$)"
    r"|(\.env(\.[^/]*)?|\.envrc|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.?(credentials|secrets?|token|passwords?)(\.(json|ya?ml|toml|ini|txt))?|[^/]*\.(env|pem|key|p12|pfx))$)",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"^-----BEGIN [A-Z ]*PRIVATE KEY", re.MULTILINE)
_BUILD_PRODUCT = re.compile(r"(^|/)(a\.out|gmon\.out|[^/]*\.(pyc|gcno))$")


class ProgramArchiver:
    """Packs the programs of one archive, and keeps what the user should know of them."""

    def __init__(self, workspace: Workspace) -> None:
        self._trees: dict[object, Tree] = {}
        self._workspace = workspace
        #: The number of points that go without their program, by its name and the reason.
        self.failures: Counter[tuple[str, str]] = Counter()
        self._notes: dict[tuple[str, str], None] = {}
        self._by_hash: dict[str, None] = {}
        self._is_secret = functools.cache(_is_secret)

    def add(self, experiment: Experiment, points: Sequence[Point], copy: Experiment) -> None:
        """Put the programs of some of an experiment's points into its copy."""
        imported, store = experiment.imported(), copy.manifests

        @functools.cache
        def take(path: Path, is_included: bool) -> str:
            return store.contents.add(path.read_bytes()) if is_included else checksum(path)

        with MeasuredFinder(self._workspace) as finder:
            for point in points:
                try:
                    if experiment.manifests.has(point.uid):
                        store.copy_from(experiment.manifests, point.uid)
                        continue
                    if point.uid in imported or point.source.origin:
                        raise InputError("it was imported without its program.")
                    manifest = self._pack(finder.find(point), take)
                except (CkflowError, OSError) as error:
                    self.failures[point.program, error.message if isinstance(error, CkflowError) else str(error)] += 1
                    continue
                store.add(point.uid, manifest)
                self._notes |= dict.fromkeys((point.program, note) for note in manifest.notes)

    def _tree_of(self, program: Program) -> Tree:
        key = (program.folder, program.is_bare, program.is_copied)
        if key not in self._trees:
            self._trees[key] = ProgramSources(program, self._workspace).tree.portable()
        return self._trees[key]

    def log_summary(self) -> None:
        """Say what the archive lacks."""
        for program, note in self._notes:
            log.warning("%s: %s", program, note)
        for (program, reason), points in self.failures.items():
            log.warning("left out the program of %s of %s: %s", count(points, "point"), program, reason)
        if self._by_hash:
            limit = MAX_INCLUDED_BYTES >> 20
            log.info("over %d MB, so only named by hash, and for you to pass on: %s", limit, name_some(self._by_hash))

    def _pack(self, found: MeasuredFiles, take: Take) -> Manifest:
        """The one place that decides whether a file is included, only named by its hash, or left out."""
        program = found.program
        beside = found.sources | found.others
        names = [*beside, *(given.name for given in found.inputs if lies_beside(program, given))]
        folder = folder_place("source", program.folder, max(map(levels_up, names), default=0))
        packer = Packer(folder, take, program.subfolder)
        manifest, secrets = packer.manifest, []
        for given in found.inputs:
            place = packer.place_input(given, is_beside=lies_beside(program, given))
            members = files_of(given.path)
            is_small = _is_small(members)
            if not is_small:
                self._by_hash[given.name] = None
            for name, path in members.items():
                is_secret = self._is_secret(name or given.name, path)
                if is_secret:
                    secrets.append(str(Path(given.name, name)))
                if not is_secret or not name:  # a replay cannot do without an input, so it is still named
                    packer.add(place, {name: path}, included=is_small and not is_secret)
        products = _build_products(found)
        for name, path in beside.items():
            if os.path.normpath(f"{folder}/{name}") in manifest.files or name in products:
                continue
            if self._is_secret(name, path):
                secrets.append(name)
                continue
            is_small = _is_small({name: path})
            packer.add(folder, {name: path}, included=is_small)
            if not is_small:
                self._by_hash[name] = None
        manifest.declared += found.declared
        # A command that spells out its own folder is given the copy's path in its place.
        if not program.has_sources and program.folder.name and str(program.folder) in program.command:
            manifest.declared.append(str(program.folder))
            manifest.inputs.setdefault(str(program.folder), folder)
        notes = manifest.notes
        notes += found.notes
        _add_links(packer, self._tree_of(program))
        for env in found.envs:
            members = files_of(Path(env.path))
            if members and _is_small(members) and not any(map(self._is_secret, members, members.values())):
                packer.add_env(env)
            else:
                notes.append(f"its dependency {env.name} is too large, or may hold secrets, and is not included")
        if secrets:
            notes.append(f"left out what may be secret: {name_some(secrets)}")
        if products:
            notes.append(f"left out what its build makes again: {name_some(products)}")
        if (unsafe := manifest.unsafe_place(must_print=True)) is not None:
            raise InputError(f"an archive cannot hold a file named {unsafe!r}.")
        return manifest


def _add_links(packer: Packer, tree: Tree) -> None:
    """A link that leads outside stays behind: it names a path of this machine."""
    folder = packer.manifest.folder
    links = {}
    for name, text in tree.links.items():
        if name not in tree.outside and levels_up(name) <= folder.count("/"):
            links[name] = text
    empty_folders = [name for name in tree.empty_folders if levels_up(name) <= folder.count("/")]
    packer.add_links(folder, Tree(links=links, empty_folders=empty_folders))
    if left_out := tree.links.keys() - links.keys():
        packer.manifest.notes.append(f"the link {name_some(left_out)} leads outside, and is not included")


def _is_small(files: Mapping[str, Path]) -> bool:
    return sum(path.stat().st_size for path in files.values()) <= MAX_INCLUDED_BYTES


def _is_secret(name: str, path: Path) -> bool:
    """Whether a file's name, or its start, is that of a key or of credentials."""
    if _SECRET_NAME.search(name) or _SECRET_NAME.search(path.resolve().name):
        return True
    with path.open("rb") as file:
        return bool(_PRIVATE_KEY.search(file.read(4096)))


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
            is_product = bool(_BUILD_PRODUCT.search(name))
        else:  # `make` would take a binary for up to date, though it is for the sender's machine
            is_product = _is_binary(path) and (has_source or name == "core" or _is_made_by_rule(name, found))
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

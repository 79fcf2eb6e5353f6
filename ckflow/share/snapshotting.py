"""`export --with-programs`: giving each point a snapshot of the files that it was measured from."""

import functools
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ckflow.reuse.inputs import files_under
from ckflow.schema.point import Point
from ckflow.schema.reads import name_some
from ckflow.share.measured_files import MeasuredFiles, MeasuredFinder
from ckflow.store.experiments import Experiment
from ckflow.store.outputs import is_safe_name
from ckflow.store.snapshots import MAX_INCLUDED_BYTES, Snapshot, SnapshotFile, SnapshotStore
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.hashing import checksum, hash_of
from ckflow.util.notices import count, log
from ckflow.util.privacy import public_path
from ckflow.util.workspace import Workspace

_SECRET_NAME = re.compile(
    r"(^|/)(\.(git|hg|svn|ssh|aws|gnupg|kube|docker)(/|$)"
    r"|(\.env(\.[^/]*)?|\.envrc|\.netrc|\.npmrc|\.pypirc|\.pgpass|\.git-credentials|id_(rsa|dsa|ecdsa|ed25519)"
    r"|\.?(credentials|secrets?|token|passwords?)(\.(json|ya?ml|toml|ini|txt))?|[^/]*\.(env|pem|key|p12|pfx))$)",
    re.IGNORECASE,
)
_PRIVATE_KEY = re.compile(rb"^-----BEGIN [A-Z ]*PRIVATE KEY", re.MULTILINE)
_BUILD_PRODUCT = re.compile(r"(^|/)(a\.out|gmon\.out|[^/]*\.(pyc|gcno))$")


class Snapshotter:
    """The maker of one archive's snapshots, which also keeps what the user should know of them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        #: The number of points that go without their program, by its name and the reason.
        self.failures: Counter[tuple[str, str]] = Counter()
        self._notes: dict[tuple[str, str], None] = {}
        self._by_hash: dict[str, None] = {}

    def add(self, experiment: Experiment, points: Sequence[Point], copy: Experiment) -> None:
        """Put the snapshots of some of an experiment's points into its copy."""
        imported, store = experiment.imported(), copy.snapshots
        packer = _Packer(store)
        with MeasuredFinder(self._workspace) as finder:
            for point in points:
                try:
                    if experiment.snapshots.has(point.uid):
                        store.copy_from(experiment.snapshots, point.uid)
                        continue
                    if point.uid in imported or point.source.origin:
                        raise InputError("it was imported without its program.")
                    snapshot = packer.pack(finder.find(point))
                except (CkflowError, OSError) as error:
                    self.failures[point.program, error.message if isinstance(error, CkflowError) else str(error)] += 1
                    continue
                store.add(point.uid, snapshot)
                self._notes |= dict.fromkeys((point.program, note) for note in snapshot.notes)
        self._by_hash |= packer.by_hash

    def log_summary(self) -> None:
        """Say what the archive lacks."""
        for program, note in self._notes:
            log.warning("%s: %s", program, note)
        for (program, reason), points in self.failures.items():
            log.warning("left out the program of %s of %s: %s", count(points, "point"), program, reason)
        if self._by_hash:
            limit = MAX_INCLUDED_BYTES >> 20
            log.info("over %d MB, so only named by hash, and for you to pass on: %s", limit, name_some(self._by_hash))


class _Packer:
    """Lays out measured files as a snapshot, and stores their contents."""

    def __init__(self, store: SnapshotStore) -> None:
        self._store = store
        self.by_hash: dict[str, None] = {}
        self._entry = functools.cache(self._store_file)
        self._is_secret = functools.cache(_is_secret)

    def pack(self, found: MeasuredFiles) -> Snapshot:
        program = found.program
        beside = found.sources | found.others
        products = _build_products(found)
        # Inputs that the program finds from its own folder keep their place beside it.
        is_beside = {given: given.is_relative and given.path == program.folder / given.name for given in found.inputs}
        folder = _place_of(program.folder, [*beside, *(given.name for given in found.inputs if is_beside[given])])
        files: dict[str, SnapshotFile] = {}
        inputs, secrets = {}, []
        for given in found.inputs:
            place = f"inputs/{hash_of(ascii(given.name))[:8]}/{given.path.resolve().name}"
            if is_beside[given]:
                place = os.path.normpath(f"{folder}/{given.name}")
            inputs[given.name] = place
            members = files_under(given.path) if given.path.is_dir() else {"": given.path}
            is_small = sum(path.stat().st_size for path in members.values()) <= MAX_INCLUDED_BYTES
            if not is_small:
                self.by_hash[given.name] = None
            for name, path in members.items():
                is_secret = self._is_secret(name or given.name, path)
                if is_secret:
                    secrets.append(str(Path(given.name, name)))
                if not is_secret or not name:  # a replay cannot do without an input, so it is still named
                    files[str(Path(place, name))] = self._entry(path, is_small and not is_secret)
        for name, path in beside.items():
            place = os.path.normpath(f"{folder}/{name}")
            if place in files or name in products:
                continue
            if self._is_secret(name, path):
                secrets.append(name)
                continue
            files[place] = self._entry(path, path.stat().st_size <= MAX_INCLUDED_BYTES)
            if not files[place].included:
                self.by_hash[name] = None
        declared = list(found.declared)
        # A command that spells out its own folder is given the copy's path in its place.
        if not program.has_sources and program.folder.name and str(program.folder) in program.command:
            declared.append(str(program.folder))
            inputs.setdefault(str(program.folder), folder)
        notes, envs = list(found.notes), {}
        for env in found.envs:
            place = f"envs/{env.fingerprint}/{Path(env.path).name}"
            if members := self._env_files(Path(env.path)):
                files |= {str(Path(place, name)): self._entry(path, True) for name, path in members.items()}
                envs[place] = env.package
            else:
                notes.append(f"its dependency {env.name} is too large, or may hold secrets, and is not included")
        if secrets:
            notes.append(f"left out what may be secret: {name_some(secrets)}")
        if products:
            notes.append(f"left out what its build makes again: {name_some(products)}")
        snapshot = Snapshot(folder, files, program.subfolder, declared, inputs, envs, notes)
        for place in snapshot.places():
            if not is_safe_name(place) or ".git" in place.split("/"):
                raise InputError(f"an archive cannot hold a file named {place!r}.")
        return snapshot

    def _env_files(self, root: Path) -> dict[str, Path]:
        """All of an env's files, or none: a part of them would be another env."""
        members = files_under(root) if root.is_dir() else {"": root}
        if sum(path.stat().st_size for path in members.values()) > MAX_INCLUDED_BYTES:
            return {}
        return {} if any(self._is_secret(name, path) for name, path in members.items()) else members

    def _store_file(self, path: Path, is_included: bool) -> SnapshotFile:
        status = path.stat()
        sha256 = self._store.add_content(path.read_bytes()) if is_included else checksum(path)
        return SnapshotFile(sha256, status.st_size, bool(status.st_mode & 0o100), is_included)


def _place_of(folder: Path, names: Sequence[str]) -> str:
    """A place for a folder, under as many of its parents as names such as ../common/x.h need."""
    depth = 1 + max((os.path.normpath(name).split("/").count("..") for name in names), default=0)
    parts = ["home" if part in ("~", "/") else part for part in Path(public_path(folder)).parts]
    padded = ["parent"] * depth + parts
    return "/".join(["source", *padded[-depth:]])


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

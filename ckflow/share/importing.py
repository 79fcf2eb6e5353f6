"""Finding the points in a file, folder or archive, and adding them to the workspace."""

import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from ckflow.formats import ck, mlperf
from ckflow.formats.acl import acl_points
from ckflow.formats.foreign import MAX_FILE_BYTES, read_limited
from ckflow.formats.hyperfine import hyperfine_points
from ckflow.formats.loadgen import SUMMARY_FILE
from ckflow.formats.suites import SUITES
from ckflow.formats.suites.base import decode_documents
from ckflow.formats.suites.importing import points_of_json, points_of_text
from ckflow.schema.point import Point
from ckflow.store.experiments import ASIDE, COLUMNS_FILE, Experiment, Merged, Store
from ckflow.store.gaps import add_gaps, read_gaps
from ckflow.store.outputs import content_hashes
from ckflow.store.points import decode_point, encode_point
from ckflow.util.archives import unpack
from ckflow.util.errors import InputError
from ckflow.util.files import check_name, is_name, read_text, slug
from ckflow.util.notices import count, log
from ckflow.util.privacy import public_path

MAX_UNPACKED_BYTES = 2 << 30
_ARCHIVE = r"\.(tar(\.\w+)?|tgz|txz|tbz2|zip)$"
_OWN_FILE = re.compile(r"[0-9a-f]{16}\.json")
_TEXT_ENDINGS = (".txt", ".log", ".out", ".bench", ".jsonl")
_JSON_START = re.compile(r'\s*(\{\s*("|$)|\[\s*(\{|$))')


@dataclass
class Finds:
    """The points found in what is being imported."""

    #: By experiment.
    points: dict[str, list[Point]] = field(default_factory=lambda: defaultdict(list))
    columns: dict[str, list[str]] = field(default_factory=dict)
    skipped: int = 0
    #: The folders that held ckflow's own points, and so may hold their output files.
    folders: set[Path] = field(default_factory=set)
    #: How many of LoadGen's summaries were rightly left out, by what they are of.
    passed_over: Counter[str] = field(default_factory=Counter)
    #: By experiment, the folders from which all of ckflow's own points were taken. It lacks what they lack.
    originals: dict[str, set[Path]] = field(default_factory=lambda: defaultdict(set))

    def take(self, name: str, path: Path, read: Callable[[], Sequence[Point]]) -> None:
        """One bad file does not keep out the rest."""
        try:
            for point in read():
                self.points[name].append(decode_point(encode_point(point), path))
        except (InputError, LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
            self.skipped += 1
            odd = f"{path} does not have the expected layout ({type(error).__name__}: {error})."
            log.warning("skipped: %s", " ".join(str(error if isinstance(error, InputError) else odd).split()))


def import_path(store: Store, path: Path, experiment: str | None) -> tuple[Finds, dict[str, Merged]]:
    """Import a file, folder or archive. Gives what was found, and what each experiment gained."""
    stem = re.sub(
        rf"{_ARCHIVE}|((\.features)?\.json|\.(txt|log|out|bench|jsonl))(\.gz)?$",
        "",
        path.resolve().name,
        flags=re.IGNORECASE,
    )
    if experiment is not None:
        name = check_name(experiment, "an experiment")
    elif is_name(stem):
        name = stem
    else:
        name = slug(stem)
    with tempfile.TemporaryDirectory() as scratch:
        finds = _find(path, name, Path(scratch), keep_names=experiment is None)
        for kind, number in finds.passed_over.items():
            log.info("left out %s of %s", count(number, "LoadGen log"), kind)
        if not finds.points:
            raise InputError(
                f"found no results in {path}.",
                "It reads ckflow's points and archives, CK's experiments, the JSON of hyperfine and Arm Compute "
                f"Library, MLPerf's {SUMMARY_FILE}, and these formats of suites: {', '.join(SUITES.names())}.",
            )
        return finds, store_finds(store, finds)


def store_finds(store: Store, finds: Finds) -> dict[str, Merged]:
    """Add a stranger's points to the workspace, with their files. Gives what each experiment gained."""
    merged, known = {}, store.known()
    for name, points in finds.points.items():
        with store.importing(name) as stored:
            if name in finds.originals and not stored.all_files().keys() >= {point.uid for point in points}:
                for folder in sorted(finds.originals[name]):
                    add_gaps(stored.folder, read_gaps(folder))
            stored.mark({point.uid for point in points} - known, "stranger")
            _import_outputs(finds, stored, points)
            merged[name] = stored.merge(points)
        _import_programs(finds, stored, points)
        if finds.columns.get(name) and not stored.columns():
            stored.set_columns(finds.columns[name])
    return merged


def _find(path: Path, name: str, scratch: Path, *, keep_names: bool) -> Finds:
    """An archive is unpacked into `scratch`."""
    finds = Finds()
    if path.is_dir():
        _search(finds, path.resolve(), name, keep_names=keep_names, shown_as=path.resolve())
    elif re.search(_ARCHIVE, path.name, re.IGNORECASE):
        unpack(path, scratch / name, MAX_UNPACKED_BYTES)
        _search(finds, scratch / name, name, keep_names=keep_names, shown_as=path.resolve())
    elif match := ck.POINT_FILE.fullmatch(path.name):
        files = [file for file in path.parent.glob(f"ckp-{match[1]}.*") if ck.POINT_FILE.fullmatch(file.name)]
        finds.take(name, path, partial(_ck_points, files))
    else:
        finds.take(name, path, partial(_named_file_points, path))
        finds.folders.add(path.parent)
    return finds


def _import_outputs(finds: Finds, stored: Experiment, points: Sequence[Point]) -> None:
    """Copy the points' output files. One that does not match its hash counts as skipped."""
    lacking = content_hashes(points)
    sources = [Experiment(folder).contents for folder in sorted(finds.folders)]
    for source in sources:
        lacking = stored.contents.copy_from(source, lacking)
    absent = 0
    for sha256 in lacking:
        if any(source.has(sha256) for source in sources):
            finds.skipped += 1
            log.warning("skipped: the output file %s is too large, or does not match its hash", sha256)
        else:
            absent += 1
    if absent:
        log.warning("the points of %s came without %s", stored.name, count(absent, "output file"))


def _import_programs(finds: Finds, stored: Experiment, points: Sequence[Point]) -> None:
    """Keep the programs that came with the points. The workspace's own points go on using its own programs."""
    imported, store, problems = stored.imported(), stored.manifests, {}
    for folder in sorted(finds.folders):
        source = Experiment(folder).manifests
        for point in points:
            if point.uid in imported and source.has(point.uid):
                try:
                    store.copy_from(source, point.uid)
                except InputError as error:
                    problems[point.program] = error.message
    if replayable := [point.uid for point in points if store.has(point.uid)]:
        log.info("%s came with its programs. To see one and run it: ckflow replay %s", stored.name, replayable[0][:8])
    for message in problems.values():
        finds.skipped += 1
        log.warning("skipped: %s", message)


def _search(finds: Finds, root: Path, name: str, *, keep_names: bool, shown_as: Path) -> None:
    """`shown_as` is what the user named: `root`, or the archive that was unpacked there."""
    for place, folders, names in os.walk(root):
        folders[:] = sorted(folder for folder in folders if folder[0] != "." and folder not in ASIDE)
        folder, by_uid = Path(place), defaultdict(list)
        visible = [folder / file for file in sorted(names) if not file.startswith(".")]
        files = [path for path in visible if path.is_file()]
        for path in files:
            if match := ck.POINT_FILE.fullmatch(path.name):
                by_uid[match[1]].append(path)
        for own in by_uid.values():
            finds.take(name, own[0], partial(_ck_points, own))
        if (folder / ".cm").is_dir() or by_uid:
            continue  # CK's other files are no results
        for path in files:
            if _OWN_FILE.fullmatch(path.name):
                home = folder.name if keep_names and is_name(folder.name) else name
                finds.take(home, path, partial(_file_points, path))
                finds.folders.add(folder)
                finds.originals[home].add(folder)
                if home not in finds.columns and (folder / COLUMNS_FILE).is_file():
                    finds.columns[home] = read_text(folder / COLUMNS_FILE).splitlines()
            elif path.name.startswith(mlperf.LOG_PREFIX):
                # Its other logs are large, and those that are published are cut short.
                if path.name.startswith(Path(SUMMARY_FILE).stem) and path.suffix == ".txt":
                    shown = shown_as / folder.relative_to(root)
                    finds.take(name, path, partial(_tree_summary_points, finds, path, shown))
            elif path.name.endswith((".json", ".json.gz")) or path.suffix.endswith("_benchmark"):
                finds.take(name, path, partial(_file_points, path))
            elif path.suffix in _TEXT_ENDINGS and path.stat().st_size <= MAX_FILE_BYTES:
                # A folder's other text files, in whatever encoding, are no reason to complain.
                finds.take(name, path, partial(_any_text_points, path))


def _ck_points(files: Sequence[Path]) -> list[Point]:
    return [ck.entry_point(files)]


def _tree_summary_points(finds: Finds, path: Path, folder: Path) -> list[Point]:
    text = mlperf.read_log(path)
    if mlperf.is_of_accuracy(text):
        finds.passed_over["accuracy, with no figures"] += 1
        return []
    points = _summary_points(path, text, folder)
    if all(map(mlperf.is_result, points)):
        return points
    finds.passed_over["compliance, ranging or another scenario than its folder's. To import one, name its file"] += 1
    return []


def _summary_points(path: Path, text: str, folder: Path) -> list[Point]:
    if mlperf.is_of_accuracy(text):
        raise InputError(f"{path} is from a test of accuracy, and has no figures.", "Import the test of performance.")
    if not text.strip():
        raise InputError(f"{path} is empty, as it is when LoadGen's test did not end.")
    return _suite_points(path, lambda: [mlperf.mlperf_point(text, Path(public_path(folder)))])


def _named_file_points(path: Path) -> list[Point]:
    if points := _file_points(path):
        return points
    raise InputError(f"{path} is in an unknown format, or holds no results.")


def _file_points(path: Path) -> list[Point]:
    """None, for a file that is about something else."""
    text = mlperf.read_log(path) if path.name == SUMMARY_FILE else read_limited(path)
    if path.name == SUMMARY_FILE or mlperf.is_summary(text):
        return _summary_points(path, text, path.resolve().parent)
    try:
        documents = decode_documents(text) if text.strip() else []
    except ValueError as error:
        points = _suite_points(path, points_of_text, text)
        if not points and (_JSON_START.match(text) or path.suffix == ".json"):
            raise InputError(f"cannot read the results in {path}: {error}.") from None
        return points
    if not documents and path.suffix == ".json":
        raise InputError(f"{path} is empty.")
    if len(documents) == 1:
        return _document_points(path, documents[0])
    # Runs that were appended to one file, or a tool's events, one on each line.
    return _suite_points(path, points_of_text, text) or _suite_points(path, points_of_json, *documents)


def _document_points(path: Path, document: Any) -> list[Point]:
    match document:
        case {"format": _, "uid": _}:
            return [decode_point(msgspec.json.encode(document), path)]
        case [{"format": _, "uid": _}, *_]:
            return [decode_point(msgspec.json.encode(item), path) for item in document]
        case {"results": [{"command": _}, *_]}:
            return hyperfine_points(document)
        case {"tests": {}, "CommandLine": _}:
            return acl_points(document)
        case {"features": {"platform": {"os": _}}}:
            return [ck.features_point(document)]
    return _suite_points(path, points_of_json, document)


def _any_text_points(path: Path) -> list[Point]:
    text = path.read_text("utf-8-sig", errors="replace")
    if mlperf.is_summary(text):
        return _summary_points(path, text, path.parent)
    if points := _suite_points(path, points_of_text, text):
        return points
    try:
        documents = decode_documents(text)
    except ValueError:
        return []
    return _suite_points(path, points_of_json, *documents)


def _suite_points(path: Path, read: Callable[..., list[Point]], *contents: Any) -> list[Point]:
    try:
        return read(*contents)
    except ValueError as error:
        raise InputError(f"cannot read the results in {path}: {error}.") from None

"""Experiments as one file, in the format that the file's name asks for."""

import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from ckflow.analysis.context import free_key
from ckflow.analysis.rows import Rows
from ckflow.report.text.overview import points_table
from ckflow.report.text.points import data_table
from ckflow.report.text.table import Column, as_csv, as_markdown
from ckflow.schema.point import Point
from ckflow.share.archived_programs import ProgramArchiver, warn_of_secrets
from ckflow.share.importing import MAX_UNPACKED_BYTES
from ckflow.store.experiments import Experiment
from ckflow.store.gaps import add_gaps, gap_notes, read_gaps, refuse_part
from ckflow.store.outputs import content_hashes, output_files
from ckflow.store.points import encode_point, encode_points
from ckflow.util.errors import InputError
from ckflow.util.files import write_atomically
from ckflow.util.notices import count, log, summary_of

_ARCHIVES = {".tar.gz": "gztar", ".tgz": "gztar", ".tar.xz": "xztar", ".tar": "tar", ".zip": "zip"}
Experiments = Mapping[Experiment, Sequence[Point]]


def export_points(
    rows: Rows, experiments: Experiments, path: Path, columns: Sequence[str], archiver: ProgramArchiver | None = None
) -> None:
    """Write the points of `rows` to a file, in the format that its name asks for. `experiments` says whose they are."""
    name = path.name.lower()
    if name.endswith((".csv", ".json")):
        for experiment in experiments:
            refuse_part(
                experiment.folder, path.name, "Or export it as an archive or Markdown, which say what it lacks."
            )
    if form := next((form for ending, form in _ARCHIVES.items() if name.endswith(ending)), ""):
        content = _archive(rows, experiments, form, archiver)
    elif archiver:
        raise InputError(f"{path.name} cannot hold programs.", f"End its name: {', '.join(_ARCHIVES)}")
    elif name.endswith(".csv"):
        content = _csv(rows, experiments, columns).encode()
    elif name.endswith((".md", ".markdown")):
        content = _markdown(rows, experiments, columns).encode()
    elif name.endswith(".json"):
        content = encode_points(keeping_reads(rows.points)) + b"\n"
    else:
        raise InputError(f"cannot tell a format from {path.name}.", f"End it: .csv, .json, .md, {', '.join(_ARCHIVES)}")
    write_atomically(path, content)


def _among(rows: Rows, points: Sequence[Point]) -> list[Point]:
    uids = {point.uid for point in points}
    return [point for point in rows.points if point.uid in uids]


def keeping_reads(points: Sequence[Point]) -> list[Point]:
    """Where the point that holds a suite's reads is not among these, the first one that is holds them."""
    uids, kept = {point.uid for point in points}, []
    holders: dict[str, str] = {}
    for point in points:
        result = point.source.result
        if result and point.borrows_reads and result.first not in uids:
            result = replace(result, first=holders.setdefault(result.first, point.uid))
            kept.append(replace(point, source=replace(point.source, result=result)))
        else:
            kept.append(point)
    return kept


def copy_outputs(experiment: Experiment, points: Sequence[Point], copy: Experiment) -> None:
    """Put some points' output files and profiles into a copy. Say what travels, since it may hold anything."""
    if lacking := copy.contents.copy_from(experiment.contents, content_hashes(points)):
        log.warning("left out %s: missing or damaged in %s", count(len(lacking), "output file"), copy.name)
    names = {file.sha256: name for point in points for name, file in output_files(point).items()}
    if names:
        log.info("%s: these output files travel: %s", copy.name, summary_of(set(names.values())))
    if profiled := sum(bool(point.source.profiles) for point in points):
        log.info("%s: the profiles of %s travel, with the names of functions", copy.name, count(profiled, "point"))
    if logs := sum(bool(point.log) for point in points):
        log.info("%s: the end of the log travels for %s", copy.name, count(logs, "failed point"))
    for sha256, name in names.items():
        if copy.contents.has(sha256):
            warn_of_secrets(f"the output file {name}", copy.contents.path(sha256).read_bytes())


def _csv(rows: Rows, experiments: Experiments, columns: Sequence[str]) -> str:
    table = data_table(rows, columns)
    if len(experiments) > 1:
        homes: dict[str, str] = {}
        for experiment, points in experiments.items():
            for point in points:
                homes.setdefault(point.uid, experiment.name)
        key = free_key("experiment", rows.keys(), "name")
        table.columns.insert(0, Column(key, [homes[point.uid] for point in rows.points]))
    return f"{as_csv(table)}\n"


def _markdown(rows: Rows, experiments: Experiments, columns: Sequence[str]) -> str:
    """A table for each experiment."""
    tables = []
    for experiment, points in experiments.items():
        own = rows if len(experiments) == 1 else Rows(_among(rows, points))
        shown = [key for key in experiment.columns() if key in own]
        if columns:
            own, shown = rows.only(own.points), list(columns)
        table = points_table(own, experiment.name, shown)
        table.notes = [*table.notes, *gap_notes(experiment.folder)]
        tables.append(f"{as_markdown(table)}\n")
    return "\n".join(tables)


def _archive(rows: Rows, experiments: Experiments, form: str, archiver: ProgramArchiver | None) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "experiments")
        for experiment, all_points in experiments.items():
            points, copy = _among(rows, all_points), Experiment(root / experiment.name)
            copy.set_columns(experiment.columns())
            add_gaps(copy.folder, read_gaps(experiment.folder))
            copy.mark(point.uid for point in points)  # for whoever unpacks it into a workspace by hand
            for point in keeping_reads(points):
                (copy.folder / f"{point.uid}.json").write_bytes(encode_point(point))
            copy_outputs(experiment, points, copy)
            if archiver:
                archiver.add(experiment, points, copy)
        size = sum(path.stat().st_size for path in root.rglob("*"))
        if size > MAX_UNPACKED_BYTES:
            raise InputError(
                f"the archive would unpack to over {MAX_UNPACKED_BYTES >> 30} GB, which `import` refuses.",
                "Export it in parts, with --where.",
            )
        return Path(shutil.make_archive(f"{scratch}/archive", form, scratch, "experiments")).read_bytes()

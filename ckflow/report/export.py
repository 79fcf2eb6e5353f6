"""An experiment as one file, in the format that the file's name asks for."""

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ckflow.analysis.rows import Rows
from ckflow.formats.merging import MAX_UNPACKED_BYTES
from ckflow.model.errors import InputError
from ckflow.model.files import write_atomically
from ckflow.model.notices import count, log
from ckflow.report.points import data_table, points_table
from ckflow.report.table import as_csv, as_markdown
from ckflow.store.experiments import Experiment
from ckflow.store.outputs import output_hashes
from ckflow.store.points import encode_point, encode_points

_ARCHIVES = {".tar.gz": "gztar", ".tgz": "gztar", ".tar.xz": "xztar", ".tar": "tar", ".zip": "zip"}


def export_points(rows: Rows, experiment: Experiment, path: Path, columns: Sequence[str]) -> None:
    """Write the points to a file, in the format that its name asks for."""
    name = path.name.lower()
    if name.endswith(".csv"):
        content = f"{as_csv(data_table(rows, columns))}\n".encode()
    elif name.endswith((".md", ".markdown")):
        shown = columns or [key for key in experiment.columns() if key in rows]
        content = f"{as_markdown(points_table(rows, experiment.name, shown))}\n".encode()
    elif name.endswith(".json"):
        content = encode_points(rows.points) + b"\n"
    elif form := next((form for ending, form in _ARCHIVES.items() if name.endswith(ending)), ""):
        content = _archive(rows, experiment, form)
    else:
        raise InputError(f"cannot tell a format from {path.name}.", f"End it: .csv, .json, .md, {', '.join(_ARCHIVES)}")
    write_atomically(path, content)


def _archive(rows: Rows, experiment: Experiment, form: str) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        copy = Experiment(Path(scratch, "experiments", experiment.name))
        copy.set_columns(experiment.columns())
        for point in rows.points:
            (copy.folder / f"{point.uid}.json").write_bytes(encode_point(point))
        if lacking := copy.outputs.copy_from(experiment.outputs, output_hashes(rows.points)):
            log.warning("left out %s: missing or damaged in %s", count(len(lacking), "output file"), experiment.name)
        size = sum(path.stat().st_size for path in copy.folder.rglob("*"))
        if size > MAX_UNPACKED_BYTES:
            raise InputError(
                f"the archive would unpack to over {MAX_UNPACKED_BYTES >> 30} GB, which `import` refuses.",
                "Export it in parts, with --where.",
            )
        return Path(shutil.make_archive(f"{scratch}/archive", form, scratch, "experiments")).read_bytes()

"""Points into and out of the workspace."""

from pathlib import Path

import click

from ckflow.cli import completion, options

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("import", epilog="Example: ckflow import results.tar.gz -e published")
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option(
    "-e",
    "--experiment",
    shell_complete=completion.experiments,
    help="Store the points here. [named after the file or folder]",
)
@options.output_format
def import_points(paths: tuple[Path, ...], experiment: str | None, form: str) -> int:
    """Add points from ckflow, CK, a benchmark suite, hyperfine, MLPerf or the Arm Compute Library. Nothing is run."""
    from ckflow.cli.output import print_tables
    from ckflow.report.text.detail import platform_tables
    from ckflow.report.text.table import Table
    from ckflow.share.importing import import_path
    from ckflow.store.experiments import Store
    from ckflow.util.workspace import Workspace

    rows, platforms, skipped = [], [], 0
    for path in paths:
        finds, merged = import_path(Store(Workspace.find()), path, experiment)
        skipped += finds.skipped
        for name, points in finds.points.items():
            added, mended = merged[name].added, merged[name].mended
            row = {"experiment": name, "added": added, "already there": len(points) - added - mended}
            if mended:
                row["mended"] = mended
            rows.append(row)
            is_only_platform = len(points) == 1 and points[0].status == "ok" and not points[0].characteristics
            if is_only_platform and "cpu" in points[0].features:
                platforms += platform_tables(points[0].features)
    if form == "csv":  # a CSV file holds one table
        platforms = []
    print_tables([*platforms, Table.of(rows)], form, rows)
    return int(skipped > 0)


@click.command(epilog="Example: ckflow export my-sweep my-tuning -o results.tar.gz --with-programs")
@click.argument("names", shell_complete=completion.experiments, nargs=-1, metavar="[NAME]...")
@click.option(
    "-o", "--output", required=True, type=_FILE, help="A .csv, .json, .md, .tar.gz, .tar.xz, .zip or .h file."
)
@click.option(
    "--winners", is_flag=True, help="Add tune's winners to a .json file, in place of points. A .h file implies it."
)
@click.option("--with-programs", is_flag=True, help="Add the sources and small inputs, so that others can replay.")
@options.where
@options.arrangement
def export(
    names: tuple[str, ...],
    output: Path,
    winners: bool,
    with_programs: bool,
    where: tuple[str, ...],
    sort: list[str],
    columns: list[str],
) -> int:
    """Write experiments as a table or an archive for `import`, or their winners for C. With no name, the latest."""
    from ckflow.analysis.rows import Rows
    from ckflow.share.archived_programs import ProgramArchiver
    from ckflow.share.export import export_points
    from ckflow.share.winners.collect import Shipment
    from ckflow.share.winners.files import HEADER_SUFFIXES, write_winners
    from ckflow.store.experiments import Store
    from ckflow.store.storable import without_secrets
    from ckflow.util.errors import InputError
    from ckflow.util.notices import count, log
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    store = Store(workspace)
    experiments = [store.open(name) for name in dict.fromkeys(names)] or [store.open()]
    points = {stored: without_secrets(stored.points()) for stored in experiments}
    rows = Rows([*{point.uid: point for own in points.values() for point in own}.values()]).where(*where)
    if winners or output.suffix.lower() in HEADER_SUFFIXES:
        if with_programs or sort or columns:
            raise InputError("--with-programs, --sort and --columns are for points, and not for winners.")
        shipment = Shipment()
        for stored, own in points.items():
            shipment.add_stored(own, {point.uid for point in rows.points}, stored.contents)
        write_winners(shipment, output)
        return int(bool(shipment.left_out))
    rows.sort(sort)
    archiver = ProgramArchiver(workspace)
    export_points(rows, points, output, columns, archiver if with_programs else None)
    archiver.log_summary()
    log.info("wrote %s to %s", count(len(rows.points), "point"), output)
    return int(bool(archiver.failures))


@click.command(epilog="Example: ckflow report my-sweep published -o report.html")
@click.argument("names", shell_complete=completion.experiments, nargs=-1, metavar="[NAME]...")
@click.option("-o", "--output", default="report.html", type=_FILE, help="[report.html]")
@click.option("--title", default="", help="[the experiments' names]")
@options.where
def report(names: tuple[str, ...], output: Path, title: str, where: tuple[str, ...]) -> None:
    """Write one HTML file, with charts, that works offline. With no name, of the latest experiment."""
    from ckflow.analysis.entrants import Entrants
    from ckflow.analysis.policy import accepting_policy
    from ckflow.analysis.rows import Rows
    from ckflow.report.html.page import report_page
    from ckflow.store.experiments import Store
    from ckflow.store.gaps import gap_notes
    from ckflow.store.storable import without_secrets
    from ckflow.util.errors import InputError
    from ckflow.util.files import write_atomically
    from ckflow.util.notices import count, log
    from ckflow.util.workspace import Workspace

    store = Store(Workspace.find())
    experiments = [store.open(name) for name in names] or [store.open()]
    by_name = {stored.name: without_secrets(stored.points()) for stored in experiments}
    whole = Rows([*{point.uid: point for points in by_name.values() for point in points}.values()])
    rows = chosen = whole.where(*where)
    if where:
        homes = {point.uid: name for name, points in by_name.items() for point in points}
        rows = Entrants(whole, homes).without_revived(chosen)
    if stale := len(chosen.points) - len(rows.points):
        log.warning("left out %s, since --where leaves out the newer ones that replace them.", count(stale, "point"))
    if not rows.points:
        raise InputError("there are no points to report.")
    contents = {stored.name: stored.contents for stored in experiments}
    notes = [note for stored in experiments for note in gap_notes(stored.folder)]
    page = report_page(rows, by_name, title or ", ".join(by_name), contents, notes=notes, policy=accepting_policy())
    write_atomically(output, page.encode())
    log.info("wrote %s to %s", count(len(rows.points), "point"), output)

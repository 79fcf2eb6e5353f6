"""`show profile`: where a point's time went."""

from pathlib import Path

import click

from ckflow.cli import options

_USUAL_ROWS = 20


@click.command(epilog="Example: ckflow show profile 5740a54c -o stacks.folded")
@click.argument("uid")
@click.option("--kind", help="Such as functions, python, operators or kernels. [the point's first]")
@click.option(
    "--top", type=click.IntRange(min=1), metavar="N", help=f"List N frames. [{_USUAL_ROWS}; all for csv and json]"
)
@click.option("--inclusive", is_flag=True, help="Order the frames by their time with all that they called.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write folded stacks (.folded or .txt) or speedscope's format (.json).",
)
@options.output_format
def profile(uid: str, kind: str | None, top: int | None, inclusive: bool, output: Path | None, form: str) -> None:
    """A point's functions, operators or kernels, the largest first."""
    from ckflow.analysis.profiles.reading import choose_kind, profile_of
    from ckflow.analysis.profiles.summary import frame_record, summarise, warnings_of
    from ckflow.cli.output import print_table, print_tables
    from ckflow.report.profile_files import write_profile
    from ckflow.report.text.profile import profile_json, profile_tables, profile_title
    from ckflow.report.text.table import Table
    from ckflow.store.experiments import Store
    from ckflow.util.notices import log
    from ckflow.util.workspace import Workspace

    home, point = Store(Workspace.find()).find_point(uid)
    found = profile_of(home.contents, point, choose_kind(point, kind))
    if output:
        log.info("wrote %s to %s", write_profile(found, profile_title(point, found), output), output)
    summary = summarise(found)
    rows = sorted(summary.frames, key=lambda row: -row.inclusive.ms) if inclusive else summary.frames
    if form == "csv":
        for warning in warnings_of(found, point):
            log.warning("%s", warning)
        print_table(Table.of([frame_record(row) for row in rows[:top]]), form)
    elif form == "json":
        print_tables([], form, profile_json(point, found, summary, rows[:top]))
    else:
        print_tables(profile_tables(point, found, summary, rows[: top or _USUAL_ROWS]), form, None)

"""What `compare` and `replay` share: their choice of metrics, their output and their gate."""

from typing import TYPE_CHECKING

import click

from ckflow.cli import options

if TYPE_CHECKING:
    from ckflow.analysis.compare.comparison import Comparison  # brings NumPy, which is slow to import

metric_options = options.combine(
    click.option(
        "--metric", "metrics", multiple=True, metavar="NAME|GLOB|all", help="Judge these metrics. [the first]"
    ),
    click.option("--minimize", multiple=True, metavar="NAME|GLOB", help="Judge these, with lower as better."),
    click.option("--maximize", multiple=True, metavar="NAME|GLOB", help="Judge these, with higher as better."),
)


def print_comparison(
    comparison: "Comparison", form: str, allowed: float | None = None, *, name_sides: bool = True
) -> None:
    """Print a comparison to stdout. A pull request's comment also says what the gate makes of `allowed`."""
    from ckflow.cli.output import print_tables
    from ckflow.report.text.comment import comment_text, suits_comment
    from ckflow.report.text.comparison import comparison_record, comparison_tables

    if form == "markdown" and suits_comment(comparison):
        click.echo(comment_text(comparison, allowed))
        return
    tables = comparison_tables(comparison, for_programs=form == "csv", name_sides=name_sides)
    print_tables(tables, form, comparison_record(comparison))


def check_gate(comparison: "Comparison", allowed: float | None) -> None:
    """Raise an error if --fail-if-worse fails or cannot tell. If it passes, say what it could have missed."""
    from ckflow.report.text.gate import gate_error, pass_lines
    from ckflow.util.notices import log

    if allowed is None:
        return
    if error := gate_error(comparison, allowed):
        raise error
    for line in pass_lines(comparison):
        log.info("%s", line)

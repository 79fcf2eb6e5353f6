"""What `compare` and `replay` share: their choice of metrics, their output and their gate."""

from typing import TYPE_CHECKING

import click

from ckflow.cli import options

if TYPE_CHECKING:
    from ckflow.analysis.compare.comparison import Comparison  # brings NumPy, which is slow to import
    from ckflow.analysis.compare.explanation import Explanations
    from ckflow.analysis.compare.gate import Gate

metric_options = options.combine(
    click.option(
        "--metric", "metrics", multiple=True, metavar="NAME|GLOB|all", help="Judge these metrics. [the first]"
    ),
    click.option("--minimize", multiple=True, metavar="NAME|GLOB", help="Judge these, with lower as better."),
    click.option("--maximize", multiple=True, metavar="NAME|GLOB", help="Judge these, with higher as better."),
)


def print_comparison(
    comparison: "Comparison",
    form: str,
    gate: "Gate | None" = None,
    *,
    name_sides: bool = True,
    explanations: "Explanations | None" = None,
) -> None:
    """Print a comparison to stdout, and then its `explanations`.

    JSON and a pull request's comment also say what the `gate` found.
    """
    from ckflow.cli.output import print_table, print_tables
    from ckflow.report.text.comment import comment_text, suits_comment
    from ckflow.report.text.comparison import comparison_record, comparison_tables
    from ckflow.report.text.explanation import explanation_markdown, explanation_tables
    from ckflow.report.text.explanation_data import csv_notes, explanation_csv, explanation_records
    from ckflow.report.text.gate import with_gate
    from ckflow.util.notices import log

    if explanations and form == "csv":  # which holds only one table
        print_table(explanation_csv(comparison, explanations), form)
        for note in csv_notes(explanations):
            log.warning("%s", note)
        return
    if form == "markdown" and suits_comment(comparison):
        click.echo(comment_text(comparison, gate))
    else:
        tables = comparison_tables(comparison, for_programs=form == "csv", name_sides=name_sides)
        record = comparison_record(comparison)
        if gate and form == "json":
            record = with_gate(record, gate)
        if explanations and form == "json":
            record["profiles"] = explanation_records(explanations)
        if explanations and form == "table":
            tables += explanation_tables(comparison, explanations)
        print_tables(tables, form, record)
    if explanations and form == "markdown" and (ending := explanation_markdown(comparison, explanations)):
        click.echo(f"\n{ending}")


def check_gate(gate: "Gate | None") -> None:
    """Raise an error if the gate fails or cannot tell. If it passes, say what it could have missed."""
    from ckflow.report.text.gate import gate_error, pass_lines
    from ckflow.util.notices import log

    if gate is None:
        return
    if error := gate_error(gate):
        raise error
    for line in pass_lines(gate):
        log.info("%s", line)

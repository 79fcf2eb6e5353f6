"""What `compare` and `replay` share: their choice of metrics, their output and their gate."""

from typing import TYPE_CHECKING

import click

from ckflow.cli import options

if TYPE_CHECKING:
    from ckflow.analysis.comparison import Comparison  # brings NumPy, which is slow to import

metric_options = options.combine(
    click.option(
        "--metric", "metrics", multiple=True, metavar="NAME|GLOB|all", help="Judge these metrics. [the first]"
    ),
    click.option("--minimize", multiple=True, metavar="NAME|GLOB", help="Judge these, with lower as better."),
    click.option("--maximize", multiple=True, metavar="NAME|GLOB", help="Judge these, with higher as better."),
)


def print_comparison(comparison: "Comparison", form: str) -> None:
    """Print a comparison to stdout."""
    from ckflow.cli.output import print_tables
    from ckflow.report.comparison import comparison_record, comparison_tables

    tables = comparison_tables(comparison, for_programs=form == "csv")
    print_tables(tables, form, comparison_record(comparison))


def check_gate(comparison: "Comparison", allowed: float | None) -> None:
    """Raise an error if --fail-if-worse fails or cannot tell. If it passes, say what it could have missed."""
    from ckflow.analysis.gate import apply_gate
    from ckflow.model.errors import CkflowError, InputError
    from ckflow.model.notices import count, log
    from ckflow.report.gate import failure_text, pass_lines

    if allowed is None:
        return
    gate = apply_gate(comparison, allowed)
    if gate.breaches or gate.overall_breaches:
        raise CkflowError(*failure_text(comparison, gate, allowed))
    if unreadable := list(dict.fromkeys([*comparison.before.unreadable, *comparison.after.unreadable])):
        raise InputError(
            f"the gate cannot pass while {count(len(unreadable), 'point')} cannot be read, such as {unreadable[0]}.",
            "Restore such a file with ckflow import, or delete it and measure again.",
        )
    if undecided := comparison.pairing.undecided:
        raise InputError(
            f"the gate cannot tell which point of A to hold {count(len(undecided), 'point')} of B against, "
            f"such as {undecided[0].uid}.",
            "Choose the circumstances of each side with EXPERIMENT:KEY=VALUE, or narrow both with --where.",
        )
    if not any(one.shift or one.verdict == "better" for one in comparison.judgements):
        raise CkflowError("the gate cannot pass, because no pair has a figure on either side.")
    for line in pass_lines(comparison):
        log.info("%s", line)

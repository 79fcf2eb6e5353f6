"""What `compare` and `replay` end with."""

from ckflow.analysis.comparison import Comparison
from ckflow.cli.output import print_tables
from ckflow.model.errors import CkflowError
from ckflow.model.notices import count
from ckflow.report.comparison import comparison_record, comparison_tables


def print_comparison(comparison: Comparison, form: str) -> None:
    tables = comparison_tables(comparison, for_programs=form == "csv")
    print_tables(tables, form, comparison_record(comparison))


def check_gate(comparison: Comparison, allowed: float | None) -> None:
    if allowed is not None and (breaches := sum(one.breaches(allowed) for one in comparison.judgements)):
        raise CkflowError(f"B fails, or is over {allowed:g}% worse, in {count(breaches, 'pair')}.")

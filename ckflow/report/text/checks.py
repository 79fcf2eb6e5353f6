"""What a comparison's gate says of its checks: each pair's limit, and the losses that are or could be accepted."""

import math
from collections import defaultdict
from collections.abc import Callable

from ckflow.analysis.compare.gate import Gate
from ckflow.analysis.compare.limits import Check
from ckflow.analysis.compare.losses import largest_loss, median_loss
from ckflow.analysis.history.commits import SHORT_COMMIT
from ckflow.analysis.policy import benchmark_of
from ckflow.report.text.comparison import MOST_LISTED
from ckflow.report.text.policy import (
    acceptance_entry,
    first_lines,
    refusal_text,
)
from ckflow.report.text.table import one_line
from ckflow.schema.settings import Accepted

_LONGEST_REASON = 300
#: Makes a user's text safe for where it is shown.
Quote = Callable[[str], str]


def limit_text(check: Check) -> str:
    """A pair's limit, such as "5%"."""
    if math.isinf(check.limit):
        return "none"
    return f"{check.limit:g}%" + (f" beyond the accepted {check.moved:.1%}" if check.moved else "")


def has_one_limit(gate: Gate) -> bool:
    """Whether every pair has the policy's general limit."""
    return all(check.limit == gate.policy.limit and not check.moved for check in gate.checks)


def accepted_lines(gate: Gate, quote: Quote = one_line) -> list[str]:
    """A sentence for each accepted regression that counted, and for each that might have saved a failing pair."""
    used: dict[Accepted, list[Check]] = defaultdict(list)
    for check in gate.checks:
        for entry in check.accepted:
            used[entry].append(check)
    lines = []
    for entry, checks in used.items():
        worst = max((check.pair for check in checks), key=median_loss)
        subject = f"{quote(worst.objective.metric)} of {quote(benchmark_of(worst.after))}"
        others = f" and {len(checks) - 1:,} more" if len(checks) > 1 else ""
        size = "Any loss" if entry.up_to is None else f"A loss of up to {entry.up_to:g}%"
        reason = entry.reason.strip()
        reason = reason if len(reason) <= _LONGEST_REASON else reason[:_LONGEST_REASON] + "..."
        lines.append(f"{size} is accepted at {_commit(entry)}, in {subject}{others}: {quote(reason)}")
    failing = [check for check, _ in gate.breaches] + [check for _, group in gate.overall_breaches for check in group]
    has_line = {id(check) for check, _, _ in gate.acceptable}
    passed = [entry for check, _ in gate.breaches if id(check) not in has_line for entry in check.accepted]
    if commits := dict.fromkeys(_commit(entry) for entry in passed if entry.up_to is not None):
        lines.append(f"To accept a larger loss, raise up_to in the entry for {' or '.join(commits)}.")
    refused = dict.fromkeys(item for check in failing for item in check.refused)
    return lines + first_lines([refusal_text(_commit(entry), why) for entry, why in refused], MOST_LISTED)


def policy_notes(gate: Gate) -> list[str]:
    """All that a gate says of its policy's entries, whether it passes or not."""
    return [*accepted_lines(gate), *first_lines(gate.unused, MOST_LISTED)]


def entries_to_accept(gate: Gate) -> list[str]:
    """An item of `gate.accepted` for each loss that fails the gate and that a commit can answer for."""
    entries = []
    for check, commit, step in gate.acceptable:
        pair = check.pair
        # The interval's end leaves room for the noise of the next measurement.
        noise = (1 + largest_loss(pair)) / (1 + median_loss(pair))
        loss = (1 + step) * (max(noise, 1) if math.isfinite(noise) else 1) - 1
        entries.append(acceptance_entry(pair.after, pair.objective.metric, commit, loss))
    return list(dict.fromkeys(entries))


def _commit(entry: Accepted) -> str:
    return entry.commit[:SHORT_COMMIT]

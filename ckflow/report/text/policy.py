"""What the gates on a comparison and on a history both say: of their policy, and of how to accept a loss."""

import json
import math
from collections.abc import Iterable, Sequence

from ckflow.analysis.policy import Policy, benchmark_of, glob_for
from ckflow.report.text.table import one_line
from ckflow.schema.point import Point
from ckflow.schema.settings import MAX_PERCENT, settings_path
from ckflow.util.errors import InputError
from ckflow.util.notices import count

#: Enough digits to stay unique as a repository grows.
_HASH_DIGITS = 12
_MOST_ENTRIES = 20
_MOST_METRICS = 20


def acceptance_entry(point: Point, metric: str, commit: str, loss: float) -> str:
    """An item of `gate.accepted`. `loss` is the largest share that is likely, and is rounded up to the next 5%.

    Its reason is empty, which ckflow.yaml refuses until somebody has given one.
    """
    fields = {"benchmark": _quoted(benchmark_of(point)), "metric": _quoted(metric)}
    fields["commit"] = f'"{commit[:_HASH_DIGITS]}"'
    if loss * 100 < MAX_PERCENT - 5:
        fields["up_to"] = str(5 * (math.floor(round(loss * 20, 6)) + 1))
    fields["reason"] = '""'
    return "- {" + ", ".join(f"{key}: {value}" for key, value in fields.items()) + "}"


def acceptance_lines(policy: Policy, entries: Iterable[str]) -> list[str]:
    """The advice to add these results of `acceptance_entry`. Empty if there are none."""
    items = [f"  {entry}" for entry in dict.fromkeys(entries)]
    if not items:
        return []
    path = policy.path or settings_path()
    lines = [f"To accept a loss, add its line with a reason under gate.accepted in {path}:", *items[:_MOST_ENTRIES]]
    if len(items) > _MOST_ENTRIES:
        lines.append(f"{len(items) - _MOST_ENTRIES:,} more need a line. A glob as the benchmark can cover several.")
    return lines


def policy_lines(policy: Policy, notes: Sequence[str]) -> list[str]:
    """The file that a policy came from, and then a gate's notes on its entries. Empty if no file had a say."""
    return [f"The gate's policy is that of {policy.path}.", *notes] if policy.path else []


def other_metrics_lines(names: Sequence[str]) -> list[str]:
    """The line that names the metrics that a gate did not judge. Empty if there are none."""
    if not names:
        return []
    listed = ", ".join(map(one_line, names[:_MOST_METRICS]))
    more = f" and {len(names) - _MOST_METRICS:,} more" if len(names) > _MOST_METRICS else ""
    return [f"It did not judge {listed}{more}. To judge a metric, name it with --metric or in gate.limits."]


def refusal_text(commits: str, why: str) -> str:
    """The note on an accepted regression that does not count."""
    return f"The loss accepted at {commits} does not count: {why}"


def unreadable_error(files: Sequence[str]) -> InputError:
    """A gate cannot tell while a file is damaged or was not pulled, since the loss may be in it."""
    return InputError(
        f"the gate cannot pass while {count(len(files), 'file')} cannot be read, such as {files[0]}.",
        "Restore such a file with ckflow import or pull, or delete it and measure again.",
    )


def loss_text(share: float) -> str:
    """The size of a loss that could have been missed."""
    if math.isinf(share):
        return "any size"
    return f"up to {max(share, 0):.1%}" if share < 10 else "over ten times"


def first_lines(lines: Sequence[str], most: int) -> list[str]:
    """At most this many lines, and then how many more there are."""
    return [*lines[:most], *([f"And {len(lines) - most:,} more."] if len(lines) > most else [])]


def _quoted(name: str) -> str:
    """A glob for this name alone, as YAML text on one line."""
    text = json.dumps(glob_for(name), ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)

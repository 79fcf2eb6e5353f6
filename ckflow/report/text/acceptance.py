"""The lines that a user adds to ckflow.yaml to accept a regression."""

import json
import math
from collections.abc import Iterable

from ckflow.analysis.policy import Policy, benchmark_of, glob_for
from ckflow.schema.point import Point
from ckflow.schema.settings import MAX_PERCENT, settings_path

#: Enough digits to stay unique as a repository grows.
_HASH_DIGITS = 12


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
    return [
        f"To accept a loss, add its line with a reason under gate.accepted in {path}:",
        *items,
    ]


def _quoted(name: str) -> str:
    """A glob for this name alone, as YAML text on one line."""
    text = json.dumps(glob_for(name), ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in text)

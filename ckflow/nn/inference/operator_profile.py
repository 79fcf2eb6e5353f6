"""The profile of a model's operators, from the rows that a runtime's session gives in each round."""

from collections.abc import Sequence
from typing import Any

from ckflow.hooks import Frame, Profile, Unsupported, make_profile

KIND = "operators"
#: The runtimes give whole microseconds.
_TICK_MS = 0.001
Rows = Sequence[dict[str, Any]]


def operator_profile(rounds: Sequence[Rows], who: str) -> Profile:
    """The profile of one inference. `who` names the runtime."""
    if not all(rounds):
        raise Unsupported(f"{who} gave no times of operators with these choices. Try its CPU back end")
    warnings = []
    # Copies of one measurement would pass for a figure without noise.
    if len(rounds) > 1 and all(rows == rounds[0] for rows in rounds):
        rounds = rounds[:1]
        warnings.append(
            f"one round: {who} gave the very same times in every round, so there are no intervals. "
            "The model is too small for its clock, or its session needs a `profile_again` that measures anew."
        )
    times = [_times(rows) for rows in rounds]
    return make_profile(KIND, times, per="inference", tick_ms=_TICK_MS, metric="latency_ms", warnings=warnings)


def _times(rows: Rows) -> dict[tuple[Frame, ...], float]:
    times: dict[tuple[Frame, ...], float] = {}
    for row in rows:
        stack = (Frame(row["layer"], type=str(row.get("type") or "")),)
        times[stack] = times.get(stack, 0) + float(row["ms"])
    return times

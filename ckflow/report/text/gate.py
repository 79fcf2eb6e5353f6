"""What --fail-if-worse says when it fails and when it passes."""

import math

from ckflow.analysis.compare.comparison import Comparison, Judgement, is_noisy
from ckflow.analysis.compare.gate import (
    Gate,
    apply_gate,
    largest_loss,
    lone_newest_losses,
    renamed_results,
    unsure_losses,
    with_timelines_in_doubt,
    with_unlike_cases,
    with_unlike_durations,
    without_breaches,
)
from ckflow.analysis.rows import figure
from ckflow.report.text.comparison import (
    MOST_LISTED,
    change_text,
    checksum_notes,
    failed_commit_text,
    point_name,
)
from ckflow.report.text.points import ratio_text
from ckflow.schema.method import duration_text
from ckflow.schema.point import INTERRUPTED, Point
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.notices import count


def gate_error(comparison: Comparison, allowed: float) -> CkflowError | None:
    """Why the gate fails or, as an InputError, cannot tell. None if it passes."""
    if failure := failed_commit_text(comparison):
        if comparison.before.failed_commit:
            return InputError(f"the gate has no baseline: {failure[0]}", "Compare with an earlier commit.")
        return CkflowError(f"the gate fails: {failure[0]}")
    if not any(figure(one.before, one.objective.metric) for one in comparison.judgements):
        return InputError("the gate has no baseline: no point of A that has a partner gave a figure.", "Mend A first.")
    gate = apply_gate(comparison, allowed)
    doubt = _doubt(without_breaches(comparison, gate), allowed)
    if not gate.breaches and not gate.overall_breaches:
        return doubt
    message, lines = failure_text(comparison, gate, allowed)
    return CkflowError(message, f"{lines}\nBesides, {doubt.message}" if doubt else lines)


def _doubt(comparison: Comparison, allowed: float) -> InputError | None:
    """The first thing that the gate cannot tell."""
    if unlike := with_unlike_durations(comparison):
        return InputError(
            f"the gate cannot tell: A ran {_how_long(unlike[0].before)} and B {_how_long(unlike[0].after)}, "
            f"in {_name(comparison, unlike[0])}.",
            "Measure both to the end of the same --duration, or both without.",
        )
    if unreadable := list(dict.fromkeys([*comparison.before.unreadable, *comparison.after.unreadable])):
        return InputError(
            f"the gate cannot pass while {count(len(unreadable), 'point')} cannot be read, such as {unreadable[0]}.",
            "Restore such a file with ckflow import or pull, or delete it and measure again.",
        )
    if undecided := comparison.pairing.undecided:
        return InputError(
            f"the gate cannot tell which point of A to hold {count(len(undecided), 'point')} of B against, "
            f"such as {undecided[0].uid}.",
            "Choose the circumstances of each side with EXPERIMENT:KEY=VALUE, or narrow both with --where.",
        )
    if unsure := unsure_losses(comparison, allowed):
        return InputError(
            f"the gate cannot tell: B may be over {allowed:g}% worse in {_name(comparison, unsure[0])}, "
            "but a timeline has not settled, varies too much, has a slow spell or stalls, or has no verdict.",
            "Measure both with a longer --duration.",
        )
    if lone := lone_newest_losses(comparison, allowed):
        return InputError(
            f"the gate cannot tell: B's newest saved run alone is over {allowed:g}% worse, "
            f"in {_name(comparison, lone[0])}.",
            "If its code is newer than that of the others, import it alone. If it is a stray run, save another.",
        )
    if names := renamed_results(comparison):
        return InputError(
            f"the gate cannot pair {names[0]}, which one program gives on one side and several on the other.",
            "Give those results distinct names, or leave them out with --where.",
        )
    if unlike := with_unlike_cases(comparison):
        return InputError(
            f"the gate cannot tell: A and B have {unlike[0].objective.metric} from different cases.",
            "Score both on the same data.",
        )
    return None


def _how_long(point: Point) -> str:
    if not point.method.duration:
        return "without --duration"
    text = duration_text(point.method.duration)
    return f"for only a part of {text}" if point.method.stopped == INTERRUPTED else f"for {text}"


def failure_text(comparison: Comparison, gate: Gate, allowed: float) -> tuple[str, str]:
    """The message of a failed gate, and a line for each breach."""
    places = []
    if gate.breaches:
        places.append(count(len(gate.breaches), "pair"))
    if gate.overall_breaches:
        places.append("the pairs together")
    lines = []
    for group in gate.overall_breaches:
        lines.append(f"{group.objective.metric} of {count(group.pairs, 'pair')} together: {ratio_text(group.ratio)}")
    for one, reason in gate.breaches[:MOST_LISTED]:
        findings = ", ".join(filter(None, [change_text(one), reason]))
        lines.append(f"{_name(comparison, one)}: {findings}")
    if len(gate.breaches) > MOST_LISTED:
        lines.append(f"And {len(gate.breaches) - MOST_LISTED:,} more.")
    return f"B fails, or is over {allowed:g}% worse, in {' and in '.join(places)}.", "\n".join(lines)


def pass_lines(comparison: Comparison) -> list[str]:
    """How large a loss a passed gate could have missed, and what it did not look at."""
    lines = ["The gate passes."]
    measured = _uncertain(comparison)
    bounded = [one for one in measured if math.isfinite(largest_loss(one))]
    if bounded:
        widest = max(bounded, key=largest_loss)
        loss = _loss_text(largest_loss(widest))
        lines.append(f"It could have missed a loss of {loss} in one pair, at {_name(comparison, widest)}.")
    groups = [group for group in comparison.overall if group.pairs > 1 and group.shift.low != group.shift.high]
    ends = [group.shift.times(group.objective.sign).high for group in groups]
    lacking = [group for group in comparison.overall if group.pairs > 1 and group.shift.high is None]
    if lacking:
        lines.append(f"It could have missed a loss of any size overall, in {lacking[0].objective.metric}.")
    elif known := [end for end in ends if end is not None]:
        lines.append(f"It could have missed a loss of {_loss_text(math.expm1(min(max(known), 700)))} overall.")
    if unbounded := len(measured) - len(bounded):
        lines.append(f"It could have missed a loss of any size in {count(unbounded, 'pair')} with one run, or near 0.")
    if unsure := with_timelines_in_doubt(comparison):
        first = unsure[0]
        is_after = bool(first.after.timeline and first.after.timeline.in_doubt)
        name = point_name(comparison.after, first.after) if is_after else point_name(comparison.before, first.before)
        lines.append(
            f"A timeline leaves in doubt what lasts in {count(len(unsure), 'pair')}, "
            f"such as that of {name} in {'B' if is_after else 'A'}."
        )
    if unpaired := sum(map(len, comparison.pairing.unpaired)):
        lines.append(f"It did not judge {count(unpaired, 'point')} with no partner.")
    if comparison.not_judged:
        lines.append(f"It did not judge {count(len(comparison.not_judged), 'other metric')}.")
    if failed := sum(one.after.status != "ok" for one in comparison.judgements):
        lines.append(f"It did not judge {count(failed, 'pair')} that failed on both sides.")
    return lines + checksum_notes(comparison)


def _uncertain(comparison: Comparison) -> list[Judgement]:
    """The pairs with figures whose true change may be another. An exact one was measured, and cannot be missed."""
    uncertain = []
    for one in comparison.judgements:
        if one.shift and is_noisy((one.before, one.after), one.objective.metric) and one.verdict != "same":
            uncertain.append(one)
    return uncertain


def missed_text(comparison: Comparison) -> str:
    """The largest loss that a passed gate could have missed, in a sentence."""
    losses = [largest_loss(one) for one in _uncertain(comparison)]
    if not losses:
        return ""
    size = _loss_text(max(losses)) if math.isfinite(max(losses)) else "any size"
    return f"It could have missed a loss of {size} in one result."


def _loss_text(share: float) -> str:
    return f"up to {max(share, 0):.1%}" if share < 10 else "over ten times"


def _name(comparison: Comparison, one: Judgement) -> str:
    return f"{one.objective.metric} of {point_name(comparison.after, one.after)}".rstrip()

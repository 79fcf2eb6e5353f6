"""The gate of --fail-if-worse: whether the second side of a comparison has lost more than is allowed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ckflow.analysis.compare.comparison import (
    Comparison,
    Judgement,
    Overall,
    is_noisy,
    is_score,
    overall_of,
    varies_by_run,
)
from ckflow.analysis.context import is_cut_off
from ckflow.analysis.rows import figure, known_figure
from ckflow.analysis.stats.ratio import TRIM, WANDER, shift_between, were_interleaved
from ckflow.analysis.stats.scores import estimated_cases
from ckflow.analysis.units import in_one_unit
from ckflow.schema.point import BENCHMARK, Point
from ckflow.schema.timeline import START, SUSTAINED

#: With fewer runs a test has too little power, so the medians decide, as they do for one run.
TESTED_FROM = 6
#: For two-sided intervals, of which the gate reads one end.
GATE_ALPHA = 0.05


@dataclass(frozen=True)
class Gate:
    """What a gate found. It passes if there are no breaches of either kind."""

    #: Each pair that fails it, with the reason.
    breaches: list[tuple[Judgement, str]]
    overall_breaches: list[Overall]


def apply_gate(comparison: Comparison, allowed_percent: float) -> Gate:
    """Test each pair, and the pairs together, for a loss of more than `allowed_percent`."""
    allowed = allowed_percent / 100
    # Unlike durations are not tested: a figure that only a duration gives would count as lost.
    judgements = [one for one in comparison.judgements if not _has_unlike_durations(one)]
    groups = comparison.overall
    if len(judgements) < len(comparison.judgements):
        groups = overall_of(comparison.before.rows, comparison.after.rows, judgements)
    tests = sum(is_noisy((one.before, one.after), one.objective.metric) for one in judgements)
    breaches = []
    for one in judgements:
        if reason := _breach(one, allowed, GATE_ALPHA / max(tests, 1)):
            breaches.append((one, reason))
    overall = []
    for group in groups:
        if group.verdict == "worse" and group.objective.sign * group.shift.value > math.log1p(allowed):
            overall.append(group)
    return Gate(breaches, overall)


def without_breaches(comparison: Comparison, gate: Gate) -> Comparison:
    """The comparison with only the pairs that do not fail the gate."""
    failed = {id(one) for one, _ in gate.breaches}
    return replace(comparison, judgements=[one for one in comparison.judgements if id(one) not in failed])


def _breach(one: Judgement, allowed: float, alpha: float) -> str:
    """Why a pair fails the gate, or nothing if it passes."""
    if not one.shift:
        return "it has a figure in A and none in B" if figure(one.before, one.objective.metric) else ""
    metric, sign = one.objective.metric, one.objective.sign
    old, new = known_figure(one.before, metric), known_figure(one.after, metric)
    if _loss(one, old.median, new.median) <= allowed or new.is_within_tolerance_of(old):
        return ""
    if one.verdict == "worse":
        return "surely worse"
    if _has_timeline_in_doubt(one) and not is_score((one.before, one.after), metric):
        return ""  # it does not pass either: see unsure_losses
    if _slowed(one.after) and not _slowed(one.before) and new.has_own_interval and not metric.endswith(START):
        # The loss is sure within B's own timeline, however wide throttling makes its interval.
        return "B slowed and A did not, so the medians decide"
    if is_score((one.before, one.after), metric) or (old.has_own_interval and new.has_own_interval):
        # Neither has runs to test, so their own intervals decide.
        is_sure = shift_between(one.after, one.before, metric, alpha).times(sign).exceeds(0)
        return "worse by a one-sided test" if is_sure else ""
    if min(len(old.samples), len(new.samples)) < TESTED_FROM:
        return f"with under {TESTED_FROM} runs, the medians decide"
    worst_old = max(old.samples, key=lambda sample: sign * sample)
    best_new = min(new.samples, key=lambda sample: sign * sample)
    if _loss(one, worst_old, best_new) > allowed:
        return "every run of B is that much worse than every run of A"
    return "worse by a one-sided test" if _is_significant(one, alpha) else ""


def _slowed(point: Point) -> bool:
    return bool(point.timeline and point.timeline.slowed)


def _has_timeline_in_doubt(one: Judgement) -> bool:
    return any(point.timeline and point.timeline.in_doubt for point in (one.before, one.after))


def unsure_losses(comparison: Comparison, allowed_percent: float) -> list[Judgement]:
    """The pairs that are past the limit or on their way there, where their timelines cannot show what lasts.

    Give it the result of `without_breaches`, or the pairs that fail the gate are found too.
    """
    found = []
    for one in comparison.judgements:
        metric = one.objective.metric
        if not varies_by_run((one.before, one.after), metric):
            continue
        is_sustained = bool(one.before.timeline and one.after.timeline) and metric.endswith(SUSTAINED)
        loss = median_loss(one)
        if is_sustained and (drift := _drift_apart(one)):
            loss = (1 + loss) * math.exp(min(drift, 700)) - 1
        # Swings can hide a large loss in wide intervals, though neither timeline is in doubt.
        is_unsure = _has_timeline_in_doubt(one) or (is_sustained and loss > WANDER)
        if is_unsure and loss > allowed_percent / 100:
            found.append(one)
    return found


def with_timelines_in_doubt(comparison: Comparison) -> list[Judgement]:
    """The pairs in which a timeline's verdict came with a warning."""
    return [one for one in comparison.judgements if _has_timeline_in_doubt(one)]


def _drift_apart(one: Judgement) -> float:
    """What B's getting worse and A's getting better would add to the loss if they went on, as a logarithm."""
    name = one.objective.metric.removesuffix(SUSTAINED)
    before, after = (point.timeline.drifts.get(name, 0) if point.timeline else 0 for point in (one.before, one.after))
    return max(after, 0) + max(-before, 0)


def lone_newest_losses(comparison: Comparison, allowed_percent: float) -> list[Judgement]:
    """The pairs in which B's newest saved run alone is past the limit, from A and from every other run of B.

    Files do not say whether their code was the same, so it may be a new loss that the older ones outvote.
    """
    found = []
    for one in comparison.judgements:
        metric, sign = one.objective.metric, one.objective.sign
        saved = in_one_unit([one.after, *comparison.after.pooled.get(one.after.uid, [])])[1:]
        figures = [measured for point in saved if (measured := figure(point, metric))]
        if one.shift and len(figures) > 1 and saved[-1].created:
            others = [known_figure(one.before, metric).median, *(measured.median for measured in figures[:-1])]
            worst = max(others, key=lambda median: sign * median)
            if _loss(one, worst, figures[-1].median) > allowed_percent / 100:
                found.append(one)
    return found


def renamed_results(comparison: Comparison) -> list[str]:
    """The names of results that have no partner, since on the other side they are PROGRAM::NAME."""
    before, after = ({str(one.choices.get(BENCHMARK, "")) for one in side} for side in comparison.pairing.unpaired)
    renamed = set()
    for own, other in ((before, after), (after, before)):
        renamed |= own.intersection(name.partition("::")[2] for name in other if "::" in name)
    return sorted(renamed)


def with_unlike_cases(comparison: Comparison) -> list[Judgement]:
    """The pairs whose estimates are of different cases, so that easier ones may hide a loss."""
    found = []
    for one in comparison.judgements:
        before, after = (estimated_cases(point, one.objective.metric) for point in (one.before, one.after))
        if before and after and before != after:
            found.append(one)
    return found


def with_unlike_durations(comparison: Comparison) -> list[Judgement]:
    """The pairs that were not kept going equally long, so that a slowdown may show on one side alone."""
    return [one for one in comparison.judgements if _has_unlike_durations(one)]


def _has_unlike_durations(one: Judgement) -> bool:
    pair = one.before, one.after
    if any(point.status != "ok" for point in pair):
        return False
    return any(map(is_cut_off, pair)) or one.before.method.duration != one.after.method.duration


def _is_significant(one: Judgement, alpha: float) -> bool:
    """Whether any form of the t-test finds a loss. A stray run blinds the plain form, and few runs the others."""
    forms = [(False, alpha)]
    if were_interleaved(one.before, one.after):
        forms.append((True, alpha / 4))
    for paired, level in forms:
        for trim in (0, TRIM):
            # The allowed loss stands in for the least allowance for wander.
            shift = shift_between(
                one.after, one.before, one.objective.metric, level, trim=trim, paired=paired, wander=0
            )
            if shift.times(one.objective.sign).exceeds(0):
                return True
    return False


def _loss(one: Judgement, old: float, new: float) -> float:
    """How much worse `new` is than `old`, as a share. Any loss from zero is past every limit."""
    sign = one.objective.sign
    if old > 0 and new > 0:
        return (new - old) / old if sign > 0 else (old - new) / new  # so that 100 to 105 is 5% and no more
    loss = sign * (new - old)
    if old and new:
        return loss / abs(old)
    return math.inf if loss > 0 else 0


def median_loss(one: Judgement) -> float:
    """How much worse a pair's second median is, as a share. A lost figure is an infinite loss."""
    if not one.shift:
        return {"worse": math.inf, "better": -math.inf}.get(one.verdict, 0)
    old, new = (known_figure(point, one.objective.metric).median for point in (one.before, one.after))
    return _loss(one, old, new)


def worst_first(judgements: Iterable[Judgement]) -> list[Judgement]:
    """The worse pairs, then the better ones, then the rest, each from the largest loss to the largest gain."""
    order = ["worse", "better", "no evidence", "same"]
    return sorted(judgements, key=lambda one: (order.index(one.verdict), -median_loss(one)))


def largest_loss(one: Judgement) -> float:
    """The largest loss, as a share, that a pair's interval allows. It is infinite where there is no interval."""
    worst = one.shift.times(one.objective.sign).high if one.shift else None
    if worst is None:
        return math.inf
    if not one.difference:
        return math.expm1(min(worst, 700))
    old = known_figure(one.before, one.objective.metric).median
    return _loss(one, old, old + one.objective.sign * worst)

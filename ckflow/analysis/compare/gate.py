"""The gate: whether the second side of a comparison has lost more than is allowed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ckflow.analysis.compare.comparison import (
    OVERALL_ALPHA,
    Comparison,
    Judgement,
    Overall,
    is_noisy,
    is_score,
    overall_of,
    varies_by_run,
)
from ckflow.analysis.compare.limits import Between, Check, checks_of, steps_to_accept
from ckflow.analysis.compare.losses import largest_loss, median_loss
from ckflow.analysis.context import is_cut_off
from ckflow.analysis.loss import is_over, loss_between
from ckflow.analysis.policy import Policy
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

    comparison: Comparison
    policy: Policy
    #: One for each of the comparison's judgements.
    checks: list[Check]
    #: The pairs that share a limit, taken together, each with their checks.
    groups: list[tuple[Overall, list[Check]]]
    #: Each pair that fails it, with the reason.
    breaches: list[tuple[Check, str]]
    #: Those of the groups that fail it.
    overall_breaches: list[tuple[Overall, list[Check]]]
    #: A sentence for each entry of the policy that had no say.
    unused: list[str]
    #: Each loss that fails it and that could be accepted, with the commit to name and its step as a share.
    acceptable: list[tuple[Check, str, float]]

    @property
    def failing(self) -> set[int]:
        """The `id` of each judgement that fails the gate."""
        return {id(check.pair) for check, _ in self.breaches}


def apply_gate(comparison: Comparison, policy: Policy) -> Gate:
    """Test each pair, and the pairs together, for a loss of more than the policy allows."""
    between = Between(comparison)
    checks = checks_of(comparison, policy, between)
    # Unlike durations are not tested: a figure that only a duration gives would count as lost.
    tested = [check for check in checks if not _has_unlike_durations(check.pair)]
    tests = sum(is_noisy((check.pair.before, check.pair.after), check.pair.objective.metric) for check in tested)
    breaches = []
    for check in tested:
        if reason := _breach(check, GATE_ALPHA / max(tests, 1)):
            breaches.append((check, reason))
    groups = _groups(comparison, tested)
    overall = []
    for group, members in groups:
        loss = group.shift.times(group.objective.sign)
        if loss.exceeds(math.log1p(members[0].moved)) and is_over(loss.value, math.log1p(members[0].allowed)):
            overall.append((group, members))
    unused = policy.unused((one.after, one.objective.metric) for one in comparison.judgements)
    losses = {id(check): check for check, _ in breaches}
    for _, members in overall:
        losses |= {id(check): check for check in members if is_over(median_loss(check.pair), check.allowed)}
    acceptable = [(check, *step) for check in losses.values() for step in steps_to_accept(check, between).items()]
    return Gate(comparison, policy, checks, groups, breaches, overall, unused, acceptable)


def _groups(comparison: Comparison, checks: Sequence[Check]) -> list[tuple[Overall, list[Check]]]:
    """Pairs are taken together only if they share a limit, or one with a loose limit would fail or hide the others."""
    by_limit: dict[tuple[float, float], list[Judgement]] = defaultdict(list)
    for check in checks:
        if math.isfinite(check.limit):
            by_limit[check.limit, check.moved].append(check.pair)
    parts = [pairs for pairs in by_limit.values() if len(pairs) > 1 or len(by_limit) == 1]
    if parts and len(parts[0]) == len(comparison.judgements):
        groups = comparison.overall
    else:
        sides = comparison.before.rows, comparison.after.rows
        groups = [group for pairs in parts for group in overall_of(*sides, pairs, OVERALL_ALPHA / len(parts))]
    check_of = {id(check.pair): check for check in checks}
    return [(group, [check_of[id(one)] for one in group.members]) for group in groups]


def without_breaches(gate: Gate) -> Gate:
    """The gate with only the pairs that do not fail it."""
    failing = gate.failing
    checks = [check for check in gate.checks if id(check.pair) not in failing]
    comparison = replace(gate.comparison, judgements=[check.pair for check in checks])
    return replace(gate, comparison=comparison, checks=checks, breaches=[])


def _breach(check: Check, alpha: float) -> str:
    """Why a pair fails the gate, or nothing if it passes."""
    one, allowed, level = check.pair, check.allowed, _level(check)
    if not one.shift:
        return "it has a figure in A and none in B" if figure(one.before, one.objective.metric) else ""
    metric, sign = one.objective.metric, one.objective.sign
    old, new = known_figure(one.before, metric), known_figure(one.after, metric)
    if not is_over(loss_between(one.objective, old.median, new.median), allowed) or new.is_within_tolerance_of(old):
        return ""
    if one.shift.times(sign).exceeds(level):
        return "surely worse"
    if _has_timeline_in_doubt(one) and not is_score((one.before, one.after), metric):
        return ""  # it does not pass either: see unsure_losses
    if _slowed(one.after) and not _slowed(one.before) and new.has_own_interval and not metric.endswith(START):
        # The loss is sure within B's own timeline, however wide throttling makes its interval.
        return "B slowed and A did not, so the medians decide"
    if is_score((one.before, one.after), metric) or (old.has_own_interval and new.has_own_interval):
        # Neither has runs to test, so their own intervals decide.
        is_sure = shift_between(one.after, one.before, metric, alpha).times(sign).exceeds(level)
        return "worse by a one-sided test" if is_sure else ""
    if min(len(old.samples), len(new.samples)) < TESTED_FROM:
        return f"with under {TESTED_FROM} runs, the medians decide"
    worst_old = max(old.samples, key=lambda sample: sign * sample)
    best_new = min(new.samples, key=lambda sample: sign * sample)
    if is_over(loss_between(one.objective, worst_old, best_new), allowed):
        return "every run of B is that much worse than every run of A"
    return "worse by a one-sided test" if _is_significant(one, level, alpha) else ""


def _level(check: Check) -> float:
    """The loss that accepted steps explain, in the terms of the pair's shift. A test must find more than this."""
    if not check.moved:
        return 0
    one = check.pair
    if not one.difference:
        return math.log1p(check.moved)
    old = known_figure(one.before, one.objective.metric).median
    return abs(old * (1 + check.moved) ** one.objective.sign - old)


@dataclass(frozen=True)
class Missed:
    """The largest loss that the intervals still allow, in one pair or in a group."""

    #: A share of its level. Infinite where there is no interval.
    loss: float
    #: That of the pair, or of the first in the group.
    check: Check
    pairs: int = 1

    @property
    def is_over_limit(self) -> bool:
        return is_over(self.loss, self.check.limit / 100)


def missed_in_pairs(gate: Gate) -> list[Missed]:
    """For each pair whose true change may be another. An exact one was measured, and cannot be missed."""
    found = []
    for check in gate.checks:
        one = check.pair
        is_uncertain = one.shift and is_noisy((one.before, one.after), one.objective.metric) and one.verdict != "same"
        if is_uncertain and math.isfinite(check.limit):
            found.append(Missed(check.beyond_level(largest_loss(one)), check))
    return found


def missed_overall(gate: Gate) -> list[Missed]:
    """For each group of several pairs whose true change may be another."""
    found = []
    for group, checks in gate.groups:
        end = group.shift.times(group.objective.sign).high
        if group.pairs > 1 and (end is None or group.shift.low != group.shift.high):
            loss = math.inf if end is None else math.expm1(min(end, 700))
            found.append(Missed(checks[0].beyond_level(loss), checks[0], group.pairs))
    return found


def _slowed(point: Point) -> bool:
    return bool(point.timeline and point.timeline.slowed)


def _has_timeline_in_doubt(one: Judgement) -> bool:
    return any(point.timeline and point.timeline.in_doubt for point in (one.before, one.after))


def unsure_losses(gate: Gate) -> list[Check]:
    """The pairs that are past the limit or on their way there, where their timelines cannot show what lasts.

    Give it the result of `without_breaches`, or the pairs that fail the gate are found too.
    """
    found = []
    for check in gate.checks:
        one, metric = check.pair, check.pair.objective.metric
        if not varies_by_run((one.before, one.after), metric):
            continue
        is_sustained = bool(one.before.timeline and one.after.timeline) and metric.endswith(SUSTAINED)
        loss = median_loss(one)
        if is_sustained and (drift := _drift_apart(one)):
            loss = (1 + loss) * math.exp(min(drift, 700)) - 1
        # Swings can hide a large loss in wide intervals, though neither timeline is in doubt.
        is_unsure = _has_timeline_in_doubt(one) or (is_sustained and loss > WANDER)
        if is_unsure and is_over(loss, check.allowed):
            found.append(check)
    return found


def with_timelines_in_doubt(comparison: Comparison) -> list[Judgement]:
    """The pairs in which a timeline's verdict came with a warning."""
    return [one for one in comparison.judgements if _has_timeline_in_doubt(one)]


def _drift_apart(one: Judgement) -> float:
    """What B's getting worse and A's getting better would add to the loss if they went on, as a logarithm."""
    name = one.objective.metric.removesuffix(SUSTAINED)
    before, after = (point.timeline.drifts.get(name, 0) if point.timeline else 0 for point in (one.before, one.after))
    return max(after, 0) + max(-before, 0)


def lone_newest_losses(gate: Gate) -> list[Check]:
    """The pairs in which B's newest saved run alone is past the limit, from A and from every other run of B.

    Files do not say whether their code was the same, so it may be a new loss that the older ones outvote.
    """
    found = []
    for check in gate.checks:
        one = check.pair
        metric, sign = one.objective.metric, one.objective.sign
        saved = in_one_unit([one.after, *gate.comparison.after.pooled.get(one.after.uid, [])])[1:]
        figures = [measured for point in saved if (measured := figure(point, metric))]
        if one.shift and len(figures) > 1 and saved[-1].created:
            others = [known_figure(one.before, metric).median, *(measured.median for measured in figures[:-1])]
            worst = max(others, key=lambda median: sign * median)
            if is_over(loss_between(one.objective, worst, figures[-1].median), check.allowed):
                found.append(check)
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


def _is_significant(one: Judgement, level: float, alpha: float) -> bool:
    """Whether any form of the t-test finds a loss. A stray run blinds the plain form, and few runs the others."""
    forms = [(False, alpha)]
    if were_interleaved(one.before, one.after):
        forms.append((True, alpha / 4))
    for paired, chance in forms:
        for trim in (0, TRIM):
            # The allowed loss stands in for the least allowance for wander.
            shift = shift_between(
                one.after, one.before, one.objective.metric, chance, trim=trim, paired=paired, wander=0
            )
            if shift.times(one.objective.sign).exceeds(level):
                return True
    return False

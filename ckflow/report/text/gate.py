"""What a comparison's gate says when it fails and when it passes."""

import math
from typing import Any

import msgspec

from ckflow.analysis.compare.comparison import Comparison, Judgement
from ckflow.analysis.compare.gate import (
    Gate,
    Missed,
    lone_newest_losses,
    missed_in_pairs,
    missed_overall,
    renamed_results,
    unsure_losses,
    with_timelines_in_doubt,
    with_unlike_cases,
    with_unlike_durations,
    without_breaches,
)
from ckflow.analysis.rows import figure
from ckflow.report.text.checks import entries_to_accept, has_one_limit, limit_text, policy_notes
from ckflow.report.text.comparison import (
    MOST_LISTED,
    change_text,
    checksum_notes,
    failed_commit_text,
    point_name,
)
from ckflow.report.text.points import ratio_text
from ckflow.report.text.policy import (
    acceptance_lines,
    loss_text,
    other_metrics_lines,
    policy_lines,
    unreadable_error,
)
from ckflow.schema.method import duration_text
from ckflow.schema.point import INTERRUPTED, Point
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.notices import count


def gate_error(gate: Gate) -> CkflowError | None:
    """Why the gate fails or, as an InputError, cannot tell. None if it passes."""
    error = _cause(gate)
    if error is None:
        return None
    lines = [error.fix, *policy_lines(gate.policy, policy_notes(gate))]
    lines += other_metrics_lines(gate.comparison.not_judged)
    lines += acceptance_lines(gate.policy, entries_to_accept(gate))
    return type(error)(error.message, "\n".join(filter(None, lines)))


def gate_verdict(gate: Gate) -> str:
    """One of "passes", "fails" and "cannot tell"."""
    error = _cause(gate)
    if isinstance(error, InputError):
        return "cannot tell"
    return "fails" if error else "passes"


def with_gate(record: dict[str, Any], gate: Gate) -> dict[str, Any]:
    """A comparison's JSON, with what the gate found."""
    error, failing = _cause(gate), gate.failing
    pairs = []
    for pair, check in zip(record["pairs"], gate.checks, strict=True):
        limit = round(check.allowed * 100, 9) if math.isfinite(check.allowed) else None
        accepted = msgspec.to_builtins(list(check.accepted))
        pairs.append(pair | {"allowed_percent": limit, "fails_gate": id(check.pair) in failing, "accepted": accepted})
    found = {
        "verdict": gate_verdict(gate),
        "cause": error and error.message,
        "limit": gate.policy.limit,
        "file": gate.policy.path and str(gate.policy.path),
        "conclusive": _inconclusive(gate) is None,
        "notes": policy_notes(gate),
        "to_accept": entries_to_accept(gate),
    }
    return record | {"pairs": pairs, "gate": found}


def _cause(gate: Gate) -> CkflowError | None:
    comparison = gate.comparison
    if failure := failed_commit_text(comparison):
        if comparison.before.failed_commit:
            return InputError(f"the gate has no baseline: {failure[0]}", "Compare with an earlier commit.")
        return CkflowError(f"the gate fails: {failure[0]}")
    if not any(figure(one.before, one.objective.metric) for one in comparison.judgements):
        return InputError("the gate has no baseline: no point of A that has a partner gave a figure.", "Mend A first.")
    doubt = _doubt(without_breaches(gate))
    if not gate.breaches and not gate.overall_breaches:
        return doubt or (_inconclusive(gate) if gate.policy.fail_if_inconclusive else None)
    message, lines = _failure_text(gate)
    return CkflowError(message, f"{lines}\nBesides, {doubt.message}" if doubt else lines)


def _inconclusive(gate: Gate) -> InputError | None:
    """The error of --fail-if-inconclusive, if the gate could have missed a loss over its limit."""
    pairs = [missed for missed in missed_in_pairs(gate) if missed.is_over_limit]
    over = pairs or [missed for missed in missed_overall(gate) if missed.is_over_limit]
    if not over:
        return None
    lines = []
    for missed in sorted(over, key=lambda missed: missed.loss, reverse=True)[:MOST_LISTED]:
        name = _name(gate.comparison, missed.check.pair) if pairs else missed.check.pair.objective.metric
        lines.append(f"{name}: {loss_text(missed.loss)}, where the limit is {limit_text(missed.check)}")
    place = f"in {count(len(pairs), 'pair')}" if pairs else "overall"
    return InputError(
        f"the gate is inconclusive: it could have missed a loss over its limit {place}.",
        "\n".join([*lines, "Measure both sides in turn and with more runs, or give these a wider limit."]),
    )


def _doubt(gate: Gate) -> InputError | None:
    """The first thing that the gate cannot tell."""
    comparison = gate.comparison
    if unlike := with_unlike_durations(comparison):
        return InputError(
            f"the gate cannot tell: A ran {_how_long(unlike[0].before)} and B {_how_long(unlike[0].after)}, "
            f"in {_name(comparison, unlike[0])}.",
            "Measure both to the end of the same --duration, or both without.",
        )
    if unreadable := list(dict.fromkeys([*comparison.before.unreadable, *comparison.after.unreadable])):
        return unreadable_error(unreadable)
    if undecided := comparison.pairing.undecided:
        return InputError(
            f"the gate cannot tell which point of A to hold {count(len(undecided), 'point')} of B against, "
            f"such as {undecided[0].uid}.",
            "Choose the circumstances of each side with EXPERIMENT:KEY=VALUE, or narrow both with --where.",
        )
    if unsure := unsure_losses(gate):
        return InputError(
            f"the gate cannot tell: B may be over {unsure[0].limit:g}% worse "
            f"in {_name(comparison, unsure[0].pair)}, "
            "but a timeline has not settled, varies too much, has a slow spell or stalls, or has no verdict.",
            "Measure both with a longer --duration.",
        )
    if lone := lone_newest_losses(gate):
        return InputError(
            f"the gate cannot tell: B's newest saved run alone is over {lone[0].limit:g}% worse, "
            f"in {_name(comparison, lone[0].pair)}.",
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


def _failure_text(gate: Gate) -> tuple[str, str]:
    """The message of a failed gate, and a line for each breach."""
    places = []
    if gate.breaches:
        places.append(count(len(gate.breaches), "pair"))
    if gate.overall_breaches:
        places.append("the pairs together")
    found = []
    for group, checks in gate.overall_breaches:
        name = f"{group.objective.metric} of {count(group.pairs, 'pair')} together"
        found.append((checks[0], f"{name}: {ratio_text(group.ratio)}"))
    for check, reason in gate.breaches[:MOST_LISTED]:
        findings = ", ".join(filter(None, [change_text(check.pair), reason]))
        found.append((check, f"{_name(gate.comparison, check.pair)}: {findings}"))
    is_uniform = has_one_limit(gate)
    lines = [line if is_uniform else f"{line} (limit {limit_text(check)})" for check, line in found]
    if len(gate.breaches) > MOST_LISTED:
        lines.append(f"And {len(gate.breaches) - MOST_LISTED:,} more.")
    excess = f"over {gate.policy.limit:g}% worse" if is_uniform else "worse than its limit allows"
    return f"B fails, or is {excess}, in {' and in '.join(places)}.", "\n".join(lines)


def pass_lines(gate: Gate) -> list[str]:
    """How large a loss a passed gate could have missed, and what it did not look at."""
    comparison, lines = gate.comparison, ["The gate passes.", *policy_lines(gate.policy, policy_notes(gate))]
    in_pairs = missed_in_pairs(gate)
    bounded = [missed for missed in in_pairs if math.isfinite(missed.loss)]
    if bounded:
        widest = max(bounded, key=lambda missed: missed.loss)
        name = _name(comparison, widest.check.pair)
        lines.append(f"It could have missed a loss of {loss_text(widest.loss)} in one pair, at {name}.")
    if overall := missed_overall(gate):
        widest = max(overall, key=lambda missed: missed.loss)
        metric = "" if math.isfinite(widest.loss) else f", in {widest.check.pair.objective.metric}"
        lines.append(f"It could have missed a loss of {loss_text(widest.loss)} {_scope(gate, widest)}{metric}.")
    if unbounded := len(in_pairs) - len(bounded):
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
    lines += other_metrics_lines(comparison.not_judged)
    if failed := sum(one.after.status != "ok" for one in comparison.judgements):
        lines.append(f"It did not judge {count(failed, 'pair')} that failed on both sides.")
    return lines + checksum_notes(comparison)


def _scope(gate: Gate, missed: Missed) -> str:
    """The pairs that a group's bound is about."""
    if len({(check.limit, check.moved) for check in gate.checks}) == 1:
        return "overall"
    return f"in the {count(missed.pairs, 'pair')} together whose limit is {limit_text(missed.check)}"


def missed_text(gate: Gate) -> str:
    """The largest loss that a gate with no breach could have missed, in a sentence."""
    found = missed_in_pairs(gate)
    over = [missed for missed in found if missed.is_over_limit and gate.policy.fail_if_inconclusive]
    if not found:
        return ""
    text = f"It could have missed a loss of {loss_text(max(missed.loss for missed in over or found))} in one result."
    return text + (f" It is inconclusive for {count(len(over), 'result')}: measure with more runs." if over else "")


def _name(comparison: Comparison, one: Judgement) -> str:
    return f"{one.objective.metric} of {point_name(comparison.after, one.after)}".rstrip()

"""Results that should not be trusted: poor scores, and output that is not always right."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from ckflow.analysis.context import dep_label, facts_of
from ckflow.analysis.stats.scores import have_same_cases, score_interval
from ckflow.compat.points import has_rounded_integers, undeclared_counter, undeclared_scored_roles
from ckflow.schema.point import Characteristic, Point
from ckflow.schema.values import key_of

#: A gap of this many standard errors lies outside the 95% interval of the difference between two equal scores.
STANDARD_ERRORS = 1.96
#: Where other data could explain a gap, or no cases were counted, the lower of two scores must be under this share.
FAR_BELOW = 0.75


def suspects(points: Sequence[Point], scores: Sequence[str]) -> dict[str, str]:
    """A warning for each point whose score is worse than that of like points, by its id. It names the first one."""
    alike: dict[object, list[Point]] = defaultdict(list)
    for point in points:
        if point.status == "ok":
            alike[point.program, frozenset(point.choices.items())].append(point)
    found: dict[str, str] = {}
    for group in alike.values():
        for name in scores:
            scored = [point for point in group if name in point.characteristics]
            for point, usual in _poor_scores(scored, name):
                found.setdefault(point.uid, _warning(point, usual, name))
    return found


def sometimes_wrong(points: Sequence[Point], context: Callable[[Point], Mapping[str, str]]) -> dict[str, str]:
    """A warning for each point whose choices gave both a right and a wrong result in like circumstances, by its id."""
    if not any(point.status == "wrong_result" for point in points):
        return {}
    alike: dict[object, list[Point]] = defaultdict(list)
    for point in points:
        if point.status in ("ok", "wrong_result"):
            key = (frozenset(point.choices.items()), frozenset(context(point).items()), point.source.commit)
            alike[key].append(point)
    found = {}
    for group in alike.values():
        if len({point.status for point in group}) > 1:
            for point in group:
                found[point.uid] = (
                    "suspect: the same choices gave both a right and a wrong result. The program may have a race, "
                    "or its check a tolerance that is too tight."
                )
    return found


def like_rejected(points: Sequence[Point]) -> dict[str, str]:
    """A warning, by id, for each point that is ok though `tune` rejected the same choices for the same checksums."""
    rejected: dict[object, list[Point]] = defaultdict(list)
    for point in points:
        if point.method.rejected_figures:
            rejected[point.program, key_of(point.choices)].append(point)
    found = {}
    for point in points if rejected else []:
        for other in rejected.get((point.program, key_of(point.choices)), []):
            # A rounded checksum was never compared with its own default's, so the verdict on other sources must do.
            is_comparable = point.source.hash == other.source.hash or has_rounded_integers(point)
            if is_comparable and _same_checksums(point.characteristics, other.method.rejected_figures):
                found[point.uid] = f"suspect: tune rejected the same choices, because {other.message}."
    return found


def _same_checksums(one: Mapping[str, Characteristic], other: Mapping[str, Characteristic]) -> bool:
    names = _checksum_names(one)
    return bool(names) and names == _checksum_names(other) and all(one[key].has_value_of(other[key]) for key in names)


def _checksum_names(figures: Mapping[str, Characteristic]) -> set[str]:
    return {name for name, figure in figures.items() if figure.exact and not figure.better}


def _poor_scores(points: Sequence[Point], name: str) -> Iterator[tuple[Point, Point]]:
    """Each point that scores too poorly, and the point that it falls short of."""
    by_inputs: dict[object, list[Point]] = defaultdict(list)
    for point in points:
        by_inputs[_scored_inputs(point)].append(point)
    if not by_inputs:
        return
    overall = _middle(points, name)
    for peers in by_inputs.values():
        usual = _middle(peers, name)
        for point in peers:
            if _is_worse(point, usual, name, same_inputs=True):
                yield point, usual
            elif _is_worse(point, overall, name, same_inputs=False):
                yield point, overall


def _scored_roles(point: Point) -> list[str]:
    """The dependencies that rightly change a score."""
    roles = [role for role, dep in point.deps.items() if dep.get("decides_scores")]
    return roles or undeclared_scored_roles(point)


def _scored_inputs(point: Point) -> frozenset[object]:
    inputs = set()
    for role in _scored_roles(point):
        inputs.add((role, dep_label(point.deps[role]), point.deps[role].get("fingerprint")))
    return frozenset(inputs)


def _middle(points: Sequence[Point], name: str) -> Point:
    """Of two in the middle, the better."""
    is_lower_better = points[-1].characteristics[name].better == "lower"
    ranked = sorted(points, key=lambda point: point.characteristics[name].median, reverse=is_lower_better)
    return ranked[len(ranked) // 2]


def _counter(point: Point, name: str) -> str:
    """The metric that counts the cases of a score."""
    return point.characteristics[name].out_of or undeclared_counter(point)


def _cases(point: Point, name: str) -> float:
    """The number of cases that a score is a share of, or 0 if the point does not say."""
    measured = point.characteristics.get(_counter(point, name))
    return max(measured.median, 0) if measured else 0


def _is_worse(point: Point, usual: Point, name: str, *, same_inputs: bool) -> bool:
    low, high = (usual, point) if point.characteristics[name].better == "lower" else (point, usual)
    low_score, high_score = low.characteristics[name].median, high.characteristics[name].median
    if not 0 <= low_score < high_score:
        return False
    is_far = low_score < FAR_BELOW * high_score
    whole = 100 if point.characteristics[name].unit == "%" else 1
    if point.characteristics[name].without:
        if point.characteristics[name].better == "lower":
            # Near 0 any ratio may be rounding. An error must rise by as much as a cosine of 1 must fall.
            is_far &= high_score - low_score > (1 - FAR_BELOW) * whole
        # A paired test finds the least rounding, which is no fault, and nor is a cosine of 0.99 beside one of 1.
        if not is_far:
            return False
        # A score with no upper bound has a wide interval when it is wrong, and the same cases leave nothing to chance.
        if have_same_cases(point, usual, name):
            return True
        of_low, of_high = score_interval(low, name), score_interval(high, name)
        return bool(of_low and of_high and of_low[1] < of_high[0])
    if not (_cases(low, name) and _cases(high, name)) or high_score > whole:
        return is_far
    is_real = _exceeds_chance(low_score / whole, _cases(low, name), high_score / whole, _cases(high, name))
    return is_real and (same_inputs or is_far)


def _exceeds_chance(low: float, low_cases: float, high: float, high_cases: float) -> bool:
    """The test of two proportions, with Yates's correction for small counts."""
    pooled = (low * low_cases + high * high_cases) / (low_cases + high_cases)
    weight = 1 / low_cases + 1 / high_cases
    standard_error = math.sqrt(pooled * (1 - pooled) * weight)
    return high - low - weight / 2 > STANDARD_ERRORS * standard_error


def _warning(point: Point, usual: Point, name: str) -> str:
    score, usual_score = point.characteristics[name].median, usual.characteristics[name].median
    own, other = _circumstances(point), _circumstances(usual)
    counted = f" on {_cases(point, name):,.0f} {_counter(point, name)}" if _cases(point, name) else ""
    for key, label in own.items():
        if other.get(key, label) != label:
            return (
                f"suspect: {name} is {score:.3g}{counted} with {key} {label}, where the same choices score "
                f"{usual_score:.3g} with {other[key]}."
            )
    return (
        f"suspect: {name} is {score:.3g}{counted} where the same choices otherwise score {usual_score:.3g}. "
        "One of its dependencies may be broken."
    )


def _circumstances(point: Point) -> dict[str, str]:
    """What could be to blame, the likeliest first: a dependency that should not change a score."""
    scored = _scored_roles(point)
    roles = sorted(point.deps, key=lambda role: role in scored)
    return {role: dep_label(point.deps[role]) for role in roles} | facts_of(point)

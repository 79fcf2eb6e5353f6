"""A point's profiles, whichever release stored them."""

from collections import defaultdict

from ckflow.schema.point import Point
from ckflow.schema.profile import NO_PROFILE, OPERATORS, Frame, Profile, Stack, make_profile
from ckflow.store.contents import ContentStore
from ckflow.store.profiles import read_profile
from ckflow.util.errors import InputError


def kinds_of(point: Point) -> list[str]:
    """The kinds of a point's profiles. The one that says most of its figure is first. This reads nothing."""
    kinds = list(point.source.profiles)
    if point.details.profile and OPERATORS not in kinds:
        kinds.insert(0, OPERATORS)
    return kinds


def choose_kind(point: Point, wanted: str | None) -> str:
    """The kind that was asked for, or else the point's first. Raises InputError if the point lacks it."""
    kinds = kinds_of(point)
    if kinds and wanted in (None, *kinds):
        return wanted or kinds[0]
    lack = f"the point {point.uid[:8]} has no {f'{wanted} ' if wanted else ''}profile."
    reasons = [warning for warning in point.warnings if warning.startswith(NO_PROFILE)]
    if kinds:
        raise InputError(lack, " ".join([f"It has: {', '.join(kinds)}.", *reasons]))
    if point.status != "ok":
        raise InputError(lack, f"Its status is {point.status}. See why: ckflow show point {point.uid[:8]}")
    raise InputError(lack, " ".join(reasons) or "Measure it with --profile.")


def profile_of(contents: ContentStore, point: Point, kind: str) -> Profile:
    """One of `kinds_of(point)`. The rows of `details.profile` count as a profile of one round."""
    if kind in point.source.profiles:
        return read_profile(contents, point, kind)
    times: dict[Stack, float] = defaultdict(float)
    for row in point.details.profile:
        times[(Frame(row.layer),)] += row.ms
    return make_profile(OPERATORS, [times], per="inference", metric="latency_ms")


def profiles_of(contents: ContentStore, point: Point) -> dict[str, Profile]:
    """All of a point's profiles, by kind. Raises InputError for one that is missing or damaged."""
    return {kind: profile_of(contents, point, kind) for kind in kinds_of(point)}

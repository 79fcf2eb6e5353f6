"""A point's profiles, whichever release stored them."""

from collections import defaultdict

from ckflow.schema.point import Point
from ckflow.schema.profile import OPERATORS, Frame, Profile, Stack, make_profile
from ckflow.store.contents import ContentStore
from ckflow.store.profiles import read_profile


def kinds_of(point: Point) -> list[str]:
    """The kinds of a point's profiles. The one that says most of its figure is first. This reads nothing."""
    kinds = list(point.source.profiles)
    if point.details.profile and OPERATORS not in kinds:
        kinds.insert(0, OPERATORS)
    return kinds


def profile_of(contents: ContentStore, point: Point, kind: str) -> Profile:
    """One of `kinds_of(point)`. The rows of `details.profile` count as a profile of one round."""
    if kind in point.source.profiles:
        return read_profile(contents, point, kind)
    times: dict[Stack, float] = defaultdict(float)
    for row in point.details.profile:
        times[(Frame(row.layer),)] += row.ms
    return make_profile(OPERATORS, [times], per="inference")


def profiles_of(contents: ContentStore, point: Point) -> dict[str, Profile]:
    """All of a point's profiles, by kind. Raises InputError for one that is missing or damaged."""
    return {kind: profile_of(contents, point, kind) for kind in kinds_of(point)}

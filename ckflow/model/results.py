"""A result: the points that one request gave.

Usually that is one point. Where there are several, each has `source.result`, with the request's `identity`, a `uid`
that they share, their number as `points`, and the choice `by` which they differ.
"""

from ckflow.model.point import Point
from ckflow.model.values import Scalar


def request_identity(point: Point) -> str:
    """The identity of the request that gave a point."""
    return str(point.source.get("result", {}).get("identity", point.identity))


def request_choices(point: Point) -> dict[str, Scalar]:
    """A point's choices, without the one that tells it from the others of its result."""
    own = point.source.get("result", {}).get("by")
    return {name: value for name, value in point.choices.items() if name != own}


def result_uid(point: Point) -> str:
    """An id that the points of one result share."""
    return str(point.source.get("result", {}).get("uid", point.uid))

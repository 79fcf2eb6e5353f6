"""Telling the points that earlier releases stored, where they must be read in another way."""

from ckflow.schema.point import Point


def is_contest_without_verdict(point: Point) -> bool:
    """Whether a point is from a contest of `tune`, in a release that did not store what it decided."""
    return point.method.purpose == "contest" and point.method.verdict is None and not point.source.ckflow


def hashes_named_files(point: Point) -> bool:
    """Whether a bare command's `source.hash` is of the files that it named, which may follow from its choices."""
    return bool(point.source.command) and point.source.reads is None

"""Telling the points that earlier releases stored, where they must be read in another way."""

from collections.abc import Sequence

from ckflow.schema.point import Point


def is_contest_without_verdict(point: Point) -> bool:
    """Whether a point is from a contest of `tune`, in a release that did not store what it decided."""
    return point.method.purpose == "contest" and point.method.verdict is None and not point.source.ckflow


def hashes_named_files(point: Point) -> bool:
    """Whether a bare command's `source.hash` is of the files that it named, which may follow from its choices."""
    return bool(point.source.command) and point.source.reads is None


#: Before a program could declare `out_of`, the metric of this name counted the cases of every score.
UNDECLARED_COUNTER = "images"


def undeclared_scored_roles(point: Point) -> list[str]:
    """Before a program could declare `decides_scores`, the dependencies with these roles were taken to."""
    return [role for role in ("weights", "model", "precision", "images", "dataset") if role in point.deps]


def unstored_warnings(point: Point) -> list[str]:
    """The warning of a score on training images, for a point whose program left it to ckflow's tables."""
    counted = point.characteristics.get(UNDECLARED_COUNTER)
    if not counted or counted.median <= 0 or any(text.startswith("seen images:") for text in point.warnings):
        return []
    seen = point.details.other.get("seen_images")
    if isinstance(seen, int) and seen > 0:
        cause = f"{seen:,} of the {counted.median:,.0f} images scored are ImageNet training images"
    elif seen is None and "imagenette" in str(point.deps.get("images", {}).get("name")):
        cause = "nearly all of Imagenette's images are ImageNet training images"
    else:
        return []
    return [f"seen images: {cause}, so the accuracy is too high. Publish scores on ImageNet's validation set only."]


def rejected_trials(points: Sequence[Point]) -> dict[str, str]:
    """A warning, by id, for each trial that an earlier release stored as ok though `tune` found it to be wrong."""
    reasons: dict[str, str] = {}
    for point in points:
        if point.method.verdict:
            reasons |= point.method.verdict.rejected
    return {
        point.uid: f"suspect: tune rejected it, because {reasons[point.uid]}."
        for point in points
        if point.uid in reasons and point.status == "ok"
    }

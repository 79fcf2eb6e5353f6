"""Telling the points that earlier releases stored, where they must be read in another way."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ckflow.schema.point import INTERRUPTED, Point
from ckflow.schema.point_parts import ROUNDED_FROM
from ckflow.schema.reads import Reads


def release_of(point: Point) -> str:
    """The release that measured a point, though 0.1.0 did not record itself. Empty for a figure from another tool."""
    if point.source.origin:
        return ""
    return point.source.ckflow or "0.1.0"


def has_released_form(point: Point) -> bool:
    """Whether a point's hashes are as 0.1.0 made them: blind to links and to executable bits."""
    return release_of(point) == "0.1.0"


def has_same_source(one: Point, other: Point) -> bool | None:
    """Whether two points were measured from the same source. None if their hashes cannot be compared."""
    if one.source.hash == other.source.hash:
        return True
    if has_released_form(one) == has_released_form(other) or one.source.origin or other.source.origin:
        return False
    old, new = (one, other) if has_released_form(one) else (other, one)
    if not old.source.files or not new.source.files:
        return None
    # The rest of a program's repository was no source then.
    names = [name for name in old.source.files | new.source.files if name in old.source.files or name[:3] != "../"]
    return all(old.source.files.get(name) == new.source.files.get(name) for name in names)


def comparable_reads(one: Reads, other: Reads) -> tuple[Reads, Reads]:
    """Two records of reads, less what only one of them has in the form of 0.1.0, which had no `context`."""
    if (one.context is None) == (other.context is None):
        return one, other
    # Inputs are still hashed alike, and a value that both spell out is plain.
    names = one.variables.keys() & other.variables.keys()
    plain = [name for name in sorted(names) if "#" not in (one.variables[name][:1], other.variables[name][:1])]
    first, second = (
        Reads(inputs=reads.inputs, variables={name: reads.variables[name] for name in plain}) for reads in (one, other)
    )
    return first, second


def is_partly_observed(reads: Reads) -> bool:
    """Whether a run may have opened files that were not noted as such. 0.1.0 noted none."""
    return reads.is_partial or reads.opened is None


def only_looked_at(reads: Reads) -> set[str]:
    """The files that were not seen to be opened. 0.1.0 did not tell opening a file from looking at it."""
    if reads.opened is None:
        return set(map(posixpath.normpath, reads.regular_files()))
    return set(reads.looked_at)


def undecided_contests(points: Sequence[Point]) -> Iterator[tuple[list[Point], bool]]:
    """The finished contests of `tune` from a release that did not store what it decided.

    Gives the points of each, the default first, and whether they are a program without and with its tuned parts.
    """
    turns: dict[str, list[Point]] = defaultdict(list)
    decided = set()
    for point in points:
        if point.method.verdict and point.method.verdict.decided:
            decided.add(point.method.turn)
        elif point.method.purpose == "contest" and point.method.verdict is None and not point.source.ckflow:
            turns[point.method.turn].append(point)
    for turn, entrants in turns.items():
        # A turn has the id of its first point, the default.
        entrants.sort(key=lambda point: point.uid != turn)
        was_cut_short = any(point.method.stopped == INTERRUPTED for point in entrants)
        if turn not in decided and entrants[0].uid == turn and entrants[0].method.objectives and not was_cut_short:
            yield entrants, entrants[-1].details.tuned is not None


def has_rounded_integers(point: Point) -> bool:
    """Whether release 0.1.0 may have stored an exact figure, such as a 64-bit checksum, without its last digits."""
    figures = () if point.source.ckflow else point.characteristics.values()
    return any(one.exact and abs(one.median) >= ROUNDED_FROM for one in figures)


def hashes_named_files(point: Point) -> bool:
    """Whether a bare command's `source.hash` is of the files that it named, which may follow from its choices."""
    return bool(point.source.command) and point.source.reads is None and not point.source.ckflow


#: Before a program could declare `out_of`, the metric of this name counted the cases of every score.
_UNDECLARED_COUNTER = "images"


def undeclared_counter(point: Point) -> str:
    """That metric, for a point of an earlier release or of another tool. Otherwise empty."""
    return "" if point.source.ckflow else _UNDECLARED_COUNTER


def counter_of_undeclared_accuracy(metric: str) -> str:
    """That metric, for the accuracies that programs of release 0.1.0 report. A mean such as SSIM is no share."""
    return _UNDECLARED_COUNTER if metric in ("top1", "top5") else ""


def undeclared_scored_roles(point: Point) -> list[str]:
    """Before a program could declare `decides_scores`, the dependencies with these roles were taken to."""
    if point.source.ckflow:
        return []
    return [role for role in ("weights", "model", "precision", "images", "dataset") if role in point.deps]


def unstored_warnings(point: Point) -> list[str]:
    """The warning of a score on training images, for a point whose program left it to ckflow's tables."""
    counted = point.characteristics.get(_UNDECLARED_COUNTER)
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


def has_outdated_tail(point: Point, metric: str) -> bool:
    """Whether this is a p99 or the like that release 0.1.0 stored, in which runs with few values counted for less."""
    if point.source.ckflow or point.source.origin or not metric.endswith(("_p90", "_p95", "_p99")):
        return False
    measured, tail = point.characteristics.get(metric[:-4]), point.characteristics[metric]
    # One that the program itself reported has a sample for each run.
    return measured is not None and len(tail.samples) < len(measured.samples)


def unstated_choices(point: Point) -> dict[str, object]:
    """The values that a point was measured with, of choices that its release did not have."""
    if point.program == "inference" and point.choices.get("task") == "classify" and "crop" not in point.choices:
        return {"crop": "central", "crop_share": 0.875}
    return {}

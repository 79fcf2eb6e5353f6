"""The profiles that the page shows, and what changed between pairs of them. The page judges nothing itself."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ckflow.analysis.compare.explanation import changes_between
from ckflow.analysis.profiles.changes import FrameChange, what_it_holds
from ckflow.analysis.profiles.labels import place_of
from ckflow.analysis.profiles.summary import Time, summarise, timed_ms, warnings_of
from ckflow.analysis.stats.ratio import Shift
from ckflow.report.html.flame_tree import SMALLER, boxes_of, type_frame
from ckflow.report.text.profile import times_text
from ckflow.schema.point import Point
from ckflow.schema.profile import NOT_SAMPLED, OS_KERNEL, UNKNOWN_CALLER, Frame, Profile
from ckflow.store.contents import ContentStore
from ckflow.store.profiles import read_profile
from ckflow.util.errors import InputError
from ckflow.util.notices import count, log
from ckflow.util.privacy import known_secrets
from ckflow.util.progress import step

#: Of one program. The page has the profiles of the latest.
MOST_PROFILED = 100
#: The boxes of all graphs together, and the most and the fewest of one.
ALL_BOXES, MOST_BOXES, FEWEST_BOXES = 30_000, 5000, 100
#: Of a table of times.
MOST_ROWS = 30
#: Comparing takes time by the stack, so both the pairs and their stacks together are limited.
MOST_PAIRS, MOST_COMPARED_STACKS = 200, 200_000
MOST_NAME_LENGTH = 300


@dataclass
class _Shown:
    point: Point
    profile: Profile
    data: dict[str, Any]


class ProfilesData:
    """The stored profiles of one program's points. A frame is given as its place in one list."""

    def __init__(self, points: Sequence[Point], contents: Mapping[str, ContentStore]) -> None:
        """`contents` has the store of each point's experiment, by the point's id."""
        self._places: dict[Frame, int] = {}
        #: What the page shows of each of a point's profiles, by the point's id.
        self.of_point: dict[str, list[dict[str, Any]]] = {}
        profiled = [point for point in points if point.status == "ok" and point.source.profiles]
        for point in profiled[:-MOST_PROFILED]:
            absent = f"This page has the profiles of only the latest {MOST_PROFILED} points."
            self.of_point[point.uid] = [{"kind": kind, "absent": absent} for kind in point.source.profiles]

        wanted = [(point, kind) for point in profiled[-MOST_PROFILED:] for kind in point.source.profiles]
        shown = []
        for point, kind in wanted:
            data: dict[str, Any] = {"kind": kind}
            self.of_point.setdefault(point.uid, []).append(data)
            try:
                profile = known_secrets().masked(read_profile(contents[point.uid], point, kind))
            except InputError as error:
                log.warning("%s", error)
                data["absent"] = f"Not shown: {error}"
                continue
            data |= self._profile_data(profile, point, min(max(ALL_BOXES // len(wanted), FEWEST_BOXES), MOST_BOXES))
            shown.append(_Shown(point, profile, data))
        pairs = list(_pairs(shown))
        with step("comparing profiles", len(pairs), "pairs") as progress:
            for before, after in pairs:
                after.data["against"][before.point.uid] = self._changes_data(before, after)
                progress.advance()

    def frames(self) -> list[list[str]]:
        """Each frame's name, where it is from, the group that gives it its colour, and what it stands for."""
        return [
            [_cut(frame.name), _cut(_origin(frame)), _cut(frame.type or frame.module), _role(frame)]
            for frame in self._places
        ]

    def _place(self, frame: Frame) -> int:
        return self._places.setdefault(frame, len(self._places))

    def _profile_data(self, profile: Profile, point: Point, most_boxes: int) -> dict[str, Any]:
        summary = summarise(profile)
        boxes = boxes_of(profile, most_boxes)
        running = [row for row in summary.frames if row.own.ms]
        rounds = count(len(profile.rounds), "round")
        sentences = [f"{_time_text(summary.total)} ms of {times_text(profile)}, from {rounds}."]
        if timed := timed_ms(profile, point):
            sentences.append(f"The timed runs gave a {timed[0]} of {_ms_text(timed[1])} ms.")
        if summary.unresolved_share:
            sentences.append(f"Code without a name took {100 * summary.unresolved_share:.3g}%.")
        return {
            "caption": " ".join(sentences),
            "warnings": warnings_of(profile, point),
            "boxes": [value for box in boxes for value in (box.depth, self._place(box.frame), _rounded(box.ms))],
            "boxLimit": most_boxes if any(box.frame is SMALLER for box in boxes) else 0,
            "rows": [
                [self._place(row.frame), _time_text(row.own), _rounded(row.own.share), _time_text(row.inclusive)]
                for row in running[:MOST_ROWS]
            ],
            "otherRows": len(running[MOST_ROWS:]),
            "hasCalls": any(len(stack) > 1 for stack in profile.stacks),
            "against": {},
        }

    def _changes_data(self, before: _Shown, after: _Shown) -> dict[str, Any]:
        changes = changes_between((before.point, after.point), before.profile, after.profile)
        caption = (
            f"From {_ms_text(changes.before_ms)} to {_ms_text(changes.after_ms)} ms of {times_text(after.profile)}, "
            f"a change of {_change_text(changes.change)} ms."
        )
        return {
            "caption": caption,
            "notes": changes.notes,
            "changes": [self._change_row(row, changes.matching.members.get(row.frame, ())) for row in changes.listed],
        }

    def _change_row(self, row: FrameChange, members: Sequence[Frame]) -> list[Any]:
        times = [_ms_text(row.before_ms), _ms_text(row.after_ms), _change_text(row.change)]
        return [self._place(row.frame), row.verdict, *times, [*map(self._place, members)], bool(row.counted_with)]


def _pairs(shown: Sequence[_Shown]) -> Iterator[tuple[_Shown, _Shown]]:
    """The pairs that the limits allow: first those with equal choices, then the closest in order, then the latest."""
    ranked = []
    for (old_place, before), (new_place, after) in itertools.permutations(enumerate(shown), 2):
        if before.point is not after.point and what_it_holds(before.profile) == what_it_holds(after.profile):
            rank = (before.point.choices != after.point.choices, abs(new_place - old_place), old_place > new_place)
            ranked.append(((*rank, -new_place), before, after))
    ranked.sort(key=lambda entry: entry[0])
    stacks = 0
    for _, before, after in ranked[:MOST_PAIRS]:
        yield before, after
        stacks += len(before.profile.stacks) + len(after.profile.stacks)
        if stacks > MOST_COMPARED_STACKS:
            return


def _origin(frame: Frame) -> str:
    if frame == type_frame(frame):
        return "all of this type"
    return ", ".join(filter(None, [frame.type, place_of(frame)]))


def _role(frame: Frame) -> str:
    if frame == SMALLER:
        return "rest"
    if frame == type_frame(frame):
        return "type"
    if frame.is_unresolved or frame in (OS_KERNEL, UNKNOWN_CALLER, NOT_SAMPLED):
        return "unnamed"
    return "named"


def _cut(text: str) -> str:
    """A C++ name can run to many kilobytes. Its two ends say the most."""
    half = MOST_NAME_LENGTH // 2
    return text if len(text) <= MOST_NAME_LENGTH else f"{text[: half - 1]}…{text[-half:]}"


def _rounded(value: float) -> float:
    return float(f"{value:.6g}")


def _ms_text(ms: float, sign: str = "") -> str:
    """Four digits, and no exponent for a long time."""
    return f"{ms:{sign}.0f}" if abs(ms) >= 1000 else f"{ms:{sign}.4g}"


def _time_text(time: Time) -> str:
    if time.low is None or time.high is None:
        return _ms_text(time.ms)
    return f"{_ms_text(time.ms)} ({_ms_text(time.low)} to {_ms_text(time.high)})"


def _change_text(change: Shift) -> str:
    if change.low is None or change.high is None:
        return _ms_text(change.value, "+")
    return f"{_ms_text(change.value, '+')} ({_ms_text(change.low, '+')} to {_ms_text(change.high, '+')})"

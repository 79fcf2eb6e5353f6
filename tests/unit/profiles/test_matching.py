"""What must hold when the frames of two builds differ in name or place, or some time has no samples."""

import random

import pytest
from msgspec.structs import replace

from ckflow.analysis.profiles.changes import compare_profiles
from ckflow.schema.profile import NOT_SAMPLED, UNKNOWN_CALLER, Frame, make_profile

MOVES = {
    "renamed binary": lambda frame, _: replace(frame, module=f"new-{frame.module}"),
    "versioned library": lambda frame, _: replace(frame, module=frame.module.replace(".1", ".2")),
    "link-time optimisation": lambda frame, _: replace(frame, file=""),
    "linked statically": lambda frame, _: replace(frame, module="bench"),
    "moved": lambda frame, draw: replace(frame, module=draw.choice(["bench", "p/m.py"]), file=draw.choice(["", "z.c"])),
}


def compared(before, after):
    return compare_profiles(*(make_profile("functions", [times] * 5) for times in (before, after)))


def names(rows):
    return [row.frame.name for row in rows]


def drawn_stacks(draw, frames):
    stacks = [(Frame("main", "bench"),)]
    for frame in frames:
        stacks.append((*draw.choice(stacks), frame))
    stacks += [(stacks[0][0], frame) for frame in draw.sample(frames, 3)]
    return {stack: draw.uniform(5, 40) for stack in stacks}


def drawn_frame(draw, name):
    return Frame(name, draw.choice(["bench", "libx.so.1", "liby.so.1"]), draw.choice(["", "a.c", "b.c"]))


def rebuilt(times, frames, slower):
    after = {}
    for stack, ms in times.items():
        moved = tuple(frames.get(frame, frame) for frame in stack)
        after[moved] = after.get(moved, 0) + ms * (3 if stack[-1] == slower else 1)
    return after


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_the_slower_function_alone_is_found_wherever_the_functions_went(move):
    draw = random.Random(30)
    for _ in range(15):
        frames = [drawn_frame(draw, f"f{number}") for number in range(8)]
        before, slower = drawn_stacks(draw, frames), draw.choice(frames)
        moved = {frame: move(frame, draw) for frame in frames}
        (row,) = compared(before, rebuilt(before, moved, slower)).listed
        assert (row.frame, row.verdict, row.counted_with) == (moved[slower], "gained", ())
        assert row.after_ms == pytest.approx(3 * row.before_ms)


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_no_unchanged_function_is_blamed_whatever_is_renamed_or_shares_a_name(move):
    draw = random.Random(31)
    for _ in range(25):
        frames = [drawn_frame(draw, f"f{number}") for number in range(8)]
        renamed, slower = draw.sample(frames, 3), draw.choice(frames)
        frames += [Frame("init", "libx.so.1", file) for file in ("a.c", "b.c", "")]
        before = drawn_stacks(draw, frames)
        moved = {frame: move(frame, draw) for frame in frames}
        moved |= {frame: replace(moved[frame], name=f"new_{frame.name}") for frame in renamed}
        sides = before, rebuilt(before, moved, slower)
        changes = compared(*(sides if draw.random() < 0.5 else reversed(sides)))
        assert changes.listed and sum(row.change.value for row in changes.frames) == pytest.approx(changes.change.value)
        for row in changes.listed:
            assert {slower, moved[slower]} & {row.frame, *row.counted_with}
            assert row.frame not in row.counted_with


def test_namesakes_are_told_apart_by_their_files_and_are_a_group_without_them():
    def times(module, files, ms):
        return {(Frame("rest", module),): 50} | {(Frame("init", module, f),): t for f, t in zip(files, ms, strict=True)}

    before = times("old", ["a.c", "b.c"], [40, 10])
    (row,) = compared(before, times("new", ["a.c", "b.c"], [40, 30])).listed
    assert (row.frame, row.before_ms) == (Frame("init", "new", "b.c"), 10)
    (row,) = compared(before, times("new", [""], [70])).listed
    assert (row.frame.name, row.before_ms, len(row.counted_with)) == ("[together] init", 50, 3)


def test_time_that_went_unsampled_is_no_finding_and_hides_no_larger_one():
    def times(worker, own, unsampled):
        named = {(Frame("worker"),): worker, (Frame("own"),): own, (Frame("rest"),): 100}
        return named | {(UNKNOWN_CALLER, NOT_SAMPLED): unsampled}

    changes = compared(times(0, 100, 30), times(30, 100, 0))
    assert not changes.findings and set(names(changes.unsure)) == {"worker", NOT_SAMPLED.name}
    assert ["not sampled" in note for note in changes.notes] == [True]
    assert names(compared(times(0, 100, 30), times(30, 200, 0)).findings) == ["own"]

"""What the report holds of profiles."""

import random
from collections import Counter

import pytest

from ckflow.report.html import profiles
from ckflow.report.html.flame_tree import SMALLER, boxes_of
from ckflow.report.html.profiles import ProfilesData
from ckflow.schema.profile import make_profile
from ckflow.store.experiments import Store
from tests.helpers.flames import BEFORE, profiled, stack, store_profiled


def data_of(workspace, points):
    contents = Store(workspace).open("profiled").contents
    return ProfilesData(points, {point.uid: contents for point in points})


@pytest.mark.parametrize("most", [1, 7, 40, 1000])
def test_a_box_has_the_mean_time_of_its_stacks_and_no_cut_adds_to_an_own_time(most):
    draw = random.Random(most)
    rounds = [
        {stack(" ".join(draw.choices("abcd", k=draw.randint(1, 5)))): draw.expovariate(1) for _ in range(40)}
        for _ in range(3)
    ]
    boxes = boxes_of(make_profile("functions", rounds), most)
    path, own = (), Counter()
    for depth, frame, ms in boxes:
        path = (*path[:depth], frame)
        own.update({path: ms, path[:-1]: -ms})
    assert own.pop(()) == pytest.approx(-sum(sum(times.values()) for times in rounds) / 3)
    kept = [path for path in own if path[-1] != SMALLER]
    assert len(kept) == min(most, len({calls[:end] for times in rounds for calls in times for end in range(1, 6)}))
    for path in kept:
        assert own[path] == pytest.approx(sum(times.get(path, 0) for times in rounds) / 3, abs=1e-9)


def test_a_stack_may_be_deeper_than_pythons():
    assert len(boxes_of(make_profile("functions", [{stack("f " * 3000): 1}]), 5000)) == 3000


def test_past_the_limits_the_latest_points_and_the_likeliest_pairs_stay(workspace, monkeypatch):
    monkeypatch.setattr(profiles, "MOST_PROFILED", 4)
    monkeypatch.setattr(profiles, "MOST_PAIRS", 2)
    monkeypatch.setattr(profiles, "MOST_BOXES", 3)
    points = store_profiled(workspace, [profiled(BEFORE, seed, choices={"n": seed % 2}) for seed in range(5)])
    oldest, *shown = [own for (own,) in data_of(workspace, points).of_point.values()]
    assert "only the latest 4 points" in oldest["absent"]
    assert [list(own["against"]) for own in shown] == [[], [], [points[1].uid], [points[2].uid]]
    assert shown[-1]["against"][points[2].uid]["changes"] == [] and shown[-1]["boxLimit"] == 3


def test_a_lost_profile_is_named_and_unlike_ones_are_not_compared(workspace):
    points = store_profiled(workspace, [profiled(BEFORE, 0), profiled(BEFORE, 1), profiled(BEFORE, 2, per="iteration")])
    Store(workspace).open("profiled").contents.remove(points[0].source.profiles.values())
    lost, *shown = [own for (own,) in data_of(workspace, points).of_point.values()]
    assert f"profile of {points[0].uid[:8]} is missing" in lost["absent"]
    assert [own["against"] for own in shown] == [{}, {}]


def test_a_change_of_the_whole_is_not_put_down_to_any_function(workspace):
    slower = {calls: 1.5 * ms for calls, ms in BEFORE.items()}
    old, new = store_profiled(workspace, [profiled(BEFORE, 0), profiled(slower, 1)])
    difference = data_of(workspace, [old, new]).of_point[new.uid][0]["against"][old.uid]
    assert {row[1] for row in difference["changes"]} == {"unsure"} and difference["notes"]

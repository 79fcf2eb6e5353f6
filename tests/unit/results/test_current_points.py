"""Which point stands, against a plain replay of the same events."""

import itertools
import random

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.analysis.compare.pairing import pair_up
from ckflow.analysis.current import BRIEF, LOST, current_points
from ckflow.analysis.rows import Rows
from ckflow.schema.point import new_uid
from tests.helpers.made import made_point

#: A run of a suite: its commit, whether that had edits, and its results. With none, it crashed.
RUN = st.tuples(st.sampled_from("ab"), st.booleans(), st.sets(st.sampled_from("xyz")))


def dated(points):
    stamps = (f"2024-01-01T00:00:00.{number:06d}+00:00" for number in itertools.count())
    return [msgspec.structs.replace(point, created=next(stamps)) for point in points]


def suite_points(runs, imported):
    points = []
    for number, (commit, dirty, names) in enumerate(runs, 1):
        source = {"commit": commit * 40, "dirty": dirty, "problem": ["benchmark"]}
        if imported:
            source["origin"] = "go"
        elif not names:
            points.append(made_point(1, status="crashed", characteristics={}, source=source))
        else:
            source["result"] = {"identity": "i", "uid": new_uid(), "points": len(names), "by": "benchmark"}
        points += [made_point([number], {"benchmark": name}, source=source) for name in sorted(names)]
    return dated(points)


def found(points, by_commit, seed):
    shuffled = random.Random(seed).sample(points, len(points))
    current = current_points(Rows(shuffled), by_commit)
    accounted = [*itertools.chain(*current.left_out.values())]
    for point in current.points:
        accounted += current.pooled.get(point.uid, [point])
    assert sorted(point.uid for point in accounted) == sorted(point.uid for point in points)
    assert current_points(current.rows, by_commit).points == current.points
    figures = {}
    for point in current.points:
        key = point.source.commit[0] if by_commit else "", point.choices.get("benchmark")
        assert key not in figures
        figures[key] = point.characteristics["ms"].samples if point.status == "ok" else None
    return figures


@settings(max_examples=60)
@given(st.lists(RUN, max_size=6), st.booleans(), st.integers(0, 9))
def test_the_latest_run_of_a_suite_stands_whole_and_edits_stand_for_no_commit(runs, by_commit, seed):
    latest = {}
    for number, (commit, dirty, names) in enumerate(runs, 1):
        if not (by_commit and dirty):
            latest[commit if by_commit else ""] = {name: [number] for name in names} or {None: None}
    expected = {(commit, name): samples for commit, run in latest.items() for name, samples in run.items()}
    assert found(suite_points(runs, imported=False), by_commit, seed) == expected


@settings(max_examples=60)
@given(st.lists(RUN, max_size=6), st.booleans(), st.integers(0, 9))
def test_saved_runs_of_the_same_code_are_samples(runs, by_commit, seed):
    samples, newest = {}, {}
    for number, (commit, dirty, names) in enumerate(runs, 1):
        for name in () if by_commit and dirty else names:
            samples.setdefault((commit, dirty, name), []).append(number)
            newest[commit if by_commit else "", name] = commit, dirty, name
    latest = [commit for commit, _, names in runs if names][-1:]
    expected = {key: samples[code] for key, code in newest.items() if by_commit or code[0] in latest}
    assert found(suite_points(runs, imported=True), by_commit, seed) == expected


def test_neither_a_lost_target_nor_a_brief_trial_replaces_a_careful_point():
    lost = made_point(1, status="target_lost", characteristics={})
    careful, brief, lost = dated([made_point(1), made_point(2, method={"purpose": "search"}), lost])
    current = current_points(Rows([careful, brief, lost]))
    assert (current.points, current.left_out) == ([careful], {BRIEF: [brief], LOST: [lost]})


def test_of_two_commits_in_files_with_no_time_neither_is_taken_for_the_newer():
    points = suite_points([("a", False, "x"), ("b", False, "x")], imported=True)
    undated = [msgspec.structs.replace(point, created="") for point in points]
    assert current_points(Rows(undated)).points == undated


def test_a_score_from_before_crops_pairs_only_with_the_crop_that_it_had():
    def scored(**crop):
        return made_point(1, {"task": "classify", **crop}, top1=0.5, program="inference")

    central, other = scored(crop="central", crop_share=0.875), scored(crop="short_side", crop_share=0.875)
    pairing = pair_up(Rows([scored()]), Rows([central, other]))
    assert [after for _, after in pairing.pairs] == [central]
    assert pairing.unpaired[1] == [other]

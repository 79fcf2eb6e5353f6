import os
import subprocess

import msgspec
import pytest

from ckflow.analysis.rows import Rows
from ckflow.reuse.identity import identity_changes
from ckflow.schema.point_parts import Details, Source
from tests.helpers.made import STEADY, made_point, store, timing
from tests.support import median, write


def sweep(times, **fields):
    return [made_point(ms, {"n": n}, **fields) for n, ms in times.items()]


def test_points_pair_by_choices_and_the_rest_is_listed(ckflow, workspace):
    *_, lone = store(workspace, "a", sweep({1: 10, 2: 20, 3: 30, 4: 1}, deps={"cc": {"name": "gcc", "version": "12"}}))
    store(workspace, "b", sweep({3: 30, 2: 5, 1: 20}, deps={"cc": {"name": "gcc", "version": "13"}}))
    result = ckflow("compare a b --format json").json
    assert [(pair["choices"]["n"], pair["ratio"], pair["verdict"]) for pair in result["pairs"]] == [
        (1, 2, "worse"), (2, 0.25, "better"), (3, 1, "no evidence"),
    ]  # fmt: skip
    assert result["geometric_means"][0]["ratio"] == pytest.approx(0.5 ** (1 / 3))
    assert result["unpaired"] == {"a": [lone.uid], "b": []}
    assert result["differences"] == {"cc": {"a": ["gcc 12"], "b": ["gcc 13"]}}
    text = ckflow("compare a b").out
    assert "Only in A" in text and "gcc 13" in text and max(map(len, text.splitlines())) <= 100
    assert ckflow("compare a b --format csv").out.startswith("n,metric,a,b,ratio")


@pytest.mark.parametrize(
    ("after", "code"),
    [
        (made_point(10.4), 0),
        (made_point(11), 1),
        (made_point(5), 0),
        (made_point([20]), 1),
        (made_point(1, status="crashed", characteristics={}), 1),
        (made_point(10, top1=0.06), 1),
    ],
)
def test_the_gate(ckflow, workspace, after, code):
    store(workspace, "a", [made_point(10, top1=0.58)])
    store(workspace, "b", [after])
    assert ("over 5% worse" in ckflow("compare a b --fail-if-worse 5", code=code).err) == bool(code)


def test_a_passed_gate_says_what_it_could_have_missed(ckflow, workspace):
    store(workspace, "a", [*sweep({1: 10, 2: [10, 12, 9, 11, 8, 10], 3: [5]}), made_point(1, {"n": 4})])
    store(workspace, "b", sweep({1: 10, 2: [10, 12, 9, 11, 8, 10], 3: [5]}))
    result = ckflow("compare a b --fail-if-worse 5 --format json")
    widest = result.json["pairs"][1]["high"] - 1
    assert f"a loss of up to {widest:.1%} in one pair" in result.err and "n=2" in result.err
    assert "any size in 1 pair" in result.err and "1 point with no partner" in result.err


@pytest.mark.parametrize("side", ["a", "b"])
def test_the_gate_does_not_pass_with_an_unreadable_point(ckflow, workspace, side):
    points = {name: store(workspace, name, sweep({1: 10, 2: 20})) for name in "ab"}
    (path,) = workspace.root.rglob(f"{points[side][1].uid}.json")
    path.write_bytes(path.read_bytes()[:100])
    assert "cannot be read" in ckflow("compare a b").out
    assert path.name in ckflow("compare a b --fail-if-worse 5", code=2).err


@pytest.mark.parametrize(("old", "new", "code"), [(10, 20, 1), (20, 10, 0)])
def test_the_newest_source_is_judged(ckflow, workspace, old, new, code):
    store(workspace, "a", [made_point(10, source={"hash": "aaaaaa"})])
    first, last = store(
        workspace, "b", [made_point(old, source={"hash": "aaaaaa"}), made_point(new, source={"hash": "bbbbbb"})]
    )
    result = ckflow("compare a b --fail-if-worse 5 --format json", code=code).json
    assert [pair["b_uid"] for pair in result["pairs"]] == [last.uid] and result["outdated"]["b"] == [first.uid]
    assert ckflow("compare b:source=aaaaaa b:source=bbbbbb --format json").json["pairs"][0]["ratio"] == new / old


def built_with(times):
    return [made_point(ms, deps={"cc": {"name": "gcc", "version": version}}) for version, ms in times.items()]


def test_a_point_with_a_new_dependency_does_not_slip_past_the_gate(ckflow, workspace):
    store(workspace, "one", built_with({"12": 10}))
    store(workspace, "two", built_with({"12": 10, "13": 20}))
    store(workspace, "three", built_with({"12": 10, "13": 20, "14": 90}))
    ckflow("compare one two --fail-if-worse 5", code=1)
    assert [pair["ratio"] for pair in ckflow("compare two three --format json").json["pairs"]] == [1, 1]
    assert "cannot tell which point of A" in ckflow("compare two three --fail-if-worse 5", code=2).err


def test_points_with_more_choices_pair_only_within_their_own_circumstances(ckflow, workspace):
    def library(name):
        return {"deps": {"library": {"name": name}}}

    store(workspace, "e", [made_point(1, **library("plain")), *sweep({1: 10, 2: 20}, **library("tunable"))])
    assert [pair["ratio"] for pair in ckflow("compare e e --fail-if-worse 5 --format json").json["pairs"]] == [1] * 3


def test_several_points_are_never_paired_with_several(ckflow, workspace):
    store(workspace, "a", built_with({"11": 10, "12": 20}))
    store(workspace, "b", built_with({"13": 10, "14": 20}))
    store(workspace, "c", sweep({1: 10, 2: 20}))
    assert "EXPERIMENT:cc=VALUE EXPERIMENT:cc=VALUE" in ckflow("compare a b", code=2).err
    assert "EXPERIMENT:cc=VALUE EXPERIMENT:n=VALUE" in ckflow("compare a c", code=2).err
    assert len(ckflow("compare a:cc=11 b:cc=13 --format json").json["pairs"]) == 1


def test_two_results_of_one_name_and_age_are_refused_until_one_is_chosen(ckflow, workspace):
    store(workspace, "a", [made_point(10)])
    one, _ = store(workspace, "b", [msgspec.structs.replace(made_point(ms), created="") for ms in (10, 30)])
    assert "neither is the newer" in ckflow("compare a b", code=2).err
    ckflow("compare a b --fail-if-worse 5 --where", f'uid != "{one.uid}"', code=1)


def test_metrics_are_chosen_by_name_glob_or_all_and_the_rest_are_named(ckflow, workspace):
    for name, factor in (("a", 1), ("b", 2)):
        same, changed = STEADY, [factor * share for share in STEADY]
        figures = {"ms": timing(same), "read_ms": timing(same), "write_ms": timing(changed)}
        store(workspace, name, [made_point(1, characteristics=figures | {"hits[a, b]": timing(changed, None)})])

    def judged(flags, code):
        result = ckflow(f"compare a b --fail-if-worse 5 --format json {flags}", code=code).json
        return [pair["metric"] for pair in result["pairs"]], result["not_judged"]

    assert "Not judged: read_ms, write_ms, hits[a, b]." in ckflow("compare a b").out
    assert judged("--metric all", 1) == (["ms", "read_ms", "write_ms"], ["hits[a, b]"])
    assert judged("--metric '*_ms'", 1)[0] == ["read_ms", "write_ms"]
    assert judged("--metric ms,read_ms", 0)[0] == ["ms", "read_ms"]
    assert judged("--maximize 'hits[a, b]'", 0)[0] == judged("--minimize 'hits*'", 1)[0] == ["hits[a, b]"]
    assert "--minimize or --maximize" in ckflow("compare a b --metric 'hits[a, b]'", code=2).err
    assert "no metric 'x*'" in ckflow("compare a b --metric 'x*'", code=2).err


def test_each_pair_is_judged_in_a_metric_that_it_has(ckflow, workspace):
    for name, seconds in (("a", 1), ("b", 2)):
        other = made_point(1, {"n": 2}, characteristics={"s": timing([seconds * share for share in STEADY])})
        store(workspace, name, [made_point(10, {"n": 1}), other])
    assert "s of " in ckflow("compare a b --fail-if-worse 5", code=1).err


@pytest.mark.parametrize(
    ("before", "after", "verdict", "code"),
    [
        (0, 0.5, "worse", 1),
        (0.5, 0, "better", 0),
        (0, 0, "same", 0),
        (-10, -5, "worse", 1),
        (-10, -9.6, "worse", 0),
        (-5, -10, "better", 0),
        (-1, 1, "worse", 1),
    ],
)
def test_zero_and_negative_figures_are_judged_by_their_difference(ckflow, workspace, before, after, verdict, code):
    store(workspace, "a", [made_point(before)])
    store(workspace, "b", [made_point(after)])
    (pair,) = ckflow("compare a b --fail-if-worse 5 --format json", code=code).json["pairs"]
    assert (pair["verdict"], pair["ratio"], pair["difference"]) == (verdict, None, pytest.approx(after - before))
    assert f"B-A {after - before:+.3g}" in ckflow("compare a b").out


def test_two_values_of_a_key_and_two_points(ckflow, workspace):
    both = store(workspace, "e", [*sweep({1: 10, 2: 20}, target="one"), *sweep({1: 30, 2: 60}, target="two")])
    for line, ratios in {
        "target=one target=two": [3, 3],
        "e:n=1 e:n=2.0": [2, 2],
        "n=1 n=2 -e e --where 'target == \"two\"'": [2],
        f"{both[0].uid[:8]} {both[3].uid}": [6],
    }.items():
        assert [pair["ratio"] for pair in ckflow(f"compare {line} --format json").json["pairs"]] == ratios
    assert "Its values are: one, two" in ckflow("compare target=one target=three", code=2).err
    store(workspace, "other", sweep({7: 1}))
    assert "no configuration in common" in ckflow("compare e other", code=2).err


def test_unlike_circumstances_are_not_pooled(ckflow, workspace):
    def weights(content):
        return {"deps": {"weights": {"name": "net", "fingerprint": content}}}

    store(workspace, "e", [*sweep({1: 10, 2: 20}, **weights("aaaa")), *sweep({1: 40, 2: 30}, **weights("bbbb"))])
    assert [median(point, "ms") for point in ckflow("show experiment best e --format json").json] == [10, 30]
    assert "net #aaaa" in ckflow("show experiment points e").out


def test_a_dependency_named_like_a_metric_still_keeps_points_apart(ckflow, workspace):
    store(workspace, "e", [made_point(ms, top1=0.5, deps={"top1": {"name": f"set{ms}"}}) for ms in (1, 2)])
    assert len(ckflow("show experiment best e --format json").json) == 2


def test_the_front_marks_what_noise_cannot_tell_from_it(ckflow, workspace):
    cases = [(10, 0.5), (10.01, 0.5), (15, 0.4), (20, 0.7)]
    store(workspace, "e", [made_point(ms, {"n": n}, top1) for n, (ms, top1) in enumerate(cases)])
    front = ckflow("show experiment pareto e --format json").json
    assert [(point["choices"]["n"], point["front"]) for point in front] == [(0, "yes"), (1, "within noise"), (3, "yes")]


def test_interleaved_points_take_turns(ckflow, tmp_path):
    ckflow("run -s n=1..3 --interleave --repetitions 6 --warmup 0 --command", "echo {n} >> order")
    order = (tmp_path / "order").read_text().split()
    rounds = [order[start : start + 3] for start in range(0, 18, 3)]
    assert all(sorted(turn) == ["1", "2", "3"] for turn in rounds) and len({turn[0] for turn in rounds}) > 1
    assert "did not take turns" not in ckflow("compare n=1 n=2").out


def test_other_work_on_the_machine_is_noticed(points):
    spinners = [subprocess.Popen(["sh", "-c", "while :; do :; done"]) for _ in range(os.cpu_count())]
    try:
        (point,) = points("--command 'sleep 0.6'")
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert point["warnings"][0].startswith("busy: other work took")


REPORTING = (
    "run: {command: [cat, figure]}\nchoices: {n: 1}\nmetrics: {ms: {unit: ms, better: lower, pattern: '(\\S+)'}}"
)


def test_replay_says_what_changed_and_starts_with_a_verdict(ckflow, points, program, sshd):
    folder = program(REPORTING, figure="10")
    (old,) = points("p -s n=7 --repetitions 6")
    same = ckflow("replay", old["uid"]).out
    assert "Nothing differs" in same and same.startswith("Verdict: no evidence. B's ms is between 0.98 and 1.02")
    write(folder / "figure", "20")
    moved = ckflow("replay -t board --format json --fail-if-worse 5", old["uid"], code=1).json
    assert {"source", "target"} <= moved["differences"].keys()
    assert (moved["pairs"][0]["verdict"], moved["pairs"][0]["choices"]) == ("worse", {"n": 7})


def test_a_command_is_replayed_in_its_own_folder(ckflow, points, tmp_path, monkeypatch):
    (old,) = points("-s 'text=\"a,b\"' --command", "echo {text} >> log")
    monkeypatch.chdir(tmp_path / "work space")
    ckflow("replay", old["uid"])
    assert (tmp_path / "log").read_text() == "a,b\na,b\n"


def test_a_failed_point_can_be_replayed(ckflow, points):
    (old,) = points("--command false", code=1)
    assert "failed again" in ckflow("replay", old["uid"], code=1).out


def test_another_release_is_said_and_splits_nothing(ckflow, workspace):
    old, new = made_point(10, {"n": 1}), made_point(10, {"n": 1}, source=Source(ckflow="0.2.0"))
    store(workspace, "a", [old])
    store(workspace, "b", [new])
    assert ckflow("compare a b --format json").json["differences"] == {
        "ckflow release": {"a": ["0.1.0"], "b": ["0.2.0"]}
    }
    assert "0.2.0" in ckflow("compare a b").out
    assert not Rows([old, new]).differing
    assert "release" not in " ".join(identity_changes(old, new))


@pytest.mark.parametrize("own", ["word", 0, 1.5, [1], {"a": 1}, {"hash": "1"}, None])
def test_a_programs_own_candidate_is_read_as_it_was_stored(ckflow, workspace, own):
    details = {"candidate": own, "tuned_flags": "0123"}
    store(workspace, "a", [made_point(10, details=Details.from_json(details))])
    assert ckflow("show experiment points a --format json").json[0]["details"] == details
    assert Details.from_json(details).words() == {
        key: value for key, value in details.items() if isinstance(value, str)
    }

import os
import subprocess

import pytest

from tests.results.made import made_point, store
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


def test_replay_says_what_changed_and_ends_with_a_verdict(ckflow, points, program, sshd):
    folder = program(REPORTING, figure="10")
    (old,) = points("p -s n=7 --repetitions 6")
    same = ckflow("replay", old["uid"]).out
    assert "Nothing differs" in same and same.endswith("Verdict: no evidence.\n")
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

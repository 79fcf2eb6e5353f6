"""The gate never passes on figures that no longer stand, whatever the filter."""

import csv
import json

import msgspec
import pytest

from tests.helpers.made import made_point, store
from tests.support import median, write

GATE = "compare a b --fail-if-worse 5"


def run_suite(ckflow, tmp_path, experiment, times, code=0):
    rows = [{"name": name, "time_s": seconds} for name, seconds in times.items()]
    write(tmp_path / "rows.json", json.dumps(rows))
    line = f"run -e {experiment} --results json --repetitions 1 --warmup 0 --command"
    ckflow(line, "cp rows.json $CKFLOW_RESULT", code=code)


def saved(times, day=1):
    point = made_point(times, {"benchmark": "x"}, source={"origin": "go", "problem": ["benchmark"]})
    return msgspec.structs.replace(point, created=f"2024-01-{day:02d}T00:00:00+00:00")


@pytest.mark.parametrize(("latest", "code", "said"), [({}, 1, "none in B"), ({"y": 1}, 2, "does not have it")])
def test_a_filter_on_a_name_brings_no_old_result_back(ckflow, tmp_path, latest, code, said):
    for experiment in "ab":
        run_suite(ckflow, tmp_path, experiment, {"x": 1, "y": 1})
    run_suite(ckflow, tmp_path, "b", latest, code=int(not latest))
    assert said in ckflow(f"{GATE} --where", "benchmark == 'x'", code=code).err
    ranked = ckflow("show experiment best b --format csv --where", "benchmark == 'x'", code=(0, 2))
    assert ",x," not in ranked.out


def test_a_newest_saved_run_that_alone_is_worse_is_not_outvoted(ckflow, workspace):
    store(workspace, "a", [saved([1 + day / 1000], day) for day in range(1, 8)])
    store(workspace, "b", [*(saved([1 + day / 1000], day) for day in range(1, 8)), saved([3], 9)])
    assert "newest saved run alone" in ckflow(GATE, code=2).err


def test_a_file_that_grew_counts_once(ckflow, workspace):
    first = [100, 101, 102, 99, 98, 100.5, 103]
    store(workspace, "a", [saved(first)])
    store(workspace, "b", [saved(first), saved([*first, *range(297, 305)])])
    assert ckflow("compare a b --format json").json["pairs"][0]["b"] == 297


def test_a_result_that_gains_a_namesake_is_not_passed_over(ckflow, workspace):
    store(workspace, "a", [made_point(1, {"benchmark": name}) for name in ("x", "y")])
    store(workspace, "b", [made_point(ms, {"benchmark": name}) for name, ms in {"p::x": 3, "q::x": 1, "y": 1}.items()])
    assert "cannot pair x" in ckflow(GATE, code=2).err


def test_a_target_that_was_lost_after_an_edit_leaves_no_figure(ckflow, workspace):
    store(workspace, "a", [made_point(1, source={"hash": "old"})])
    lost = {"status": "target_lost", "characteristics": {}, "source": {"hash": "new"}}
    store(workspace, "b", [made_point(1, source={"hash": "old"}), made_point(1, **lost)])
    ckflow(GATE, code=1)


def test_files_with_no_date_give_no_history(ckflow, tmp_path):
    for number, letter in enumerate("fedcba"):
        lines = [f"BenchmarkX 1 {100 * (1 + number // 3) + run} ns/op" for run in range(3)]
        write(tmp_path / "go" / f"{number}.txt", "\n".join([f"commit: {letter * 40}", *lines, ""]))
    ckflow("import go -e h")
    printed = ckflow("show history h", code=(0, 2)).out
    assert "better" not in printed and "worse" not in printed
    assert "commit" in ckflow("show experiment best h").out


def at_commit(letter, ms, day, name="x", dirty=False):
    source = {"origin": "pytest", "problem": ["benchmark"], "commit": letter * 40, "dirty": dirty}
    return msgspec.structs.replace(
        made_point([ms], {"benchmark": name}, source=source), created=saved([1], day).created
    )


def test_a_result_that_only_an_older_commits_file_has_is_left_out(ckflow, workspace):
    store(workspace, "a", [at_commit("a", 1, 1, name) for name in "xy"])
    store(workspace, "b", [at_commit("b", 1, 2), at_commit("b", 2, 2, "y"), at_commit("c", 1, 3)])
    assert "does not have it" in ckflow(GATE).out


def test_a_statement_of_its_own_for_each_result_does_not_split_the_mean(ckflow, workspace):
    for name, ms in (("a", 1), ("b", 2)):
        store(workspace, name, [made_point(ms, {"benchmark": n}, deps={"stmt": {"name": n}}) for n in "xyz"])
    (mean,) = ckflow("compare a b --format json").json["geometric_means"]
    assert (mean["pairs"], mean["verdict"]) == (3, "worse")


def test_every_command_takes_a_commit_as_it_was_committed(ckflow, workspace):
    store(workspace, "a", [at_commit("a", 1, 1), at_commit("a", 2, 2, dirty=True)])
    where = "commit == 'aaaaaaaa'"
    assert ckflow("compare a a --format json --where", where).json["pairs"][0]["b"] == 1
    assert [median(one, "ms") for one in ckflow("show experiment best a --format json --where", where).json] == [1]


def test_a_threshold_brings_no_replaced_point_back(ckflow, workspace):
    store(workspace, "a", [made_point(ms, source={"hash": name}) for name, ms in (("old", 1), ("new", 5))])
    assert "no points that pass" in ckflow("compare a a --where", "ms < 2", code=2).err
    assert "a newer point" in str(ckflow("show experiment best a --where", "ms < 2", code=(0, 2)))
    assert "left out 1 point" in ckflow("report a --where", "ms < 2", code=(0, 2)).err


def test_a_threshold_judges_pooled_runs_by_their_median(ckflow, workspace):
    store(workspace, "a", [saved([ms], day) for day, ms in enumerate([5, 5.1, 1], 1)])
    assert "no points that pass" in ckflow("compare a a --where", "ms < 2", code=2).err
    assert ckflow("compare a a --format json --where", "ms > 2").json["pairs"][0]["b"] == 5


def test_files_that_another_holds_whole_count_once(ckflow, workspace):
    first, second = [100, 101, 102, 99], [120, 121, 122]
    store(workspace, "a", [saved(first), saved(second), saved([*first, *second])])
    assert ckflow("compare a a --format json").json["pairs"][0]["b"] == 102


def test_imported_commits_are_in_the_order_in_which_they_were_made(ckflow, tmp_path):
    for day, letter in enumerate("abcd", 1):
        file = {
            "machine_info": {},
            "commit_info": {"id": letter * 40, "time": f"2024-01-0{day}T00:00:00+01:00"},
            "datetime": f"2024-02-0{9 - day}T00:00:00",
            "benchmarks": [{"fullname": "x", "stats": {"median": 1 if day < 3 else 3}, "extra_info": {}}],
        }
        write(tmp_path / "saved" / f"{letter}.json", json.dumps(file))
    ckflow("import saved -e h")
    assert [step["verdict"] for step in ckflow("show history h --format json").json] == ["worse"]


@pytest.mark.parametrize("failed", [{}, {"status": "crashed", "characteristics": {}}])
def test_a_filter_on_figures_hides_no_crash_or_slowdown(ckflow, workspace, failed):
    store(workspace, "a", [made_point(1, {"n": n}) for n in (1, 2)] + [made_point(9, {"n": 3})])
    store(workspace, "b", [made_point(1, {"n": 1}), made_point(2, {"n": 2}, **failed), made_point(99, {"n": 3})])
    pairs = ckflow(f"{GATE} --format json --where", "ms < 1.5", code=1).json["pairs"]
    assert [pair["choices"]["n"] for pair in pairs] == [1, 2]


def test_a_run_in_a_clean_checkout_replaces_that_of_the_same_chosen_commit(ckflow, workspace):
    chosen = {"commit": "a" * 40, "dirty": False, "hash": "tree", "revision": {"chosen": True}}
    store(workspace, "a", [made_point(1, source=chosen), made_point(2, source={"commit": "a" * 40, "dirty": False})])
    assert [median(one, "ms") for one in ckflow("show experiment best a --format json").json] == [2]


def test_a_run_with_edits_stands_beside_its_chosen_commit_and_says_so(ckflow, workspace):
    def at(letter, **more):
        return {"commit": letter * 40, "dirty": False, "hash": letter, "revision": {"chosen": True}} | more

    edited = at("b", dirty=True, hash="c", revision={})
    store(
        workspace,
        "a",
        [made_point(100, source=at("a")), made_point(130, source=at("b")), made_point(77, source=edited)],
    )
    rows = csv.DictReader(ckflow("show experiment best a --format csv").out.splitlines())
    assert {(row["commit"][0], row["dirty"].lower()): float(row["ms"]) for row in rows} == {
        ("a", "false"): 100, ("b", "false"): 130, ("b", "true"): 77,
    }  # fmt: skip
    assert "dirty" in ckflow("show experiment best a").out
    ckflow("report a")


def test_a_metric_that_only_b_reports_is_no_gain(ckflow, workspace):
    store(workspace, "a", [made_point(1, {"n": 1}), made_point(1, {"n": 2}, top1=1)])
    store(workspace, "b", [made_point(1, {"n": n}, top1=1) for n in (1, 2)])
    pairs = ckflow("compare a b --metric top1 --format json").json["pairs"]
    assert {pair["choices"]["n"]: pair["verdict"] for pair in pairs} == {1: "no evidence", 2: "same"}


@pytest.mark.parametrize(("ms", "code"), [(105, 0), (105.01, 1)])
def test_a_loss_of_just_the_limit_passes(ckflow, workspace, ms, code):
    store(workspace, "a", [made_point([100])])
    store(workspace, "b", [made_point([ms])])
    ckflow(GATE, code=code)


def test_a_winner_for_each_choice_does_not_set_a_suites_results_against_each_other(ckflow, workspace):
    times = {("find", 1): 1, ("find", 2): 2, ("sort", 1): 20, ("sort", 2): 10}
    source = {"problem": ["benchmark"]}
    points = [
        made_point(ms, {"benchmark": name, "way": way, "n": 1}, source=source) for (name, way), ms in times.items()
    ]
    store(workspace, "a", points)
    assert [median(one, "ms") for one in ckflow("show experiment best a --per n --format json").json] == [1, 10]

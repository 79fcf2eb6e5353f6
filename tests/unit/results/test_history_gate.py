"""The rules of the gate on a history."""

import random

import msgspec
import numpy as np
import pytest
import yaml

from benchmarks.history_gate import MACHINES, SHAPES, gate_on, points_of, simulate, simulate_shape, true_series
from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.history.accepted import Acceptances
from ckflow.analysis.history.gate import gate_history
from ckflow.analysis.history.record import Record, history_of
from ckflow.analysis.policy import Policy
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.summary import summarise
from ckflow.report.text.history_gate import history_gate_error, history_pass_lines
from ckflow.schema.point_parts import SuiteRun
from ckflow.schema.program import Metric
from ckflow.schema.settings import Accepted, Limit
from tests.helpers.gates import gate_error
from tests.helpers.histories import commit, point_at, points_over
from tests.helpers.made import timing

STEP = [10] * 5 + [12] * 4


@pytest.fixture(autouse=True)
def outside_any_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def accept(number, up_to=None, benchmark="a"):
    return Accepted(benchmark=benchmark, commit=commit(number)[:9], reason="agreed", up_to=up_to)


def judged(points, *accepted, where=(), limits=(), strict=False, head=None):
    """The exit code and the text."""
    policy = Policy(5, tuple(limits), accepted, "ckflow.yaml", strict)
    rows = Rows(points)
    record, chosen = Record(rows), rows.where(*where)
    gate = gate_history(record, chosen, history_of(record, chosen.points, (), policy), policy, head)
    error = history_gate_error(gate)
    return (error.exit_code, str(error)) if error else (0, "\n".join(history_pass_lines(gate)))


def code(figures, *accepted, **options):
    return judged(points_over(figures), *accepted, **options)[0]


def exact(values, better="lower"):
    metric = Metric("B", better, exact=True)
    return [point_at(at, 1, characteristics={"size": summarise(metric, [[one]])}) for at, one in enumerate(values, 1)]


def built_by(name, figures, first=1):
    deps = {"compiler": {"name": name, "version": "1"}}
    return [point_at(number, ms, deps=deps) for number, ms in enumerate(figures, first)]


def suite_at(number, **results):
    points = [point_at(number, ms, name) for name, ms in results.items()]
    run = SuiteRun(identity="", uid=points[0].uid, points=len(points), by="benchmark")
    for point in points:
        point.source.results, point.source.result = "json", run
    return points


def failed_suite_at(number):
    point = msgspec.structs.replace(point_at(number, 1), status="build_failed", choices={}, characteristics={})
    point.source.results = "json"
    return point


@pytest.mark.parametrize(
    ("figures", "accepted", "expected"),
    [
        ([10], [], 2),
        ([10, 10], [], 0),
        ([10, 12], [], 1),
        ([10, 11, 10], [], 0),
        ([10] * 8 + [12], [], 1),
        ([10] * 5 + [10.4] * 5, [], 0),
        ([10] * 5 + [10.4] * 5 + [10.8] * 5, [], 1),
        ([10] * 5 + [8] * 5 + [10] * 5, [], 1),
        ([10] * 5 + [7] + [10] * 5, [], 0),
        ([8] + [10] * 8, [], 2),
        ([8] + [10] * 8, [accept(2)], 0),
        ([8] + [10] * 4 + [12] * 4, [], 1),
        ([10, 12, 14, 17, 20], [], 1),
        ([10, 12, 12, 14.4], [accept(2)], 1),
        ([10, 12, 12, 14.4], [accept(4)], 0),
        ([10, 12, 10, 12, 10, 12], [], 0),
        (STEP, [], 1),
        ([*STEP, 10], [], 0),
        (STEP, [accept(6)], 0),
        (STEP, [accept(5)], 1),
        (STEP, [accept(8, benchmark="*")], 0),
        (STEP, [accept(6, benchmark="b")], 1),
        (STEP, [accept(77)], 1),
        (STEP, [accept(6, up_to=20)], 0),
        (STEP, [accept(6, up_to=10)], 1),
        ([*STEP, 14], [accept(6)], 1),
        ([*STEP, 14], [accept(6, up_to=50)], 1),
        ([*STEP, 14], [accept(10, up_to=20)], 1),
        ([*STEP, 14], [accept(10, up_to=20), accept(6, up_to=20)], 0),
        ([10] * 5 + [12] + [15] * 4, [accept(6)], 1),
        ([10] * 5 + [8] + [15] * 4, [accept(6)], 1),
        ([10] * 5 + [20] + [12] * 4, [accept(6)], 0),
        (STEP + [10] * 4 + [12] * 4, [accept(6)], 1),
    ],
)
def test_the_latest_level_is_held_against_the_best_since_the_last_accepted_commit(figures, accepted, expected):
    assert code(figures, *accepted) == expected


def test_exact_figures_follow_the_rule_as_a_plain_loop_states_it():
    chance = random.Random(31)
    for _ in range(120):
        values = [chance.choice([100, 103, 105, 106, 111, 130]) for _ in range(chance.randrange(2, 9))]
        better = chance.choice(["lower", "higher"])
        caps = {number: chance.choice([None, 2, 20]) for number in range(1, len(values) + 1) if chance.random() < 0.2}
        costs = [value if better == "lower" else 1 / value for value in values]
        best = costs[0]
        for number, cost in enumerate(costs, 1):
            if number in caps:
                best = cost if caps[number] is None else best * (1 + caps[number] / 100)
            best = min(best, cost)
        entries = [accept(number, up_to) for number, up_to in caps.items()]
        assert judged(exact(values, better), *entries)[0] == (costs[-1] / best > 1.05 + 1e-9), (values, better, caps)


def test_the_printed_line_settles_a_loss_and_excuses_no_later_one():
    chance, stopped = random.Random(7), 0
    for _ in range(30):
        points, level, compiler = [], 10, 0
        for number in range(1, chance.randrange(3, 16)):
            level *= chance.choice([1] * 8 + [0.8, 1.04, 1.3])
            compiler += chance.random() < 0.1
            points += built_by(f"cc{compiler}", [level * chance.gauss(1, 0.005)], number)
        status, text = judged(points)
        if not status:
            continue
        stopped += 1
        (written,) = yaml.safe_load(text.splitlines()[-1])
        entry = Accepted(**written)
        figures = [(point.deps["compiler"]["name"], point.characteristics["ms"].median) for point in points]
        assert judged(points, entry)[0] == 0, f"{figures} {text}"
        later = built_by(f"cc{compiler}", [level * 1.5] * 2, len(points) + 1)
        assert judged(points + later, entry, strict=True)[0] != 0, figures
    assert stopped > 5


def test_a_loss_from_zero_is_over_any_limit_and_a_metric_needs_a_direction():
    assert [judged(exact(values))[0] for values in ([0, 0], [0, 1], [-10, -9.6], [-10, -9])] == [0, 1, 0, 1]
    status, text = judged(exact([1, 2], better=None))
    assert status == 2 and "which way is better" in text


def test_a_rule_sets_the_limit_and_brings_in_its_metric():
    assert code(STEP, limits=[Limit(benchmark="a", limit=25)]) == 0
    points = [point_at(number, 10, top1=top1) for number, top1 in enumerate([0.8, 0.8, 0.7], 1)]
    assert judged(points)[0] == 0
    status, text = judged(points, limits=[Limit(metric="top1", limit=1), Limit(benchmark="z", limit=1)])
    assert status == 1 and "top1 of a: 14.3% worse" in text and "gate.limits.1" in text
    status, text = judged([*points[:2], point_at(3, 10)], limits=[Limit(metric="top1", limit=1)])
    assert status == 1 and "top1 of a: has no such figure" in text


def test_a_break_neither_makes_a_loss_nor_hides_one():
    flat, stepped = built_by("gcc", [10] * 9), built_by("gcc", STEP)
    assert judged(flat + built_by("clang", [10] * 4, 10))[0] == 0
    assert judged(flat + built_by("clang", [7] * 4 + [8] * 4, 10))[0] == 1
    assert judged(stepped + built_by("clang", [12], 10))[0] == 1
    for old, level in ((flat, 13), (stepped, 9)):
        points = old + built_by("clang", [level] * 4, 10)
        status, text = judged(points)
        assert status == 2 and "Measure one commit in both" in text and f'"{commit(10)[:12]}"' in text
        assert judged(points, accept(10))[0] == 0
        assert judged(points + built_by("clang", [level], 9))[0] == (old is stepped)
    assert judged(flat + built_by("gcc", [13], 10) + built_by("clang", [13] * 4, 10))[0] == 1


def test_circumstances_that_are_measured_side_by_side_are_each_judged_alone():
    assert judged(built_by("gcc", [10] * 9) + built_by("clang", [20] * 6, 4))[0] == 0
    assert judged(built_by("gcc", STEP) + built_by("clang", [5] * 6, 4))[0] == 1
    in_turns = [built_by(*[("gcc", [10]), ("clang", [20])][number % 2], number)[0] for number in range(10)]
    assert judged(in_turns)[0] == 0


def test_a_failure_at_the_newest_commit_fails_whatever_is_accepted_or_filtered():
    points = [point for number in range(1, 6) for point in suite_at(number, a=10, b=10)] + [failed_suite_at(6)]
    for where in ([], ["benchmark == 'a'"], ["status == 'ok'"]):
        status, text = judged(points, accept(6, benchmark="*"), where=where)
        assert status == 1 and f"ms of a: build_failed at {commit(6)[:8]}" in text
    assert judged(points, where=[f"commit != '{commit(6)}'"])[0] == 0
    assert judged(points + suite_at(7, a=10, b=10))[0] == 0


def test_a_commit_that_failed_can_be_the_accepted_one():
    points = [point for number, ms in enumerate(STEP, 1) for point in suite_at(2 * number, a=ms)]
    assert judged([*points, failed_suite_at(11)], accept(11))[0] == 0
    assert judged([*points, failed_suite_at(9)], accept(9))[0] == 1


def test_a_step_of_the_whole_suite_fails_even_at_the_newest_commit():
    points = [point for name in "abcdefgh" for point in points_over([10] * 6 + [11], name)]
    status, text = judged(points)
    assert status == 1 and "fails in 8 series" in text and "(one commit, whole suite)" in text and "--again" in text
    assert judged(points, accept(7, benchmark="*"))[0] == 0


def test_on_a_quiet_machine_flat_nights_pass_and_a_step_fails_its_first_night():
    counts = simulate(MACHINES["1%"], histories=4)
    assert (counts["flat stops"], counts["first night"], counts["third night"]) == (0, 4, 4)


def test_a_result_that_is_gone_fails_until_its_printed_line_retires_it():
    points = [point for number, ms in enumerate(STEP, 1) for point in suite_at(number, a=ms, b=10)] + suite_at(10, b=10)
    for own in (points, points + suite_at(11, b=10)):
        status, text = judged(own)
        assert status == 1 and f"ms of a: has no such figure at {commit(10)[:8]}" in text
        status, text = judged(own, Accepted(**yaml.safe_load(text.splitlines()[-1])[0]), strict=True)
        assert status == 0 and "ended earlier: ms of a" in text


def test_a_new_point_cannot_take_a_metric_out_of_the_gate():
    other = {"swaps": timing([5, 5, 5])}
    for deps in ({}, {"compiler": {"name": "clang", "version": "1"}}):
        status, text = judged([*points_over([10] * 5), point_at(6, 1, characteristics=other, deps=deps)])
        assert status == 1 and "ms of a: has no such figure" in text
    assert judged([*points_over([10] * 5), point_at(6, 1, characteristics=other | {"ms": timing([20] * 3)})])[0] == 1


def test_a_later_failure_in_other_circumstances_fails_at_the_same_commit():
    points = built_by("gcc", [10] * 5)
    (crash,) = built_by("clang", [10], 5)
    for created, expected in (("2999-01-01T00:00:00Z", 1), ("1999-01-01T00:00:00Z", 0)):
        failed = msgspec.structs.replace(crash, status="build_failed", characteristics={}, created=created)
        assert judged([*points, failed])[0] == expected


def test_the_gate_names_its_commit_and_refuses_one_that_is_later_than_the_checkout():
    points = points_over([*STEP, 10])
    for head in (None, commit(10), commit(77)):
        status, text = judged(points, head=head)
        assert status == 0 and f"judged at commit {commit(10)[:8]}" in text
    status, text = judged(points, head=commit(9))
    assert status == 2 and f"commit != '{commit(10)[:12]}'" in text
    assert judged(points, head=commit(9), where=[f"commit != '{commit(10)[:12]}'"])[0] == 1


@pytest.mark.parametrize("shape", SHAPES)
def test_with_no_noise_a_lasting_loss_fails_a_smaller_one_passes_and_the_bound_holds(shape):
    chance = np.random.default_rng(2)
    for _ in range(12):
        truth = true_series(chance, shape)
        (finding,) = gate_on(points_of(chance, truth, 0)).findings
        loss = truth[-1] / truth.min() - 1
        if finding.outcome == "passes":
            assert finding.missed >= loss, truth
        # A best figure that only one commit has may be an outlier.
        if truth[-1] / np.sort(truth)[1] > 1.05 and shape != "sawtooth":
            assert finding.outcome == "worse", truth
        assert loss > 0.05 or finding.outcome == "passes", truth


def test_with_noise_the_bound_holds_in_95_percent_of_histories():
    assert sum(simulate_shape(shape, 0.01, histories=15)["bound too small"] for shape in SHAPES) <= 3


def test_a_drift_fails_until_its_printed_line_is_accepted():
    points = points_over([10 * 1.012**number for number in range(8)])
    status, text = judged(points)
    assert status == 1 and "by a drift" in text
    assert judged(points, Accepted(**yaml.safe_load(text.splitlines()[-1])[0]))[0] == 0


def test_what_was_not_run_at_the_newest_commit_is_judged_by_its_last_figure():
    points = points_over(STEP, target="board") + points_over([10] * 12)
    status, text = judged(points)
    assert status == 1 and f"last measured at {commit(9)[:8]}" in text
    assert judged(points, accept(11, benchmark="*"))[0] == 0


def test_the_gate_does_not_pass_on_older_points_when_the_newest_is_left_out():
    assert code(STEP, where=["ms < 11"]) == 2
    status, text = judged([*points_over([10] * 5), point_at(6, 20, dirty=True)])
    assert status == 2 and "uncommitted edits" in text


def test_an_unmeasured_commit_counts_only_where_its_place_is_proved():
    points = [point_at(10 * number, ms) for number, ms in enumerate(STEP, 1)]
    for number, point in enumerate(points, 1):
        point.source.revision.parents = [commit(10 * number - 1)]
    assert judged(points, accept(59))[0] == 0
    assert judged(points, accept(49))[0] == 1
    status, text = judged(points, accept(55))
    assert status == 1 and f"accepted at {commit(55)[:8]} does not count" in text


def test_a_step_that_noise_may_have_moved_is_accepted_at_its_neighbour():
    points = points_over([10, 10.2, 9.8, 10.1, 9.9, 10.2, 9.8, 10.45, 11, 11.2, 10.8, 11.1, 10.9, 11])
    record = Record(Rows(points))
    history = history_of(record, points)
    (step,) = history.steps
    assert step.shift.is_place_unsure and step.commit.hash == commit(9)
    for number, is_accepted in ((7, False), (8, True), (9, True)):
        assert bool(Acceptances(Policy(5, (), (accept(number),)), record, history.series).of_step(step)) == is_accepted
        assert judged(points, accept(number))[0] == (not is_accepted)


def test_a_gate_that_could_have_missed_its_limit_is_inconclusive():
    noisy = [10, 10.5, 9.6, 10.3, 9.5, 10.4, 9.8, 10.2]
    assert (code(noisy), code(noisy, strict=True), code([10] * 8, strict=True)) == (0, 2, 0)
    assert code(STEP[:6], accept(6), strict=True) == 0
    assert judged(exact([5, 5]), strict=True)[0] == 0
    one_run = [point_at(number, 1, characteristics={"ms": timing([10])}) for number in (1, 2)]
    assert "any size" in judged(one_run)[1]


@pytest.mark.parametrize(
    ("values", "better", "expected"),
    [([1, 1.05], "lower", 0), ([1.05, 1], "higher", 0), ([100, 105], "lower", 0), ([1, 1.0501], "lower", 1)],
)
def test_both_gates_pass_a_loss_of_exactly_the_limit(values, better, expected):
    points = exact(values, better)
    error = gate_error(compare(*(Selection("", Rows([point])) for point in points)), 5)
    assert (judged(points)[0], error.exit_code if error else 0) == (expected, expected)


@pytest.mark.parametrize(("values", "better"), [([100, 100, 151], "lower"), ([151, 151, 100], "higher")])
def test_the_figures_of_a_loss_past_two_entries_follow_from_each_other(values, better):
    points = exact([*values[:2], 0, 0, values[2]], better)
    del points[2:4]
    points += [point_at(at, 1, "other") for at in range(1, 6)]
    status, text = judged(points, accept(3, 20), accept(4, 10))
    assert status == 1
    assert f"{1.51 / 1.32 - 1:.1%} worse than its level from {commit(1)[:8]} with the accepted loss of 32.0%" in text
    assert f"(20% at {commit(3)[:8]}, then 10% at {commit(4)[:8]})" in text


@pytest.mark.parametrize("last", [100, 200])
def test_a_gate_names_the_metrics_that_it_did_not_judge(last):
    points = exact([100, 100, last])
    for point, rate in zip(points, [10, 10, 5], strict=True):
        point.characteristics["rate"] = summarise(Metric("x", "higher", exact=True), [[rate]])
    assert "It did not judge rate." in judged(points)[1]
    status, text = judged(points, limits=[Limit(metric="rate", limit=5)])
    assert status == 1 and "did not judge" not in text


def test_a_failing_gate_also_names_a_series_with_no_direction():
    points = exact([100, 100, 130])
    for point in points:
        point.characteristics["rate"] = summarise(Metric("x", exact=True), [[10]])
    status, text = judged(points, limits=[Limit(metric="rate", limit=5)])
    assert status == 1 and "does not say which way is better: rate" in text

"""What must hold of a profile's times, and of the changes between two profiles."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from ckflow.analysis.profiles.changes import compare_profiles
from ckflow.analysis.profiles.summary import summarise, total_warning
from ckflow.analysis.stats.summary import summarise as summarise_runs
from ckflow.schema.profile import Frame, make_profile
from ckflow.schema.program import Metric
from ckflow.util.errors import InputError
from tests.helpers.made import made_point
from tests.helpers.made_profiles import drawn_profile, stack

TWO = {"main;f0": 82, "main;f1": 16, "main": 2}
MANY = {f"main;g{number % 3};f{number}": 30 / (number + 1) for number in range(25)}


@pytest.fixture
def random():
    return np.random.default_rng(30)


def scaled(times, **factors):
    return {text: ms * factors.get(text.split(";")[-1], 1) for text, ms in times.items()}


def verdicts(changes):
    return {row.frame.name: row.verdict for row in changes.findings}


def test_own_and_inclusive_times_count_recursion_once_and_have_students_interval():
    walks = [30, 34, 29, 31, 36]
    summary = summarise(make_profile("functions", [{stack("main;walk;walk"): ms, stack("main"): 8} for ms in walks]))
    walk, main = summary.frames
    assert (walk.own.ms, walk.inclusive.ms, walk.own.share) == (32, 32, 0.8)
    assert (main.own.ms, main.inclusive.ms, main.inclusive.share, summary.total.ms) == (8, 40, 1, 40)
    assert (walk.own.low, walk.own.high) == pytest.approx(tuple(stats.ttest_1samp(walks, 0).confidence_interval()))


def test_frames_that_masking_made_equal_keep_all_their_time():
    profile = make_profile("functions", [{stack("one"): 3, stack("other"): 5}] * 5)
    (row,) = summarise(replace(profile, frames=[Frame("***")] * 2)).frames
    assert row.own.ms == 8


def test_rounds_that_agree_by_chance_are_no_surer_than_their_samples():
    own = summarise(make_profile("functions", [{stack("f"): 4}] * 5, sample_ms=1)).frames[0].own
    assert own.low < 4 - 1.96 * 20**0.5 / 5 and own.high > 4 + 1.96 * 20**0.5 / 5


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_intervals_hold_the_true_times(random, jitter):
    truth = {text.split(";")[-1]: ms for text, ms in TWO.items()}
    held = []
    for _ in range(150):
        rows = summarise(drawn_profile(TWO, random, jitter=jitter)).frames
        held += [row.own.low <= truth[row.frame.name] <= row.own.high for row in rows]
    assert np.mean(held) > 0.93


@pytest.mark.parametrize("times", [TWO, MANY], ids=["two", "many"])
def test_neither_noise_nor_the_machines_speed_is_a_finding(random, times):
    alarms = 0
    for trial in range(60):
        noise = {"jitter": [0.02, 0.1][trial % 2], "sample_ms": [0, 0.1, 1][trial % 3]}
        speed = [1, 1, 1.1, 1.5, 0.7][trial % 5]
        pair = drawn_profile(times, random, **noise), drawn_profile(times, random, speed=speed, **noise)
        alarms += bool(compare_profiles(*pair).findings)
    assert alarms <= 2


@pytest.mark.parametrize("times", [TWO, MANY], ids=["two", "many"])
@pytest.mark.parametrize(
    ("name", "factor", "speed", "verdict"), [("f0", 1.5, 1, "gained"), ("f0", 0.5, 1, "lost"), ("f1", 2, 1.2, "gained")]
)
def test_a_change_in_one_function_is_found_there_alone(random, times, name, factor, speed, verdict):
    found = 0
    for _ in range(15):
        after = drawn_profile(scaled(times, **{name: factor}), random, speed=speed, sample_ms=0.1)
        changes = compare_profiles(drawn_profile(times, random, sample_ms=0.1), after)
        found += verdicts(changes) == {name: verdict}
        assert sum(row.change.value for row in changes.frames) == pytest.approx(changes.change.value)
        assert all(row.change.low > 0 or row.change.high < 0 for row in changes.findings)
    assert found >= 14


def test_a_change_of_nearly_everything_is_unsure_until_runs_in_turns_confirm_it(random):
    before, after = drawn_profile({"main;f": 100}, random), drawn_profile({"main;f": 150}, random)
    changes = compare_profiles(before, after)
    assert not changes.findings and [row.frame.name for row in changes.unsure] == ["f"]
    assert "the machine's speed" in changes.notes[0]
    assert verdicts(compare_profiles(before, after, timed_ratio=1.5)) == {"f": "gained"}
    assert not compare_profiles(before, after, timed_ratio=1).findings


REST = {"main;other": 40, "main;more": 20}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param({"main;g": 5, "main;g;f": 30}, {"main;g": 35}, {}, id="inlined"),
        pytest.param({"main;g;f": 30}, {"main;g": 30}, {}, id="inlined into a caller with no time"),
        pytest.param({"main;g": 35}, {"main;g": 5, "main;g;f": 30}, {}, id="split off"),
        pytest.param({"main;f": 20, "main;f;h": 10}, {"main;f2": 20, "main;f2;h": 10}, {}, id="renamed"),
        pytest.param(
            {"main;g": 5, "main;g;f": 30, "main;g;f;h": 9, "main;f": 10},
            {"main;g": 35, "main;g;h": 9, "main;f": 10},
            {},
            id="inlined in one place of two",
        ),
        pytest.param(
            {"main;g": 5, "main;g;f": 30}, {"main;g": 70}, {"[together] g + f": "gained"}, id="inlined and slower"
        ),
        pytest.param({"main;f": 20}, {"main;f2": 60}, {"[together] f2 + f": "gained"}, id="renamed and slower"),
        pytest.param({"main;g": 5}, {"main;g": 5, "main;g;f": 30}, {"f": "new"}, id="new"),
        pytest.param({"main;g": 5, "main;g;f": 30}, {"main;g": 5}, {"f": "gone"}, id="gone"),
        pytest.param({"main;f": 30}, {"main;small": 1}, {"f": "gone"}, id="gone beside a small new one"),
        pytest.param(
            {"main;f": 9, "main;g": 5}, {"main;f": 9, "main;g": 5, "main;g;f": 30}, {"f": "gained"}, id="call"
        ),
    ],
)
def test_time_that_only_moved_is_no_finding(random, before, after, expected):
    changes = compare_profiles(drawn_profile(before | REST, random), drawn_profile(after | REST, random))
    found = verdicts(changes)
    found.pop("small", None)
    assert found == expected and not changes.unsure


MOVES = {
    "tail call": lambda ms: ({"main;p": 10 + ms}, {"main;p": 10, "main;end": ms}),
    "into a callee": lambda ms: ({"main;p": 10 + ms, "main;p;q": 5}, {"main;p": 10, "main;p;q": 5 + ms}),
    "renamed, with a new caller": lambda ms: ({"main;other;f": ms}, {"main;more;g": ms}),
    "into two": lambda ms: ({"main;p": 10 + ms}, {"main;p": 10, "main;x": 0.6 * ms, "main;y": 0.4 * ms}),
}
STILL = REST | {"main;a": 30, "main;b": 30, "main;c": 30}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("slower_ms", [0, 15, 250])
def test_moved_time_is_listed_after_the_real_change_and_explains_nothing(random, move, slower_ms):
    for _ in range(5):
        before, after = MOVES[move](random.uniform(60, 120))
        after = STILL | after | {"main;more": 20 + slower_ms}
        changes = compare_profiles(*(drawn_profile(times, random, sample_ms=0.02) for times in (STILL | before, after)))
        assert verdicts(changes) == ({"more": "gained"} if slower_ms else {})
        assert len(changes.maybe_moved) >= 2 and changes.listed == changes.findings + changes.maybe_moved


@pytest.mark.parametrize(
    ("faster_ms", "expected", "note"),
    [(10, ["gained", "lost"], "may be work that left"), (25, ["maybe-moved"] * 2, "same work in another place")],
)
def test_a_slowdown_beside_an_unrelated_gain_is_listed(random, faster_ms, expected, note):
    after = STILL | {"main;a": 55, "main;b": 30 - faster_ms}
    changes = compare_profiles(*(drawn_profile(times, random, sample_ms=0.02) for times in (STILL, after)))
    assert {row.frame.name: row.verdict for row in changes.listed} == dict(zip("ab", expected, strict=True))
    assert note in changes.notes[0]


@pytest.mark.parametrize(
    "name",
    [
        *[
            "main.main.func{}",
            "main.f.func{}.1",
            "main.f.gowrap{}",
            "main.f.deferwrap{}",
            "main.f-range{}",
            "a.init.{}",
        ],
        *[
            "f()::{{lambda()#{}}}::operator()()",
            "run<f()::'lambda{}'()>()",
            "f()::$_{}::operator()()",
            "f::{{closure#{}}}",
        ],
    ],
)
def test_renumbered_functions_are_no_change(random, name):
    costs = random.uniform(5, 90, 3).tolist()
    before, after = (
        {f"main;{name.format(number)}": ms for number, ms in enumerate(own, 1)} for own in (costs, [0.01, *costs])
    )
    changes = compare_profiles(drawn_profile(STILL | before, random), drawn_profile(scaled(STILL | after, a=2), random))
    assert [(row.frame.name, row.verdict) for row in changes.listed] == [("a", "gained")]


def test_a_group_names_its_largest_members_first(random):
    before = {"main;g": 1} | {f"main;g;f{number}": 10 for number in range(3)}
    after = {"main;g": 1, "main;g;x": 9, "main;g;y": 12, "main;g;z": 5, "main;g;slow": 60}
    changes = compare_profiles(drawn_profile(before | REST, random), drawn_profile(after | REST, random))
    assert verdicts(changes) == {"[together] slow + y + x + 4 more": "gained"}


def test_an_inlined_function_is_named_with_its_caller(random):
    before, after = {"main;g": 5, "main;g;f": 30} | REST, {"main;g": 70} | REST
    (row,) = compare_profiles(drawn_profile(before, random), drawn_profile(after, random)).findings
    assert row.counted_with == (Frame("g"), Frame("f")) and row.before_ms == pytest.approx(35, rel=0.1)


def test_renumbered_operators_are_matched_by_type():
    def model(first, pool_ms):
        times = {"Conv": 50, "Pool": pool_ms, "Gemm": 20}
        frames = {(Frame(f"{number} {kind}", type=kind),): times[kind] for number, kind in enumerate(times, first)}
        return make_profile("operators", [frames] * 5)

    assert verdicts(compare_profiles(model(0, 10), model(1, 30))) == {"[together] 2 Pool + 1 Pool": "gained"}


def test_one_round_gives_no_interval_and_no_finding(random):
    changes = compare_profiles(drawn_profile(TWO, random, rounds=1), drawn_profile(scaled(TWO, f1=9), random))
    assert not changes.findings and changes.frames[0].change.low is None and "one round" in changes.notes[0]


def test_a_profile_with_no_samples_is_summarised_and_compared(random):
    empty = make_profile("functions", [{}] * 5, sample_ms=1)
    assert summarise(empty).total.ms == 0 and compare_profiles(empty, empty).frames == []
    assert verdicts(compare_profiles(empty, drawn_profile({"f": 50}, random))) == {"f": "new"}


def test_profiles_of_different_units_of_work_are_refused(random):
    with pytest.raises(InputError, match=r"for each run cannot be compared with .* for each iteration"):
        compare_profiles(drawn_profile(TWO, random), drawn_profile(TWO, random, per="iteration"))


@pytest.mark.parametrize(
    ("per", "is_cpu_time", "metric", "ms"),
    [("run", True, "cpu_s", 400), ("run", False, "wall_s", 100), ("inference", False, "latency_us", 2)],
)
def test_a_total_is_set_against_the_points_time_for_the_same_work(per, is_cpu_time, metric, ms):
    figures = {"wall_s": ("s", 0.1), "cpu_s": ("s", 0.4), "rate": ("1/s", 500), "latency_us": ("us", 2000)}
    measured = {name: summarise_runs(Metric(unit, "lower"), [[value]]) for name, (unit, value) in figures.items()}
    point = made_point(1, characteristics=measured)

    def warning(total):
        named = "" if per == "run" else metric
        rounds = [{stack("f"): total}] * 5
        return total_warning(make_profile("k", rounds, per=per, metric=named, is_cpu_time=is_cpu_time), point)

    assert not warning(1.1 * ms) and not warning(0.9 * ms)
    assert f"{metric} is {ms} ms" in warning(2 * ms) and f"{metric} is {ms} ms" in warning(ms / 2)


def test_a_total_is_not_set_against_the_time_of_other_work():
    assert not total_warning(make_profile("k", [{stack("f"): 1}] * 5, per="pass"), made_point(100))

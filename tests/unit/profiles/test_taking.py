"""How many runs a profile takes, and how one result of a suite is selected and given its time."""

import json
import random
import re
from types import SimpleNamespace

import pytest

from ckflow.analysis.profiles.changes import compare_profiles
from ckflow.formats.suites import SUITES
from ckflow.formats.suites.base import SuiteProfiling, SuiteResult, SuiteRun, escaped
from ckflow.measure.profiling import Recorded, rounds_and_runs
from ckflow.measure.suite_profiles import last_command, per_iteration, with_arguments
from ckflow.profiling.gaps import Gaps, NoCaller, NoName
from ckflow.schema.profile import OS_KERNEL, UNKNOWN_CALLER, Frame, rounds_of
from ckflow.util.errors import CkflowError

MAIN, TIMER, HOT, COLD, POOL = (Frame(name, "suite") for name in ("main", "timer", "hot", "cold", "pool"))


@pytest.mark.parametrize(
    ("run_s", "max_time_s", "expected"),
    [(0, 5, (10, 100)), (0.05, 5, (10, 5)), (0.05, 50, (10, 50)), (0.4, 5, (6, 1)), (600, 5, (5, 1))],
)
def test_rounds_fill_half_of_max_time(run_s, max_time_s, expected):
    assert rounds_and_runs(run_s, max_time_s) == expected


def iteration(times, count, log_is_cut=False, gaps=None, **values):
    run = SimpleNamespace(result=b"", log="", log_is_cut=log_is_cut)
    recorded = Recorded("functions", [(times, run)] * 5, 1, 0.5, True, [], gaps and gaps.warnings)
    of_format = SuiteProfiling(None, {"functions": "^timer$"}, "cpu_time_s", lambda _: count)
    return per_iteration(recorded, of_format, [SuiteResult("a", values)] * 5)


def kinds(profile):
    return [warning.partition(":")[0] for warning in profile.warnings]


def verdicts(before, after):
    return {row.frame.name: row.verdict for row in compare_profiles(before, after).listed}


def test_an_iteration_is_the_benchmarks_samples_over_the_count():
    tools = {(MAIN,): 900, (UNKNOWN_CALLER, Frame("parse", "cc1")): 500}
    own = {(MAIN, TIMER, HOT): 200, (UNKNOWN_CALLER, TIMER, HOT): 100, (POOL, COLD, OS_KERNEL): 100}
    profile = iteration(tools | own, 100, time_s=[1], cpu_time_s=[0.0041])
    assert rounds_of(profile) == [{(TIMER, HOT): 3, (POOL, COLD, OS_KERNEL): 1}] * 5
    assert (profile.per, profile.is_cpu_time, profile.sample_ms) == ("iteration", True, pytest.approx(0.005))
    assert profile.doubt_ms == pytest.approx(0.1) and not profile.warnings
    with pytest.raises(CkflowError, match="could not tell the benchmark"):
        iteration(tools, 100, time_s=[1])


def test_a_warnings_share_is_that_of_the_stacks_that_are_kept():
    compiler, nameless = Frame("parse", "cc1"), Frame("[unresolved]", "suite", is_unresolved=True)
    gaps = Gaps({"suite": NoName.STRIPPED}, dict.fromkeys([compiler, TIMER, COLD], NoCaller.NO_TABLE))
    own = {(UNKNOWN_CALLER, TIMER, HOT): 70, (UNKNOWN_CALLER, COLD): 10, (MAIN, TIMER, nameless): 20}
    tools = {(UNKNOWN_CALLER, compiler): 500, (MAIN, nameless): 400}
    warnings = iteration(own | tools, 100, gaps=gaps, time_s=[0.001]).warnings
    assert [warning.partition(" of ")[0] for warning in warnings] == ["unresolved: 20.0%", "unknown callers: 10.0%"]


@pytest.mark.parametrize("other", [(TIMER, COLD), (POOL, COLD), (UNKNOWN_CALLER, COLD), (POOL, Frame("a", "unseen"))])
def test_a_functions_time_does_not_depend_on_the_others(other):
    chance = random.Random(0)
    profiles = []
    for _ in range(8):
        count, other_ms, share_timed = chance.randint(100, 900), chance.uniform(0, 9), chance.choice([0, 1])
        times = {(TIMER, HOT): 2 * count, other: other_ms * count}
        profiles.append(iteration(times, count, cpu_time_s=[(2 + share_timed * other_ms) / 1000]))
        assert rounds_of(profiles[-1])[0][TIMER, HOT] == pytest.approx(2)
        assert "hot" not in verdicts(profiles[0], profiles[-1])


def test_set_up_that_is_spread_over_fewer_iterations_is_not_blamed():
    before, after = (
        iteration({(TIMER, HOT): 1000, (TIMER, POOL): count, (TIMER, COLD): 300}, count, time_s=[1 / count + 0.001])
        for count in (400, 100)
    )
    assert kinds(after) == ["differs from the tool"]
    assert verdicts(before, after) == {"hot": "gained", "cold": "unsure"}
    (note,) = compare_profiles(before, after).notes
    assert "up to 3 ms" in note and "warning" not in note


@pytest.mark.parametrize(("count", "log_is_cut"), [(None, False), (100, True)])
def test_without_a_count_no_function_is_blamed(count, log_is_cut):
    before = iteration({(TIMER, HOT): 900, (TIMER, POOL): 100}, count, log_is_cut, time_s=[0.001])
    after = iteration({(TIMER, COLD, POOL): 10, (TIMER, HOT): 990}, count, log_is_cut, time_s=[0.01])
    assert kinds(before) == ["iterations unknown"] and not before.is_cpu_time
    assert verdicts(before, after) == {"hot": "unsure"}


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"iterations": 70}, 81),
        ({"iterations": 140, "threads": 2}, 162),
        ({"iterations": 70, "allocs_per_iter": 1}, 97),
        ({"iterations": 100}, None),  # in batches
    ],
)
def test_google_benchmarks_trial_runs_are_counted(row, expected):
    log = "".join(f"-- LOG(2): Running a+ for {count}\n" for count in (1, 10, 70))
    count = SUITES.get("google-benchmark").profiling.count_iterations
    file = json.dumps({"benchmarks": [row]}).encode()
    assert count(SuiteRun(file, log, SuiteResult("a+"))) == expected
    assert count(SuiteRun(file, "", SuiteResult("a+"))) is None


@pytest.mark.parametrize(
    ("figures", "functions", "expected"),
    [("30", {"testing.(*B).launch"}, 62), ("30", set(), 60), ("1", set(), 2), ("text30", set(), None)],
)
def test_gos_first_iteration_is_counted(figures, functions, expected):
    run = SuiteRun(b"", f"BenchmarkA-2 \t{figures}\t 5 ns/op\n" * 2, SuiteResult("BenchmarkA-2"), functions)
    assert SUITES.get("go").profiling.count_iterations(run) == expected


def test_an_escaped_name_matches_itself_alone():
    chance = random.Random(0)
    names = {"".join(chance.choices("a.^$*+?()[]{}|\\/<- ", k=3)) for _ in range(200)}
    for name in names:
        assert list(filter(re.compile(escaped(name)).fullmatch, names)) == [name]


@pytest.mark.parametrize(
    ("kind", "name", "command", "arguments"),
    [
        ("go", "x.io/a.BenchmarkA/n=1.5-8", "go test -bench=.", [r"-test.bench=^BenchmarkA$/^n=1\.5(-8)?$"]),
        ("go", "BenchmarkA", "./a.test -test.bench .", ["-test.bench=^BenchmarkA$"]),
        ("cargo", "suite::module::a", "cargo bench", ["--", "--exact", "module::a"]),
        ("cargo", "suite::a b", "cargo bench -- --noplot", ["--exact", "a b"]),
        ("cargo", "module::a", "./suite --bench", ["--exact", "module::a"]),
        ("google-benchmark", "a<b>/8", "ctest -V", []),
        ("google-benchmark", "a+", "./b --benchmark_filter=a", [r"--benchmark_filter=^a\+$"]),
    ],
)
def test_each_tool_gets_its_own_filter(kind, name, command, arguments):
    assert list(SUITES.get(kind).profiling.select(name, command).arguments) == arguments


@pytest.mark.parametrize("kind", ["go", "cargo"])
def test_no_filter_is_given_to_another_command_of_a_script(kind):
    words = ["sh", "-c", "cargo bench; go test -bench=. && rm out\n"]
    with pytest.raises(ValueError, match="does not end with"):
        SUITES.get(kind).profiling.select("a", last_command(words))


def test_arguments_stay_text_in_a_script():
    assert with_arguments(["sh", "-c", "cd a && ./b\n"], ["$(x) y"]) == ["sh", "-c", "cd a && ./b '$(x) y'"]


@pytest.mark.parametrize(
    ("kind", "inside", "outside"),
    [
        ("pytest-benchmark", "BenchmarkFixture._make_runner.<locals>.runner", "BenchmarkFixture._make_runner"),
        ("pytest-benchmark", "runner", "test_runner"),
        ("cargo", "test::run_test", "test::console::run_tests_console"),
    ],
)
def test_the_timed_loop_is_told_from_the_tools_other_functions(kind, inside, outside):
    (pattern,) = SUITES.get(kind).profiling.timing_frames.values()
    assert re.search(pattern, inside)
    assert not re.search(pattern, outside)

"""How many runs a profile takes, and how one result of a suite is selected and given its time."""

import random
import re
from types import SimpleNamespace

import pytest

from ckflow.formats.suites import SUITES
from ckflow.formats.suites.base import SuiteResult, escaped
from ckflow.measure.profiling import Recorded, rounds_and_runs
from ckflow.measure.suite_profiles import last_command, per_iteration, with_arguments
from ckflow.schema.profile import UNKNOWN_CALLER, Frame, rounds_of
from ckflow.util.errors import CkflowError

MAIN, TIMER, HOT, COLD = map(Frame, ("main", "timer", "hot", "cold"))


@pytest.mark.parametrize(
    ("run_s", "max_time_s", "expected"),
    [(0, 5, (10, 100)), (0.05, 5, (10, 5)), (0.05, 50, (10, 50)), (0.4, 5, (6, 1)), (600, 5, (5, 1))],
)
def test_rounds_fill_half_of_max_time(run_s, max_time_s, expected):
    assert rounds_and_runs(run_s, max_time_s) == expected


def iteration(times, cpu_s=1, **values):
    recorded = Recorded("functions", [(times, SimpleNamespace(cpu_s=cpu_s, wall_s=1))] * 5, 1, 1, True, [])
    return per_iteration(recorded, "^timer$", [SuiteResult("a", values)] * 5, "cpu_time_s")


def kinds(profile):
    return [warning.partition(":")[0] for warning in profile.warnings]


def test_an_iteration_is_shared_among_the_samples_inside_the_benchmark():
    times = {(MAIN,): 900, (MAIN, TIMER, HOT): 200, (UNKNOWN_CALLER, TIMER, HOT): 100, (MAIN, TIMER, COLD): 100}
    profile = iteration(times, time_s=[1], cpu_time_s=[0.004])
    assert rounds_of(profile) == [{(TIMER, HOT): pytest.approx(3), (TIMER, COLD): pytest.approx(1)}] * 5
    assert (profile.per, profile.is_cpu_time, profile.sample_ms) == ("iteration", True, pytest.approx(0.01))
    assert kinds(profile) == ["includes set-up"]


def test_what_could_mislead_in_an_iteration_is_said():
    profile = iteration({(TIMER, HOT): 100, (UNKNOWN_CALLER, COLD): 20}, cpu_s=0.1, time_s=[1])
    assert kinds(profile) == ["includes set-up", "samples left out", "waiting is hidden"]
    assert not profile.is_cpu_time
    with pytest.raises(CkflowError, match="could not tell the benchmark"):
        iteration({(MAIN,): 5}, time_s=[1])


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

"""--profile on suites, through the real tools."""

import re
import shlex
import statistics
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from ckflow.formats.suites import SUITES
from ckflow.formats.suites.base import SuiteResult, SuiteRun
from ckflow.profiling.functions import FunctionRecorder
from ckflow.schema.profile import rounds_of
from ckflow.store.experiments import Store
from ckflow.store.profiles import read_profile
from tests.support import missing, tool, write

GOOGLE = """
#include <benchmark/benchmark.h>
#define SPIN(name) __attribute__((noinline)) void name(int n) { while (n--) benchmark::DoNotOptimize(n); }
SPIN(first) SPIN(second) SPIN(outside)
static void A(benchmark::State& state) { for (auto _ : state) first(100000); }
static void B(benchmark::State& state) { for (auto _ : state) second(100000); }
BENCHMARK(A)->Name("a<+>");
BENCHMARK(B)->Name("a<+>2");
BENCHMARK(A)->Name("twin");
BENCHMARK(B)->Name("twin");
int main(int count, char** words) {
    outside(30000000);
    benchmark::Initialize(&count, words);
    benchmark::RunSpecifiedBenchmarks();
}
"""

GO = """
package x
import "testing"
var sink int
//go:noinline
func first() { for i := 0; i < 10000; i++ { sink += i } }
//go:noinline
func second() { for i := 0; i < 10000; i++ { sink ^= i } }
func BenchmarkA(b *testing.B) { b.Run("size-10", func(b *testing.B) { for i := 0; i < b.N; i++ { first() } }) }
func BenchmarkAB(b *testing.B) { for i := 0; i < b.N; i++ { second() } }
"""


@pytest.fixture(autouse=True)
def outside_xdist(workspace, monkeypatch):
    """pytest-benchmark times nothing where this is set."""
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)


@pytest.fixture
def profiled(points, workspace):
    """Profiles a suite, and gives each result's point, with its main profile if it has one."""

    def call(kind, command):
        points(f"--results {kind} --profile --max-time 0.01 -e e --command", command)
        experiment = Store(workspace).open("e")
        found = []
        for point in experiment.points():
            main = next(iter(point.source.profiles), None)
            found.append((point, main and read_profile(experiment.contents, point, main)))
        return found

    return call


def share(profile, name):
    times = [pair for one in rounds_of(profile) for pair in one.items()]
    own = sum(ms for stack, ms in times if any(name in frame.name for frame in stack))
    return own / sum(ms for _, ms in times)


def check_each_is_alone(results):
    for (point, profile), (own, other) in zip(results, [("first", "second"), ("second", "first")], strict=True):
        assert profile, point.warnings
        assert profile.per == "iteration"
        assert not any(warning.startswith("iterations unknown") for warning in profile.warnings)
        assert share(profile, own) > 0.8
        assert share(profile, other) == share(profile, "outside") == 0


def test_google_benchmark(profiled):
    if not Path("/usr/include/benchmark/benchmark.h").exists():
        missing("libbenchmark-dev")
    subprocess.run([tool("g++"), "-O1", write(Path("b.cc"), GOOGLE), "-lbenchmark", "-o", "b"], check=True)
    results = profiled("google-benchmark", "./b --benchmark_min_time=0.02")
    check_each_is_alone(results[:2])
    for point, profile in results[:2]:
        total_ms = statistics.median(sum(times.values()) for times in rounds_of(profile))
        assert 0.2 < total_ms / (1000 * point.characteristics["cpu_time_s"].median) < 5  # a whole run is 500 times it
    for point, profile in results[2:]:
        assert not profile
        assert any(f"{point.choices['benchmark']} cannot be run alone" in warning for warning in point.warnings)


def test_go(profiled):
    write(Path("go.mod"), "module example/x\n")
    write(Path("x_test.go"), GO)
    subprocess.run([tool("go"), "test", "-c", "-o", "suite"], check=True)
    check_each_is_alone(profiled("go", "./suite -test.run=NONE -test.bench=. -test.benchtime=100ms"))


def test_pytest_runs_no_profiler_but_pythons(profiled, monkeypatch):
    monkeypatch.setattr(FunctionRecorder, "record", lambda *_: 1 / 0)
    write(Path("test_a.py"), "def first(): sum(range(9999))\ndef test_a(benchmark): benchmark(first)\n")
    command = [sys.executable, "-m", "pytest", "-q", "--benchmark-max-time=0.3", "test_a.py"]
    ((point, profile),) = profiled("pytest-benchmark", shlex.join(command))
    assert not any(warning.startswith("no profile") for warning in point.warnings)
    assert profile.kind == "python" and profile.is_cpu_time  # it is so only if the iterations were counted
    assert share(profile, "first") > 0.8


def run_alone(kind, name, command, *more):
    """A run of one result, as it is profiled."""
    suite = SUITES.get(kind)
    only = suite.profiling.select(name, shlex.join(command))
    words = shlex.join([*command, *only.arguments, *more])
    script = f"CKFLOW_RESULT=$PWD/r; : >r\n{suite.setup}\n{only.setup}\n{words} 2>&1"
    log = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True).stdout
    return SuiteRun(Path("r").read_bytes(), log, SuiteResult(name), {"testing.(*B).launch"})


def check_count(kind, run):
    """Each suite counts its own iterations, and prints the total."""
    assert SUITES.get(kind).profiling.count_iterations(run) == int(re.search(r"ran (\d+) times", run.log)[1])


def test_google_benchmarks_iterations_are_counted(workspace):
    if not Path("/usr/include/benchmark/benchmark.h").exists():
        missing("libbenchmark-dev")
    source = """
    #include <benchmark/benchmark.h>
    #include <cstdio>
    static struct Total { long n; ~Total() { printf("ran %ld times\\n", n); } } total;
    static void A(benchmark::State& state) { for (auto _ : state) __sync_fetch_and_add(&total.n, 1); }
    BENCHMARK(A)->Threads(2);
    BENCHMARK_MAIN();
    """
    subprocess.run([tool("g++"), write(Path("b.cc"), source), "-lbenchmark", "-o", "b"], check=True)
    command = ["./b", "--benchmark_min_time=0.01", "--benchmark_repetitions=2"]
    check_count("google-benchmark", run_alone("google-benchmark", "A/threads:2", command))


def test_gos_iterations_are_fixed_and_counted(workspace):
    source = """package x
    import "testing"
    var total int
    func BenchmarkA(b *testing.B) { for i := 0; i < b.N; i++ { total++ } }
    func TestMain(m *testing.M) { m.Run(); println("ran", total, "times") }
    """
    subprocess.run([tool("go"), "test", "-c", "-o", "suite", write(Path("x_test.go"), source)], check=True)
    command = ["./suite", "-test.bench=.", "-test.benchtime=10ms", "-test.count=2"]
    fixed = SUITES.get("go").profiling.fix_iterations(run_alone("go", "BenchmarkA", command))
    check_count("go", run_alone("go", "BenchmarkA", command, *fixed))


def test_pytest_runs_and_counts_one_test_whose_name_starts_anothers(workspace):
    source = """
    def test_a(benchmark):
        calls = []
        benchmark(calls.append, 0)
        print("ran", len(calls) - 1, "times")  # the last call, for the result, is outside the timed loop
    def test_ab(): assert False
    """
    Path("test_a.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "-m", "pytest", "-qs", "--rootdir=.", "--benchmark-max-time=0.01", "test_a.py"]
    run = run_alone("pytest-benchmark", "test_a.py::test_a", command)
    assert "1 passed" in run.log
    check_count("pytest-benchmark", run)

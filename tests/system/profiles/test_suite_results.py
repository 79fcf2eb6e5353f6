"""--profile on suites, through the real tools."""

import shlex
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from ckflow.formats.suites import SUITES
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
    check_each_is_alone(profiled("go", "./suite -test.run=NONE -test.bench=. -test.benchtime=5000x"))


def test_pytest_runs_one_test_whose_name_starts_anothers(tmp_path):
    write(tmp_path / "test_a.py", "def test_a(): pass\ndef test_ab(): assert False\n")
    setup = SUITES.get("pytest-benchmark").profiling.select("test_a.py::test_a", "pytest").setup
    command = shlex.join([sys.executable, "-m", "pytest", "-q", "test_a.py"])
    script = f"CKFLOW_RESULT={shlex.quote(str(tmp_path))}/r\n{setup}\n{command}"
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "1 passed" in done.stdout

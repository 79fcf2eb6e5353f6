"""Suites through the real tools: measuring, resuming, and importing what they write."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import median, missing, tool, write

GOOGLE = """
#include <benchmark/benchmark.h>
#include <cmath>
static void Fixed(benchmark::State& state) {
    for (auto _ : state) state.SetIterationTime(0.002 * state.range(0));
    state.SetBytesProcessed(1000 * state.iterations());
    state.SetComplexityN(state.range(0));
    state.counters["rate"] = benchmark::Counter(state.iterations(), benchmark::Counter::kIsRate);
    state.counters["undefined"] = NAN;
}
static void Broken(benchmark::State& state) { state.SkipWithError("no \\"device\\""); }
#define FIXED(name) BENCHMARK(Fixed)->Name(name)->UseManualTime()
FIXED("ns")->Arg(1)->Arg(2)->Complexity();
FIXED("ms")->Arg(3)->Unit(benchmark::kMillisecond)->Repetitions(3);
FIXED("aggregates")->Arg(4)->Unit(benchmark::kSecond)->Repetitions(3)->ReportAggregatesOnly();
FIXED("twin")->Arg(5);
FIXED("twin")->Arg(5)->Unit(benchmark::kMicrosecond);
BENCHMARK(Broken);
BENCHMARK_MAIN();
"""

PYTEST = """
import time
import pytest

@pytest.mark.parametrize("label", ["a - b"])
def test_sleep(benchmark, label):
    benchmark.extra_info["rows"] = 7
    benchmark.pedantic(time.sleep, (0.01,), rounds=3)

def test_many_rounds(benchmark):
    benchmark.pedantic(int, rounds=110_000)

def test_raises(benchmark):
    benchmark(lambda: 1 / 0)

@pytest.mark.parametrize("label", ["a - b"])
def test_wrong(benchmark, label):
    assert benchmark.pedantic(int) == 1

def test_skipped(benchmark):
    pytest.skip()

def test_unwanted(benchmark):
    benchmark.pedantic(int)
"""

GO = """
package NAME
import ("fmt"; "math"; "testing")
func BenchmarkBroken(b *testing.B) { b.Run("child", func(b *testing.B) { b.Fatal("no device") }) }
func BenchmarkFixed(b *testing.B) {
    b.Run("size-10", func(b *testing.B) {
        fmt.Print("Benchmarking\\n3 4 things\\nno line end")
        b.ReportMetric(COST, "ns/op")
        b.ReportMetric(5, "rows/op")
        b.ReportMetric(math.NaN(), "undefined")
    })
}
func BenchmarkSkipped(b *testing.B) { b.Skip("not here") }
"""

RUST = """
#![feature(test)]
extern crate test;
#[bench]
fn sleep(b: &mut test::Bencher) {
    b.bytes = 1_000_000;
    b.iter(|| std::thread::sleep(std::time::Duration::from_micros(10)));
}
#[bench]
fn broken(_: &mut test::Bencher) { panic!("no device") }
#[test]
fn ordinary() {}
"""


def by_name(points):
    return {point["choices"]["benchmark"]: point for point in points}


def times(points):
    return {name: median(p, "time_s") if p["status"] == "ok" else p["status"] for name, p in by_name(points).items()}


@pytest.fixture
def measure(ckflow):
    """Measures a suite that has a failing result, and checks that running again keeps every point."""

    def call(kind, command):
        line = f"run --results {kind} --repetitions 1 -e measured --format json --command"
        found = ckflow(line, command, code=1).json
        again = ckflow(line, command, code=1)
        assert again.json == found, again.err
        return found

    return call


@pytest.fixture
def imported(ckflow):
    def call(path):
        first = ckflow("import -e imported --format json", path).json
        assert ckflow("import -e imported --format json", path).json[0]["already there"] == first[0]["added"]
        ckflow("show experiment points imported")
        ckflow("report imported")
        return ckflow("show experiment points imported --format json").json

    return call


def save_output(command, name):
    with Path(name).open("w") as file:
        subprocess.run(shlex.split(command), stdout=file, stderr=subprocess.STDOUT, check=False)
    return name


def test_google_benchmark(measure, imported, monkeypatch):
    if not Path("/usr/include/benchmark/benchmark.h").exists():
        missing("libbenchmark-dev")
    subprocess.run([tool("g++"), write(Path("b.cc"), GOOGLE), "-lbenchmark", "-o", "b"], check=True)
    monkeypatch.setenv("BENCHMARK_ENABLE_RANDOM_INTERLEAVING", "true")
    expected = {
        "ns/1/manual_time": 0.002,
        "ns/2/manual_time": 0.004,
        "ms/3/repeats:3/manual_time": 0.006,
        "aggregates/4/repeats:3/manual_time": 0.008,
        "twin/5/manual_time": 0.01,
        "twin/5/manual_time #2": 0.01,
        "Broken": "crashed",
    }
    save_output("./b --benchmark_out=saved", "log")
    for found in measure("google-benchmark", "./b"), imported("saved"):
        assert times(found) == pytest.approx(expected) and list(times(found)) == list(expected)
        repeated = by_name(found)["ms/3/repeats:3/manual_time"]
        assert repeated["method"]["main"] == ["time_s", "cpu_time_s", "bytes_per_second", "rate"]
        assert median(repeated, "bytes_per_second") == pytest.approx(1000 / 0.006)
        assert by_name(found)["Broken"]["message"] == 'no "device"'
        assert found[0]["features"]["cpu"]["count"] >= 1


def test_pytest_benchmark(measure, imported, monkeypatch):
    write(Path("suite/test_it.py"), PYTEST)
    monkeypatch.setenv("PYTEST_ADDOPTS", "-k 'not unwanted' -p pytest_benchmark.plugin")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # pytest-benchmark times nothing where this is set
    command = f"{shlex.quote(sys.executable)} -m pytest --rootdir suite suite"
    found = times(points := measure("pytest-benchmark", command))
    assert 0.01 <= found.pop("test_it.py::test_sleep[a - b]") < 1
    assert 0 < found.pop("test_it.py::test_many_rounds") < 1e-4
    assert found == {"test_it.py::test_wrong[a - b]": "crashed", "suite/test_it.py::test_raises": "crashed"}
    assert median(points[0], "rows") == 7
    save_output(f"{command} -k sleep --benchmark-json saved.json", "log")
    [point] = imported("saved.json")
    assert point["choices"] == points[0]["choices"] and point["features"]["os"]["kernel"] == os.uname().release


def test_go(measure, imported, monkeypatch):
    Path("module").mkdir()
    monkeypatch.chdir("module")  # ./... lists every folder, and would find the workspace changed
    write(Path("go.mod"), "module m\ngo 1.19\n")
    for name, cost in (("a", "1500"), ("b", "2.5")):
        write(Path(name, "x_test.go"), GO.replace("NAME", name).replace("COST", cost))
    command = f"{tool('go')} test -vet=off -run=NONE -bench=. -benchtime=2x -benchmem -count=2 -cpu=1,2 ./..."
    expected = {}
    for name, time_s in (("a", 1.5e-6), ("b", 2.5e-9)):
        expected[f"m/{name}.BenchmarkBroken/child"] = "crashed"
        expected[f"m/{name}.BenchmarkFixed/size-10"] = expected[f"m/{name}.BenchmarkFixed/size-10-2"] = time_s
    for found in imported(save_output(f"{command} -v", "go.txt")), measure("go", command):
        assert times(found) == pytest.approx(expected)
        fixed = by_name(found)["m/a.BenchmarkFixed/size-10"]
        assert fixed["method"]["main"] == ["time_s", "rows_per_op", "bytes_per_op", "allocs_per_op"]
    assert "no device" in found[0]["message"]


def test_cargo(measure, imported, monkeypatch):
    monkeypatch.setenv("RUSTC_BOOTSTRAP", "1")
    write(Path("Cargo.toml"), '[workspace]\nmembers = ["one", "two"]\n')
    for name in ("one", "two"):
        write(Path(name, "Cargo.toml"), f'[package]\nname = "{name}"\nversion = "0.1.0"\n')
    write(Path("one/src/lib.rs"), RUST)
    write(Path("two/src/lib.rs"), RUST.replace("fn sleep", "#[ignore] fn sleep"))
    command = f"{tool('cargo')} bench --offline --no-fail-fast"
    for points in imported(save_output(command, "cargo.log")), measure("cargo", command):
        found = times(points)
        time_s = found.pop("one::sleep")
        assert 1e-5 < time_s < 0.1 and found == {"one::broken": "crashed", "two::broken": "crashed"}
        assert median(by_name(points)["one::sleep"], "bytes_per_second") == pytest.approx(1e6 / time_s, rel=0.1)

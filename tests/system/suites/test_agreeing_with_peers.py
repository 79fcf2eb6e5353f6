"""On real files of repeats, the suites' own tools give the medians, ratios and verdicts that ckflow does."""

import csv
import json
import os
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import median, missing, tool, write

#: Each benchmark reports a time with seeded noise of 4%, so that no verdict depends on the machine's load.
GO = """
package m
import ("math/rand"; "os"; "strconv"; "testing")
var seed, _ = strconv.Atoi(os.Getenv("SEED"))
var noise = rand.New(rand.NewSource(int64(seed)))
func report(b *testing.B, factor float64) {
    if os.Getenv("SIDE") == "old" { factor = 1 }
    b.ReportMetric(1000 * factor * (1 + 0.04 * noise.Float64()), "ns/op")
}
func BenchmarkSlower(b *testing.B) { report(b, 1.5) }
func BenchmarkFaster(b *testing.B) { report(b, 0.5) }
func BenchmarkSteady(b *testing.B) { report(b, 1) }
"""
GOOGLE = """
#include <benchmark/benchmark.h>
#include <cstdlib>
#include <random>
static void Report(benchmark::State& state) {
    static const bool is_old = *getenv("SIDE") == 'o';
    static std::mt19937 noise(is_old ? 1 : 2);
    double time = (is_old ? 10 : state.range(0)) * 1e-4 * (1 + 0.04 * noise() / noise.max());
    for (auto _ : state) state.SetIterationTime(time);
}
BENCHMARK(Report)->Name("Slower")->Arg(15)->UseManualTime()->Iterations(1);
BENCHMARK(Report)->Name("Faster")->Arg(5)->UseManualTime()->Iterations(1);
BENCHMARK(Report)->Name("Steady")->Arg(10)->UseManualTime()->Iterations(1);
BENCHMARK_MAIN();
"""
COMPARE = Path("/usr/share/benchmark/compare.py")


def output_of(*words, **variables):
    return subprocess.run(words, env=os.environ | variables, check=True, capture_output=True, text=True).stdout


def verdict(ratio, is_significant):
    if not is_significant:
        return "no change"
    return "worse" if ratio > 1 else "better"


def compared(ckflow, *files):
    """For each benchmark, ckflow's two medians, ratio and verdict."""
    ckflow("import", *files)
    found = {}
    for pair in ckflow("compare old new --metric time_s --format json").json["pairs"]:
        judged = pair["verdict"] if pair["verdict"] in ("worse", "better") else "no change"
        found[pair["choices"]["benchmark"]] = pair["a"], pair["b"], pair["ratio"], judged
    assert sorted(own[-1] for own in found.values()) == ["better", "no change", "worse"]
    return found


def assert_agree(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, (old, new, ratio, judged) in theirs.items():
        assert ours[name][:2] == pytest.approx((old, new), rel=1e-9)
        assert ours[name][2] == pytest.approx(ratio, rel=0.01)
        assert ours[name][3] == judged


@pytest.fixture
def go_files():
    """Five runs of -count=2, appended to one file for each side."""
    write(Path("go.mod"), "module m\ngo 1.19\n")
    write(Path("m_test.go"), GO)
    output_of(tool("go"), "test", "-vet=off", "-c", "-o", "bench")
    words = "./bench", "-test.bench=.", "-test.benchtime=1x", "-test.count=2", "-test.cpu=1"
    for side, seeds in ("old", range(5)), ("new", range(5, 10)):
        Path(f"{side}.txt").write_text("".join(output_of(*words, SIDE=side, SEED=str(seed)) for seed in seeds))
    return "old.txt", "new.txt"


def test_benchstat(ckflow, request):
    if not shutil.which("benchstat"):
        pytest.skip("benchstat is missing, and neither Debian 12 nor conda-forge packages it")
    files = request.getfixturevalue("go_files")
    theirs = {}
    for row in csv.reader(output_of("benchstat", "-format", "csv", *files).splitlines()):
        if len(row) == 7 and row[6].startswith("p="):
            name, old, _, new, _, change, test = row
            assert test.endswith("n=10")
            ratio = float(new) / float(old) if change == "~" else 1 + float(change.rstrip("%")) / 100
            theirs[f"m.Benchmark{name}"] = float(old), float(new), ratio, verdict(ratio, change != "~")
    assert_agree(compared(ckflow, *files), theirs)


def test_go_events_give_the_figures_that_their_text_does(ckflow, go_files):
    words = tool("go"), "test", "-vet=off", "-bench=.", "-benchtime=1x", "-count=3"
    Path("text.txt").write_text(output_of(*words, SEED="1"))
    Path("events.json").write_text(output_of(*words, "-json", SEED="1"))
    ckflow("import text.txt events.json")

    def figures(points):
        return {point["choices"]["benchmark"]: point["characteristics"] for point in points}

    text, events = (ckflow(f"show experiment points {name} --format json").json for name in ("text", "events"))
    assert figures(events) == figures(text) and len(text) == 3
    assert len(text[0]["characteristics"]["time_s"]["samples"]) == 3
    command = f"SEED=1 {' '.join(words)} -json"
    measured = ckflow("run --results go --repetitions 1 --warmup 0 --format json --command", command).json
    assert {p["choices"]["benchmark"]: median(p, "time_s") for p in measured} == {
        p["choices"]["benchmark"]: median(p, "time_s") for p in text
    }


def test_google_benchmarks_compare(ckflow):
    if not COMPARE.exists():
        missing("libbenchmark-tools")
    output_of(tool("g++"), write(Path("b.cc"), GOOGLE), "-lbenchmark", "-o", "b")
    for side in "old", "new":
        output_of("./b", "--benchmark_repetitions=10", f"--benchmark_out={side}.json", SIDE=side)
    output_of(sys.executable, "-B", COMPARE, "--dump_to_json", "diff.json", "benchmarks", "old.json", "new.json")
    rows = {row["name"]: row for row in json.loads(Path("diff.json").read_text())}
    theirs = {}
    for name, row in rows.items():
        if row["utest"]:
            [medians] = rows[f"{name}_median"]["measurements"]
            ratio = 1 + medians["time"]
            judged = verdict(ratio, row["utest"]["time_pvalue"] < 0.05)
            theirs[name] = medians["real_time"] / 1e9, medians["real_time_other"] / 1e9, ratio, judged
    assert_agree(compared(ckflow, "old.json", "new.json"), theirs)


def test_pyperf_reads_the_same_values(ckflow):
    pyperf = pytest.importorskip("pyperf")
    output_of(sys.executable, "-m", "pyperf", "timeit", "-p", "3", "-n", "3", "-l", "9", "-o", "saved.json.gz", "1")
    ckflow("import saved.json.gz")
    [point] = ckflow("show experiment points saved --format json").json
    runs = pyperf.Benchmark.load("saved.json.gz").get_runs()
    assert point["characteristics"]["time_s"]["samples"] == [statistics.median(run.values) for run in runs]
    assert point["features"]["os"]["kernel"] == os.uname().release

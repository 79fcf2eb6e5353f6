"""`bisect --profile` on real programs."""

import re
from pathlib import Path

from tests.helpers.planted import assert_bisect_names_the_commit_and_the_function
from tests.helpers.repository import Repository
from tests.support import missing, tool

SUITE = """
#include <benchmark/benchmark.h>
__attribute__((noinline)) void parse(int n) { for (volatile int i = 0; i < n; i = i + 1); }
__attribute__((noinline)) void print(int n) { for (volatile int i = n; i > 0; i = i - 1); }
static void BM_Both(benchmark::State& state) { for (auto _ : state) { parse(COST); print(20000); } }
static void BM_Print(benchmark::State& state) { for (auto _ : state) print(100); }
BENCHMARK(BM_Both)->Iterations(200);
BENCHMARK(BM_Print)->Iterations(200);
BENCHMARK_MAIN();
"""


def test_the_commit_and_the_function_are_named(ckflow, monkeypatch, tmp_path, workspace):
    line, result = assert_bisect_names_the_commit_and_the_function(ckflow, monkeypatch, tmp_path / "r", 40)
    again = re.search(r"to see this again: ckflow (.*)", result.err)[1]
    (profiles,) = ckflow(again, "--format", "json").json["profiles"]
    assert profiles["frames"][0]["name"] == "checksum" and 0.5 < profiles["explained_share"] < 2
    stored = sorted(workspace.root.glob("experiments/found/*.json"))
    assert ckflow(line).err.rpartition("─\n")[2] == result.err.rpartition("─\n")[2]
    assert sorted(workspace.root.glob("experiments/found/*.json")) == stored


def test_only_the_result_that_is_followed_is_profiled(ckflow, monkeypatch, tmp_path):
    tool("g++")
    if not Path("/usr/include/benchmark/benchmark.h").exists():
        missing("libbenchmark-dev")
    repository = Repository(tmp_path / "r")
    good = repository.commit("start", {"bench.cc": SUITE.replace("COST", "20000")})
    repository.commit("guilty", {"bench.cc": SUITE.replace("COST", "200000")})
    monkeypatch.chdir(repository.folder)
    suite = "--command ./bench --results google-benchmark --build 'g++ -O1 bench.cc -lbenchmark -o bench'"
    result = ckflow(f"bisect {suite} --good {good} --profile --metric cpu_time_s --max-time 1 -e found")
    assert result.err.rpartition("─\n")[2].startswith("parse(int)") and "for each iteration" in result.err
    points = ckflow("show experiment points found --format json").json
    profiled = {point["choices"]["benchmark"] for point in points if point["source"].get("profiles")}
    assert profiled == {"BM_Both/iterations:200"}

"""A repository with 30 Google Benchmark results, a commit that does not build, and one 15% slowdown."""

from tests.helpers.repository import Repository

CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(bench CXX)
find_library(BENCHMARK benchmark REQUIRED)
add_executable(bench bench.cc)
target_link_libraries(bench ${BENCHMARK})
"""
# Manual time keeps the machine's load out of the figures. The noise is seeded by the commit and the number of the run.
SOURCE = """
#include <benchmark/benchmark.h>
#include <stdio.h>
#include "cost.h"

// SplitMix64. With rand(), near seeds give related numbers, and <random> is slow to compile.
static uint64_t seed;
static uint32_t generator() {
    uint64_t bits = seed += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits >> 32;
}
static void report(benchmark::State& state, double seconds) {
    double noise = 1 + 0.04 * (generator() / 4294967296.0 - 0.5);
    for (auto _ : state) state.SetIterationTime(seconds * state.range(0) * noise);
}
static void BM_Sort(benchmark::State& state) { report(state, state.range(0) == 1024 ? SORT_COST : 2e-8); }
template <class T> void BM_Copy(benchmark::State& state) { report(state, 1e-9); }
static void BM_Load(benchmark::State& state) { report(state, 1e-3); }

#define SIZES RangeMultiplier(2)->Range(8, 4096)->UseManualTime()->Iterations(1)
BENCHMARK(BM_Sort)->SIZES;
BENCHMARK(BM_Copy<int>)->SIZES;
BENCHMARK(BM_Load)->SIZES;

int main(int argc, char** argv) {
    FILE* runs = fopen("runs", "a");
    fputc('.', runs);
    seed = 1000 * SEED + ftell(runs);
    fclose(runs);
    benchmark::Initialize(&argc, argv);
    benchmark::RunSpecifiedBenchmarks();
}
"""
SLOWED = "BM_Sort/1024/iterations:1/manual_time"
COSTS = {
    "start": "2e-8",
    "broken": "(",
    "mended": "2e-8",
    "tidy": "2e-8",
    "innocent": "2e-8",
    "guilty": "2.3e-8",
    "later": "2.3e-8",
    "last": "2.3e-8",
}


def make_history(folder):
    """The repository, with `commits` by subject. The first has the tag v1.0."""
    repository = Repository(folder)
    repository.commits = {}
    for seed, (subject, cost) in enumerate(COSTS.items()):
        header = f"#define SEED {seed}\n#define SORT_COST {cost}\n"
        files = {"CMakeLists.txt": CMAKE, "bench.cc": SOURCE, "cost.h": header, ".gitignore": "build"}
        repository.commits[subject] = repository.commit(subject, files)
    repository.git("tag", "v1.0", repository.commits["start"])
    return repository

"""One suite from several programs, through the real tools."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from ckflow.util.notices import warn_once
from tests.support import median, missing, tool, write

GOOGLE = """
#include <benchmark/benchmark.h>
static void Run(benchmark::State& state) { for (auto _ : state) state.SetIterationTime(COST); }
BENCHMARK(Run)->Name("Insert")->UseManualTime()->Iterations(1)->Repetitions(3);
BENCHMARK(Run)->Name("OWN")->UseManualTime()->Iterations(1);
BENCHMARK_MAIN();
"""
PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def suite(ckflow):
    """Measures twice, checks that a second sweep keeps the points, and gives each result's time or status."""

    def call(kind, command, code=0):
        line = f"run --results {kind} --repetitions 2 -e suite --format json --command"
        points = ckflow(line, command, code=code).json
        assert ckflow(line, command, code=code).json == points
        found = {}
        for point in points:
            name = point["choices"]["benchmark"].split("/iterations")[0]
            found[name] = median(point, "time_s") if point["status"] == "ok" else point["status"]
            assert all(len(figure["samples"]) == 2 for figure in point["characteristics"].values())
        return found

    return call


def test_google_benchmark_programs(suite, ckflow):
    if not Path("/usr/include/benchmark/benchmark.h").exists():
        missing("libbenchmark-dev")
    for name, cost in ("list", "1"), ("map", "5"):
        source = write(Path(f"{name}.cc"), GOOGLE.replace("COST", cost).replace("OWN", f"Only{name}"))
        subprocess.run([tool("g++"), source, "-lbenchmark", "-o", name], check=True)
    write(Path("CTestTestfile.cmake"), "add_test(list ./list)\nadd_test(map ./map)\n")
    expected = {"list::Insert": 1, "Onlylist": 1, "map::Insert": 5, "Onlymap": 5}
    assert suite("google-benchmark", tool("ctest")) == expected
    assert suite("google-benchmark", "./list && ./map") == expected
    assert suite("google-benchmark", "./list") == {"Insert": 1, "Onlylist": 1}
    lost = ckflow("run --results google-benchmark --command", "./list --benchmark_out=own && ./map", code=1)
    assert "ran 2 programs" in " ".join(lost.err.split())


def test_pytest_twice(suite, monkeypatch):
    write(Path("suite/test_a.py"), "def test_a(benchmark): benchmark.pedantic(int)\ndef test_bad(): assert 0\n")
    write(Path("suite/test_b.py"), "def test_b(benchmark): benchmark.pedantic(int)\n")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p pytest_benchmark.plugin -p no:cacheprovider")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # pytest-benchmark times nothing where this is set
    monkeypatch.chdir("suite")
    found = suite("pytest-benchmark", f"{PYTHON} -m pytest test_b.py && {PYTHON} -m pytest test_a.py", code=1)
    assert found.pop("test_a.py::test_bad") == "crashed"
    assert found.keys() == {"test_a.py::test_a", "test_b.py::test_b"} and all(0 < time < 1 for time in found.values())


@pytest.mark.parametrize(
    "script",
    [
        'cat a.json > "$CKFLOW_RESULT" && cat b.json > "$CKFLOW_RESULT"',
        "cat a.json b.json",
        'cat a.json > "$CKFLOW_RESULT" && cat both.json > "$CKFLOW_RESULT"',
        'cp both.json "$CKFLOW_RESULT.new" && mv "$CKFLOW_RESULT.new" "$CKFLOW_RESULT"',
        'cat both.json > "$CKFLOW_RESULT" && cat "$CKFLOW_RESULT"',
    ],
)
def test_our_own_format_however_it_is_written(suite, script):
    a, b = '{"name": "a", "time_s": 1}', '{"name": "b", "time_s": 2}'
    for name, text in ("a", a), ("b", b), ("both", f"{a}, {b}"):
        write(Path(f"{name}.json"), f"[{text}]")
    write(Path("suite.sh"), script)
    assert suite("json", "sh suite.sh") == {"a": 1, "b": 2}


def test_a_crash_is_still_a_signal(ckflow):
    write(Path("crash.sh"), "kill -SEGV $$")
    assert "signal 11" in ckflow("run --results json --warmup 0 --command 'sh crash.sh'", code=1).err


def test_pyperf_twice(ckflow):
    one = f'{PYTHON} -m pyperf timeit -p 1 -n 2 -l 1 -w 0 --append "$CKFLOW_RESULT" -s "import time"'
    command = f"{one} --name short 'time.sleep(0.001)' && {one} --name long 'time.sleep(0.02)'"
    short, long = ckflow("run --results pyperf --repetitions 1 --warmup 0 --format json --command", command).json
    assert (short["choices"], long["choices"]) == ({"benchmark": "short"}, {"benchmark": "long"})
    assert median(short, "time_s") >= 0.001 and median(long, "time_s") >= 0.02
    assert [len(values) for values in long["characteristics"]["time_s"]["launches"]] == [2]


@pytest.mark.parametrize("warmup", [0, 1])
def test_a_program_that_needs_a_plain_file_still_works(ckflow, warmup):
    command = """echo '[{"name": "a", "time_s": 2}]' > "$CKFLOW_RESULT"; test -f "$CKFLOW_RESULT\""""
    warn_once.cache_clear()
    done = ckflow(f"run --results json --repetitions 3 --warmup {warmup} --format json --command", command)
    assert done.json[0]["characteristics"]["time_s"]["samples"] == [2] * 3 and "a plain file" in done.err


def test_a_crash_that_comes_only_once_is_not_blamed_on_the_pipe(points):
    command = """echo '[{"name": "a", "time_s": 2}]' > "$CKFLOW_RESULT"; [ -f once ] || { touch once; exit 3; }"""
    assert [point["status"] for point in points("--results json --command", command, code=1)] == ["crashed"]


def test_a_list_that_is_saved_again_with_more_values_counts_once(points):
    command = "; ".join(
        f"""echo '[{{"name": "a", "time_s": {one}}}]' > "$CKFLOW_RESULT\"""" for one in ([9], [9, 1, 1])
    )
    assert [median(point, "time_s") for point in points("--results json --command", command)] == [1]

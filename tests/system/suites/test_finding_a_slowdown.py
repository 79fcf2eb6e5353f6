"""History, bisect and the gate on one repository, with the real Google Benchmark and CMake."""

from pathlib import Path

import pytest

from tests.helpers.benchmark_history import SLOWED, make_history
from tests.support import missing, tool

SUITE = "--command ./build/bench --results google-benchmark --build 'cmake -B build && cmake --build build'"
GATE = "compare commit=main commit=HEAD --fail-if-worse 5 --format markdown"


@pytest.fixture
def repository(tmp_path, monkeypatch, workspace):
    tool("cmake"), tool("g++")
    if not Path("/usr/include/benchmark/benchmark.h").exists():
        missing("libbenchmark-dev")
    made = make_history(tmp_path / "repository")
    monkeypatch.chdir(made.folder)
    return made


def test_history_bisect_and_the_gate_agree_here_and_over_ssh(ckflow, repository, sshd):
    """It is one test, so that each commit is built once."""
    commits = repository.commits
    for target in ("local", "board"):
        line = f"run {SUITE} --commits v1.0..HEAD -e {target} -t {target} --repetitions 6 --format json"
        points = ckflow(line, code=1).json
        failed = [(point["source"]["commit"], point["status"]) for point in points if point["status"] != "ok"]
        assert failed == [(commits["broken"], "build_failed")] and len(points) == 1 + 6 * 30
        (step,) = ckflow(f"show history {target} --format json").json
        assert (step["benchmark"], step["commit"], step["subject"]) == (SLOWED, commits["guilty"], "guilty")
        assert step["low"] < 1.15 < step["high"] and step["ratio"] == pytest.approx(1.15, abs=0.02)
        line = f"bisect {SUITE} --good v1.0 --bad HEAD -t {target} -e bisect-{target}"
        assert ckflow(line, "--where", f"benchmark == '{SLOWED}'").out == f"{commits['guilty']}\n"

    repository.git("checkout", "--detach")
    repository.git("branch", "-f", "main", commits["tidy"])
    comments = {}
    for subject, run_code, gate_code in (("innocent", 0, 0), ("guilty", 0, 1), ("broken", 1, 1)):
        repository.git("checkout", commits[subject])
        ckflow(f"run {SUITE} --commits main,HEAD --interleave -e pr --again --repetitions 10", code=run_code)
        comments[subject] = ckflow(GATE, code=gate_code).out
        assert len(comments[subject].splitlines()) <= 50
    assert comments["innocent"].startswith("**The 5% gate passes.**")
    verdict, table = comments["guilty"].split("\n\n")[:2]
    assert verdict.startswith("**The 5% gate fails.**") and "1 worse, 29 no evidence" in verdict
    assert SLOWED in table and len(table.splitlines()) == 3
    assert comments["broken"].startswith(f"**The 5% gate fails.** B, commit {commits['broken'][:8]}, does not build.")

"""Kills, full disks, rival processes and damaged files."""

import json
import os
import resource
import subprocess
import sys
import tarfile

import pytest

from tests.support import COMMAND, start, write

QUICK = ["--repetitions", "1", "--warmup", "0"]


def stored(workspace):
    return {path.name: path.read_bytes() for path in workspace.root.glob("experiments/e/*.json")}


DAMAGE = {
    "not a whole point": lambda point: json.dumps(point)[:200],
    "was edited": lambda point: json.dumps(point).replace('"median": ', '"median": -', 1),
    "in features": lambda point: json.dumps({**point, "features": {"cpu": 3}}),
    "Upgrade ckflow": lambda point: json.dumps({**point, "format": 2, "choices": []}),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_point_is_named_skipped_kept_and_measured_again(ckflow, points, workspace, cause):
    bad, good = points("--command 'true {n}' -s n=1,2 -e e")
    path = write(workspace.root / f"experiments/e/{bad['uid']}.json", text := DAMAGE[cause](bad))
    shown = ckflow("show experiment best e --format json")
    assert [point["uid"] for point in shown.json] == [good["uid"]] and cause in shown.err and path.name in shown.err
    assert len(points("--command 'true {n}' -s n=1,2 -e e")) == 2 and path.read_text() == text


def test_check_names_each_fault_and_its_fix(ckflow, points, program, workspace, sshd, opencl, tmp_path):
    (point,) = points("--command true -e e")
    write(tmp_path / "a.tbl", "1")
    write(workspace.root / "packages/table/package.yaml", "tags: [table]\nfile: '*.tbl'")
    ckflow("detect table --path .")
    assert "builds and runs a kernel" in ckflow("check").out
    (tmp_path / "a.tbl").unlink()
    write(workspace.root / f"experiments/e/{point['uid']}.json", "{")
    program("run: {comand: x}")
    sshd.stop()
    faults = [row for row in ckflow("check --format json", code=1).json if not row["ok"]]
    assert [row["what"] for row in faults] == ["programs", "points", "env table", "target board"]
    assert all(row["fix"] for row in faults) and "Did you mean 'command'" in faults[0]["state"]


def huge_archive(path):
    member = tarfile.TarInfo("zeros")
    member.size = 1 << 40
    path.write_bytes(member.tobuf() + bytes(1024))


@pytest.mark.system  # each case starts a process
@pytest.mark.parametrize(
    ("line", "make", "cause"),
    [
        ("run sum -s size=1..999999999", None, "limit is 200,000"),
        ("run x.yaml", lambda path: path.write_text("#" * 2_000_000), "limit of 1 MB"),
        ("run x.yaml", lambda path: path.write_text("[" * 100_000), "nested"),
        ("run x.yaml", lambda path: path.write_text("a: &a [*a]"), "aliases"),
        ("import x.tar", huge_archive, "unpacks to more"),
        ("import x.json", lambda path: (path.touch(), os.truncate(path, 1 << 32)), "limit of 256 MB"),
        ("run gemm -s shape=9999999x9999999x9999999", None, "does not fit"),
        ("run activation -s shape=9999999x9999999", None, "does not fit"),
        ("run sum -e ../outside", None, "cannot name"),
    ],
)
def test_input_past_a_limit_is_refused_under_a_memory_cap(workspace, opencl, tmp_path, line, make, cause):
    if make:
        make(tmp_path / line.split()[-1])
    done = subprocess.run(
        [*COMMAND, *line.split()], capture_output=True, text=True, env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30)),
    )  # fmt: skip
    assert done.returncode in (1, 2) and cause in done.stderr and "Traceback" not in done.stderr


def test_a_closed_pipe_neither_stops_a_sweep_nor_prints_a_traceback(workspace):
    process = start("run", "--command", "true {n}", "-s", "n=1..3", "-e", "e", *QUICK)
    process.stdout.close()
    process.stderr.close()
    process.wait()
    assert len(stored(workspace)) == 3
    process = start("show", "experiment", "points")
    process.stdout.close()
    assert process.stderr.read() == ""


def test_no_colour_is_respected_at_a_terminal(workspace):
    script = "import pty, sys; pty.spawn(sys.argv[1:])"
    words = [sys.executable, "-c", script, *COMMAND, "run", "--command", "true {n}", "-s", "n=1,2", *QUICK]
    for variables, has_colour in (({}, True), ({"NO_COLOR": "1"}, False)):
        plain = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        output = subprocess.check_output(words, stdin=subprocess.DEVNULL, env={**plain, "TERM": "xterm", **variables})
        assert (b"\x1b[3" in output) == has_colour

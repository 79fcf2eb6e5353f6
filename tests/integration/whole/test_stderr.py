"""What ckflow says while it works, at a terminal and in a log, and what it loads to start."""

import contextlib
import os
import pty
import re
import subprocess
import sys

import pytest

from ckflow.store.experiments import Experiment
from tests.helpers.repository import Repository
from tests.support import COMMAND, write

#: ckflow with a clock for progress that runs faster.
HURRIED = """
from ckflow.util import progress
progress.LINE_EVERY_S, progress.DRAW_EVERY_S, progress.DRAW_IN_TIMED_RUN_S = 0.1, 0.05, 0.1
from ckflow.cli.main import main
main()
"""
ROUNDS = ["run", "--command", "sleep 0.1 # {n}", "-s", "n=1,2", "--interleave", "--repetitions", "8", "--warmup", "0"]


def test_a_terminal_shows_rounds_with_the_time_left_and_results_stay_in_their_pipe(workspace):
    screen, terminal = pty.openpty()
    words = [sys.executable, "-c", HURRIED, *ROUNDS, "--format", "csv"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=terminal, env={**os.environ, "TERM": "xterm"}) as run:
        os.close(terminal)
        drawn = b""
        with contextlib.suppress(OSError):  # the terminal has closed
            while block := os.read(screen, 4096):
                drawn += block
        assert len(run.stdout.read().splitlines()) == 3
    os.close(screen)
    assert re.search(rb"taking turns.*\d of 8 rounds.*about \d+ s left", drawn)
    assert drawn.rindex(b"\x1b[?25h") > drawn.rindex(b"\x1b[?25l"), "the cursor is shown again"


def test_a_log_gets_plain_lines_during_one_long_build_hook_and_run(workspace, program):
    hooks = """
        import time
        from ckflow.hooks import step

        def prepare(trial):
            with step("scoring", 10, "images") as scoring:
                time.sleep(0.2)
                scoring.advance()
                time.sleep(0.3)
        """
    program("build: {command: sleep 0.3}\nrun: {command: [sleep, '0.3']}\nhooks: hooks.py", hooks_py=hooks)
    words = [sys.executable, "-c", HURRIED, "run", "p", "--repetitions", "1", "--warmup", "0", "--again"]
    done = subprocess.run(words, capture_output=True, text=True, env={**os.environ, "FORCE_COLOR": "1"})
    assert done.returncode == 0, done.stderr
    assert "building p" in done.stderr and "run 1 of 1" in done.stderr
    assert re.search(r"scoring: 1 of 10 images.*about \d+ s left", done.stderr)
    assert "\x1b" not in done.stderr + done.stdout


def test_a_plain_run_imports_no_slow_library(points):
    points("--command true")  # finds the compiler, and checks the packages' files
    words = [COMMAND[0], "-X", "importtime", *COMMAND[1:], "run", "--command", "true", "--repetitions", "8"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", done.stderr, re.MULTILINE))
    assert "ckflow.measure.measurement" in imported
    assert not imported & {"scipy", "numpy", "pandas", "jsonschema", "rich.console", "urllib.request"}


def test_a_programs_colours_reach_no_message_log_or_table(ckflow):
    result = ckflow("run --format json --command", r"printf '\033[01;31m\033[Kbad\033[m\n'; exit 1", code=1)
    (point,) = result.json
    assert point["log"] == "bad\n" and "\n  bad\n" in result.err


def test_advice_leaves_out_the_flags_that_were_given(points, tmp_path):
    script = write(tmp_path / "slower.sh", 'echo >> "$0.n"; echo {\\"ms\\": $(wc -l < "$0.n")} > "$CKFLOW_RESULT"')
    (point,) = points("--interleave --repetitions 9 --command", f"sh {script}")
    assert "drift: later runs were 4.0 times worse. The device may be heating up. Try --cool-to." in point["warnings"]
    assert not any("Try --repetitions" in warning for warning in point["warnings"])


def test_a_new_commit_is_not_measured_again(ckflow, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "repository")
    monkeypatch.chdir(repository.folder)
    line = "run --command 'sh b.sh' --repetitions 1 -e x"
    repository.commit("first", {"b.sh": "echo 1"})
    ckflow(line)
    commit = repository.commit("second", {"b.sh": "echo 2"})
    said = ckflow(line).err
    assert f"measuring at commit {commit[:8]}" in said and "measuring again" not in said
    write(repository.folder / "b.sh", "echo 3")
    assert "measuring again, because of a change to ./b.sh" in ckflow(line).err


@pytest.mark.parametrize("line", ["run --command true --cool-to 1 -t nowhere", "tune sum -t nowhere"])
def test_a_failed_command_leaves_no_experiment(ckflow, workspace, line):
    ckflow(f"{line} -e new", code=2)
    assert not (workspace.root / "experiments" / "new").exists()


def test_a_failed_import_leaves_no_experiment(ckflow, workspace, tmp_path, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(28, "No space left on device")

    write(tmp_path / "go.txt", "BenchmarkA-2 100 5 ns/op\nPASS\n")
    monkeypatch.setattr(Experiment, "merge", fill_the_disk)
    assert "No space" in ckflow("import -e new", tmp_path / "go.txt", code=1).err
    assert not (workspace.root / "experiments" / "new").exists()

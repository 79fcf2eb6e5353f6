"""How soon ckflow gives a first answer: python -m benchmarks.starting [MODEL.tflite]

With a model, it also times a first run of that, in a new virtualenv that holds a plain install of this checkout.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import CKFLOW, in_turn, print_rows, scratch_workspace, seconds

ROOT = Path(__file__).resolve().parents[1]


def rows_of(work: str, times: dict[str, float]) -> list[dict[str, object]]:
    ours = times.pop("ckflow")
    rows = []
    for peer, theirs in times.items():
        rows.append({"work": work, "ckflow s": ours, "peer": peer, "peer s": theirs, "speed ratio": theirs / ours})
    return rows


def three_runs() -> list[dict[str, object]]:
    commands = {
        "ckflow": [*CKFLOW, "run", "--command", "true", "--repetitions", "3"],
        "importing click": [sys.executable, "-c", "import click"],
        "pyperf command": [sys.executable, "-m", "pyperf", "command", "-p1", "-n3", "-w1", "-l1", "/bin/true"],
    }
    with scratch_workspace():
        for command in commands.values():
            seconds(command)
        contenders = {name: lambda command=command: seconds(command) for name, command in commands.items()}
        return rows_of("three runs of true", in_turn(contenders, 15))


def first_run(python: Path, model: Path, timed_s: list[float]) -> float:
    """The seconds of a run with an empty workspace and cache. Those of its timed runs are added to `timed_s`."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(model, Path(folder, "my.tflite"))
        variables = {**os.environ, "CKFLOW_WORKSPACE": folder, "CKFLOW_CACHE": f"{folder}/cache"}
        variables["PATH"] = f"{python.parent}:{os.defpath}"  # no other Python's LiteRT must be found
        variables.pop("PYTHONPATH", None)
        command = [python, "-m", "ckflow", "run", "my.tflite", "--yes", "--format", "json"]
        start = time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        elapsed_s = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    (point,) = json.loads(done.stdout)
    timed_s.append(sum(point["characteristics"]["wall_s"]["samples"]))
    return elapsed_s


def installing_litert(python: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return seconds([python, "-m", "pip", "install", "-q", "--target", folder, "ai-edge-litert"])


def first_runs(model: Path) -> list[dict[str, object]]:
    with tempfile.TemporaryDirectory() as folder:
        python = Path(folder, "bin", "python")
        seconds([sys.executable, "-m", "venv", folder])
        seconds([python, "-m", "pip", "install", "-q", ROOT])
        timed_s: list[float] = []
        contenders = {
            "ckflow": lambda: first_run(python, model, timed_s),
            "pip install ai-edge-litert": lambda: installing_litert(python),
            "its timed runs alone": lambda: timed_s[-1],
        }
        return rows_of(f"a first run of {model.name}", in_turn(contenders, 3))


def main() -> None:
    # An installed ckflow has its bytecode, so a checkout must be allowed to write its own.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    rows = three_runs()
    if len(sys.argv) > 1:
        rows += first_runs(Path(sys.argv[1]))
    print_rows(rows)


if __name__ == "__main__":
    main()

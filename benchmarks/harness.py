"""What the benchmarks share."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ckflow.report.text.table import Table, as_markdown
from ckflow.util.workspace import Workspace

CKFLOW = [sys.executable, "-m", "ckflow"]


@contextlib.contextmanager
def scratch_workspace() -> Iterator[Workspace]:
    """Has the current workspace's envs, and keeps the benchmark's points out of it."""
    envs = Workspace.find().root / "env"
    with tempfile.TemporaryDirectory() as folder:
        if envs.is_dir():
            shutil.copytree(envs, Path(folder, "env"))
        os.environ["CKFLOW_WORKSPACE"] = folder
        yield Workspace.find()


def seconds(command: Sequence[object]) -> float:
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    return time.perf_counter() - start


def take_turns(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each one's figures from rounds in which all take a turn, so that a change in the machine's load hits all."""
    turns = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: [turn[name] for turn in turns] for name in contenders}


def in_turn(contenders: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Each one's median over such rounds."""
    return {name: statistics.median(figures) for name, figures in take_turns(contenders, rounds).items()}


def print_rows(rows: Sequence[dict[str, Any]], title: str = "") -> None:
    def rounded(value: object) -> object:
        return f"{float(f'{value:.3g}'):g}" if isinstance(value, float) else value

    print(as_markdown(Table.of([{key: rounded(value) for key, value in row.items()} for row in rows], title)) + "\n")

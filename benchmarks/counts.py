"""How well the gate finds 2% more work while every core is busy: by counts, and by times."""

import argparse
import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import CKFLOW, print_rows, scratch_workspace

#: Sorts the same number of items, as many times as it is told.
SOURCE = """
#include <stdlib.h>
static int order(const void *one, const void *other) { return *(int *)one - *(int *)other; }
int main(int count, char **words) {
    static int items[2000];
    for (int left = atoi(words[1]); left; left--) {
        for (int at = 0; at < 2000; at++) items[at] = rand() % 100000;
        qsort(items, 2000, sizeof *items, order);
    }
}
"""
#: The sorts of each side. The program ignores the letter, which gives each side a point of its own.
SORTS = {"base": "50a", "same": "50b", "more": "51c"}
GATES = {"simulated_instructions": ["--counters", "simulated_instructions"], "wall_s": ["--interleave", "--max-time=1"]}


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    loops = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for loop in loops:
            loop.kill()
            loop.wait()


def ckflow(folder: Path, *words: str, variables: dict[str, str] | None = None) -> int:
    environment = os.environ | (variables or {})
    done = subprocess.run([*CKFLOW, *words], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode > 1 or (done.returncode and words[0] == "run"):
        sys.exit(done.stderr[-2000:])
    return done.returncode


def gate_fails(folder: Path, metric: str, trial: int) -> dict[str, bool]:
    """For the same work and for more, whether the gate fails it. Each trial has other variables, as CI jobs do."""
    name, variables = f"{metric}-{trial}", {f"JOB_{number}": "x" * trial for number in range(trial)}
    sweep = ["--command", "./sort {sorts}", "-s", f"sorts={','.join(SORTS.values())}"]
    ckflow(folder, "run", *sweep, *GATES[metric], "-e", name, variables=variables)
    gate = ["-e", name, "--metric", metric, "--fail-if-worse", "1"]
    return {
        side: ckflow(folder, "compare", f"sorts={SORTS['base']}", f"sorts={SORTS[side]}", *gate) == 1
        for side in ("same", "more")
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    trials = parser.parse_args().trials
    rows = []
    with scratch_workspace() as workspace, busy_cores():
        folder = workspace.root
        subprocess.run(["cc", "-O2", "-xc", "-", "-o", folder / "sort"], input=SOURCE, text=True, check=True)
        for metric in GATES:
            found = [gate_fails(folder, metric, trial) for trial in range(trials)]
            alarms, caught = (sum(trial[side] for trial in found) for side in ("same", "more"))
            rows.append({"gate on": metric, "trials": trials, "false alarms": alarms, "slowdowns caught": caught})
    print_rows(rows)


if __name__ == "__main__":
    main()

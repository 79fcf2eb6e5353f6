"""How often `compare` is fooled, and how often it catches a real slowdown: python -m benchmarks.verdicts [TRIALS]"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

from scipy.stats import ttest_ind

from benchmarks.harness import print_rows, scratch_workspace
from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.rows import Rows
from ckflow.execute.targets import DispatchOptions
from ckflow.reuse.resuming import ResumeIndex
from ckflow.schema.point import Point
from ckflow.store.experiments import Store
from ckflow.sweep.request import Request
from ckflow.sweep.running import run_sweep
from ckflow.sweep.sweep import make_sweep
from ckflow.util.workspace import Workspace

WORK = """
#include <stdlib.h>
int main(int count, char **words) {
    volatile unsigned state = 1;
    for (long step = atol(words[1]) * 50000; step; step--) state = state * 1664525u + 1013904223u;
    return 0;
}
"""
#: A baseline, the same again, and a tenth more work.
SIZES = ["100", "0100", "110"]


def measure(workspace: Workspace, binary: Path, interleave: bool) -> list[Point]:
    method = {"interleave": interleave, "max_time": 1}
    sweep = make_sweep(workspace, Request(command=f"{binary} {{size}}", choices={"size": SIZES}, method=method))
    configs = [{"size": size} for size in SIZES]
    return run_sweep(workspace, sweep, configs, ResumeIndex(Store(workspace).create(None), "all"), DispatchOptions())


def verdicts(before: Point, after: Point) -> dict[str, str]:
    (ours,) = compare(*(Selection("", Rows([point]), is_point=True) for point in (before, after))).judgements
    test = ttest_ind(*(point.characteristics["wall_s"].samples for point in (after, before)), equal_var=False)
    plain = "no evidence" if test.pvalue >= 0.05 else "worse" if test.statistic > 0 else "better"
    return {"ckflow": ours.verdict, "Welch's t-test": plain}


def main(trials: int) -> None:
    alarms: Counter[tuple[str, str]] = Counter()
    catches = alarms.copy()
    with scratch_workspace() as workspace:
        binary = workspace.root / "work"
        subprocess.run(["cc", "-O2", "-xc", "-", "-o", binary], input=WORK, text=True, check=True)
        for order in ["one after the other", "--interleave"] * trials:
            base, same, slower = measure(workspace, binary, order == "--interleave")
            for judge, verdict in verdicts(base, same).items():
                alarms[order, judge] += verdict in ("better", "worse")
            for judge, verdict in verdicts(base, slower).items():
                catches[order, judge] += verdict == "worse"
    rows = [
        {"order": key[0], "judge": key[1], "false alarms": alarms[key], "10% slowdowns caught": catches[key]}
        for key in alarms
    ]
    print_rows(rows, f"Of {trials} real comparisons each")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 40)

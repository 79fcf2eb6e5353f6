"""`show history` on 500 benchmarks over 200 commits: python -m benchmarks.history"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np

from benchmarks.harness import CKFLOW, in_turn, print_rows, scratch_workspace, seconds
from benchmarks.listing import PARSING
from ckflow.analysis.stats.summary import summarise
from ckflow.schema.point import Point, new_uid, now
from ckflow.schema.point_parts import CommitFacts
from ckflow.schema.program import Metric
from ckflow.store.experiments import Experiment, Store
from ckflow.store.points import encode_point

BENCHMARKS, COMMITS, RUNS = 500, 200, 6
#: Every tenth benchmark becomes 10% slower at some commit.
STEPS = {number: 10 + number * 7 % (COMMITS - 20) for number in range(0, BENCHMARKS, 10)}


def measure_seed(folder: Path) -> None:
    """Run a suite at one real commit, for points that hold all that `run` stores."""
    results = [{"name": f"BM_Case/{number}", "time_s": 1, "cpu_time_s": 1} for number in range(BENCHMARKS)]
    (folder / "results.json").write_text(json.dumps(results))
    (folder / "bench.sh").write_text('cat built.json > "$CKFLOW_RESULT"')
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"]):
        seconds([*git, *words])
    suite = ["--command", "sh bench.sh", "--build", "cp results.json built.json", "--results", "json"]
    command = [*CKFLOW, "run", *suite, "--commits", "HEAD", "--repetitions", str(RUNS), "-e", "seed"]
    subprocess.run(
        command, cwd=folder, check=True, capture_output=True, env={**os.environ, "PYTHONPATH": str(Path.cwd())}
    )


def write_history(seeds: list[Point], experiment: Experiment) -> None:
    """Copy the points to each commit, with 3% noise between commits and 1% between runs."""
    random, metric = np.random.default_rng(0), Metric("s", "lower")
    for place in range(COMMITS):
        commit = hashlib.sha1(str(place).encode()).hexdigest()
        source = msgspec.structs.replace(seeds[0].source, commit=commit, hash=commit[:16], build=commit[16:32])
        source.revision = CommitFacts(subject=f"Change {place}", time=place, number=place + 1, chosen=True)
        source.revision.parents = [hashlib.sha1(str(place - 1).encode()).hexdigest()]
        source.result = msgspec.structs.replace(source.result, identity=new_uid(), uid=new_uid())
        source.reads = msgspec.structs.replace(source.reads, build=commit[8:24])
        for number, seed in enumerate(seeds):
            level = 1e-6 * (number + 1) * random.normal(1, 0.03) * (1.1 if place >= STEPS.get(number, COMMITS) else 1)
            measured = summarise(metric, (level * random.normal(1, 0.01, (RUNS, 1))).tolist())
            figures = dict.fromkeys(seed.characteristics, measured)
            point = msgspec.structs.replace(
                seed, uid=new_uid(), identity=new_uid(), created=now(), source=source, characteristics=figures
            )
            (experiment.folder / f"{point.uid}.json").write_bytes(encode_point(point))


def main() -> None:
    with scratch_workspace() as workspace, tempfile.TemporaryDirectory() as folder:
        measure_seed(Path(folder))
        large = Store(workspace).create("large")
        write_history(Store(workspace).open("seed").points(), large)
        show = [*CKFLOW, "show", "history", "large"]
        steps = json.loads(subprocess.check_output([*show, "--format", "json"]))
        found = 0
        for step in steps:
            place = STEPS.get(int(step["benchmark"].split("/")[1]))
            found += place is not None and abs(int(step["subject"].split()[1]) - place) <= 1
        contenders = {
            "ckflow s": lambda: seconds(show),
            "json.load alone s": lambda: seconds([sys.executable, "-c", PARSING, large.folder]),
        }
        times = in_turn(contenders, 3)
    ratio = times["json.load alone s"] / times["ckflow s"]
    outcome = {"steps found": f"{found} of {len(STEPS)}", "false steps": len(steps) - found}
    print_rows([{"points": BENCHMARKS * COMMITS, **times, "speed ratio": ratio, **outcome}])


if __name__ == "__main__":
    main()

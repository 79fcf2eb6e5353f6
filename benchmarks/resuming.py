"""What resuming costs, and what a large suite takes: python -m benchmarks.resuming"""

import os
import shlex
import subprocess
import sys

from benchmarks.harness import CKFLOW, print_rows, scratch_workspace, seconds

POINTS, RESULTS = 20, 10_000
WORK = """import json, sys, time
time.sleep(0.1)
for name in sys.argv[2:]:
    open(name).read()
open(f"{sys.argv[1]}.out", "w").close()"""
SUITE = f"""import json, os, pandas
json.dump([{{"name": f"b{{i}}", "time_s": 1}} for i in range({RESULTS})], open(os.environ["CKFLOW_RESULT"], "w"))"""


def peak_memory_mb(words: list[str]) -> float:
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_maxrss / 1024


def main() -> None:
    python = shlex.quote(sys.executable)
    with scratch_workspace() as workspace:
        folder = workspace.root / "project"
        folder.mkdir()
        os.chdir(folder)
        (folder / "work.py").write_text(WORK)
        (folder / "suite.py").write_text(SUITE)
        seconds([*CKFLOW, "run", "--command", "true", "--repetitions", "1"])

        # Each point adds a file to the folder that Python lists, so resuming has a doubt to look into.
        rows = []
        for name, more in {"alike": "", "apart": "in{n}.txt"}.items():
            for n in range(1, POINTS + 1):
                (folder / f"in{n}.txt").write_text(str(n))
            command = f"{python} work.py {name}{{n}} {more}"
            sweep = [*CKFLOW, "run", "-e", name, "--command", command, "-s", f"n=1..{POINTS}"]
            first, second = seconds(sweep), seconds(sweep)
            rows.append({"points read": name, "measuring s": first, "resuming s": second, "share": second / first})
        print_rows(rows)

        suite = [*CKFLOW, "run", "-e", "suite", "--command", f"{python} suite.py", "--results", "json"]
        peaks = [peak_memory_mb([*suite, "--repetitions", "6"]) for _ in range(2)]
        blocks = sum(path.stat().st_blocks for path in (workspace.root / "experiments/suite").iterdir())
        print_rows([{"results": RESULTS, "disk MB": blocks / 2048, "measuring MB": peaks[0], "resuming MB": peaks[1]}])


if __name__ == "__main__":
    main()

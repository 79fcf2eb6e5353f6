"""What --duration costs: python -m benchmarks.sustained [--seconds 10] [--rounds 5]

- The work that is done under ckflow, as a share of that done without it. The board is a tree of files with clocks,
  thermal zones and a power sensor. All processes share one core, so that whatever ckflow does is taken from the work.
- The CPU time that ckflow's own processes take meanwhile, which a noisy machine disturbs far less.
- The peak memory of the host and of a board over ssh, and the point's size, as the duration grows tenfold.
"""

import argparse
import functools
import json
import os
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks.harness import CKFLOW, in_turn, print_rows, scratch_workspace
from benchmarks.memory import peaks_mb
from ckflow.hooks import KEEP_GOING_HEADER
from ckflow.schema.target import Target, save_target
from ckflow.util.workspace import Workspace
from tests.helpers.servers import Sshd
from tests.helpers.trees import made_up_board, put
from tests.support import write

#: ckflow has started, and stored its first point, within twice this.
SETTLING_S = 3
#: With a duration it keeps going. Without one it does as many pieces of work as its argument says.
SPIN = """
#include "keep_going.h"
int main(int count, char **words) {
    Moments moments;
    bool has_duration = moments_start(&moments);
    long left = count > 1 ? atol(words[1]) : 1;
    do {
        double start = moments_now_ms();
        for (volatile int step = 0; step < 1000000; step++) {}
        moments_add_time(&moments, "piece_ms", moments_now_ms() - start, 1);
    } while (has_duration ? moments_keep_going(&moments, 1) : --left > 0);
}
"""


def add_board(workspace: Workspace) -> None:
    root = made_up_board(workspace.root / "root")
    put(root, {f"/sys/class/thermal/thermal_zone{zone}/temp": 40_000 for zone in range(8)})
    put(root, {"/sys/class/hwmon/hwmon0/power1_input": 5_000_000})
    save_target(workspace, Target("tree", sysroot=str(root)))


def add_spin(workspace: Workspace) -> Path:
    """Build it, and add the program `spin`, which keeps going."""
    folder = workspace.root / "programs/spin"
    binary = workspace.root / "spin"
    source = write(workspace.root / "spin.c", SPIN)
    subprocess.run(["cc", "-O1", f"-I{KEEP_GOING_HEADER.parent}", source, "-o", binary], check=True)
    write(folder / "hooks.py", "def prepare(trial):\n    trial.keeps_going = True\n")
    write(folder / "program.yaml", f"hooks: hooks.py\nrun: {{command: [{binary}]}}")
    return binary


def pace_under_ckflow(subject: Sequence[str], seconds: float) -> float:
    run = [*CKFLOW, "run", *subject, "-t", "tree", f"--duration={seconds}", "--format=json"]
    (point,) = json.loads(subprocess.run(run, capture_output=True, check=True).stdout)
    return sum(point["timeline"]["counts"]) / point["timeline"]["elapsed_s"][-1]


def pace_by_itself(binary: Path, seconds: float) -> float:
    variables = {"CKFLOW_DURATION_S": str(seconds), "CKFLOW_MOMENTS_FD": "1"}
    reports = binary.with_name("reports")
    with reports.open("w") as file:
        started = time.perf_counter()
        subprocess.run([binary], env=variables, stdout=file, check=True)
        taken_s = time.perf_counter() - started
    return sum(int(line.split()[0]) for line in reports.read_text().splitlines()[1:]) / taken_s


def pace_in_a_shell_loop(command: str, seconds: float) -> float:
    def pace(runs: int) -> float:
        started = time.perf_counter()
        subprocess.run(["sh", "-c", f"n=0; while [ $n -lt {runs} ]; do {command}; n=$((n + 1)); done"], check=True)
        return runs / (time.perf_counter() - started)

    return pace(round(pace(10) * seconds) + 1)


def own_cpu_shares(subject: Sequence[str], seconds: float) -> dict[str, str]:
    """The shares of one core that the host's process and the stopwatch take, once the work is under way."""
    run = [*CKFLOW, "run", *subject, "-t", "tree", f"--duration={seconds + 2 * SETTLING_S}"]
    with psutil.Popen(run, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as host:
        time.sleep(2 * SETTLING_S)
        stopwatches = [child for child in host.children(recursive=True) if child.name().startswith("stopwatch")]
        groups = {"host's CPU": [host], "stopwatch's CPU": stopwatches}
        before = {name: cpu_s(group) for name, group in groups.items()}
        time.sleep(seconds)
        return {name: f"{(cpu_s(group) - before[name]) / seconds:.2%}" for name, group in groups.items()}


def cpu_s(processes: Sequence[psutil.Process]) -> float:
    """From the scheduler's account, which is finer than psutil's ticks."""
    files = [file for process in processes for file in Path(f"/proc/{process.pid}/task").glob("*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def cost_rows(workspace: Workspace, seconds: float, rounds: int) -> list[dict]:
    add_board(workspace)
    binary = add_spin(workspace)
    cases = [("one process", ["spin"], "by itself", functools.partial(pace_by_itself, binary))]
    for pieces in (100, 1):
        command = f"{binary} {pieces}"
        write(workspace.root / f"programs/runs{pieces}/program.yaml", f"run: {{command: [{binary}, {pieces}]}}")
        loop = functools.partial(pace_in_a_shell_loop, command)
        cases.append(("run after run", [f"runs{pieces}"], "a shell loop", loop))
    cores, rows = os.sched_getaffinity(0), []
    os.sched_setaffinity(0, [max(cores)])
    for work, subject, peer, pace_of_peer in cases:
        ours = functools.partial(pace_under_ckflow, subject, seconds)
        paces = in_turn({"ckflow": ours, "peer": functools.partial(pace_of_peer, seconds)}, rounds)
        ratio = f"{paces['ckflow'] / paces['peer']:.4f}"
        rows.append({"work": work, "ms a piece": 1000 / paces["peer"], "peer": peer, "ratio of paces": ratio})
        rows[-1] |= own_cpu_shares(subject, seconds)
    os.sched_setaffinity(0, cores)
    return rows


def memory_rows(workspace: Workspace, seconds: float) -> list[dict]:
    """The command takes about a millisecond, and prints a metric among 2 kB of other text."""
    write(
        workspace.root / "programs/brief/program.yaml",
        "run: {command: [printf, '%2000s\\ncost: 1.5\\n']}\nmetrics: {cost: {better: lower, pattern: 'cost: (.+)'}}",
    )
    server, rows = Sshd(workspace.root / "sshd"), []
    try:
        server.add(workspace)
        run = [*CKFLOW, "run", "brief", "-t", "board"]
        peaks_mb([*run, "--repetitions=1"], server)  # so that building the stopwatch is not counted
        for number, duration_s in enumerate((3 * seconds, 30 * seconds)):
            host, board = peaks_mb([*run, f"--duration={duration_s}", f"--experiment=e{number}"], server)
            (file,) = workspace.root.glob(f"experiments/e{number}/*.json")
            rows.append({"seconds": duration_s, "host MB": host, "board MB": board, "kB": file.stat().st_size / 1e3})
    finally:
        server.stop()
    return [*rows, {"seconds": "ratio", **{key: rows[1][key] / rows[0][key] for key in ("host MB", "board MB", "kB")}}]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of one turn; memory takes 3 and 30 times as long")
    parser.add_argument("--rounds", type=int, default=5)
    given = parser.parse_args()
    with scratch_workspace() as workspace:
        print_rows(cost_rows(workspace, given.seconds, given.rounds))
        print_rows(memory_rows(workspace, given.seconds))


if __name__ == "__main__":
    main()

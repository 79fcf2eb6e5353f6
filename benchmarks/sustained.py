"""What --duration costs: python -m benchmarks.sustained [--seconds 10] [--rounds 5] [--only cost|memory]

- The work that is done under ckflow, as a share of that done without it. The board is a tree of files with clocks,
  thermal zones and a power sensor. All processes share one core, so that whatever ckflow does is taken from the work.
- The CPU time that ckflow's own processes take meanwhile, which a noisy machine disturbs far less.
- The peak memory of the host and of a board over ssh, and the point's size, as the duration grows tenfold.
"""

import argparse
import contextlib
import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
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

#: CPU times are read this long before the duration's end, while the processes are still there.
ENDING_S = 0.3
HOST, STOPWATCH = "host's CPU", "stopwatch's CPU"
#: dash starts a command with vfork. bash uses fork, as the stopwatch must.
SHELLS = ("dash", "bash")
#: With a duration it keeps going. Without one it does as many pieces of work as its argument says.
#: A piece is 0.5 ms of CPU time, because the speed of a counted loop varies by more than ckflow costs.
SPIN = """
#include "keep_going.h"
static double cpu_ms(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * 1e3 + used.tv_nsec / 1e6;
}
int main(int count, char **words) {
    Moments moments;
    bool has_duration = moments_start(&moments);
    long left = count > 1 ? atol(words[1]) : 1;
    double end_ms = cpu_ms();
    do {
        double start = moments_now_ms();
        for (end_ms += 0.5; cpu_ms() < end_ms;) {}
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


def share_the_core() -> None:
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])


def under_ckflow(program: str, seconds: float) -> dict[str, float]:
    """The pace, and the shares of the core that the host's process and the stopwatch take from the work's start."""
    run = [*CKFLOW, "run", program, "-t", "tree", f"--duration={seconds}", "--format=json"]
    with psutil.Popen(run, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, preexec_fn=share_the_core) as host:
        groups = {HOST: [host], STOPWATCH: wait_for_stream(host)}
        before = {name: cpu_s(group) for name, group in groups.items()}
        watched_s = seconds - ENDING_S
        time.sleep(watched_s)
        shares = {name: (cpu_s(group) - before[name]) / watched_s for name, group in groups.items()}
        (point,) = json.loads(host.communicate()[0])
    return {"pace": sum(point["timeline"]["counts"]) / point["timeline"]["elapsed_s"][-1], **shares}


def wait_for_stream(host: psutil.Popen) -> list[psutil.Process]:
    """The stopwatch's two processes: one makes the runs, and the other passes its output on."""
    while host.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            streams = [child for child in host.children(recursive=True) if child.cmdline()[1:2] == ["stream"]]
            if len(streams) == 2:
                return streams
        time.sleep(0.05)
    sys.exit("ckflow ended before the work began.")


def cpu_s(processes: Sequence[psutil.Process]) -> float:
    """From the scheduler's account, which is finer than psutil's ticks."""
    files = [file for process in processes for file in Path(f"/proc/{process.pid}/task").glob("*/schedstat")]
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def pace_by_itself(binary: Path, seconds: float) -> float:
    variables = {"CKFLOW_DURATION_S": str(seconds), "CKFLOW_MOMENTS_FD": "1"}
    reports = binary.with_name("reports")
    with reports.open("w") as file:
        started = time.perf_counter()
        subprocess.run([binary], env=variables, stdout=file, check=True, preexec_fn=share_the_core)
        taken_s = time.perf_counter() - started
    return sum(int(line.split()[0]) for line in reports.read_text().splitlines()[1:]) / taken_s


def pace_in_a_loop(shell: str, command: str, seconds: float) -> float:
    def pace(runs: int) -> float:
        script = f"n=0; while [ $n -lt {runs} ]; do {command}; n=$((n + 1)); done"
        started = time.perf_counter()
        subprocess.run([shell, "-c", script], check=True, preexec_fn=share_the_core)
        return runs / (time.perf_counter() - started)

    return pace(round(pace(5) * seconds) + 1)


def rows_of(
    work: str, program: str, peers: Mapping[str, Callable[[float], float]], seconds: float, rounds: int
) -> list[dict]:
    turns = []

    def our_pace() -> float:
        turns.append(under_ckflow(program, seconds))
        return turns[-1]["pace"]

    contenders = {name: functools.partial(pace, seconds) for name, pace in peers.items()}
    paces = in_turn({"ckflow": our_pace, **contenders}, rounds)
    shares = {name: f"{statistics.median(turn[name] for turn in turns):.2%}" for name in (STOPWATCH, HOST)}
    rows = []
    for peer in peers:
        ratio = f"{paces['ckflow'] / paces[peer]:.3f}"
        rows.append({"work": work, "ms a piece": 1000 / paces[peer], "peer": peer, "ratio": ratio, **shares})
    return rows


def cost_rows(workspace: Workspace, seconds: float, rounds: int) -> list[dict]:
    add_board(workspace)
    binary = add_spin(workspace)
    rows = rows_of("one process", "spin", {"by itself": functools.partial(pace_by_itself, binary)}, seconds, rounds)
    for pieces in (70, 1):
        write(workspace.root / f"programs/runs{pieces}/program.yaml", f"run: {{command: [{binary}, {pieces}]}}")
        loops = {shell: functools.partial(pace_in_a_loop, shell, f"{binary} {pieces}") for shell in SHELLS}
        rows += rows_of("run after run", f"runs{pieces}", loops, seconds, rounds)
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
    parser.add_argument("--only", choices=["cost", "memory"])
    given = parser.parse_args()
    with scratch_workspace() as workspace:
        if given.only != "memory":
            print_rows(cost_rows(workspace, given.seconds, given.rounds))
        if given.only != "cost":
            print_rows(memory_rows(workspace, given.seconds))


if __name__ == "__main__":
    main()

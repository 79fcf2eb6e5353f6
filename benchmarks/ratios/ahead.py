"""Filling the compilers' caches for many cases at once, before anything is timed."""

import multiprocessing
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.ours import contender
from benchmarks.ratios.cases import Case, Network
from benchmarks.ratios.peer_process import Peers
from ckflow.measure.locked_target import lock_target
from ckflow.schema.target import Target
from ckflow.util.workspace import Workspace


def _run_ours(case: Case, lock: Path) -> None:
    """The caller holds the machine's lock. This run's time is not used, so it needs none that others wait for."""
    with threadpool_limits(1), lock_target(Workspace.find(), Target(lock=str(lock))) as locked:
        measure = contender(locked, case.program, case.metric, False, case.choices, warmup=0)
        assert measure
        measure()


def _build_peers(peers: Peers, case: Case) -> None:
    with threadpool_limits(1):  # the other jobs have the other cores
        peers.of(case)


def compile_ahead(cases: Sequence[Case], peers: Peers, jobs: int, limit_s: float) -> None:
    """A case that fails or is cut off here is compiled in its turn, where its failure is reported."""
    deadline = time.monotonic() + limit_s
    networks = [case for case in cases if isinstance(case, Network)]
    # A process for each task: PyTorch sets environment variables, and those are in the key of ckflow's binaries.
    pool = multiprocessing.get_context("spawn").Pool(jobs, maxtasksperchild=1)
    with tempfile.TemporaryDirectory() as locks, pool:
        tasks = [pool.apply_async(_build_peers, (peers, case)) for case in networks if peers.device.type != "cpu"]
        for number, case in enumerate(dict.fromkeys([*networks, *cases])):  # the slowest first
            tasks.append(pool.apply_async(_run_ours, (case, Path(locks, str(number)))))
        for task in tasks:
            task.wait(max(deadline - time.monotonic(), 0))
        done = sum(task.ready() and task.successful() for task in tasks)
    elapsed_s = time.monotonic() - deadline + limit_s
    print(f"Compiled ahead in {elapsed_s:.0f} s: {done} of {len(tasks)} tasks succeeded.\n", flush=True)

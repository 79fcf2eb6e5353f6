"""Timing a peer exactly as ckflow's runner times a plan."""

import itertools
import os
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from ckflow.measure.drivers import BURST_MS
from ckflow.nn.runtimes.opencl import TIMING
from ckflow.opencl.plan import Timing

#: Gives one more figure, in milliseconds.
Contender = Callable[[], float]
#: How ckflow times one kernel, and a whole network.
KERNEL = Timing(burst_ms=BURST_MS)
NETWORK = TIMING


def pinned(measure: Contender) -> Contender:
    """Gives a peer's threads a core each, as the runner does for PoCL's. Linux may otherwise stack them on one."""

    def measure_pinned() -> float:
        first, *others = cores = sorted(os.sched_getaffinity(0))
        helpers = [int(task.name) for task in Path("/proc/self/task").iterdir() if int(task.name) != os.getpid()]
        before = {thread: os.sched_getaffinity(thread) for thread in [os.getpid(), *sorted(helpers)]}
        for thread, core in zip(before, itertools.chain([first], itertools.cycle(others or cores)), strict=False):
            os.sched_setaffinity(thread, {core})
        try:
            return measure()
        finally:
            for thread, allowed in before.items():
                os.sched_setaffinity(thread, allowed)

    return measure_pinned


def timed(
    launch: Callable[[], object], wait: Callable[[], object] = lambda: None, timing: Timing = KERNEL
) -> Contender:
    def pass_ms(burst: int) -> float:
        start = time.perf_counter()
        for _ in range(burst):
            launch()
        wait()
        return 1000 * (time.perf_counter() - start) / burst

    def measure() -> float:
        burst, samples = 1, []
        pass_ms(1)
        end = time.perf_counter() + timing.warmup_ms / 1000
        while time.perf_counter() < end:
            burst = min(int(timing.burst_ms / pass_ms(burst) + 1), 1000)
        end = time.perf_counter() + timing.budget_ms / 1000
        while not samples or (len(samples) < timing.samples and time.perf_counter() < end):
            samples.append(pass_ms(burst))
        time.sleep(0.15)  # lets its idle threads stop spinning before the next contender's turn
        return statistics.median(samples)

    return measure

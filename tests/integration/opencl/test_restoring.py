"""Timed passes of a kernel that changes its inputs."""

import numpy as np
import pytest

import ckflow
from ckflow.opencl.plan import Plan, Timing
from ckflow.util.errors import InputError
from tests.support import write

#: `seen` counts the launches, and those that did not find `x` and `done` as they were given.
SOURCE = """
kernel void negate(global int *x, global int *same, global int *done, global int *seen, int last) {
    seen[0] += 1;
    seen[1] += x[last] != 5 || done[0];
    x[last] = -x[last];
    same[0] *= 1;
    done[0] = 1;
}"""
BURSTS = Timing(samples=3, warmup_ms=5, burst_ms=50, budget_ms=1e5)


def add_case(plan, label, size, restores=True, runs_first=False):
    plan.case(label)
    arrays = [np.full(size, 5, np.int32), np.ones(3, np.int32), np.zeros(1, np.int32)]
    buffers, seen = [plan.upload(array) for array in arrays], plan.upload(np.zeros(2, np.int32))
    launch = plan.kernel(SOURCE, "negate", [*buffers, seen, size - 1], [1], [1])
    if runs_first:
        plan.run([launch])
    restore = {buffer: plan.data(array) for buffer, array in zip(buffers, arrays, strict=True)}
    plan.time("pass", [launch], BURSTS, restore=restore if restores else None)
    plan.save(f"{label}-seen", seen, seen.size)
    if restores:
        plan.expect("one pass", buffers[0], np.append(arrays[0][1:], np.int32(-5)), 0)
    return {buffers[0].id, buffers[2].id} if restores else set()


def test_every_pass_starts_from_the_given_data_and_only_what_changes_is_restored(device):
    plan = Plan(device.device)
    changed = {
        "small": add_case(plan, "small", 7),
        "run": add_case(plan, "run", 7, runs_first=True),
        "plain": add_case(plan, "plain", 7, restores=False),
        "large": add_case(plan, "large", 1_500_001),  # two copies fit, and the change is in the last block
    }
    outcome = device.execute(plan)
    for label, ids in changed.items():
        case = outcome.cases[label]
        launches, stale = np.frombuffer(outcome.saved[f"{label}-seen"], np.int32)
        assert case.failure is None and case.restored == ids
        assert bool(case.warnings()) == (label == "plain")
        assert (launches, stale) == ((case.passes["pass"] + 1, 0) if ids else (case.passes["pass"], launches - 1))


def test_data_that_is_larger_than_its_buffer_is_refused(device):
    plan = Plan(device.device)
    buffer = plan.buffer(4)
    launch = plan.kernel(SOURCE, "negate", [buffer] * 4 + [0], [1], [1])
    with pytest.raises(InputError, match="cannot restore"):
        plan.time("pass", [launch], BURSTS, restore={buffer: plan.data(np.zeros(2, np.int32))})


def test_restoring_is_clean_on_oclgrind(oclgrind):
    plan = Plan(oclgrind.device)
    changed = {label: add_case(plan, label, 7) for label in ("first", "second")}
    outcome = oclgrind.execute(plan)
    assert {label: case.restored for label, case in outcome.cases.items() if not case.failure} == changed


HOOKS = """
import numpy as np

def steps(trial, plan, timing):
    x = plan.upload(np.ones(1, np.float32))
    launch = plan.kernel("kernel void k(global float *x) { x[0] /= 2; }", "k", [x], [1], [1])
    plan.time("halve", [launch], timing)

def check(trial, output):
    return {"time_ms": output.outcome.timings["halve"]}
"""
PROGRAM = """
hooks: hooks.py
deps: {opencl: {tags: [opencl]}}
metrics: {time_ms: {unit: ms, better: lower}}
"""


@pytest.mark.slow
def test_a_program_that_is_timed_on_its_own_output_has_a_warning(opencl, tmp_path):
    write(tmp_path / "halve/hooks.py", HOOKS)
    folder = write(tmp_path / "halve/program.yaml", PROGRAM).parent
    assert "inputs changed" in ckflow.run(str(folder), repetitions=1).warnings[0]

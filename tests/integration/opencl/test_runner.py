import json
import os
import subprocess
import sys

import msgspec
import numpy as np
import pytest

from ckflow.opencl.outcome import read_outcome
from ckflow.opencl.plan import Plan, Timing
from ckflow.opencl.probing import Prober, proof_plan
from ckflow.opencl.selection import OPENCL
from ckflow.schema.target import Target
from ckflow.transport.link import open_link
from ckflow.util.errors import Unsupported, WrongResult
from tests.support import missing, tool, write

SOURCE = """
kernel void scale(global const float *in, global float *out, float factor, int count) {
    if (get_global_id(0) < count) out[get_global_id(0)] = in[get_global_id(0)] * factor;
}"""
VALUES = np.arange(1, 101, dtype=np.float32)


def add_scaling(plan, factor=-2.5, count=100, group=8, source=SOURCE, **options):
    output = plan.buffer(VALUES.nbytes)
    plan.poison(output)
    launch = plan.kernel(source, "scale", [plan.upload(VALUES), output, factor, count], [100], [group], **options)
    plan.time("pass", [launch], Timing(samples=3, warmup_ms=0, budget_ms=1e5))
    plan.expect("the output", output, plan.data(VALUES * np.float32(-2.5)), 0)
    return output


def test_a_plan_gives_timings_and_outputs(device):
    plan = Plan(device.device)
    plan.save("out", add_scaling(plan), VALUES.nbytes)
    outcome = device.execute(plan)
    assert len(outcome.timings["pass"]) == 3
    assert np.array_equal(np.frombuffer(outcome.saved["out"], np.float32), VALUES * -2.5)


@pytest.mark.parametrize(("fault", "cause"), [({"factor": -2.501}, "off the host's"), ({"count": 99}, "never written")])
def test_a_wrong_or_unwritten_element_fails(device, fault, cause):
    plan = Plan(device.device)
    add_scaling(plan, **fault)
    with pytest.raises(WrongResult, match=cause):
        device.execute(plan)


def test_each_case_fails_alone(device):
    plan = Plan(device.device)
    cases = {
        "syntax": {"source": "kernel void scale("},
        "large": {"group": 1 << 19},
        "shrunk": {"group": 1 << 19, "may_shrink": True},
    }
    for label, options in cases.items():
        plan.case(label)
        add_scaling(plan, **options)
    outcomes = device.execute(plan).cases.values()
    assert [outcome.failure and outcome.failure.status for outcome in outcomes] == ["build_failed", "unsupported", None]


@pytest.mark.parametrize("like_nvidia", [False, True])
def test_a_compile_error_names_its_own_file_and_line(device, monkeypatch, like_nvidia):
    def as_nvidia_says(plan, results, stopped):
        """It counts the lines of the whole text."""
        results = results.replace(b"first.cl:2:", rb"\n<kernel>:3:").replace(b"second.cl:8:", rb"\n<kernel>:6:")
        return read_outcome(plan, results, stopped)

    if like_nvidia:
        monkeypatch.setattr("ckflow.measure.trial.read_outcome", as_nvidia_says)
    sources = {
        "first.cl:2:": '#line 1 "first.cl"\n\noops one;\n#line 1 "second.cl"\n',
        "second.cl:8:": '#define A 1\n#line 1 "first.cl"\n\n#line 7 "second.cl"\n\noops two;\n',
    }
    plan = Plan(device.device)
    for number, source in enumerate(sources.values()):
        plan.case(str(number))
        add_scaling(plan, source=source + SOURCE)
    for place, case in zip(sources, device.execute(plan).cases.values(), strict=True):
        assert place in case.failure.log


def test_a_tensor_larger_than_the_device_is_refused_on_the_host(device):
    with pytest.raises(Unsupported, match="does not fit"):
        Plan(device.device).buffer(1 << 50)


def test_oclgrind_would_notice_a_bad_access(oclgrind):
    plan = Plan(oclgrind.device)
    add_scaling(plan, count=101)
    with pytest.raises(AssertionError, match="Oclgrind found a fault"):
        oclgrind.execute(plan)


def test_device_facts_agree_with_pyopencl(device):
    script = (
        "import json, pyopencl; d = pyopencl.get_platforms()[0].get_devices()[0];"
        "print(json.dumps([d.name.strip(), d.driver_version,"
        "d.max_compute_units, d.max_work_group_size, d.local_mem_size]))"
    )
    facts = json.loads(
        subprocess.check_output([sys.executable, "-c", script], env=os.environ | device.offer.env.variables)
    )
    ours = device.device
    assert facts == [ours.name, ours.driver, ours.compute_units, ours.max_work_group_size, ours.local_memory_bytes]


def test_a_listed_device_that_cannot_build_does_not_count(ckflow, device, monkeypatch):
    if "pocl" not in device.offer.env.tags:
        missing("PoCL")
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-Dget_global_id=!")
    monkeypatch.setenv("CKFLOW_LOCK", "lock")
    assert "listed but does not work" in ckflow("detect opencl --path", device.offer.env.path, code=1).err


def test_a_driver_that_passes_the_time_limit_is_explained(workspace, tmp_path):
    runner = tmp_path / "runner"
    write(runner, "#!/bin/sh\nkill -ALRM $$\n")
    runner.chmod(0o755)
    devices, said = Prober(open_link(Target(), workspace), str(runner), "libOpenCL.so").devices()
    assert devices == [] and "time limit" in said


def test_env_sh_lets_a_users_own_opencl_program_build_and_run(opencl, tmp_path):
    if "headers" not in json.loads((opencl / "meta.json").read_text())["tags"]:
        missing("CL/cl.h")
    write(
        tmp_path / "m.c",
        "#define CL_TARGET_OPENCL_VERSION 120\n#include <CL/cl.h>\n"
        "int main(void) { cl_uint n = 0; clGetPlatformIDs(0, 0, &n); return n != 1; }",
    )
    assert (
        subprocess.run(["sh", "-c", '. "$0" && "$1" m.c -lOpenCL && ./a.out', opencl / "env.sh", tool("cc")]).returncode
        == 0
    )


def test_an_unknown_device_lists_the_known(ckflow, opencl):
    assert "0:0" in ckflow("run mobilenets --device Mali-G999", code=2).err


@pytest.mark.parametrize(("version", "is_given"), [("1.0", False), ("1.1", False), ("1.2", True), ("3.0", True)])
def test_a_driver_gets_only_the_options_that_its_version_knows(machine, opencl, version, is_given):
    real = machine.device(machine.resolver.matches(OPENCL), "").device
    old = msgspec.structs.replace(real, version=f"OpenCL {version} ", c_version=f"OpenCL C {version} ")
    steps = b"".join(proof_plan(old)._steps)
    assert (b"-cl-std=CL1.2" in steps) == (b"-cl-kernel-arg-info" in steps) == is_given

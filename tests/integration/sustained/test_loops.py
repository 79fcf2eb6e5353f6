"""Models and OpenCL plans that keep going within one process."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.helpers.small_models import Tflite, pointwise_convolution
from tests.support import median

SCALE = "deps: {opencl: {tags: [opencl]}}\nhooks: hooks.py\nmetrics: {time_us: {unit: us, better: lower}}"
SCALE_HOOKS = """
import numpy as np

SOURCE = "kernel void twice(global float *x, global float *y) { y[get_global_id(0)] = 2 * x[get_global_id(0)]; }"

def steps(trial, plan, timing):
    x = np.arange(64, dtype=np.float32)
    y = plan.buffer(x.nbytes)
    plan.case("only")
    plan.time("twice", [plan.kernel(SOURCE, "twice", [plan.upload(x), y], [64], [8])], timing)
    plan.expect("y", y, 2 * x, tolerance=0)

def check(trial, output):
    return {"time_us": [FACTOR * ms for ms in output.outcome.cases["only"].timings["twice"]]}
"""

COPYING = """
choices: {runtime: copying, wrong_from: 0}
hooks: hooks.py
metrics: {latency_ms: {unit: ms, better: lower}}
"""
COPYING_HOOKS = """
from pathlib import Path

import numpy as np

from ckflow.nn.inference.model_trial import ModelTrial
from ckflow.nn.plugins import COMMON_SOURCES, NativeSession, Options, read_model

HERE = Path(__file__).parent

class Copying(NativeSession):
    name = library = "copying"

    def build(self):
        return self.trial.build_tool("copying", [*COMMON_SOURCES, HERE / "copying.c"])

def prepare(trial):
    model = read_model(HERE / "m.onnx")
    trial.state = ModelTrial(trial, model, Copying(trial, model, Options(backend=str(trial.choices["wrong_from"]))))
    inputs = [np.random.default_rng(0).random(model.inputs[0].shape, np.float32)]
    trial.state.prepare(inputs, expected=inputs)

def check(trial, output):
    trial.details["inferences"] = [trial.state._session.read(output).inferences, int(output.log.split()[-1])]
    return trial.state.metrics(output)
"""
# Its output is its input, until the inference that the back end's name gives.
COPYING_RUNTIME = r"""
#include <stdio.h>
#include <stdlib.h>
#include "harness.h"
static long long runs;
void runtime_start(Job *job) {}
void runtime_load(Job *job) {}
void runtime_set_inputs(Job *job) {}
void runtime_profile(Job *job) {}
void runtime_run(Job *job) {
    if (runs == 1) *(int *)job->inputs[0].data ^= 1; /* as another order of sums would */
    if (++runs >= atoll(job->backend)) *(float *)job->inputs[0].data += 1;
}
void runtime_get_outputs(Job *job) {
    job->outputs[0] = job->inputs[0];
    printf("%lld\n", runs);
}
"""


@pytest.fixture
def sustained(ckflow):
    def call(line, code=0):
        (point,) = ckflow(f"run {line} --duration 1s --format json", code=code).json
        return point

    return call


def figures_of(point):
    """Each metric's figures, in the moments that have any."""
    columns = point["timeline"]["figures"]
    return {name: np.array([value for value in column if value is not None]) for name, column in columns.items()}


def test_gemm_follows_its_rate_and_time(sustained, opencl):
    point = sustained("gemm -s shape=64x32x16 --warmup 0")
    figures = figures_of(point)
    assert figures["gflops"] * figures["time_ms"] == pytest.approx(2 * 64 * 32 * 16 / 1e6, rel=1e-4)
    (times,) = point["characteristics"]["time_ms"]["launches"]
    assert min(times) * 0.999 <= figures["time_ms"].min() and figures["time_ms"].max() <= max(times) * 1.001
    assert point["timeline"]["elapsed_s"][-1] >= 1
    assert ("kernel_gflops" in figures) == ("kernel_gflops" in point["characteristics"])


def test_a_plan_that_names_nothing_follows_its_only_time(sustained, program, opencl):
    program(SCALE, hooks_py=SCALE_HOOKS.replace("FACTOR", "1000"))
    point = sustained("p")
    (times,) = point["characteristics"]["time_us"]["launches"]
    ((name, figures),) = figures_of(point).items()
    assert name == "time_us" and min(times) * 0.999 <= figures.min() and figures.max() <= max(times) * 1.001


def test_a_time_that_is_not_that_of_a_pass_gets_no_timeline(sustained, program, opencl):
    program(SCALE, hooks_py=SCALE_HOOKS.replace("FACTOR", "500"))
    point = sustained("p", code=1)
    assert point["status"] == "wrong_result" and "check gives time_us as" in point["message"]
    assert not point.get("timeline")  # the warm-up run shows it


def write_image_model(path):
    file, convolution = Tflite(), schema.Conv2DOptionsT()
    convolution.strideH = convolution.strideW = 1
    x, y = file.tensor("x", np.float32, [2, 8, 8, 3]), file.tensor("y", np.float32, [2, 8, 8, 8])
    weights = np.random.default_rng(0).random((8, 1, 1, 3), np.float32)
    constants = [file.constant("w", weights), file.constant("b", np.zeros(8, np.float32))]
    file.operator("CONV_2D", [x, *constants], [y], convolution)
    file.save(path, [x], [y])


@pytest.mark.slow
@pytest.mark.parametrize("runtime", ["litert", "opencl"])
def test_a_model_follows_its_latency_and_both_rates(sustained, opencl, tmp_path, runtime):
    write_image_model(tmp_path / "tiny.tflite")
    point = sustained(f"tiny.tflite -s runtime={runtime} -s batch_size=2 --warmup 0")
    figures = figures_of(point)
    assert figures["latency_ms"] * figures["inferences_per_s"] == pytest.approx(1000, rel=1e-4)
    assert figures["latency_ms"] * figures["images_per_s"] == pytest.approx(2000, rel=1e-4)
    assert median(point, "images_per_s") == 2 * median(point, "inferences_per_s")
    assert not any("not checked" in warning for warning in point["warnings"])


@pytest.fixture
def copying(program):
    folder = program(COPYING, hooks_py=COPYING_HOOKS, copying_c=COPYING_RUNTIME)
    pointwise_convolution(folder / "m.onnx", np.eye(8, dtype=np.float32))


def test_outputs_that_go_wrong_on_the_way_fail_the_point(sustained, copying):
    point = sustained("p -s wrong_from=1000", code=1)
    assert point["status"] == "wrong_result" and "after the duration the output" in point["message"]


def test_a_model_with_state_is_counted_whole_and_says_what_is_unchecked(sustained, copying):
    point = sustained("p -s wrong_from=2")
    assert any(warning.startswith("last outputs not checked") for warning in point["warnings"])
    assert point["details"]["output_error"] == 0
    counted, really_run = point["details"]["inferences"]
    (latencies,) = point["characteristics"]["latency_ms"]["launches"]
    assert counted == really_run > 2048 >= len(latencies) >= 1024
    assert 1 <= really_run - sum(point["timeline"]["counts"]) <= 51  # the first, and the warm-up

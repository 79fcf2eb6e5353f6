"""MLPerf's scenarios under the real LoadGen, which is fetched through pip and built once for each architecture."""

import json
import re

import numpy as np
import pytest
from filelock import FileLock
from onnx import helper

from ckflow.store.experiments import Experiment
from tests.helpers.small_models import onnx_value, pointwise_convolution, save_onnx
from tests.support import median

PACED_PY = """
from pathlib import Path

from ckflow.nn.plugins import COMMON_SOURCES, NativeSession, Runtime


class PacedSession(NativeSession):
    name = "paced"
    library = "none"

    def build(self):
        return self.trial.build_tool("paced-harness", [*COMMON_SOURCES, Path(__file__).with_name("paced.c")])


class Paced(Runtime):
    formats = ("onnx",)
    backends = ("steady", "hurries", "decays")

    def open(self, trial, model, options):
        return PacedSession(trial, model, options)


RUNTIME = Paced()
"""
# An identity that takes 1 ms, and 1 ms more to give its output. Only under LoadGen are its inputs set more than once.
PACED_C = """
#include <string.h>
#include <unistd.h>
#include "harness.h"
static int sets;
static void pace(Job *job) {
    if (sets < 2 || strcmp(job->backend, "hurries")) usleep(1000);
}
void runtime_start(Job *job) {}
void runtime_load(Job *job) {
    job->outputs[0] = job->inputs[0];
    job->outputs[0].data = allocate(job->inputs[0].bytes);
}
void runtime_set_inputs(Job *job) { sets++; }
void runtime_run(Job *job) {
    pace(job);
    memcpy(job->outputs[0].data, job->inputs[0].data, job->inputs[0].bytes);
    if (sets > 20 && !strcmp(job->backend, "decays")) *(float *)job->outputs[0].data += 100;
}
void runtime_get_outputs(Job *job) { pace(job); }
void runtime_profile(Job *job) {}
"""
PACED = "run identity.onnx -s runtime=paced -s min_duration_s=1 --yes"


@pytest.fixture
def paced_runtime(distribution, workspace, tmp_path):
    """A plug-in's runtime of known speed, and a model for it."""
    files = {"paced/__init__.py": PACED_PY, "paced/paced.c": PACED_C}
    distribution("paced", {"runtimes": {"paced": "paced:RUNTIME"}}, files)
    ends = [[onnx_value(name, np.float32, ["batch", 4])] for name in "xy"]
    save_onnx(tmp_path / "identity.onnx", [helper.make_node("Identity", ["x"], ["y"])], *ends)


@pytest.fixture
def paced(paced_runtime, workspace):
    """The same for this machine, where tests take turns so that LoadGen is built only once."""
    with FileLock(workspace.cache / "loadgen-tests.lock"):
        yield


def detail_log(workspace, experiment, point):
    """LoadGen's other log, which ckflow keeps and does not read."""
    sha256 = point["source"]["outputs"]["files"]["mlperf_log_detail.txt"]["sha256"]
    text = Experiment(workspace.root / "experiments" / experiment).contents.path(sha256).read_text()
    records = map(json.loads, re.findall(r"^:::MLLOG (.*)$", text, re.MULTILINE))
    return {record["key"]: record["value"] for record in records}


def test_each_scenario_is_one_test_and_has_loadgens_own_figure(ckflow, workspace, paced):
    (single,) = ckflow(f"{PACED} -s scenario=single_stream --format json -e x").json
    multi, offline = ckflow(f"{PACED} -s scenario=multi_stream,offline -s batch_size=8 --format json -e x").json
    logs = [detail_log(workspace, "x", point) for point in (single, multi, offline)]
    for point, log in zip((single, multi, offline), logs, strict=True):
        assert (point["status"], log["result_validity"]) == ("ok", "VALID")
        assert (point["method"]["warmup"], point["method"]["repetitions"]) == (0, 1)
        assert point["details"]["mlperf"] == "VALID, short, unofficial" and "short test" in str(point["warnings"])
        assert not {"latency_ms", "wall_s", "peak_memory_mb"} & point["characteristics"].keys()
        assert log["effective_min_duration_ms"] == 1000 and log["effective_qsl_rng_seed"] > 0
    assert median(single, "single_stream_ms") == logs[0]["early_stopping_latency_ss"] / 1e6
    assert median(single, "plain_percentile_ms") == logs[0]["result_90.00_percentile_latency_ns"] / 1e6
    assert median(multi, "multi_stream_ms") == logs[1]["early_stopping_latency_ms"] / 1e6
    assert median(offline, "samples_per_s") == pytest.approx(logs[2]["result_samples_per_second"], rel=1e-5)
    assert (logs[1]["effective_samples_per_query"], logs[1]["effective_min_query_count"]) == (8, 662)
    # A query waits for the outputs too, and each inference answers one batch and no more.
    assert min(logs[0]["result_min_latency_ns"], logs[1]["result_min_query_latency_ns"]) >= 2e6
    assert median(offline, "samples_per_s") <= 8 / 0.002

    assert "measuring 0" in ckflow(f"{PACED} -s scenario=single_stream -e x").err
    assert "results differ" not in ckflow("replay --yes", single["uid"]).err
    table = ckflow("show experiment points x").out
    assert all(word in table for word in ("single_stream_ms", "multi_stream_ms", "samples_per_s", "short"))
    assert "behind" not in table


def test_an_invalid_test_and_outputs_that_go_wrong_give_no_figure(ckflow, paced):
    line = f"{PACED} -s scenario=single_stream -s backend=hurries,decays --format json"
    hurried, decayed = ckflow(line, code=1).json
    assert (hurried["status"], hurried["characteristics"]) == ("invalid", {})
    assert "Not satisfied: min duration" in hurried["message"]
    assert set(hurried["source"]["outputs"]["files"]) == {"mlperf_log_summary.txt", "mlperf_log_detail.txt"}
    assert decayed["status"] == "wrong_result" and "first outputs were right" in decayed["message"]


def test_what_a_scenario_cannot_go_with_is_named(ckflow, paced):
    assert "min_duration_s" in ckflow(f"{PACED} -s scenario=offline --duration 5s", code=2).err
    tune = "tune identity.onnx -s scenario=offline --yes"
    assert "tune cannot go with scenario=offline" in ckflow(tune, code=2).err
    (point,) = ckflow(f"{PACED} -s scenario=single_stream -s batch_size=2 --format json", code=1).json
    assert point["status"] == "unsupported" and "one sample" in point["message"]


def test_a_batch_that_is_unknown_or_too_large_is_not_taken_for_one_sample(ckflow, paced, tmp_path):
    for size in (2000, 5):
        ends = [[onnx_value(name, np.float32, [size, 4])] for name in "xy"]
        save_onnx(tmp_path / "identity.onnx", [helper.make_node("Identity", ["x"], ["y"])], *ends)
        points = ckflow(f"{PACED} -s scenario=single_stream,multi_stream,offline --format json", code=1).json
        assert [point["status"] for point in points] == ["unsupported"] * 3
        assert all("batch is unknown or over 1024" in point["message"] for point in points)
    (point,) = ckflow(f"{PACED} -s scenario=single_stream -s batch_size=5 --format json", code=1).json
    assert "this model's batch is 5" in point["message"]


def test_neither_an_ordinary_point_nor_opencl_needs_loadgen(points, opencl, tmp_path):
    model = pointwise_convolution(tmp_path / "model.tflite", np.eye(8, dtype=np.float32))
    ordinary, refused = points("-s runtime=opencl -s scenario=none,offline", model, code=(0, 1))
    assert "scenario" not in str([ordinary["choices"], ordinary["source"]["problem"]])
    assert refused["status"] == "unsupported" and "opencl cannot run scenario=offline" in refused["message"]
    assert "loadgen" not in {*ordinary["deps"], *refused["deps"]}


@pytest.mark.timeout(900)
def test_single_stream_on_the_emulated_board(ckflow, arm_board, paced_runtime):
    (point,) = ckflow(f"{PACED} -t board -s scenario=single_stream --format json").json
    assert point["details"]["mlperf"].startswith("VALID") and median(point, "single_stream_ms") >= 2
    assert "aarch64" in point["deps"]["loadgen"]["compiler"]
    assert "not checked" not in str(point)

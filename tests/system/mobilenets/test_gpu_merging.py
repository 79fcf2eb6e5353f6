"""A network's launches, merged into one as on NVIDIA's GPUs. Plain OpenCL C stands in for their instructions."""

from types import SimpleNamespace

import msgspec
import pytest

from ckflow.hooks import WrongResult
from ckflow.nn.mobilenets.workload import pixels_to_probabilities, with_softmax
from ckflow.nn.network.gpu_merging import merged_launch
from ckflow.nn.runtimes.opencl import OpenClSession
from ckflow.nn.tasks.images import generated_images
from tests.plans import with_tensor_stand_in
from tests.support import ROOT
from tests.system.mobilenets.test_kernels import add_checked_pass, miniature, network_on


def gpu_with(oclgrind, monkeypatch, compute_units):
    monkeypatch.setattr("ckflow.nn.network.gpu_merging.SIGNALS", ROOT / "tests/helpers/gpu_signals_stand_in.cl")
    return msgspec.structs.replace(with_tensor_stand_in(oclgrind, monkeypatch), compute_units=compute_units)


@pytest.mark.parametrize(("precision", "compute_units"), [("mixed", 1), ("fp32", 5)])
def test_every_pass_is_right_however_few_work_groups_run_at_once(oclgrind, monkeypatch, precision, compute_units):
    monkeypatch.setenv("OCLGRIND_NUM_THREADS", "2")
    if compute_units > 1:
        monkeypatch.delenv("OCLGRIND_DATA_RACES")  # it knows of no way in which work-groups can take turns
    network = network_on(gpu_with(oclgrind, monkeypatch, compute_units), 13, precision=precision)
    (merged,) = network.merged()
    images = generated_images(4, 13)
    for pixels in (images[:2], images[2:]):  # other images each time, so that a stale tensor would show
        add_checked_pass(network, [merged], pixels)
    assert max(oclgrind.execute(network.plan).errors.values()) < (1e-4 if precision == "fp32" else 0.02)


def session_on(runner, device):
    trial = SimpleNamespace(device=device, choices={"precision": "fp32"}, details={}, execute=runner.execute)
    graph = miniature(5)
    return OpenClSession(trial, pixels_to_probabilities(graph, 1), with_softmax(graph))


def test_a_session_refuses_a_merged_launch_that_differs_from_the_separate_ones(oclgrind, monkeypatch):
    monkeypatch.setattr("ckflow.nn.runtimes.opencl.PROFILED_PASSES", 1)
    session, inputs = session_on(oclgrind, gpu_with(oclgrind, monkeypatch, 1)), [generated_images(1, 5)]
    assert session.profile(inputs)[-1]["type"] == "softmax"

    def without_the_second_stage(plan, launches, ends):
        return merged_launch(plan, [launches[0], *launches[2:]], ends)

    monkeypatch.setattr("ckflow.nn.runtimes.opencl_model.merged_launch", without_the_second_stage)
    with pytest.raises(WrongResult, match="in one launch"):
        session.profile(inputs)

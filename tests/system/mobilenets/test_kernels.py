import numpy as np
import pytest

from ckflow.nn.graph.layers import Graph, Layer
from ckflow.nn.graph.reference import logits_of, softmax
from ckflow.nn.mobilenets.generated import _Network
from ckflow.nn.mobilenets.workload import pixels_to_probabilities, with_softmax
from ckflow.nn.runtimes.opencl_model import DeviceModel
from ckflow.nn.tasks.images import generated_images, to_floats
from ckflow.opencl.plan import Plan
from tests.plans import FORMS, with_tensor_stand_in


def miniature(resolution):
    """Every kind of layer in v1 and v2, small enough to simulate."""
    network = _Network(resolution)
    network.add("conv", 8, 3, 2)
    network.add("depthwise", 8, 3)
    network.add("conv", 24)
    network.add("depthwise", 24, 3, 2)
    network.add("conv", 32, linear=True)
    network.add("depthwise", 32, 3)
    network.add("conv", 32, linear=True, residual=5)
    network.append(Layer("pool", 7, network.size, (1, 1, 32)))
    network.add("conv", 21, linear=True)
    return Graph(network.layers, "generated")


def network_on(device, resolution, method="direct", precision="fp32"):
    graph = miniature(resolution)
    model = pixels_to_probabilities(graph, 2)
    return DeviceModel(Plan(device), model, with_softmax(graph), {}, precision, method, times_input=False)


def add_checked_pass(network, launches, pixels):
    logits = logits_of(network.graph.graph, to_floats(pixels))
    network.feed(pixels)
    network.plan.run(launches)
    network.expect_logits(logits)
    network.plan.expect("the probabilities", network.output_buffer, softmax(logits), 0.02)


def largest_error(runner, network):
    network.check_layers()
    add_checked_pass(network, network.launches, generated_images(2, network.graph.graph.resolution))
    return np.max(list(runner.execute(network.plan).errors.values()))


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
@pytest.mark.parametrize("method", ["direct", "gemm"])
@pytest.mark.parametrize(("form", "resolution"), list(zip(FORMS, [26, 21, 20, 19], strict=True)))
def test_every_form_is_right_and_clean_under_oclgrind(oclgrind, form, resolution, method, precision):
    network = network_on(oclgrind.posing_as(form), resolution, method, precision)
    assert largest_error(oclgrind, network) < (1e-4 if precision == "fp32" else 0.02)


@pytest.mark.parametrize(("strategy", "precision"), [("local", "fp32"), ("local", "mixed"), ("tensor", "mixed")])
@pytest.mark.parametrize("fuses", [True, False])
def test_a_desktop_gpu_is_right_and_clean_whether_it_fuses_or_not(oclgrind, monkeypatch, fuses, strategy, precision):
    monkeypatch.setattr("ckflow.nn.network.problems.runs_as_stages", lambda *_: False)
    monkeypatch.setattr("ckflow.nn.network.device_graph.gains_by_fusing", lambda *_: fuses)
    device = with_tensor_stand_in(oclgrind, monkeypatch) if strategy == "tensor" else oclgrind.posing_as("nvidia")
    network = network_on(device, 13, precision=precision)
    assert network.graph.fused == ({1, 3, 5} if fuses else set())
    assert network.graph.layers[2].knobs.strategy == strategy
    assert largest_error(oclgrind, network) < (1e-4 if precision == "fp32" else 0.02)

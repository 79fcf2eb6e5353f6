import numpy as np
import pytest

from ckflow.nn.graph.layers import Graph, Layer
from ckflow.nn.graph.reference import logits_of
from ckflow.nn.mobilenets.generated import _Network
from ckflow.nn.network.checking import check_layers
from ckflow.nn.network.device_network import Network
from ckflow.nn.network.knobs import knobs_with
from ckflow.nn.tasks.images import generated_images, to_floats
from ckflow.opencl.plan import Plan
from tests.plans import FORMS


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


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
@pytest.mark.parametrize("method", ["direct", "gemm"])
@pytest.mark.parametrize(("form", "resolution"), list(zip(FORMS, [26, 21, 20, 19], strict=True)))
def test_every_form_is_right_and_clean_under_oclgrind(oclgrind, form, resolution, method, precision):
    device, graph, pixels = oclgrind.posing_as(form), miniature(resolution), generated_images(2, resolution)
    network = Network(
        Plan(device),
        graph,
        2,
        method,
        lambda layer, images: knobs_with(device, layer, images, method, {}, precision),
        precision,
    )
    if precision != "fp32":
        check_layers(network)
        network.check_softmax()
    network.feed(pixels)
    network.plan.run(network.launches)
    network.expect(logits_of(graph, to_floats(pixels)))
    assert np.max(list(oclgrind.execute(network.plan).errors.values())) < (1e-4 if precision == "fp32" else 0.02)

import numpy as np
import pytest

from ckflow.opencl.plan import Plan
from programs.mobilenets.generated import _Network
from programs.mobilenets.graph import Graph, Layer
from programs.mobilenets.images import generated_images, to_floats
from programs.mobilenets.knobs import knobs_with
from programs.mobilenets.network import Network
from programs.mobilenets.reference import logits_of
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


@pytest.mark.parametrize("method", ["direct", "gemm"])
@pytest.mark.parametrize(("form", "resolution"), list(zip(FORMS, [26, 21, 20, 19], strict=True)))
def test_every_form_is_right_and_clean_under_oclgrind(oclgrind, form, resolution, method):
    device, graph, pixels = oclgrind.posing_as(form), miniature(resolution), generated_images(2, resolution)
    network = Network(
        Plan(device), graph, 2, method, lambda layer, images: knobs_with(device, layer, images, method, {})
    )
    network.feed(pixels)
    network.plan.run(network.launches)
    network.expect(logits_of(graph, to_floats(pixels)))
    assert np.max(list(oclgrind.execute(network.plan).errors.values())) < 1e-4

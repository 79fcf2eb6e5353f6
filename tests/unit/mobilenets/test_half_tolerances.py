"""Checks in half precision allow rounding toward zero, and still find a wrong tile."""

from types import SimpleNamespace

import numpy as np
import pytest

from ckflow.hooks import Unsupported
from ckflow.nn.graph.layers import Layer
from ckflow.nn.graph.reference import logits_of
from ckflow.nn.kernels.operands import operands_for
from ckflow.nn.kernels.tiling import Shape
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.network.device_graph import logit_tolerance
from ckflow.nn.network.exact import exact_example
from ckflow.nn.network.precision import as_stored
from ckflow.nn.tasks.images import generated_images, to_floats
from tests.helpers.rounding import layer_toward_zero, product_toward_zero, toward_zero


@pytest.mark.parametrize("precision", ["fp16", "mixed"])
@pytest.mark.parametrize(
    ("k", "alpha", "beta"), [(5, 1.0, 0.0), (363, -1.3, 0.7), (4096, 1.0, 0.0), (4096, 1000.0, 3.0), (20000, 0.1, 0.0)]
)
def test_a_product_may_round_toward_zero_but_no_tile_may_lose_terms(precision, k, alpha, beta):
    operands = operands_for(Shape(8, 8, k), precision, alpha, beta)
    a, b = operands.a[0].astype(float), operands.b[0].astype(float)
    addend = operands.c[0].astype(float) if beta else np.zeros((8, 8))

    def error(sums):
        result = alpha * sums + beta * addend
        if precision == "fp16":
            result = toward_zero(np.float16(alpha) * sums) + toward_zero(np.float16(beta) * addend)
        return np.abs(toward_zero(result) - operands.expected[0]).max()

    assert np.abs(operands.expected).max() < 65504
    sums = product_toward_zero(a, b) if precision == "fp16" else a @ b
    assert error(sums) <= operands.tolerance
    sums[:4, :4] -= a[:4, -4:] @ b[-4:, :4]
    assert error(sums) > operands.tolerance


@pytest.mark.slow
def test_the_sums_of_a_very_long_product_stay_exact():
    operands = operands_for(Shape(2, 2, 2_000_000), "fp16", 1.0, 0.0)
    running = np.cumsum(operands.a[0, :, :, None].astype(np.float32) * operands.b[0], axis=1)
    assert np.array_equal(running, running.astype(np.float16)) and operands.expected.any()


def test_a_layers_example_is_not_changed_by_rounding():
    depthwise = Layer("depthwise", 0, (3, 3, 4096), (3, 3, 4096), 3, low=0, high=6)
    example = exact_example([depthwise, Layer("conv", 1, (3, 3, 4096), (3, 3, 16), low=0, high=6)], 1)
    values = example.before
    for layer in example.layers:
        values = layer_toward_zero(layer, [values], "fp16")
    assert np.array_equal(values, example.expected)
    assert len(np.unique(values)) > values.size / 2


@pytest.mark.parametrize("precision", ["fp16", "mixed"])
def test_a_networks_logits_may_be_rounded_toward_zero(precision):
    graph, images = generate_graph(1, 0.5, 32), to_floats(generated_images(1, 32))
    tensors, expected = [images], logits_of(graph, images)
    for layer in graph.layers:
        tensors.append(layer_toward_zero(layer, tensors, precision))
    error = np.abs(tensors[-1].ravel() - expected).max() / np.abs(expected).max()
    assert 0 < error < logit_tolerance(SimpleNamespace(fp16_to_nearest=False), precision) < 1


def test_what_a_half_cannot_hold_is_refused():
    with pytest.raises(Unsupported, match="65504"):
        as_stored(np.array([1, -7e4], np.float32), "mixed", "the weights")
    with pytest.raises(Unsupported, match="too small"):
        operands_for(Shape(4, 4, 4), "fp16", 1e-6, 0.0)

"""A CPU's kernel for a depthwise layer and the convolution after it, against NumPy in double precision."""

import dataclasses

import msgspec
import numpy as np

from ckflow.nn.graph.layers import Layer
from ckflow.nn.graph.reference import apply_layer
from ckflow.nn.kernels.tiling import Tiling
from ckflow.nn.network.device_layer import DeviceLayer
from ckflow.nn.network.knobs import WindowTile
from ckflow.opencl.plan import Plan


def add_random_pair(plan, random, stride, depth, m0, n0):
    """Layers of any size and padding, on one or two images."""
    images, rows, columns, channels = (int(random.integers(1, most + 1)) for most in (2, 7, 13, 29))
    above, left, below, right = map(int, random.integers(0, 4, 4))
    size = (max(rows + above + below - 3, 0) // stride + 1, max(columns + left + right - 3, 0) // stride + 1)

    def numbers(*shape):
        return random.uniform(-1, 1, shape).astype(np.float32)

    between, output = (*size, depth), (*size, channels)
    first = Layer(
        "depthwise", 0, (rows, columns, depth), between, 3, stride, numbers(3, 3, depth), numbers(depth),
        low=-1, high=1, explicit_padding=(above, left),
    )  # fmt: skip
    second = Layer("conv", 2, between, output, 1, 1, numbers(1, 1, depth, channels), numbers(channels), 1, -2, 2)
    tensors = [numbers(images, *first.input).astype(float), numbers(images, *output)]
    for layer in (first, second):
        tensors.append(apply_layer(dataclasses.replace(layer, bias=layer.bias.astype(float)), tensors))
    before, residual = (plan.upload(tensor.astype(np.float32)) for tensor in tensors[:2])
    after = plan.buffer(4 * tensors[-1].size)
    depthwise = DeviceLayer(plan, first, images, WindowTile(1, 1, 1))
    pointwise = DeviceLayer(plan, second, images, Tiling("reshaped_rhs_only", m0, n0, 1))
    plan.run(pointwise.launches_after(depthwise, before, after, residual))
    plan.expect(f"pair {len(plan.checks)}", after, tensors[-1], 1e-5, dtype=np.float32)


def test_any_size_and_padding_is_right_and_clean_on_avx2(oclgrind):
    random = np.random.default_rng(0)
    plan = Plan(msgspec.structs.replace(oclgrind.device, type="cpu", float_vector_width=8, compute_units=3))
    for build in [(1, 16, 6, 16), (2, 6, 4, 24), (1, 3, 1, 8)]:
        for _ in range(8):
            add_random_pair(plan, random, *build)
    assert max(oclgrind.execute(plan).errors.values()) < 1e-5

"""A NumPy model of a device that rounds halves toward zero, as cl_khr_fp16 permits."""

import numpy as np

from ckflow.nn.graph.reference import apply_layer


def toward_zero(values):
    nearest = np.asarray(values).astype(np.float16)
    is_beyond = np.abs(nearest.astype(np.float64)) > np.abs(values)
    return (nearest.view(np.uint16) - is_beyond.astype(np.uint16)).view(np.float16).astype(np.float64)


def product_toward_zero(a, b):
    """A x B, with every product and every sum rounded."""
    a, b, sums = a.astype(np.float64), b.astype(np.float64), 0
    for k in range(a.shape[-1]):
        sums = toward_zero(sums + toward_zero(a[..., k : k + 1] * b[k]))
    return sums


def layer_toward_zero(layer, tensors, precision):
    if precision == "mixed" or layer.kind == "pool":
        return toward_zero(apply_layer(layer, tensors)).astype(np.float32)
    before = np.pad(tensors[layer.source], [(0, 0), layer.margins(0), layer.margins(1), (0, 0)])
    sums = toward_zero(layer.bias)
    for y, x in np.ndindex(layer.window, layer.window):
        taps = before[:, y :: layer.stride, x :: layer.stride][:, : layer.output[0], : layer.output[1]]
        weights = layer.weights[y, x].astype(np.float16)
        term = product_toward_zero(taps, weights) if layer.kind == "conv" else toward_zero(taps * weights)
        sums = toward_zero(sums + term)
    if layer.residual is not None:
        sums = toward_zero(sums + tensors[layer.residual])
    return np.clip(sums, layer.low, layer.high).astype(np.float32)

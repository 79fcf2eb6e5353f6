"""The network in NumPy, which the device's output is checked against."""

from collections.abc import Sequence

import numpy as np

from .layers import Floats, Graph, Layer


def apply_layer(layer: Layer, tensors: Sequence[Floats]) -> Floats:
    """A layer's output, given the tensors before it."""
    before = tensors[layer.source].reshape(-1, *layer.input)
    if layer.weights is None or layer.bias is None:
        return np.asarray(before.mean(axis=(1, 2), keepdims=True), np.float32)
    height, width, _ = layer.output
    if layer.window > 1 or layer.explicit_padding:
        before = np.pad(before, [(0, 0), layer.margins(0), layer.margins(1), (0, 0)])
    after = np.broadcast_to(layer.bias, (len(before), *layer.output)).copy()
    for y, x in np.ndindex(layer.window, layer.window):
        taps = before[:, y :: layer.stride, x :: layer.stride][:, :height, :width]
        after += np.tensordot(taps, layer.weights[y, x], 1) if layer.kind == "conv" else taps * layer.weights[y, x]
    if layer.residual is not None:
        after += tensors[layer.residual].reshape(after.shape)
    return np.clip(after, layer.low, layer.high, out=after)


def logits_of(graph: Graph, images: Floats) -> Floats:
    """A row of logits for each image. One image at a time, so that memory does not grow with the batch."""
    rows = []
    for image in images:
        tensors = [image[np.newaxis]]
        for layer in graph.layers:
            tensors.append(apply_layer(layer, tensors))
        rows.append(tensors[-1].ravel())
    return np.array(rows, np.float32)


def softmax(logits: Floats) -> Floats:
    """The probabilities for each row of logits."""
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=1, keepdims=True), np.float32)

"""Layers filled with small whole numbers, which half precision computes exactly.

Rounding hides a wrong tile among real weights. Halves hold every whole number up to 2048, so with these numbers no
sum is rounded, in any order or rounding mode, and every element must equal the reference.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ckflow.nn.graph.layers import Floats, Layer
from ckflow.nn.graph.reference import apply_layer

#: A longer sum gets zeros among its weights, so that it stays far below 2048.
_MOST_TERMS = 2048
#: The inputs lie within this far of zero, and so do the outputs of a layer that feeds another.
_REACH = 4


@dataclass(frozen=True)
class Example:
    """Layers with weights, an input for the first, and the output that the last should give."""

    layers: list[Layer]
    before: Floats
    #: What the last layer adds, if it has a residual.
    residual: Floats | None
    expected: Floats


def exact_example(layers: Sequence[Layer], images: int) -> Example:
    """An example for an average, or for convolutions that feed one another. It is the same on every machine."""
    random = np.random.default_rng(0)

    def whole_numbers(*shape: int) -> Floats:
        return random.integers(-_REACH, _REACH, shape, np.int8, endpoint=True).astype(np.float32)

    before = after = whole_numbers(images, *layers[0].input)
    filled, residual = [], None
    if layers[0].kind == "pool":
        pool = dataclasses.replace(layers[0], source=0)
        return Example([pool], before, None, apply_layer(pool, [before]))
    for layer in layers:
        terms = math.prod(weights_shape(layer)[:-1])
        share = min(_MOST_TERMS / terms, 1)
        weights = random.choice(
            np.array([-1, 0, 1], np.float32), weights_shape(layer), p=[share / 2, 1 - share, share / 2]
        )
        changed = dataclasses.replace(layer, source=0, weights=weights, bias=whole_numbers(layer.output[2]))
        if layer is not layers[-1]:
            changed = dataclasses.replace(changed, low=1 - _REACH, high=_REACH)
        elif (layer.low, layer.high) != (-math.inf, math.inf):
            # A few sums in a hundred reach these bounds.
            spread = math.ceil(_REACH * math.sqrt(terms * share))
            changed = dataclasses.replace(changed, low=-spread, high=spread + 1)
        tensors = [after]
        if layer.residual is not None:
            residual = whole_numbers(images, *layer.output)
            changed = dataclasses.replace(changed, residual=1)
            tensors.append(residual)
        after = apply_layer(changed, tensors)
        filled.append(changed)
    return Example(filled, before, residual, after)


def weights_shape(layer: Layer) -> tuple[int, ...]:
    """The shape of a convolution's weights."""
    taps = (layer.window, layer.window, layer.input[2])
    return (*taps, layer.output[2]) if layer.kind == "conv" else taps

"""Checking each kernel of a network alone. In half precision, the final output is too coarse to show a wrong tile."""

import math
from collections.abc import Sequence

from ckflow.nn.graph.layers import Floats
from ckflow.opencl import Buffer

from .device_graph import BufferPool, DeviceGraph
from .device_layer import DeviceLayer, chain_launches
from .exact import exact_example

#: A larger batch repeats these, so that the host's work and the data sent do not grow with it.
_IMAGES = 2
#: An average is not a whole number. Those of the example are below 4, where halves are this far apart.
_AVERAGE_TOLERANCE = 2.0**-9


def check_layers(graph: DeviceGraph) -> None:
    """Add steps that run each distinct layer, with its own kernel and settings, on numbers that are never rounded."""
    pool, seen = BufferPool(graph.plan), set()
    for number, step in enumerate(graph.layers):
        if number in graph.fused:
            continue
        steps = [graph.layers[number - 1], step] if number - 1 in graph.fused else [step]
        key = tuple(map(_kernel_key, steps))
        if key not in seen:
            seen.add(key)
            _check(graph, steps, f"layer {number} ({step.layer.name})", pool)


def _kernel_key(step: DeviceLayer) -> tuple[object, ...]:
    """What two layers share if they make the same launches."""
    layer = step.layer
    geometry = (layer.input, layer.output, layer.window, layer.stride, layer.explicit_padding)
    return layer.kind, geometry, layer.residual is None, layer.low, layer.high, step.knobs


def _check(graph: DeviceGraph, steps: Sequence[DeviceLayer], what: str, pool: BufferPool) -> None:
    plan, last = graph.plan, steps[-1].layer
    example = exact_example([step.layer for step in steps], min(graph.at_once, _IMAGES))
    borrowed: list[Buffer] = []

    def spare(size: int) -> Buffer:
        borrowed.append(pool.take(size))
        return borrowed[-1]

    def holding(values: Floats) -> Buffer:
        buffer = spare(graph.at_once * values[0].size * graph.dtype.itemsize)
        plan.load(buffer, plan.data(values.astype(graph.dtype), "examples"))
        return buffer

    twins = []
    for step, layer in zip(steps, example.layers, strict=True):
        twins.append(DeviceLayer(plan, layer, graph.at_once, step.knobs, graph.precision))
    count = graph.at_once * math.prod(last.output)
    before, after = holding(example.before), spare(count * graph.dtype.itemsize)
    residual = None if example.residual is None else holding(example.residual)
    plan.poison(after)
    plan.run(chain_launches(twins, before, after, residual, spare))
    if last.kind == "pool":
        expected, tolerance = example.expected, _AVERAGE_TOLERANCE
    else:
        expected, tolerance = example.expected.astype(graph.dtype), 0
    plan.expect(what, after, plan.data(expected, "examples"), tolerance, count, dtype=graph.dtype)
    pool.free += borrowed

"""convolution: one layer, with mobilenets' own kernels and reference."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from ckflow.hooks import Config, Output, Setting, Space, Trial, Unsupported
from ckflow.nn.graph.layers import Graph, Layer
from ckflow.nn.graph.reference import apply_layer
from ckflow.nn.kernels.knobs import asked_knobs, named_strategies, summary
from ckflow.nn.kernels.sources import blocks
from ckflow.nn.network.device_graph import fused_layers
from ckflow.nn.network.device_layer import DeviceLayer, chain_launches
from ckflow.nn.network.exact import Example, exact_example, weights_shape
from ckflow.nn.network.knobs import KNOBS, Knobs, knobs_with, layer_space
from ckflow.nn.network.precision import stored_type
from ckflow.opencl import Buffer, Launch, Plan, Timing

MAX_ELEMENTS = 1 << 27


def _layers(setting: Setting) -> list[Layer]:
    """The layer, after the depthwise layer that feeds it if there is one. They have no weights yet."""
    choices, layers = setting.choices, []
    rows, columns, depth = map(int, choices["input"].split("x"))
    stages = [(choices["kind"], choices["channels"], choices["window"], choices["stride"])]
    if choices["depthwise_stride"]:
        stages.insert(0, ("depthwise", depth, 3, choices["depthwise_stride"]))
    size = (rows, columns, depth)
    for number, (kind, channels, window, stride) in enumerate(stages):
        output = (blocks(size[0], stride), blocks(size[1], stride), channels)
        layers.append(Layer(kind, number, size, output, window, stride, low=0, high=6))
        size = output
    return layers


def _knobs(setting: Setting, layer: Layer, asked: Config) -> Knobs:
    choices = setting.choices
    images, method, precision = choices["images"], choices["conv_method"], choices["precision"]
    return knobs_with(setting.device, layer, images, method, asked, precision, is_fused=_is_fused(setting))


def _is_fused(setting: Setting) -> bool:
    choices, graph = setting.choices, Graph(_layers(setting), "generated")
    return bool(fused_layers(setting.device, graph, choices["conv_method"], choices["images"], choices["precision"]))


def complete(setting: Setting) -> None:
    """Choose the kernel's settings: the user's, the tuned winner's, or the defaults."""
    if setting.choices["kind"] == "depthwise":
        setting.choices["channels"] = _layers(setting)[0].input[2]
    knobs = _knobs(setting, _layers(setting)[-1], asked_knobs(setting, "convolution", KNOBS))
    setting.details |= {"settings": summary(knobs), "knobs": vars(knobs)}


def search_space(setting: Setting) -> Space:
    """The settings that `tune` tries on this device."""
    choices, layer = setting.choices, _layers(setting)[-1]
    images, method, precision = choices["images"], choices["conv_method"], choices["precision"]
    is_fused, strategies = _is_fused(setting), named_strategies(setting)
    return layer_space(setting.device, layer, images, method, precision, is_fused=is_fused, strategies=strategies)


@functools.lru_cache(maxsize=2)
def _filled(bare: tuple[tuple[Any, ...], ...], images: int, precision: str) -> Example:
    """The layers with weights, an input, and the output that they should give."""
    layers = [Layer(*fields) for fields in bare]
    if precision != "fp32":
        exact = exact_example(layers, images)
        return dataclasses.replace(exact, before=exact.before.astype(stored_type(precision)))
    random, filled = np.random.default_rng(0), []
    tensors = [random.standard_normal((images, *layers[0].input), np.float32)]
    for layer in layers:
        taps = weights_shape(layer)
        weights = random.standard_normal(taps, np.float32) / np.float32(math.sqrt(math.prod(taps[:-1])))
        bias = random.uniform(1, 2, layer.output[2]).astype(np.float32)
        filled.append(dataclasses.replace(layer, weights=weights, bias=bias))
        tensors.append(apply_layer(filled[-1], tensors))
    return Example(filled, tensors[0], None, tensors[-1])


def _launches(trial: Trial, plan: Plan, example: Example, after: Buffer) -> list[Launch]:
    """The layers' launches, fused where a network would fuse them."""
    images, precision = trial.choices["images"], trial.choices["precision"]
    layer, before = example.layers[-1], plan.upload(example.before)
    may_shrink = not trial.choices.keys() & {"lws_x", "lws_y", "lws_z"}
    knobs = _knobs(trial, layer, trial.details["knobs"])
    step = DeviceLayer(plan, layer, images, knobs, precision, may_shrink=may_shrink)
    if len(example.layers) == 1:
        return step.launches(before, after, None, plan.buffer)
    first = example.layers[0]
    depthwise = DeviceLayer(plan, first, images, _knobs(trial, first, {}), precision)
    if _is_fused(trial) and step.can_fuse:
        return chain_launches([depthwise, step], before, after, None, plan.buffer)
    between = plan.buffer(images * math.prod(first.output) * example.before.itemsize)
    return depthwise.launches(before, between, None, plan.buffer) + step.launches(between, after, None, plan.buffer)


def steps(trial: Trial, plan: Plan, timing: Timing) -> None:
    """Add the timed launches, and the check of their output, to the plan."""
    bare, images, asked = _layers(trial), trial.choices["images"], trial.details["knobs"]
    if images * max(math.prod(bare[0].input), math.prod(bare[-1].output)) > MAX_ELEMENTS:
        raise Unsupported(f"a tensor may have {MAX_ELEMENTS:,} elements at most")
    for name in trial.choices.keys() & KNOBS:
        if asked.get(name) != trial.choices[name]:
            raise Unsupported(f"this layer's kernel has no {name}")
    example = _filled(tuple(map(dataclasses.astuple, bare)), images, trial.choices["precision"])
    after = plan.buffer(example.expected.size * example.before.itemsize)
    launches = _launches(trial, plan, example, after)
    operations = 2 * images * sum(layer.multiply_adds for layer in example.layers)
    trial.variables["operations"] = operations
    plan.poison(after)
    plan.time("layer", launches, timing, metric="time_ms", rates={"gflops": operations / 1e9})
    plan.expect("the output", after, plan.data(example.expected), 1e-4, dtype=example.before.dtype)


def check(trial: Trial, output: Output) -> dict[str, Any]:
    """The metrics of one run."""
    times = output.outcome.timings["layer"]
    return {"time_ms": times, "gflops": [1e-6 * int(trial.variables["operations"]) / ms for ms in times]}

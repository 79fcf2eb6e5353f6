"""convolution: one layer, with mobilenets' own kernels and reference."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from ckflow.hooks import Output, Setting, Space, Trial, Unsupported
from ckflow.nn.graph.layers import Layer
from ckflow.nn.graph.reference import apply_layer
from ckflow.nn.kernels.knobs import asked_knobs, summary
from ckflow.nn.kernels.sources import blocks
from ckflow.nn.network.device_layer import DeviceLayer
from ckflow.nn.network.exact import Example, exact_example, weights_shape
from ckflow.nn.network.knobs import KNOBS, knobs_with, layer_space
from ckflow.nn.network.precision import stored_type
from ckflow.opencl import Plan, Timing

MAX_ELEMENTS = 1 << 27


def _layer(setting: Setting) -> Layer:
    """Without weights."""
    choices = setting.choices
    rows, columns, depth = map(int, choices["input"].split("x"))
    output = (blocks(rows, choices["stride"]), blocks(columns, choices["stride"]), choices["channels"])
    return Layer(
        choices["kind"], 0, (rows, columns, depth), output, choices["window"], choices["stride"], low=0, high=6
    )


def complete(setting: Setting) -> None:
    """Choose the kernel's settings: the user's, the tuned winner's, or the defaults."""
    choices = setting.choices
    if choices["kind"] == "depthwise":
        choices["channels"] = _layer(setting).input[2]
    asked = asked_knobs(setting, "convolution", KNOBS)
    knobs = knobs_with(
        setting.device, _layer(setting), choices["images"], choices["conv_method"], asked, choices["precision"]
    )
    setting.details |= {"settings": summary(knobs), "knobs": vars(knobs)}


def search_space(setting: Setting) -> Space:
    """The settings that `tune` tries on this device."""
    choices = setting.choices
    return layer_space(setting.device, _layer(setting), choices["images"], choices["conv_method"], choices["precision"])


@functools.lru_cache(maxsize=2)
def _filled(bare: tuple[Any, ...], images: int, precision: str) -> Example:
    """The layer with weights, an input, and the output that it should give."""
    layer, random = Layer(*bare), np.random.default_rng(0)
    if precision != "fp32":
        exact = exact_example([layer], images)
        return dataclasses.replace(exact, before=exact.before.astype(stored_type(precision)))
    taps = weights_shape(layer)
    weights = random.standard_normal(taps, np.float32) / np.float32(math.sqrt(math.prod(taps[:-1])))
    layer = dataclasses.replace(layer, weights=weights, bias=random.uniform(1, 2, layer.output[2]).astype(np.float32))
    before = random.standard_normal((images, *layer.input), np.float32)
    return Example([layer], before, None, apply_layer(layer, [before]))


def steps(trial: Trial, plan: Plan, timing: Timing) -> None:
    """Add the timed launches, and the check of their output, to the plan."""
    bare, images, asked = _layer(trial), trial.choices["images"], trial.details["knobs"]
    if images * max(math.prod(bare.input), math.prod(bare.output)) > MAX_ELEMENTS:
        raise Unsupported(f"a tensor may have {MAX_ELEMENTS:,} elements at most")
    for name in trial.choices.keys() & KNOBS:
        if asked.get(name) != trial.choices[name]:
            raise Unsupported(f"this layer's kernel has no {name}")
    precision = trial.choices["precision"]
    example = _filled(dataclasses.astuple(bare), images, precision)
    (layer,), before, expected = example.layers, example.before, example.expected
    knobs = knobs_with(trial.device, layer, images, trial.choices["conv_method"], asked, precision)
    step = DeviceLayer(
        plan, layer, images, knobs, precision, may_shrink=not trial.choices.keys() & {"lws_x", "lws_y", "lws_z"}
    )
    after = plan.buffer(expected.size * before.itemsize)
    launches = step.launches(plan.upload(before), after, None, plan.buffer)
    trial.variables["operations"] = 2 * images * layer.multiply_adds
    plan.poison(after)
    plan.time("layer", launches, timing)
    plan.expect("the output", after, plan.data(expected), 1e-4, dtype=before.dtype)


def check(trial: Trial, output: Output) -> dict[str, Any]:
    """The metrics of one run."""
    times = output.outcome.timings["layer"]
    return {"time_ms": times, "gflops": [1e-6 * int(trial.variables["operations"]) / ms for ms in times]}

"""gemm: times the whole product, then the multiply alone, and checks every element."""

import re
from typing import Any

from ckflow.hooks import Output, Setting, Space, Trial, Unsupported
from ckflow.nn.kernels.knobs import TILING_KNOBS, asked_knobs, named_strategies, summary, tiling_space, tiling_with
from ckflow.nn.kernels.operands import operands_for
from ckflow.nn.kernels.product import Epilogue, Product
from ckflow.nn.kernels.tiling import GROUP_STRATEGIES, Shape, Tiling
from ckflow.opencl import MAX_PACK_BYTES, Plan, Timing

_IMAGES = "export_to_cl_image_rhs"


def _shape(setting: Setting) -> Shape:
    m, n, k, *batch = map(int, re.findall(r"\d+", setting.choices["shape"]))
    return Shape(m, n, k, batch[0] if batch else 1, setting.choices["precision"])


def _as_text(*sizes: int, last: int) -> str:
    """Sizes joined by x. The last is left out if it is 1."""
    if last > 1:
        sizes = (*sizes, last)
    return "x".join(map(str, sizes))


def complete(setting: Setting) -> None:
    """Choose the kernel's settings: the user's, the tuned winner's, or the defaults."""
    shape = _shape(setting)
    setting.choices["shape"] = _as_text(shape.m, shape.n, shape.k, last=shape.batch)
    if setting.choices.get(_IMAGES) != 1:
        setting.choices.pop(_IMAGES, None)
    tiling = tiling_with(setting.device, shape, asked_knobs(setting, "gemm", TILING_KNOBS))
    lws = _as_text(tiling.lws_x, tiling.lws_y, last=tiling.lws_z)
    setting.details |= {"settings": summary(tiling), "lws": lws, "tiling": vars(tiling)}


def search_space(setting: Setting) -> Space:
    """The settings that `tune` tries on this device."""
    return tiling_space(setting.device, _shape(setting), named_strategies(setting))


def steps(trial: Trial, plan: Plan, timing: Timing) -> None:
    """Add the timed launches, and the check of their output, to the plan."""
    choices, shape, tiling = trial.choices, _shape(trial), Tiling(**trial.details["tiling"])
    precision, alpha, beta = choices["precision"], choices["alpha"], choices["beta"]
    if _IMAGES in choices:
        raise Unsupported("gemm does not read B through an OpenCL image")
    for name in TILING_KNOBS:
        if choices.get(name, getattr(tiling, name)) != getattr(tiling, name):
            raise Unsupported(f"the strategy {tiling.strategy} has no {name}; choose one that has, with -s strategy=")
    # A work-group that the rules chose may shrink to the built kernel's limit. One that was asked for may not.
    is_free = not choices.keys() & {"lws_x", "lws_y", "lws_z"} and tiling.strategy not in GROUP_STRATEGIES
    tiling.check(trial.device)
    product = Product(plan, shape, tiling, precision, may_shrink=is_free)
    counts = [shape.batch * size for size in (shape.m * shape.k, shape.k * shape.n, shape.m * shape.n)]
    sizes = [count * (4 if precision == "fp32" else 2) for count in counts]
    a, b, result = (plan.buffer(size, name=name) for size, name in zip(sizes, ("A", "B", "result"), strict=True))
    addend_count = counts[2] if beta else 0
    if 4 * (sum(counts) + addend_count) > MAX_PACK_BYTES:
        raise Unsupported("the matrices exceed the limit of 2 GB in all")
    operands = operands_for(shape, precision, alpha, beta)
    plan.load(a, plan.data(operands.a))
    plan.load(b, plan.data(operands.b))
    packing = []
    if product.packs_lhs:
        plain, a = a, plan.buffer(product.packed_lhs_bytes())
        packing.append(product.pack_lhs(plain, a))
    if product.packs_rhs:
        b, launch = product.pack_rhs(b)
        packing.append(launch)
    addend = None if operands.c is None else plan.upload(operands.c, name="C")
    multiplying = product.multiply(a, b, result, Epilogue(alpha, beta, addend=addend))
    trial.variables["launch"] = multiplying[0].id
    plan.poison(result)
    rates = {"gflops": shape.operations / 1e9}
    if not packing:
        rates["kernel_gflops"] = rates["gflops"]
    plan.time("whole", packing + multiplying, timing, metric="time_ms", rates=rates)
    plan.expect("C", result, plan.data(operands.expected), operands.tolerance, half=precision != "fp32")
    trial.variables["kernel_label"] = "multiply" if packing else "whole"
    # A brief timing at the end of a duration would not stand for it.
    if packing and not trial.duration_s:
        plan.time("multiply", multiplying, timing.briefer())


def check(trial: Trial, output: Output) -> dict[str, Any]:
    """The metrics of one run."""
    timings, operations = output.outcome.timings, _shape(trial).operations
    x, y, z = output.outcome.work_groups[int(trial.variables["launch"])]
    trial.details["lws"] = _as_text(x, y, last=z)
    metrics = {"gflops": [1e-6 * operations / ms for ms in timings["whole"]], "time_ms": timings["whole"]}
    if kernel_times := timings.get(str(trial.variables["kernel_label"])):
        metrics["kernel_gflops"] = [1e-6 * operations / ms for ms in kernel_times]
    return metrics

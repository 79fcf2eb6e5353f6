"""gemm: times the whole product, then the multiply alone, and checks every element."""

import re
from typing import Any

from ckflow.hooks import Output, Setting, Space, Trial, Unsupported
from ckflow.nn.kernels.knobs import TILING_KNOBS, asked_knobs, summary, tiling_space, tiling_with
from ckflow.nn.kernels.operands import operands_for
from ckflow.nn.kernels.product import Epilogue, Product
from ckflow.nn.kernels.tiling import Shape, Tiling
from ckflow.opencl import MAX_PACK_BYTES, Plan, Timing

_IMAGES = "export_to_cl_image_rhs"


def _shape(setting: Setting) -> Shape:
    return Shape(*map(int, re.findall(r"\d+", setting.choices["shape"])))


def complete(setting: Setting) -> None:
    shape = _shape(setting)
    setting.choices["shape"] = f"{shape.m}x{shape.n}x{shape.k}" + f"x{shape.batch}" * (shape.batch > 1)
    if setting.choices.get(_IMAGES) != 1:
        setting.choices.pop(_IMAGES, None)
    tiling = tiling_with(setting.device, shape, asked_knobs(setting, "gemm", TILING_KNOBS))
    lws = f"{tiling.lws_x}x{tiling.lws_y}" + f"x{tiling.lws_z}" * (tiling.lws_z > 1)
    setting.details |= {"settings": summary(tiling), "lws": lws, "tiling": vars(tiling)}


def search_space(setting: Setting) -> Space:
    return tiling_space(setting.device, _shape(setting))


def steps(trial: Trial, plan: Plan, timing: Timing) -> None:
    choices, shape, tiling = trial.choices, _shape(trial), Tiling(**trial.details["tiling"])
    precision, alpha, beta = choices["precision"], choices["alpha"], choices["beta"]
    if _IMAGES in choices:
        raise Unsupported("gemm does not read B through an OpenCL image")
    for name in TILING_KNOBS:
        if choices.get(name, getattr(tiling, name)) != getattr(tiling, name):
            raise Unsupported(f"the strategy {tiling.strategy} has no {name}; choose one that has, with -s strategy=")
    # A work-group that the rules chose may shrink to the built kernel's limit. One that was asked for may not.
    is_free = not choices.keys() & {"lws_x", "lws_y", "lws_z"} and tiling.strategy != "local"
    tiling.check(trial.device)
    product = Product(plan, shape, tiling, precision, may_shrink=is_free)
    counts = [shape.batch * size for size in (shape.m * shape.k, shape.k * shape.n, shape.m * shape.n)]
    a, b, result = (plan.buffer(count * (4 if precision == "fp32" else 2)) for count in counts)
    if 4 * (sum(counts) + counts[2] * bool(beta)) > MAX_PACK_BYTES:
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
    addend = None if operands.c is None else plan.upload(operands.c)
    multiplying = product.multiply(a, b, result, Epilogue(alpha, beta, addend=addend))
    trial.variables["launch"] = multiplying[0].id
    plan.poison(result)
    plan.time("whole", packing + multiplying, timing)
    plan.expect("C", result, plan.data(operands.expected), operands.tolerance, half=precision != "fp32")
    if packing:
        plan.time("multiply", multiplying, timing.briefer())


def check(trial: Trial, output: Output) -> dict[str, Any]:
    timings, operations = output.outcome.timings, _shape(trial).operations
    x, y, z = output.outcome.work_groups[int(trial.variables["launch"])]
    trial.details["lws"] = f"{x}x{y}" + f"x{z}" * (z > 1)
    return {
        "gflops": [1e-6 * operations / ms for ms in timings["whole"]],
        "kernel_gflops": [1e-6 * operations / ms for ms in timings.get("multiply", timings["whole"])],
        "time_ms": timings["whole"],
    }

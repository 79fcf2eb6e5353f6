"""What a device can do, decided by building and running small kernels.

A driver's list of extensions is no guide: NVIDIA's leaves out cl_khr_fp16, yet builds half arithmetic.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ckflow.opencl.plan import Plan
from ckflow.schema.device import Device

_HALF_ARITHMETIC = """
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void probe(global const half4 *in, global half4 *out, float limit) {
    const half4 value = in[0] * in[1] + in[2], high = (half4)(half)limit;
    out[0] = value > high ? high : value;
}
"""
_TENSOR_CORES = """
kernel void probe(global float4 *out, uint ones) {
    float x = 1, y = 2, z = 3, w = 4;
    __asm__("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%4,%4,%4}, {%4,%4}, {%0,%1,%2,%3};"
            : "+f"(x), "+f"(y), "+f"(z), "+f"(w) : "r"(ones));
    out[get_global_id(0)] = (float4)(x, y, z, w);
}
"""
_WGMMA = """
kernel void probe(global float4 *out, uint ones) {
    local uint words[BYTES / 4] __attribute__((aligned(1024)));
    __asm__ volatile(".target sm_90a");
    for (int i = get_local_id(0); i < BYTES / 4; i += 128) words[i] = ones;
    __asm__ volatile("fence.proxy.async.shared::cta;" ::: "memory");
    barrier(CLK_LOCAL_MEM_FENCE);
    const ulong last_kilobyte = (uint)(size_t)(words + BYTES / 4 - 256) / 16;
    float x = 1, y = 2, z = 3, w = 4;
    __asm__ volatile("wgmma.fence.sync.aligned; "
                     "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, 1, 1, 1, 0, 0; "
                     "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                     : "+f"(x), "+f"(y), "+f"(z), "+f"(w) : "l"(last_kilobyte) : "memory");
    out[get_global_id(0)] = (float4)(x, y, z, w);
}
"""
_UNCACHED_LOADS = """
kernel void probe(global const float4 *in, global float4 *out) {
    float x, y, z, w;
    __asm__("ld.global.nc.L1::no_allocate.v4.f32 {%0,%1,%2,%3}, [%4];"
            : "=f"(x), "=f"(y), "=f"(z), "=f"(w) : "l"((ulong)in));
    *out = (float4)(x, y, z, w);
}
"""
_HALF_FUNCTIONS = """
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
kernel void probe(global half4 *x) { x[0] = exp(x[0]) + tanh(x[0]); }
"""


@dataclass(frozen=True)
class Probe:
    """A question to a device. The answer is yes if its kernels build, run and pass their checks."""

    #: The field of `Device` that takes the answer.
    field: str
    #: Adds the kernels and their checks to a plan.
    add_steps: Callable[[Plan], None]
    #: Whether it is worth asking, given the earlier answers. If not, the answer is no.
    applies: Callable[[Device], bool] = lambda _device: True


def _multiply_and_add(plan: Plan, operands: list[list[float]], expected: list[float]) -> None:
    """Check a * b + c in halves, with results above 5000 cut to that."""
    result = plan.buffer(8)
    arguments = (plan.upload(np.array(operands, np.float16)), result, 5000.0)
    plan.run([plan.kernel(_HALF_ARITHMETIC, "probe", arguments, [1], [1])])
    plan.expect("the probe", result, np.array(expected, np.float32), tolerance=0, half=True)


def _computes_in_halves(plan: Plan) -> None:
    _multiply_and_add(plan, [[1.5, -2, 3, 100], [2, 0.25, -4, 100], [1, 1, 1, 0]], [4, 0.5, -11, 5000])


def _rounds_halves_to_nearest(plan: Plan) -> None:
    """Halves of this size are 4 apart, so rounding toward zero would give 4096 each time."""
    _multiply_and_add(plan, [[64, -64, 64, -64], [64, 64, 64, 64], [3, -3, 1, -1]], [4100, -4100, 4096, -4096])


def _multiplies_on_tensor_cores(plan: Plan) -> None:
    """One warp multiplies two tiles of ones, which adds 16 to each of its sums."""
    result, two_halves_of_one = plan.buffer(32 * 16), 0x3C003C00
    plan.run([plan.kernel(_TENSOR_CORES, "probe", [result, two_halves_of_one], [32], [32])])
    plan.expect("the probe", result, np.array([17, 18, 19, 20] * 32, np.float32), tolerance=0)


def _multiplies_in_warpgroups(plan: Plan) -> None:
    """The same for 128 work-items, with the tiles at the end of all the local memory that the kernels may use."""
    result, two_halves_of_one = plan.buffer(128 * 16), 0x3C003C00
    defines = {"BYTES": Device.WGMMA_LOCAL_BYTES}
    plan.run([plan.kernel(_WGMMA, "probe", [result, two_halves_of_one], [128], [128], defines)])
    plan.expect("the probe", result, np.array([17, 18, 19, 20] * 128, np.float32), tolerance=0)


def _loads_past_the_cache(plan: Plan) -> None:
    values, result = np.array([1, 2, 3, 4], np.float32), plan.buffer(16)
    plan.run([plan.kernel(_UNCACHED_LOADS, "probe", [plan.upload(values), result], [1], [1])])
    plan.expect("the probe", result, values, tolerance=0)


def _has_functions_of_halves(plan: Plan) -> None:
    values = np.array([-2, -0.5, 0, 1], np.float32)
    buffer = plan.upload(values.astype(np.float16))
    plan.run([plan.kernel(_HALF_FUNCTIONS, "probe", [buffer], [1], [1])])
    plan.expect("the probe", buffer, np.exp(values) + np.tanh(values), tolerance=0.02, half=True)


#: In the order in which they are asked. A device that was detected before a row was added is asked on its next use.
PROBES = [
    Probe("fp16", _computes_in_halves),
    Probe("fp16_to_nearest", _rounds_halves_to_nearest, applies=lambda device: device.fp16),
    Probe("fp16_functions", _has_functions_of_halves, applies=lambda device: device.fp16),
    # Another vendor's assembler may crash on NVIDIA's instructions.
    Probe("tensor_cores", _multiplies_on_tensor_cores, applies=lambda device: "NVIDIA" in device.vendor),
    Probe("wgmma", _multiplies_in_warpgroups, applies=lambda device: device.tensor_cores),
    Probe("uncached_loads", _loads_past_the_cache, applies=lambda device: device.tensor_cores),
]


def unanswered(device: Device) -> list[Probe]:
    """The probes whose answers a device's record lacks."""
    return [probe for probe in PROBES if probe.field not in device.probed]

"""CLBlast, and the driver's own copy, on ckflow's device."""

import ctypes
import functools
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyopencl as cl
from pyopencl import array

from benchmarks.peers.timing import Contender, timed
from ckflow.nn.kernels.operands import Operands

_ROW_MAJOR, _AS_IT_IS, _FP32 = 101, 111, 32


@functools.cache
def queue_on(name: str) -> cl.CommandQueue:
    device = next(one for platform in cl.get_platforms() for one in platform.get_devices() if one.name.strip() == name)
    return cl.CommandQueue(cl.Context([device]))


@functools.cache
def _clblast() -> ctypes.CDLL:
    return ctypes.CDLL("libclblast.so.1")


def use_clblast_tuning(queue: cl.CommandQueue, files: Sequence[Path]) -> None:
    """The fastest of what its tuners wrote for each kernel."""
    results = sorted((json.loads(path.read_bytes()) for path in files), key=lambda one: -float(one["best_time"]))
    for result in results:
        kernel = "XgemmDirect" if "direct" in result["kernel_family"] else "Xgemm"
        pairs = dict(word.split("=") for word in result["best_parameters"].split() if "PRECISION" not in word)
        names, values = (ctypes.c_char_p * len(pairs))(), (ctypes.c_size_t * len(pairs))(*map(int, pairs.values()))
        names[:] = [name.encode() for name in pairs]
        device, size = ctypes.c_void_p(queue.device.int_ptr), ctypes.c_size_t(len(pairs))
        assert _clblast().CLBlastOverrideParameters(device, kernel.encode(), _FP32, size, names, values) == 0


def clblast(queue: cl.CommandQueue, operands: Operands) -> Contender:
    a, b, c = (array.to_device(queue, host[0]) for host in (operands.a, operands.b, np.zeros_like(operands.expected)))
    (m, k), n, size = a.shape, b.shape[1], ctypes.c_size_t
    places = [[ctypes.c_void_p(one.data.int_ptr), size(0), size(one.shape[1])] for one in (a, b, c)]
    arguments = [_ROW_MAJOR, _AS_IT_IS, _AS_IT_IS, size(m), size(n), size(k), ctypes.c_float(1), *places[0], *places[1],
                 ctypes.c_float(0), *places[2], ctypes.byref(ctypes.c_void_p(queue.int_ptr)), None]  # fmt: skip

    def launch(_alive: object = (a, b, c)) -> None:
        assert _clblast().CLBlastSgemm(*arguments) == 0

    launch()
    assert np.abs(c.get() - operands.expected).max() <= operands.tolerance
    return timed(launch, queue.finish)


def device_copy(queue: cl.CommandQueue, elements: int) -> Contender:
    values = np.resize(np.random.default_rng(0).random(65537, np.float32), elements)
    source, copy = array.to_device(queue, values), array.empty(queue, elements, np.float32)
    cl.enqueue_copy(queue, copy.data, source.data)
    assert np.array_equal(copy.get(), values)
    return timed(lambda: cl.enqueue_copy(queue, copy.data, source.data), queue.finish)

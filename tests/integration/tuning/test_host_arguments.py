"""A winner that pyopencl launches gets its numbers in its parameters' types."""

import subprocess
import sys

import pytest

SCRIPT = '''
import ckflow, numpy as np, pyopencl as cl, pyopencl.array
source = """typedef float single; typedef single real; typedef float2 pair; enum steps { BACK = -3 };
kernel void k(global float *out, real x, enum steps n, pair p, int i) { out[0] = x, out[1] = n, out[2] = p.y + i; }"""
queue, pair = cl.CommandQueue(ckflow.opencl_context()), cl.cltypes.make_float2(4, 5)
result = ckflow.tune_kernel("k", source, 1, [np.zeros(3, np.float32), np.int32(2), -3, pair, 1], {"block_size_x": [1]})
kernel, out = result.kernel(queue.context), cl.array.zeros(queue, 3, np.float32)
for numbers in [], [np.float64(2), np.float32(-3), pair, 1.0]:
    kernel(queue, out.fill(0), *numbers).wait()
    assert out.get().tolist() == [2, -3, 6], out
for numbers in [2, 0.5, pair, 1], [2, 1, 2.0, 1], [2, 1, cl.cltypes.make_char2(), 1], [2, 1, pair, 2**40]:
    try:
        kernel(queue, out, *numbers)
    except ckflow.CkflowError as error:
        assert "does not fit" in str(error), error
    else:
        raise AssertionError(numbers)
'''


@pytest.mark.slow
def test_numbers_are_converted_through_typedefs_or_refused(opencl):
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

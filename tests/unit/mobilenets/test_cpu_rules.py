"""How the rules share a fused product among a CPU's cores."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.nn.kernels.rules import default_tiling, in_runs
from ckflow.nn.kernels.sources import blocks
from ckflow.nn.kernels.tiling import MAX_KEPT, Shape
from ckflow.opencl import Device


def cpu(cores, width=8):
    described = {"type": "cpu", "compute_units": cores, "float_vector_width": width}
    return Device(**{**dict.fromkeys(Device.__struct_fields__, 0), **described})


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(1, 96), st.integers(1, 10**6), st.integers(1, 5000), st.integers(1, 4096), st.integers(1, 14))
def test_no_run_is_empty_or_outgrows_the_kernels_memory(cores, m, n, k, m0):
    runs, panels = in_runs(cpu(cores), Shape(m, n, k), m0, 16)
    assert 1 <= runs <= m and panels >= 1
    assert blocks(m, runs) * k <= MAX_KEPT


def test_cores_share_the_rows_unless_there_are_few():
    assert in_runs(cpu(4), Shape(200, 640, 640), 6, 16) == (4, 40)
    assert in_runs(cpu(4), Shape(70, 640, 640), 6, 16) == (2, 20)
    assert in_runs(cpu(4), Shape(9, 640, 640), 6, 16) == (1, 10)


def test_a_fused_tile_need_not_divide_the_rows():
    tiling = default_tiling(cpu(1), Shape(35, 32, 64, is_filtered=True), "reshaped_rhs_only")
    assert (tiling.m0, tiling.n0) == (6, 16)

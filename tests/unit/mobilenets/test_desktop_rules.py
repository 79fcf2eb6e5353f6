"""The tilings and fusions that the rules choose for a desktop GPU."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.nn.kernels.knobs import tiling_space, tiling_with
from ckflow.nn.kernels.rules import default_tiling
from ckflow.nn.kernels.tiling import Shape
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.network.device_graph import fused_layers
from ckflow.opencl import Device

LIMITS = {"local_memory_bytes": 49152, "max_work_group_size": 1024, "max_work_item_sizes": (1024, 1024, 64)}
NAMES = {"type": "gpu", "vendor": "NVIDIA", "name": "H100"}
H100 = Device(
    **{**dict.fromkeys(Device.__struct_fields__, 0), **NAMES, **LIMITS, "compute_units": 132, "tensor_cores": True}
)
SIZES = st.integers(1, 20_000)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.builds(Shape, SIZES, SIZES, SIZES, st.integers(1, 3), st.sampled_from(["fp32", "mixed"]), st.booleans()),
    st.sampled_from([16_384, 32_768, 49_152]),
    st.sampled_from([64, 256, 1024]),
)
def test_a_default_tiling_fits_its_device(shape, local_memory_bytes, max_work_group_size):
    device = msgspec.structs.replace(
        H100, local_memory_bytes=local_memory_bytes, max_work_group_size=max_work_group_size
    )
    tiling = default_tiling(device, shape)
    assert tiling.items <= max_work_group_size and tiling.local_bytes() < local_memory_bytes
    tiling.check(device)


@pytest.mark.parametrize(
    ("tensor_cores", "precision", "knobs", "strategy"),
    [
        (True, "mixed", {}, "tensor"),
        (True, "fp16", {}, "tensor"),
        (True, "fp32", {}, "local"),
        (False, "mixed", {}, "local"),
        (True, "mixed", {"m0": 4}, "local"),
    ],
)
def test_tensor_is_the_default_only_for_halves_on_tensor_cores(tensor_cores, precision, knobs, strategy):
    device = msgspec.structs.replace(H100, tensor_cores=tensor_cores)
    assert tiling_with(device, Shape(512, 512, 512, precision=precision), knobs).strategy == strategy


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(1, 8), SIZES, st.integers(256, 20_000), st.sampled_from([256, 1024]))
def test_few_rows_read_b_once_and_tune_starts_there(rows, columns, terms, max_work_group_size):
    device, shape = msgspec.structs.replace(H100, max_work_group_size=max_work_group_size), Shape(rows, columns, terms)
    tiling = default_tiling(device, shape)
    tiling.check(device)
    assert tiling.is_streamed and tiling.m0 == rows
    axes = tiling_space(device, shape).axes
    assert all(value in axes[name] for name, value in vars(tiling).items())


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.builds(Shape, st.integers(1, 500), SIZES, SIZES))
def test_the_layers_give_way_to_a_tile_that_was_asked_for(shape):
    knobs = {"m0": 8, "n0": 8, "k0": 8, "lws_x": 16, "lws_y": 16}
    tiling = tiling_with(H100, shape, knobs)
    tiling.check(H100)
    assert knobs.items() <= vars(tiling).items()
    assert tiling_with(H100, shape, {**knobs, "lws_z": 8}).lws_z == 8
    assert tiling_with(H100, shape, {}) == default_tiling(H100, shape)


def test_one_image_fuses_every_depthwise_layer_and_a_large_batch_only_the_narrow_ones():
    graph = generate_graph(1, 1.0, 224)
    depthwise = {number for number, layer in enumerate(graph.layers) if layer.kind == "depthwise"}
    assert fused_layers(H100, graph, "direct", 1, "fp16") == depthwise
    channels = {graph.layers[number].output[2] for number in fused_layers(H100, graph, "direct", 64, "fp16")}
    assert 32 in channels and 512 not in channels

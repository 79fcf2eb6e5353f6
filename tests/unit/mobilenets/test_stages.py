"""Which networks a GPU runs as the stages of one launch, and with what settings."""

import functools
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.hooks import WrongResult, describe
from ckflow.nn.graph.layers import Graph, Layer
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.mobilenets.workload import pixels_to_probabilities, with_softmax
from ckflow.nn.network.problems import LayerProblems
from ckflow.nn.network.stages import runs_as_stages, stage_knobs
from ckflow.nn.runtimes.opencl_model import DeviceModel
from ckflow.opencl import Plan
from tests.unit.mobilenets.test_desktop_rules import H100

GPU = msgspec.structs.replace(
    H100,
    version="OpenCL 3.0",
    c_version="OpenCL C 1.2",
    fp16=True,
    max_buffer_bytes=1 << 34,
    global_memory_bytes=1 << 36,
)
small_graph = functools.cache(lambda version: generate_graph(version, 0.25, 32))


def network_on(device, version=1, batch=1, tuned=None):
    graph = small_graph(version)
    model = pixels_to_probabilities(graph, batch)
    return DeviceModel(Plan(device), model, with_softmax(graph), tuned or {}, "fp16", "direct", times_input=False)


@pytest.mark.parametrize("version", [1, 2])
def test_a_small_network_is_one_launch_with_few_buffers(version):
    network = network_on(GPU, version)
    (merged,) = network.merged()
    assert len(merged.arguments) == 5  # the counters, the arena, the images, the logits and the probabilities
    assert merged.source.count("STAGE(") == len(network.launches) + 1


@pytest.mark.parametrize(("other", "batch"), [({"tensor_cores": False}, 1), ({}, 2048)])
def test_other_devices_and_large_batches_keep_their_launches(other, batch):
    network = network_on(msgspec.structs.replace(GPU, **other), batch=batch)
    assert network.merged() == network.launches


@pytest.mark.parametrize(("width", "is_merged"), [(256, True), (4096, False)])
def test_large_weights_keep_their_launches_however_small_the_outputs(width, is_merged):
    weights = np.broadcast_to(np.float32(1), (1, 1, width, width))
    layers = [Layer("conv", number, (1, 1, width), (1, 1, width), weights=weights) for number in range(6)]
    assert runs_as_stages(GPU, Graph(layers, "generated"), 1, "direct", "fp16") == is_merged


@pytest.mark.parametrize(("count", "is_merged"), [(78, True), (79, False)])
def test_a_network_too_deep_to_merge_keeps_the_settings_for_separate_launches(count, is_merged):
    layers = [Layer("conv", number, (7, 7, 16), (7, 7, 16)) for number in range(count)]
    assert runs_as_stages(GPU, Graph(layers, "generated"), 1, "direct", "fp16") == is_merged


@pytest.mark.parametrize(("lws_y", "is_merged"), [(4, True), (32, False), (1, False)])
def test_a_winner_is_used_and_its_work_group_decides_whether_it_can_be_a_stage(lws_y, is_merged):
    graph = small_graph(1)
    first = LayerProblems(GPU, graph, 1, "direct", "fp16").of(graph.layers)[0]
    network = network_on(GPU, tuned={describe(first): {"lws_x": 16, "lws_y": lws_y, "lws_z": 1}})
    assert network.launches[0].work_group == (16, lws_y, 1)
    assert (len(network.merged()) == 1) == is_merged


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.integers(1, 150), st.integers(1, 3000), st.integers(1, 3000), st.sampled_from(["fp32", "fp16"]), st.booleans()
)
def test_a_stage_fits_the_device_and_fills_its_work_group(side, depth, channels, precision, is_fused):
    layer = Layer("conv", 0, (side, side, depth), (side, side, channels))
    tiling = stage_knobs(GPU, layer, 1, precision, is_fused=is_fused)
    tiling.check(GPU)
    assert tiling.items == 256
    tile = stage_knobs(GPU, Layer("depthwise", 0, layer.output, layer.output, 3), 1, precision, is_fused=False)
    assert (tile.lws_x * tile.lws_y * tile.lws_z, channels % tile.c0) == (256, 0)


@pytest.mark.parametrize("wrong", [2.1, math.nan])
def test_a_merged_launch_that_differs_in_one_logit_is_wrong(wrong):
    def saved(*logits):
        return np.array([*logits, -200], np.float16).tobytes()  # the last one is padding

    network = network_on(GPU)
    network.check_both_ways({"separate": saved(-8, 2), "merged": saved(-8, 2.002)})
    with pytest.raises(WrongResult):
        network.check_both_ways({"separate": saved(-8, 2), "merged": saved(-8, wrong)})

"""Where the rules choose `wgmma`, and with what tiles and stages."""

from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.hooks import Unsupported
from ckflow.nn.graph.layers import Layer
from ckflow.nn.kernels.hopper import wgmma_stages, wgmma_tilings
from ckflow.nn.kernels.knobs import named_strategies, tiling_space, tiling_with
from ckflow.nn.kernels.product import Epilogue, Product
from ckflow.nn.kernels.sources import blocks
from ckflow.nn.kernels.tiling import Shape, Tiling
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.network.gpu_merging import can_merge
from ckflow.nn.network.knobs import knobs_with, layer_space
from ckflow.opencl import Plan
from tests.unit.mobilenets.test_stages import GPU

HOPPER = msgspec.structs.replace(GPU, wgmma=True)
HALVES = Shape(512, 512, 512, precision="mixed")
SIZES = st.integers(1, 20_000)


@pytest.mark.parametrize(
    ("device", "shape", "knobs", "strategy"),
    [
        (HOPPER, HALVES, {}, "wgmma"),
        (HOPPER, Shape(33, 40, 24, precision="fp16"), {}, "wgmma"),
        (GPU, HALVES, {}, "tensor"),
        (HOPPER, Shape(512, 511, 512, precision="mixed"), {}, "tensor"),
        (HOPPER, Shape(512, 512, 511, precision="mixed"), {}, "tensor"),
        (HOPPER, Shape(512, 512, 512, precision="mixed", is_filtered=True), {}, "tensor"),
        (HOPPER, Shape(512, 512, 512), {}, "local"),
        (HOPPER, HALVES, {"m0": 4}, "local"),
        (HOPPER, HALVES, {"strategy": "tensor", "m0": 4}, "tensor"),
    ],
)
def test_wgmma_is_the_default_for_aligned_halves_on_hopper(device, shape, knobs, strategy):
    assert tiling_with(device, shape, knobs).strategy == strategy


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.builds(Shape, SIZES, SIZES, SIZES, st.integers(1, 3)))
def test_each_tiling_fits_and_has_a_slab_to_fetch_into(shape):
    largest = Tiling("wgmma", 2, 64, 128, lws_x=128, lws_y=2)
    for tiling in [*wgmma_tilings(HOPPER, shape), largest]:
        tiling.check(HOPPER)
        stages = wgmma_stages(HOPPER, shape, tiling)
        assert stages * tiling.slab_bytes() <= HOPPER.WGMMA_LOCAL_BYTES
        assert stages >= min(2, blocks(shape.k, tiling.k0 * tiling.split_k))


@pytest.mark.parametrize("knobs", [{"m0": 4}, {"n0": 12}, {"n0": 72}, {"k0": 32}, {"lws_x": 64}, {"lws_y": 3}])
def test_a_tile_that_the_instruction_lacks_is_refused(knobs):
    with pytest.raises(Unsupported, match="wgmma needs"):
        tiling_with(HOPPER, HALVES, {"strategy": "wgmma", **knobs}).check(HOPPER)


def test_another_gpu_refuses_wgmma():
    with pytest.raises(Unsupported, match="does not run wgmma"):
        tiling_with(GPU, HALVES, {"strategy": "wgmma"}).check(GPU)


def test_tuning_starts_from_the_default():
    space = tiling_space(HOPPER, HALVES)
    assert space.starts[0] == vars(tiling_with(HOPPER, HALVES, {})) == space.admit(space.starts[0])


def test_a_network_takes_wgmma_only_for_large_layers_and_never_merges_it():
    (layer, *_) = [one for one in generate_graph(1, 1.0, 224).layers if one.kind == "conv" and one.input[2] == 512]
    small, large = (knobs_with(HOPPER, layer, images, "direct", {}, "fp16") for images in (1, 64))
    assert (small.strategy, large.strategy) == ("tensor", "wgmma")
    plan = Plan(HOPPER)
    buffer = plan.buffer(64)
    assert not can_merge(Product(plan, HALVES, large, "mixed").multiply(buffer, buffer, buffer, Epilogue()))


@pytest.mark.parametrize("strategy", ["local", "tensor", "wgmma"])
def test_tuning_one_strategy_tries_the_tiles_of_that_strategy(strategy):
    strategies = named_strategies(SimpleNamespace(device=HOPPER, choices={"strategy": strategy}))
    layer = Layer("conv", 0, (14, 14, 512), (14, 14, 512))
    for space in (
        tiling_space(HOPPER, HALVES, strategies),
        layer_space(HOPPER, layer, 64, "direct", "mixed", strategies=strategies),
    ):
        assert {start["strategy"] for start in space.starts} == {strategy}
        assert all(value in space.axes[name] for name, value in space.starts[0].items())

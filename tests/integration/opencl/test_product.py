"""The matrix product that gemm and mobilenets share."""

import random

import numpy as np
import pytest

from ckflow.nn.kernels.product import Epilogue, Product
from ckflow.nn.kernels.tiling import Shape, Tiling
from ckflow.opencl.plan import Plan
from tests.plans import with_tensor_stand_in, with_wgmma_stand_in

STRATEGIES = ["native", "reshaped_rhs_only", "reshaped", "local", "blocked"]


def random_tiling(choose, strategy):
    if strategy == "local":
        sizes = {"n0": [4, 8], "k0": [4, 8], "m0": [1, 3, 4], "lws_z": [1, 2], "split_k": [1, 1, 3]}
    elif strategy == "tensor":
        sizes = {"m0": [2, 4], "n0": [4, 8], "k0": [16, 32], "lws_x": [32, 64], "lws_y": [1, 2], "lws_z": [1, 2]}
        return Tiling(strategy, **{name: choose(values) for name, values in sizes.items()})
    elif strategy == "blocked":
        sizes = {"n0": [1, 3, 4, 16, 32, 64], "k0": [3, 20, 64], "m0": [1, 3, 6], "row_tiles": [1, 4]}
        sizes["column_tiles"] = [1, 3]
    else:
        sizes = {"n0": [1, 2, 3, 4, 8, 16, 24], "k0": [1, 2, 3, 4, 8], "m0": [1, 2, 3, 5], "row_tiles": [1, 2]}
    sizes |= {"lws_x": [1, 2, 4], "lws_y": [1, 3], "v0": [1, 2], "h0": [1, 3]}
    sizes |= {flag: [0, 1] for flag in ("interleave_lhs", "interleave_rhs", "transpose_rhs")}
    return Tiling(strategy, **{name: choose(values) for name, values in sizes.items()}).normalised()


def add_case(plan, shape, tiling, precision, numbers, passes=1):
    stored = np.float32 if precision == "fp32" else np.float16
    sizes = [(shape.batch, shape.m, shape.k), (shape.batch, shape.k, shape.n), (shape.batch, shape.m, shape.n), shape.n]
    a, b, addend, bias = (numbers.uniform(-1, 1, size).astype(stored) for size in sizes)
    expected = np.clip(0.5 * (a.astype(float) @ b.astype(float)) + bias - 2 * addend.astype(float), -2, 3)
    product = Product(plan, shape, tiling, precision)
    left, right, output = plan.upload(a), plan.upload(b), plan.buffer(addend.nbytes)
    if product.packs_lhs:
        packed = plan.buffer(product.packed_lhs_bytes())
        plan.run([product.pack_lhs(left, packed)])
        left = packed
    if product.packs_rhs:
        right, launch = product.pack_rhs(right)
        plan.run([launch])
    launches = product.multiply(left, right, output, Epilogue(0.5, -2, plan.upload(bias), plan.upload(addend), -2, 3))
    for _ in range(passes):
        plan.poison(output)
        plan.run(launches)
    is_half = precision != "fp32"
    plan.expect(
        f"{shape} {tiling}", output, plan.data(expected.astype(np.float32)), 2e-3 if is_half else 1e-5, half=is_half
    )


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("runner", "cases"), [pytest.param("oclgrind", 24, marks=pytest.mark.system), ("device", 4)])
def test_odd_shapes_and_tilings_match_numpy(request, runner, cases, strategy):
    runner, draw = request.getfixturevalue(runner), random.Random(f"{strategy} {cases}")
    for _ in range(cases):
        plan = Plan(runner.posing_as(draw.choice(["avx512", "neon" if strategy == "blocked" else "mali"])))
        shape = Shape(*(draw.choice([1, 2, 5, 8, 13, 24, 33, 50]) for _ in "mnk"), batch=draw.choice([1, 2]))
        precision = draw.choice(["fp32", "fp32", "mixed"])
        add_case(plan, shape, random_tiling(draw.choice, strategy), precision, np.random.default_rng(0))
        assert len(runner.execute(plan).errors) == 1


@pytest.mark.system
@pytest.mark.parametrize(
    ("shape", "tiling"),
    [
        # Tiles that are moved back, a short first step, and parts of two and three steps.
        (Shape(11, 22, 37, batch=2), Tiling("local", 4, 4, 4, lws_x=4, lws_y=2, lws_z=2, split_k=2)),
        # Rows of A that are fetched in two lines, and layers' sums that take several rounds.
        (Shape(12, 16, 200), Tiling("local", 6, 4, 4, lws_x=4, lws_y=2, lws_z=16)),
        (Shape(32, 52, 24), Tiling("local", 7, 12, 4, lws_x=4, lws_y=4, lws_z=2)),
        # Parts with no step.
        (Shape(4, 8, 12), Tiling("local", 2, 4, 4, lws_x=4, lws_y=2, split_k=5)),
        (Shape(3, 8, 12), Tiling("local", 3, 4, 4, lws_x=2, split_k=5)),
        # Few rows, as the rules cut them.
        (Shape(5, 40, 300), Tiling("local", 5, 4, 4, lws_x=8, lws_z=32)),
        (Shape(1, 33, 259, batch=2), Tiling("local", 1, 4, 8, lws_x=8, lws_z=8, split_k=2)),
    ],
)
def test_local_at_the_edges_of_its_tiles_and_steps(oclgrind, shape, tiling):
    plan = Plan(oclgrind.posing_as("nvidia"))
    add_case(plan, shape, tiling, "fp32", np.random.default_rng(0))
    assert len(oclgrind.execute(plan).errors) == 1


@pytest.mark.parametrize(("runner", "cases"), [pytest.param("oclgrind", 10, marks=pytest.mark.system), ("device", 2)])
def test_tensor_matches_numpy_with_a_stand_in_for_its_instructions(request, monkeypatch, runner, cases):
    runner, draw = request.getfixturevalue(runner), random.Random(cases)
    for _ in range(cases):
        # The smaller memory holds one slab, so that nothing is fetched ahead.
        plan = Plan(with_tensor_stand_in(runner, monkeypatch, draw.choice([20_000, 32_768])))
        shape = Shape(*(draw.choice([1, 13, 24, 40, 72, 100]) for _ in "mnk"), batch=draw.choice([1, 2]))
        add_case(plan, shape, random_tiling(draw.choice, "tensor"), "mixed", np.random.default_rng(0))
        assert len(runner.execute(plan).errors) == 1


# Not under Oclgrind: OpenCL 1.2 has no fence between work-groups, so it takes the parts for a race.
@pytest.mark.parametrize(
    "tiling",
    [
        Tiling("tensor", 2, 4, 16, lws_x=32, split_k=2),
        Tiling("tensor", 2, 4, 16, lws_x=32, split_k=5),
        pytest.param(Tiling("local", 2, 4, 4, lws_x=4, lws_y=4, split_k=3), marks=pytest.mark.system),
    ],
)
def test_one_launch_adds_the_parts_of_a_split_sum_in_every_pass(device, monkeypatch, tiling):
    plan = Plan(with_tensor_stand_in(device, monkeypatch))
    add_case(plan, Shape(21, 40, 100, batch=2), tiling, "mixed", np.random.default_rng(0), passes=3)
    assert len(device.execute(plan).errors) == 1


def wgmma(rows, columns, depth=64, split_k=1):
    return Tiling("wgmma", 2, columns // 4, depth, lws_x=128, lws_y=rows // 64, split_k=split_k)


@pytest.mark.parametrize(
    ("runner", "shape", "tiling", "stages"),
    [
        ("device", Shape(70, 104, 400, batch=2), wgmma(64, 64, split_k=3), 2),
        pytest.param("device", Shape(1100, 72, 24), wgmma(64, 32), 1, marks=pytest.mark.system, id="two-bands"),
        pytest.param("device", Shape(131, 200, 650), wgmma(128, 192, 128), 4, marks=pytest.mark.system, id="wide"),
        pytest.param("oclgrind", Shape(13, 24, 264), wgmma(64, 32), 4, marks=pytest.mark.system),
        pytest.param("oclgrind", Shape(70, 21, 131), wgmma(128, 32), 2, marks=pytest.mark.system),
    ],
)
def test_wgmma_matches_numpy_with_a_stand_in_for_its_instructions(request, monkeypatch, runner, shape, tiling, stages):
    runner = request.getfixturevalue(runner)
    plan = Plan(with_wgmma_stand_in(runner, monkeypatch, stages * tiling.slab_bytes()))
    add_case(plan, shape, tiling, "mixed", np.random.default_rng(0), passes=tiling.split_k)
    assert len(runner.execute(plan).errors) == 1


@pytest.mark.system
def test_wgmma_takes_only_three_arguments_for_a_plain_product(device, monkeypatch):
    plan, numbers = Plan(with_wgmma_stand_in(device, monkeypatch, 1 << 16)), np.random.default_rng(0)
    a, b = (numbers.integers(-3, 4, size).astype(np.float16) for size in ((9, 80), (80, 40)))
    c = plan.buffer(2 * 9 * 40)
    product = Product(plan, Shape(9, 40, 80), wgmma(64, 64), "mixed")
    (launch,) = product.multiply(plan.upload(a), plan.upload(b), c, Epilogue())
    plan.run([launch])
    plan.expect("C", c, a.astype(np.float32) @ b.astype(np.float32), 0, half=True)
    assert len(launch.arguments) == 3 and len(device.execute(plan).errors) == 1

"""No wrong kernel wins `tune_kernel`: not by its own earlier output, and not by an earlier call's verdict."""

import json
import logging
from types import SimpleNamespace

import numpy as np
import pytest

import ckflow

pytestmark = [pytest.mark.usefixtures("opencl"), pytest.mark.slow]


def test_an_in_place_kernel_never_sees_its_own_output(caplog):
    # It would hang on its own output, and so fail by the timeout.
    source = "kernel void k(global volatile int *x, global int *y) { while (x[0] != 5); x[0] += y[0]; }"
    arguments = [np.full(1, 5, np.int32), np.ones(1, np.int32)]
    with caplog.at_level(logging.INFO, "ckflow"):
        result = ckflow.tune_kernel("k", source, 1, arguments, {"block_size_x": [1]}, answer=[6, None], timeout=20)
    assert result.checked and "arguments[0], so that is restored" in caplog.text and "[1]" not in caplog.text


def test_a_resumed_search_follows_what_its_functions_say_today():
    today = SimpleNamespace(limit=9, most=9, slope=-1, size=4)
    zeros = np.zeros(4, np.float32)

    def tune():
        result = ckflow.tune_kernel(
            "k", "kernel void k(global float *o) { o[get_global_id(0)] = get_local_size(1) - 1; }",
            lambda _: today.size, [zeros], {"block_size_y": range(1, 8)}, answer=[zeros], experiment="x",
            verify=lambda _, results, atol: results[0].max() <= today.limit,
            restrictions=lambda p: p["block_size_y"] <= today.most,
            metrics={"cost": lambda p: 100 + 10 * today.slope * p["block_size_y"]},
            objective="cost", objective_higher_is_better=False,
        )  # fmt: skip
        points = result.points.set_index("block_size_y").sort_index()
        return result.best["block_size_y"], list(points.index[points.status == "ok"]), points

    assert tune()[:2] == (7, [1, 2, 3, 4, 5, 6, 7])
    today.most = 6
    best, _, points = tune()
    assert best == 6 and 7 not in points.index
    kept = points.uid[2]
    today.limit = 1
    best, right, points = tune()
    assert (best, right) == (2, [1, 2]) and points.uid[2] != kept
    today.limit = 9
    assert tune()[:2] == (6, [1, 2, 3, 4, 5, 6])
    today.slope = 1
    assert list(tune()[2].cost) == [110, 120, 130, 140, 150, 160]
    today.size = 3
    with pytest.raises(ckflow.CkflowError, match="no configuration worked"):
        tune()


def test_a_reduction_may_leave_partial_sums_unused():
    source = """kernel void k(global float *sums) {
        if (!idle) sums[get_global_id(0)] = 8 / get_global_size(0);
    }"""
    result = ckflow.tune_kernel(
        "k", source, "groups", [np.zeros(8, np.float32)], {"groups": [4, 8], "idle": [0, 1]}, answer=[8],
        verify=lambda answer, results, atol: results[0].sum() == answer[0],
    )  # fmt: skip
    assert list(result.points.status == "ok") == list(result.points.idle == 0) and result.checked


@pytest.mark.parametrize("by", ["answer", "verify"])
def test_skipping_a_nan_or_writing_past_the_end_is_a_wrong_result(by):
    # 1 skips the NaN, and 2 copies what follows the input to what follows the output.
    source = """kernel void k(global float *out, global const float *in) { int i = get_global_id(0);
        int fault = get_local_size(1) - 1;
        if ((i < 3 || fault == 2) && !(fault == 1 && isnan(in[i]))) out[i] = in[i]; }"""
    given = np.array([1, np.nan, np.inf], np.float32)
    check = {"answer": [given, None], "verify": lambda _, got, atol: np.allclose(got[0], given, equal_nan=True)}
    space = {"block_size_x": [4], "block_size_y": [1, 2, 3]}
    result = ckflow.tune_kernel("k", source, 3, [np.zeros_like(given), given], space, repetitions=1, **{by: check[by]})
    points = result.points.set_index("block_size_y").sort_index()
    assert result.checked and list(points.status) == ["ok", "wrong_result", "wrong_result"]
    assert points.message[3] == "arguments[0]: the kernel wrote past its end"


def test_run_kernel_builds_for_the_language_that_is_measured():
    source = "kernel void k(global int *out) { out[0] = __OPENCL_C_VERSION__; }"
    assert ckflow.run_kernel("k", source, 1, [np.zeros(1, np.int32)], {"block_size_x": 1})[0][0] == 120


@pytest.mark.system
def test_a_winner_that_skips_zeros_through_a_pointer_is_not_called_checked(tmp_path):
    source = """kernel void k(global int *out, global const int *in, int skips) {
        int i = get_global_id(0); global int *p = out + i; if (!skips || in[i]) *p = in[i]; }"""
    right = np.array([0, 5, 0, 7], np.int32)
    result = ckflow.tune_kernel(
        "k", source, 4, [0 * right, right, lambda p: p["skip"]], {"skip": [0, 1]}, answer=[right, None, None],
        metrics={"cost": "100 - 10 * skip"}, objective="cost", objective_higher_is_better=False,
    )  # fmt: skip
    assert not result.checked and "skip=0 writes 2 more" in result.notes[-1]
    assert "2 of 4 in arguments[0]" in result.notes[0] and "unchecked" in result.winner.warnings[0]
    result.write(tmp_path / "tuned.json")
    (shipped,) = json.loads((tmp_path / "tuned.json").read_text())["winners"]
    assert shipped["notes"] == result.notes and shipped["buffers"][1]["name"] == "arguments[1]"

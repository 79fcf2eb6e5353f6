"""The rules by which `tune_kernel` judges outputs, and finds the arrays to restore."""

from functools import partial

import numpy as np
import pytest

import ckflow
from ckflow.opencl.accesses import may_read
from ckflow.tuning.kernel.arguments import read_answers
from ckflow.tuning.kernel.checks import OutputChecks
from ckflow.util.errors import InputError, WrongResult

SOURCE = "kernel void k(global T *out) { out[0] = VALUE; }"


def passes(start, written, answer, verify):
    """Whether a kernel passes that writes these values, by their flat index, and nothing else."""
    checks = OutputChecks([start], read_answers([answer], [start], has_verify=True), 0, lambda got: verify(got[0]), [])
    poisoned = checks.poisoned(SOURCE, "k")
    held = checks._wrong_values(poisoned[0]).copy()
    held[list(written)] = list(written.values())
    try:
        checks.check_on_host({0: held.tobytes()}, poisoned)
    except (WrongResult, AssertionError):
        return False
    return True


def is_ten(out):
    return out.sum() == 10


def asserts_ten(out):
    assert is_ten(out)
    return True


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32, np.uint8])
@pytest.mark.parametrize("answer", [10, None, [10, 0, 0, 0], [3, 3, 2, 2], {"total": 10}, [[1], [2, 3]]])
@pytest.mark.parametrize("verify", [is_ten, asserts_ten])
def test_spare_partial_sums_keep_their_zeros(dtype, answer, verify):
    start = np.zeros(4, dtype)
    assert passes(start, {0: 4, 1: 6}, answer, verify) and passes(start, {0: 10}, answer, verify)
    assert not passes(start, {0: 4}, answer, verify) and not passes(start, {}, answer, verify)


def test_other_reductions_may_have_spare_elements_too():
    assert passes(np.full(4, -np.inf), {0: 1, 1: 7, 2: 3}, 7, lambda out: out.max() == 7)
    assert passes(np.zeros((2, 3)), {0: 1, 1: 2, 3: 4, 4: 5}, 0, lambda out: out.sum(axis=1) == [3, 9])
    assert passes(np.zeros((3, 2)), {0: 1, 1: 2, 2: 4, 3: 5}, 0, lambda out: out.sum(axis=0) == [5, 7])


def test_what_an_output_held_before_never_stands_in_for_work():
    assert not passes(np.array([1.0, 1, 2, 3]), {0: 4}, 10, is_ten)
    assert not passes(np.zeros(4), {}, 0, lambda out: out.sum() == 0)


def test_a_check_of_each_element_never_excuses_an_unwritten_one():
    chance = np.random.default_rng(0)
    for _ in range(200):
        right = chance.integers(0, 3, 6) * chance.choice([1e-9, 1.0], 6)
        skipped = chance.integers(6)
        written = {index: value for index, value in enumerate(right) if index != skipped}
        assert not passes(np.zeros(6), written, right, lambda out, right=right: np.allclose(out, right))


def test_without_verify_a_number_answers_only_for_one_element():
    assert read_answers([np.float32(3)], [np.zeros(1, np.float32)])[0].values.tolist() == [3]
    with pytest.raises(InputError, match="has 1 elements"):
        read_answers([3], [np.zeros(4)])
    with pytest.raises(InputError, match=r"answer\[0\]"):
        read_answers([[[1], [2, 3]]], [np.zeros(4)])


@pytest.mark.parametrize(
    ("head", "options", "expected"),
    [("", ["-DVALUE=1"], False), ("", ["-DVALUE=out[0]+1"], True), ('#include "value.h"\n', [], True),
     ("#define VALUE o##ut[0]\n", [], True)],
)  # fmt: skip
def test_a_macro_may_hide_a_read(head, options, expected):
    assert may_read(head + SOURCE, options, "k", 0) == expected


def test_read_write_refuses_what_is_no_position(workspace):
    with pytest.raises(InputError, match="read_write is"):
        ckflow.tune_kernel("k", SOURCE, 1, [np.zeros(1)], {"VALUE": [1]}, read_write=["out"])


def test_slashes_in_a_string_hide_no_read():
    assert may_read('kernel void k(global int *out) { printf("//"); int x = out[0];\nout[0] = x + 1; }', [], "k", 0)


@pytest.mark.parametrize(
    "target", ["out[i].x", "((global float4 *)out)[i]", "*(out + i)", "*(global float4*)(out + (i + 1) * n)"]
)
def test_a_store_through_a_pointer_is_no_read(target):
    def reads(body):
        return may_read(f"kernel void k(global T *out) {{ {body}; }}", [], "k", 0)

    assert not reads(f"{target} = 1")
    assert reads(f"{target} += 1") and reads(f"{target} = {target} + 1") and reads(f"if ({target} == 1) return")


NESTED = np.dtype([("x", "f4", 2), ("inner", [("n", "i2"), ("z", "c8")]), ("flag", "?"), ("raw", "V3")], align=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i4", "u8", "f2", "f4", "f8", "c8", "c16", "V5", NESTED], ids=str)
def test_no_element_of_the_fill_passes_for_its_answer(dtype):
    dtype = np.dtype(dtype)
    # Random bytes, zeros, and all bits set, which is NaN or -1.
    raw = np.random.default_rng(0).integers(0, 256, (40, dtype.itemsize), np.uint8)
    raw[0], raw[1] = 0, 255
    right = (raw % 2 if dtype.kind == "b" else raw).ravel().view(dtype)
    if dtype.kind in "fc":
        right[2:6] = [np.inf, -np.inf, np.nan, 12344]
    start = np.zeros_like(right)
    checks = OutputChecks([start], read_answers([right], [start]), 1.5, None, [])
    fill = checks._wrong_values(checks.poisoned(SOURCE, "k")[0])
    for name in dtype.names or [...]:
        for at in range(len(right)):
            assert not checks._agrees(fill[name][at : at + 1], right[name][at : at + 1])


def left_alone(start, kernel, answer, verify=None, read_write=()):
    """The elements that the checks do not see `kernel` write in the final rounds. It changes its array in place."""
    answers = read_answers([answer], [start], has_verify=bool(verify))
    checks = OutputChecks([start], answers, 0, verify and (lambda got: verify(got[0])), read_write)

    def launch(values):
        kernel(held := values.copy())
        return held.tobytes()

    for _ in ("trial", "final round"):
        fills = checks.trial_fills("candidate", [])
        on_fills = {position: launch(values) for position, values in fills.items()}
        found = checks.unwritten("candidate", {0: launch(start)} if verify else {}, [], fills, on_fills)
    return np.flatnonzero(found.get(0, [])).tolist()


@pytest.mark.parametrize("dtype", ["?", "u1", "i4", "f2", "f4", "c8"])
@pytest.mark.parametrize("has_answer", [True, False])
def test_exactly_the_skipped_elements_are_found(dtype, has_answer):
    chance = np.random.default_rng(0)
    for _ in range(20):
        right = np.array([1, *chance.integers(0, 2, 7)], dtype)
        writes = (right != 0) | (chance.random(8) < 0.5)
        check = (right,) if has_answer else (None, partial(np.array_equal, right))
        found = left_alone(np.zeros(8, dtype), partial(np.copyto, src=right, where=writes), *check)
        assert found == np.flatnonzero(~writes).tolist()


def test_what_a_kernel_may_follow_or_count_from_is_never_filled():
    def jump(parents):
        parents[:] = parents[parents]

    def append(counts):
        assert counts[0] == 0
        counts[0] += 1

    assert left_alone(np.array([0, 0, 1]), jump, [0, 0, 0]) == [0, 1]
    assert left_alone(np.zeros(2, int), append, [1, 0]) == [1]
    assert left_alone(np.zeros(2, int), append, [1, 0], read_write=[0]) == []


def test_spare_partial_sums_are_not_called_skipped():
    assert left_alone(np.zeros(4), lambda out: out.put([0, 1], [4, 6]), 10, is_ten) == []


@pytest.mark.parametrize(
    ("verify", "expected"), [(lambda got: not (abs(got[0] - 1) > 0.1).any(), False), (lambda _: True, True)]
)
def test_an_idle_kernel_passes_only_if_it_passes_on_both_fills(verify, expected):
    start = np.zeros(4)
    checks = OutputChecks([start], read_answers([start + 1], [start]), 0, verify, [])
    assert checks.passes_idle_kernel(checks.poisoned(SOURCE, "k")) == expected

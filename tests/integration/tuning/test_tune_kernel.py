"""ckflow.tune_kernel, on a real OpenCL driver."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ckflow
from ckflow.measure.locked_target import open_resolver
from ckflow.opencl.accesses import is_only_written
from ckflow.opencl.selection import OPENCL, available_devices
from ckflow.schema.target import Target
from tests.support import missing, write

pytestmark = pytest.mark.usefixtures("opencl")
#: Every `fault` but 0 skips the slow part, and gets one element wrong: by 1, or by not writing an answer of 0.
FAULTY = """
kernel void twice(global T *out, global const T *in) {
    int i = get_global_id(0);
    for (volatile int wait = 0; fault == 0 && wait < 200; wait++) continue;
    if (fault != 2 || i != 0) out[i] = 2 * in[i] + (fault == 1 && i == 63);
}"""


def statuses(result, key="fault"):
    return dict(zip(result.points[key], result.points.status, strict=True))


@pytest.mark.parametrize(
    ("kind", "dtype", "step"),
    [("float", np.float32, 1), pytest.param("long", np.int64, 2**55, marks=pytest.mark.system)],
)
def test_a_wrong_candidate_never_wins(kind, dtype, step):
    values = (np.arange(64) * step).astype(dtype)
    result = ckflow.tune_kernel(
        "twice", FAULTY, 64, [np.zeros_like(values), values], {"fault": [1, 2, 0]},
        answer=[2 * values, None], compiler_options=[f"-DT={kind}"],
    )  # fmt: skip
    assert statuses(result) == {0: "ok", 1: "wrong_result", 2: "wrong_result"}
    assert result.best == {"fault": 0} and result.checked


@pytest.mark.system
def test_verify_metrics_and_resuming_on_a_board(opencl_board, workspace):
    values, calls = np.arange(64, dtype=np.float32), {"limit": 0.5}

    def tune():
        return ckflow.tune_kernel(
            "twice", lambda parameters: FAULTY.replace("T", "float"), "32 * 2", [np.zeros_like(values), values],
            {"fault": [0, 1, 2, 3]}, restrictions=lambda p: p["fault"] < 3, answer=[2 * values, None],
            verify=lambda answer, results, atol: abs(answer[0] - results[0]).max() < calls["limit"],
            metrics={"per_ms": "64 / time", "half": lambda p: p["per_ms"] / 2}, target="board", experiment="x",
        )  # fmt: skip

    first = tune()
    assert statuses(first) == {0: "ok", 1: "wrong_result", 2: "wrong_result"} and set(first.points.target) == {"board"}
    assert first.points.half[0] == pytest.approx(32 / first.points.time_ms[0])
    calls["limit"] = 2
    assert statuses(tune())[1] == "ok"


REDUCE = """
kernel void add(global float *sums, global const float4 *in, local float *shared, float4 scale, short offset) {
    float4 scaled = in[get_global_id(0)] * scale;
    shared[get_local_id(0)] = scaled.x + scaled.y + scaled.z + scaled.w + offset;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) % 4 == 0) for (int i = 0; i < 4; i++) sums[get_global_id(0) / 4] += shared[get_local_id(0) + i];
}"""
SCRIPT = """
import sys, numpy as np, ckflow
assert ckflow.tune_kernel and "pyopencl" not in sys.modules
import pyopencl as cl, pyopencl.array, pyopencl.cltypes
queue = cl.CommandQueue(ckflow.opencl_context())
values = np.random.default_rng(0).random((64, 4), np.float32) * 1000
on_device, start = cl.array.to_device(queue, values), np.ones(16, np.float32)
expected = 1 + (values.astype(float) @ [1, 2, 3, 4] + 5).reshape(16, 4).sum(axis=1)
arguments = [start, on_device, lambda p: cl.LocalMemory(4 * p["size"]), cl.cltypes.make_float4(1, 2, 3, 4), 5]
result = ckflow.tune_kernel("add", "add.cl", 64, arguments, {"size": np.array([4, 16])}, block_size_names=["size"],
                            answer=[expected, None, None, None, None])
assert list(result.points.status) == ["ok", "ok"] and result.context().devices == queue.context.devices
sums = cl.array.to_device(queue, start)
result.kernel(queue.context)(queue, sums, on_device).wait()
assert np.allclose(sums.get(), expected)
for wrong, cause in [(arguments[:4], "takes 5 arguments"), ([start.astype(float), *arguments[1:]], "holds double"),
                     ([*arguments[:2], 3, *arguments[3:]], "takes local memory"), ([*arguments[:4], 0.5], "is short")]:
    try:
        ckflow.tune_kernel("add", "add.cl", 64, wrong, {"size": [4]})
    except ckflow.CkflowError as error:
        assert cause in str(error), error
    else:
        raise AssertionError(cause)
"""


@pytest.mark.system
def test_pyopencl_gives_arguments_reads_the_signature_and_launches_the_winner(tmp_path):
    write(tmp_path / "add.cl", REDUCE)
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.system
def test_a_compile_error_has_the_users_line_and_no_answer_is_said(tmp_path):
    path = write(tmp_path / "mine.cl", "kernel void f(global int *x) {\n    int n = size;\n    x[0] = oops;\n}")
    with pytest.raises(ckflow.CkflowError, match=r"mine\.cl:3:"):
        ckflow.tune_kernel("f", path, 1, [np.zeros(1, np.int32)], {"size": [1]})
    result = ckflow.tune_kernel("f", path, 1, [np.zeros(1, np.int32)], {"size": [1], "oops": [2]})
    assert not result.checked and "unchecked" in result.points.warnings[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"tune_params": [1]}, "tune_params cannot be"),
        ({"tune_params": {"a": []}}, "no value for a"),
        ({"kernel_source": "absent.cl"}, "neither a file"),
        ({"arguments": [[1, 2]]}, "is a list"),
        ({"answer": [np.zeros(3)]}, "has 3 elements"),
        ({"restrictions": ["b > 1"]}, "unknown name 'b'"),
        ({"restrictions": ["a > 9"]}, "leave no candidate"),
        ({"problem_size": (0,)}, "problem_size must be"),
        ({"problem_size": lambda p: p["b"]}, "raised KeyError"),
        ({"atol": "small"}, "atol cannot be"),
        ({"cpu_frequency": 1}, "no option"),
        ({"lang": "CUDA"}, "OpenCL kernels"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    usual = {"kernel_name": "f", "kernel_source": "kernel void f(global int *x) {}", "problem_size": 1}
    with pytest.raises(ckflow.CkflowError, match=cause):
        ckflow.tune_kernel(**{**usual, "arguments": [np.zeros(1, np.int32)], "tune_params": {"a": [1]}, **change})


@pytest.mark.parametrize(
    ("body", "expected"),
    [("c[a[0]] = 1; /* c */", True), ("vstore4(v, 0, c + i);", True), ("c[0] += 1;", False), ("c[0] = c[1];", False),
     ("if (c[0] == 1) return;", False), ("g(c);", False), ("vstore4(vload4(0, c), 0, c);", False)],
)  # fmt: skip
def test_an_output_is_poisoned_only_if_it_is_plainly_never_read(body, expected):
    assert is_only_written(f"kernel void f(global int *c, global int *a) {{ {body} }}", "f", 0) == expected


def tune_cheaper_if_bad(body, arguments, head="", most=1, **more):
    """`bad=1` wins unless a check stops it, and nothing is timed."""
    kind = "float" if arguments[0].dtype.kind == "f" else "int"
    source = f"{head}\nkernel void k(global {kind} *o, global {kind} *a) {{ int i = get_global_id(0); {body} }}"
    aim = {"metrics": {"cost": "100 - 10 * bad"}, "objective": "cost", "objective_higher_is_better": False}
    return ckflow.tune_kernel("k", source, 8, arguments, {"bad": range(most + 1)}, **aim, **more)


def is_doubled(_answer, results, atol):
    return np.allclose(results[0], 2 * results[1], atol=atol)


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize(
    ("body", "start"),
    [("if (!bad) o[i] = 2 * a[i];", [2] * 8), ("if (!bad || i < 4) o[i] = 2 * a[i];", [0] * 4 + [2] * 4),
     ("if (!bad) o[i] += a[i];", [1] * 8)],
)  # fmt: skip
@pytest.mark.slow
def test_verify_alone_never_passes_what_an_output_held_before(body, start, dtype):
    result = tune_cheaper_if_bad(body, [np.array(start, dtype), np.ones(8, dtype)], verify=is_doubled)
    assert statuses(result, "bad") == {0: "ok", 1: "wrong_result"} and result.checked


@pytest.mark.slow
def test_verify_alone_leaves_a_border_to_an_output_in_read_write():
    arguments, body = [np.full(8, 2, np.float32), np.ones(8, np.float32)], "if (i) o[i] = 2 * a[i] + bad;"
    arguments[0][1:] = 0
    with pytest.raises(ckflow.CkflowError, match="read_write"):
        tune_cheaper_if_bad(body, arguments, verify=is_doubled)
    result = tune_cheaper_if_bad(body, arguments, verify=is_doubled, read_write=[0])
    assert result.best == {"bad": 0} and result.checked


@pytest.mark.parametrize("check", [{"verify": is_doubled}, {"answer": [np.full(8, 2.0), None], "read_write": [0]}])
@pytest.mark.slow
def test_a_check_that_an_idle_kernel_passes_is_no_check(check, caplog):
    arguments = [np.full(8, 2, np.float32), np.ones(8, np.float32)]
    result = tune_cheaper_if_bad("if (!bad) *(o + i) = 2 * a[i];", arguments, **check)
    assert not result.checked and "a kernel that does nothing passes" in caplog.text
    assert all("unchecked" in warnings for warnings in result.points.warnings)


@pytest.mark.parametrize("form", [lambda ok: [ok], lambda ok: (True, np.bool_(ok)), lambda ok: ok or None,
                                  lambda ok: np.array([True, ok])])  # fmt: skip
@pytest.mark.slow
def test_every_verdict_of_verify_must_be_true(form):
    arguments = [np.zeros(8, np.float32), np.ones(8, np.float32)]
    result = tune_cheaper_if_bad(
        "o[i] = 2 * a[i] + bad;", arguments, verify=lambda *a, atol: form(is_doubled(*a, atol))
    )
    assert statuses(result, "bad") == {0: "ok", 1: "wrong_result"} and result.checked


@pytest.mark.parametrize("verdict", [0.5, 1, "wrong", [], (False, "why"), np.ones(2), iter([False])])
@pytest.mark.slow
def test_a_verdict_that_is_no_boolean_is_refused(verdict):
    with pytest.raises(ckflow.CkflowError, match="neither True nor False"):
        tune_cheaper_if_bad("o[i] = a[i];", [np.zeros(8, np.float32)] * 2, verify=lambda *_, atol: verdict)


@pytest.mark.slow
def test_a_resumed_search_gives_advice_that_works(caplog):
    # A header that ckflow does not find is left to the compiler, and so is not checked.
    head = '#ifdef ELSEWHERE\n#include "absent.h"\n#endif\n#define K 2'

    def uids(name):
        arguments = [np.zeros(8, np.float32)] * 2
        result = tune_cheaper_if_bad("o[i] = K * a[i];", arguments, head, experiment=name, most=5)
        return set(result.points.uid)

    first = uids("x")
    assert uids("x") & first and not uids("y") & first
    assert "another experiment name" in caplog.text and "--again" not in caplog.text


@pytest.mark.system
def test_pyopencl_sees_each_of_two_releases_of_a_driver(workspace):
    system_driver = Path("/etc/OpenCL/vendors/pocl.icd")
    if not system_driver.exists():
        missing("Debian's PoCL")
    with open_resolver(workspace, Target(), lambda _: True) as resolver:
        resolver.install(resolver.packages["pocl"], {})
        resolver.detect(resolver.packages["opencl"], [str(system_driver)])
        devices = available_devices(resolver.matches(OPENCL))
    assert len({one.device.driver for one in devices}) > 1
    for one in devices:
        script = f"import ckflow; print(ckflow.opencl_context({one.number!r}).devices[0].driver_version)"
        assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == one.device.driver


@pytest.mark.parametrize("name", ["time_ms", "wall_s"])
def test_a_metric_cannot_replace_what_ckflow_measures(name):
    with pytest.raises(ckflow.CkflowError, match=f"measures '{name}' itself"):
        ckflow.tune_kernel("f", "kernel void f() {}", 1, [], {"v": [1]}, metrics={name: "v"})

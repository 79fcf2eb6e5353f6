"""Checks and arguments of every OpenCL number type, on a real device."""

import msgspec
import numpy as np
import pytest

from ckflow.opencl.plan import Plan
from ckflow.util.errors import InputError

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
SOURCE = """
kernel void bytes(global const uchar *in, global uchar *out) { out[get_global_id(0)] = in[get_global_id(0)]; }
kernel void floats(global const float *in, global float *out) { out[get_global_id(0)] = in[get_global_id(0)]; }
kernel void ints(global const int *in, global int *out) { out[get_global_id(0)] = in[get_global_id(0)]; }
kernel void scalars(global double *reals, global long *wholes, float f, double d, char c, ushort s, uint u, long l) {
    reals[0] = f, reals[1] = d, wholes[0] = c, wholes[1] = s, wholes[2] = u, wholes[3] = l;
}"""


def add_copy(plan, label, written, reference, kernel="bytes", *, skip=0, output=None, **options):
    """A case that writes an array but for its last `skip` elements, and checks it."""
    plan.case(label)
    output = output or plan.buffer(written.nbytes)
    items = (len(written) - skip) * (written.itemsize if kernel == "bytes" else 1)
    plan.run([plan.kernel(SOURCE, kernel, [plan.upload(written), output], [items], [1])])
    plan.expect("out", output, plan.data(reference), 0, **options)


def errors(device, plan):
    cases = device.execute(plan).cases
    assert all(bool(case.failure) == (case.errors["out"] > 0) for case in cases.values())
    return {label: case.errors["out"] for label, case in cases.items()}


def test_each_type_is_compared_to_its_last_bit(device):
    plan, wanted = Plan(device.device), {}
    for dtype in [*INTEGERS, np.float16, np.float32, np.float64]:
        if dtype in INTEGERS:
            right = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
            near, step = right - np.array([0, 1], dtype), 1
        else:
            right = np.array([-3, 1], dtype)
            near, step = np.array([-3, np.nextafter(dtype(1), dtype(2))], dtype), float(np.finfo(dtype).eps)
        name = dtype.__name__
        add_copy(plan, f"{name}-right", right, right, dtype=dtype)
        add_copy(plan, f"{name}-near", near, right, dtype=dtype)
        wanted |= {f"{name}-right": 0, f"{name}-near": pytest.approx(step, rel=1e-12, abs=0)}
    assert errors(device, plan) == wanted


def test_an_unwritten_element_or_nan_fails_whatever_the_reference(device):
    plan = Plan(device.device)
    for dtype in [np.uint8, np.int16, np.int32, np.uint64, np.float16, np.float32, np.float64]:
        for value in (0, -1):  # what new memory holds, and what all bits set are
            reference = np.full(2, value).astype(dtype)
            add_copy(plan, f"{dtype.__name__}{value}", reference, reference, skip=1, dtype=dtype)
    nans = np.full(2, np.nan, np.float32)
    add_copy(plan, "nan", nans, nans)
    assert min(errors(device, plan).values()) >= 128


def test_a_case_cannot_pass_on_what_the_last_one_wrote(device):
    plan, values = Plan(device.device), np.arange(2, dtype=np.int32)
    shared = plan.buffer(values.nbytes)
    add_copy(plan, "whole", values, values, "ints", output=shared)
    add_copy(plan, "part", values, values, "ints", output=shared, skip=1)
    assert errors(device, plan) == {"whole": 0, "part": 2**31}


def test_references_as_people_give_them(device):
    plan, wanted = Plan(device.device), {}
    floats, ints = np.array([1, 2.5], np.float32), np.array([-1, 7], np.int32)
    references = {
        "bytes": (floats, floats.tobytes()),
        "memoryview": (floats, memoryview(floats.tobytes())),
        "frombuffer": (floats, np.frombuffer(floats.tobytes(), np.uint8)),
        "float64": (floats, floats.astype(np.float64)),
        "complex": (floats, floats.view(np.complex64)),
        "big-endian": (floats, floats.astype(">f4")),
        "int32": (ints, ints),
        "int64": (ints, ints.astype(np.int64)),
    }
    for label, (right, reference) in references.items():
        kernel = "ints" if right is ints else "floats"
        add_copy(plan, label, right, reference, kernel)
        add_copy(plan, f"{label}-wrong", right + 2, reference, kernel)
        wanted |= {label: 0, f"{label}-wrong": 2}
    assert errors(device, plan) == wanted


def test_a_reference_that_cannot_fit_is_explained(device):
    plan = Plan(device.device)
    with pytest.raises(InputError, match="dtype=np"):
        plan.expect("out", plan.buffer(8), np.zeros(2), 0)


@pytest.mark.parametrize(
    "arguments",
    [
        [np.float32(0.5), np.float64(0.1), np.int8(-3), np.uint16(65535), np.uint32(2**32 - 1), np.int64(2**62 + 1)],
        [0.5, 0.1, -3, 65535, 2**32 - 1, 2**62 + 1],
        [np.float64(0.5), 0.1, *np.array([-3, 65535, 2**32 - 1, 2**62 + 1])],
    ],
)
def test_scalar_arguments_arrive_whole(device, arguments):
    plan = Plan(device.device)
    reals, wholes = plan.buffer(16), plan.buffer(32)
    plan.run([plan.kernel(SOURCE, "scalars", [reals, wholes, *arguments], [1], [1])])
    plan.save("reals", reals, 16)
    plan.save("wholes", wholes, 32)
    saved = device.execute(plan).saved
    assert np.frombuffer(saved["reals"], np.float64).tolist() == [0.5, 0.1]
    assert np.frombuffer(saved["wholes"], np.int64).tolist() == [-3, 65535, 2**32 - 1, 2**62 + 1]


BODY = "{ out[0] = x, out[1] = count; }"
SPELLINGS = {
    "plain": f"kernel void k(global float *out, float x, int count) {BODY}",
    "macros": """#define BOTH(type) const type x, /* whole, */ unsigned count
        #if 0
        kernel void k(global float *out, int x, float count) {}
        #else
        kernel void k(global float *out,
                      BOTH(float)) { out[0] = x, out[1] = (int)count; }
        #endif
        #undef BOTH""",
    "typedefs": f"""typedef float single; typedef single real; typedef short whole;
        kernel void k(global float *out, real x, whole count) {BODY}""",
    "enum": f"""typedef double real; enum steps {{ BACK = -3, ON = 5 }};
        kernel void k(global float *out, real x, enum steps count) {BODY}""",
}


def silent(device):
    """The device as one of OpenCL 1.1, whose driver is not asked about a kernel's parameters."""
    return msgspec.structs.replace(device.device, version="OpenCL 1.1 ")


@pytest.fixture(params=["described", "silent"])
def plan(request, device):
    return Plan(device.device if request.param == "described" else silent(device))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_number_is_converted_to_its_parameters_type_or_refused_by_name(device, plan, spelling):
    converted = {"python": [2, -3.0], "numpy": [np.int64(-7), np.float32(5)], "bool": [True, np.True_]}
    refused = {"fraction": [2, 2.5], "large": [2, 1e10], "nan": [2, np.nan]}
    for label, numbers in (converted | refused).items():
        plan.case(label)
        out = plan.buffer(8)
        plan.run([plan.kernel(SPELLINGS[spelling], "k", [out, *numbers], [1], [1])])
        plan.expect("out", out, np.array(numbers, np.float32), 0)
    cases = device.execute(plan).cases
    for label in converted:
        assert (cases[label].failure, cases[label].errors) == (None, {"out": 0})
    for label in refused:
        assert "argument 3 of the kernel k does not fit" in cases[label].failure.message
        assert cases[label].failure.message.endswith(" count")


def test_a_vector_or_struct_takes_its_own_bytes_and_nothing_else(device, plan):
    source = """typedef float2 pair; typedef struct { float a, b; } both; typedef long wide;
    kernel void k(global float *out, pair p, both s, int2 v, wide w, global int *unused) {
        out[0] = p.y, out[1] = s.b, out[2] = v.y, out[3] = w + !unused;
    }"""
    out = plan.buffer(16)
    right = [out, np.float32([1, 2]).tobytes(), np.float32([3, 4]).tobytes(), np.int32([5, 6]).tobytes(), -8, 0]
    wrong = [
        (0, 1, " out"),
        (1, 2.0, "pair p"),
        (1, bytes(16), "pair p"),
        (2, bytes(4), "both s"),
        (3, 5, "int2 v"),
        (4, bytes(4), "wide w"),
        (4, out, "wide w"),
    ]
    plan.case("right")
    plan.run([plan.kernel(source, "k", right, [1], [1])])
    plan.expect("out", out, np.float32([2, 4, 6, -7]), 0)
    for label, (position, argument, _) in enumerate(wrong):
        plan.case(str(label))
        plan.kernel(source, "k", [*right[:position], argument, *right[position + 1 :]], [1], [1])
    cases = device.execute(plan).cases
    assert (cases["right"].failure, cases["right"].errors) == (None, {"out": 0})
    for label, (_, _, parameter) in enumerate(wrong):
        assert cases[str(label)].failure.message.endswith(parameter)


def test_a_number_is_refused_where_nothing_tells_its_type(device):
    source = "#define KERNEL(name) kernel void name\nKERNEL(k)(global float *out, float x) { *out = x; }"
    plan = Plan(silent(device))
    for label, argument in {"number": 2, "bytes": np.float32(2).tobytes()}.items():
        plan.case(label)
        out = plan.buffer(4)
        plan.run([plan.kernel(source, "k", [out, argument], [1], [1])])
        plan.expect("out", out, np.float32([2]), 0)
    cases = device.execute(plan).cases
    assert "neither the driver nor the source tells" in cases["number"].failure.message
    assert (cases["bytes"].failure, cases["bytes"].errors) == (None, {"out": 0})

import csv
import subprocess

import msgspec
import numpy as np
import pytest

from ckflow.nn.kernels.operands import operands_for
from ckflow.nn.kernels.product import Epilogue, Product
from ckflow.nn.kernels.rules import default_tiling
from ckflow.nn.kernels.tiling import Shape
from ckflow.opencl.plan import Plan
from tests.support import median, shared, tool, write

STRATEGIES = ["native", "reshaped_rhs_only", "reshaped", "local"]


def test_the_alexnet_experiment_has_cks_shapes_and_columns_and_runs_over_ssh(ckflow, opencl_board):
    with shared("gemm-mali-t628.csv").open() as file:
        shapes = ["{M}x{N}x{K}".format(**row) for row in csv.DictReader(file)]
    table = ckflow("run gemm-alexnet.yaml -t board --repetitions 1 --warmup 0 --format markdown").out
    assert (
        "| platform | device | clock | gflops (GFLOP/s) | gflops_spread | gflops_runs | shape | precision | lws |"
        in table
    )
    points = ckflow("show experiment points --format json").json
    assert [point["choices"]["shape"] for point in points] == shapes
    operations = 2 * 64 * 360 * 3024
    assert median(points[0], "gflops") == pytest.approx(operations / median(points[0], "time_ms") / 1e6, rel=0.05)


def test_scaling_batches_and_half_storage_are_checked(points, opencl):
    measured = points(
        "gemm -s shape=13x21x35x3 -s precision=fp32,mixed -s alpha=-1.5 -s beta=0.25 -s strategy=native,reshaped"
    )
    assert len(measured) == 4


@pytest.mark.parametrize("precision", ["fp32", "mixed"])
def test_the_tolerance_is_far_below_one_missing_term(precision):
    operands = operands_for(Shape(16, 16, 3456), precision, 1.0, 0.0)
    lost = np.abs(operands.a[0, :, -1:].astype(float) @ operands.b[0, -1:, :].astype(float)).max()
    assert operands.tolerance < lost / 8


def test_the_work_group_is_the_one_asked_for_or_unsupported(points, opencl):
    good, huge = points("gemm -s shape=9x9x9 -s strategy=native -s lws_x=3,65536 -s lws_y=5", code=1)
    assert (good["details"]["lws"], huge["status"]) == ("3x5", "unsupported")
    (ignored,) = points("gemm -s shape=9x9x9 -s strategy=native -s h0=4", code=1)
    assert "has no h0" in ignored["message"]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_fp16_is_unsupported_without_the_extension_and_its_kernels_compile(points, device, strategy, tmp_path):
    device.machine.give_back()
    if not device.device.fp16:
        assert points(f"gemm -s precision=fp16 -s strategy={strategy}", code=1)[0]["status"] == "unsupported"
    built, mali = [], msgspec.structs.replace(device.posing_as("mali"), fp16=True)
    plan, shape = Plan(mali), Shape(9, 10, 11)
    plan.kernel = lambda source, *given, **_: built.append((source, given[-1]))
    product, buffer = Product(plan, shape, default_tiling(mali, shape, strategy), "fp16"), plan.buffer(4)
    product.pack_rhs(buffer) if product.packs_rhs else None
    product.multiply(buffer, buffer, buffer, Epilogue(2, 3, addend=buffer))
    assert built
    for source, defines in built:
        flags = ["-cl-std=CL1.2", "--target=spir64", "-fsyntax-only", *(f"-D{k}={v}" for k, v in defines.items())]
        subprocess.run([tool("clang"), *flags, write(tmp_path / "k.cl", source)], check=True)


@pytest.mark.parametrize(
    "shapes",
    [
        b"100,100,30,1\n7,8,9,2\n",
        b"\xef\xbb\xbfM,N,K,B\r\n# a comment\r\n\r\n100, 100, 30, 1\r\n7,8,9,2",
        b"My shapes\nb;k;n;m;note\n1;30;100;100;first\n2;9;8;7\n;;;\n",
    ],
)
def test_the_compute_librarys_files_are_read_as_they_are(ckflow, tmp_path, shapes):
    (tmp_path / "shapes.csv").write_bytes(shapes)
    write(tmp_path / "configs.csv", "4,4,16,2,1,0,0\n2,8,2,1,0,1,1\n")
    configs = ckflow("run gemm --cases shapes.csv --cases configs.csv --dry-run --format json").json
    assert [(one["shape"], one["k0"], one["h0"], one["strategy"]) for one in configs] == [
        (shape, k0, h0, "reshaped_rhs_only") for shape in ("100x100x30x1", "7x8x9x2") for k0, h0 in ((16, 2), (2, 1))
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3,4\n1,2,3\n", "line 2: expected 4 values"),
        ("64,360,3024\n", "read as m0,n0,k0"),
        ("M,N\n1,2\n", "only some of the columns"),
        ("1,2\n", "cannot tell what the columns"),
        ("M,N,K\n", "no rows"),
    ],
)
def test_a_file_of_cases_that_cannot_be_read_is_explained(ckflow, tmp_path, text, message):
    assert message in ckflow("run gemm --cases", write(tmp_path / "cases.csv", text), code=2).err


def test_a_spreadsheets_error_is_no_comment_and_its_exponents_are_numbers(ckflow, tmp_path):
    (tmp_path / "s.csv").write_text("M,N,K\n# a comment\n1.00E+02,8,8.0\n")
    assert [row["shape"] for row in ckflow("run gemm --cases s.csv --dry-run --format json").json] == ["100x8x8"]
    (tmp_path / "s.csv").write_text("M,N,K\n#DIV/0!,8,8\n8,8,8\n")
    assert "line 2" in ckflow("run gemm --cases s.csv --dry-run", code=2).err

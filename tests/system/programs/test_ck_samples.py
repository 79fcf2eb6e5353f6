"""Programs of CK's public repositories, as they are."""

import subprocess
import tarfile

import pytest

from tests.support import median, shared

SMALL = "-s NI=64 -s NJ=64 -s NK=64"


@pytest.fixture
def programs(ckflow, tmp_path):
    with tarfile.open(shared("../samples/ck-programs.tar.xz")) as archive:
        archive.extractall(tmp_path / "CK")
    ckflow("detect ck --path", tmp_path / "CK")
    return tmp_path / "CK" / "ctuning-programs" / "program"


@pytest.mark.parametrize(
    "line",
    [
        "cbench-automotive-bitcount -s dataset_number=100000",
        "cbench-network-dijkstra",
        "milepost-codelet-mibench-automotive-basicmath-cubic-codelet-3-1",
        f"polybench-cpu-gemm {SMALL}",
        f"polybench-opencl-gemm {SMALL}",
        "shared-matmul-c2 -s CT_MATRIX_DIMENSION=64",
        "shared-matmul-cpp -s CT_MATRIX_DIMENSION=64",
    ],
)
def test_a_sample_runs(programs, points, line):
    (point,) = points(f"program:{line} -s flags=-O2 --yes")
    assert 0 < median(point, "execution_time") <= median(point, "wall_s")


def test_susan_writes_what_a_plain_gcc_build_writes(programs, points, ckflow, tmp_path):
    folder = programs / "cbench-automotive-susan"
    found = points("--yes -s cmd=all -s dataset=all -s flags=-O2,-O3 --output outputs/tmp-output.tmp", folder)
    assert len(found) == 12
    subprocess.run(["gcc", "-w", folder / "susan.c", "-lm", "-o", "susan"], check=True)
    for point in found[::4]:
        image = tmp_path / "CK/ctuning-datasets-min/dataset" / point["choices"]["dataset"] / "data.pgm"
        repeats = {"CT_REPEAT_MAIN": point["details"]["repeats"]}  # each repeat draws on the last one's image
        subprocess.run(["./susan", image, "expected", f"-{point['choices']['cmd'][0]}"], check=True, env=repeats)
        ckflow(f"show outputs {point['uid']} -o {point['uid']}")
        assert (tmp_path / point["uid"] / "outputs/tmp-output.tmp").read_bytes() == (tmp_path / "expected").read_bytes()


def test_2mm_crashes_by_itself_and_cuda_is_refused(programs, points, ckflow):
    (point,) = points("polybench-cpu-2mm --yes", code=1)
    assert point["status"] == "crashed" and "signal 11" in point["message"]
    assert "CUDA" in ckflow("run polybench-cuda-gemm", code=2).err


@pytest.mark.timeout(900)
def test_a_sample_runs_on_the_emulated_board(programs, points, arm_board):
    (point,) = points("cbench-automotive-susan -t board -s flags=-O2 --yes")
    assert median(point, "run_time_state.image_size_x") == 600
    assert point["deps"]["compiler"]["triple"].startswith("aarch64") and "unchecked" not in str(point.get("warnings"))

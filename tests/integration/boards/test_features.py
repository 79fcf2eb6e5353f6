import pytest

from ckflow.opencl.families import UNKNOWN, gpu_family
from tests.helpers.trees import made_up_board, put


def features(ckflow, root):
    return ckflow("show platform --format json --sysroot", root).json


@pytest.mark.parametrize(
    ("block", "core", "abi"),
    [
        ("hart\t: 1\nisa\t: rv64imafdc\nmmu\t: sv39\nuarch\t: sifive,u74-mc", "sifive,u74-mc", "riscv64"),
        ("vendor_id\t: GenuineIntel\nmodel name\t: Intel(R)  Xeon(R)\nflags\t: fpu lm", "Intel(R) Xeon(R)", "x86_64"),
        ("CPU implementer : 0x99\nCPU part : 0xd40\nFeatures : fp", "unknown (0x99 0xd40)", "aarch64"),
    ],
)
def test_other_forms_of_cpuinfo(ckflow, tmp_path, block, core, abi):
    found = features(
        ckflow, put(tmp_path, {"/proc/cpuinfo": "".join(f"processor\t: {n}\n{block}\n\n" for n in (0, 1))})
    )
    assert [(cluster["cpus"], cluster["core"]) for cluster in found["cpu"]["clusters"]] == [([0, 1], core)]
    assert found["os"]["abi"] == abi


def test_other_vendors_and_safe_defaults():
    names = {
        "NVIDIA H100": "NVIDIA",
        "gfx1100": "AMD",
        "Intel(R) Arc(TM) A770": "Intel",
        "PowerVR Rogue GE8320": "PowerVR",
    }
    assert {name: gpu_family(name).architecture for name in names} == names
    assert UNKNOWN.work_group[0] * UNKNOWN.work_group[1] <= 32


def test_a_board_gives_its_model_clusters_and_clocks(ckflow, tmp_path):
    found = features(ckflow, made_up_board(tmp_path / "root"))
    clusters = [(cluster["cpus"], cluster["core"], cluster["max_mhz"]) for cluster in found["cpu"]["clusters"]]
    assert clusters == [([0, 1, 2, 3], "Cortex-A55", 1800), ([4, 5], "Cortex-A76", 2400), ([6, 7], "Cortex-A76", 2400)]
    assert (found["platform"]["model"], found["os"]["abi"]) == ("Test Board", "aarch64")
    assert found["gpu"]["frequencies_mhz"] == [300, 600, 1000]

"""Features read from the dumps of real boards."""

import csv

import pytest

from ckflow.board.clusters import cpu_list
from ckflow.opencl.families import gpu_family
from tests.helpers.trees import make_tree, put
from tests.integration.boards.test_features import features
from tests.support import shared

CLUSTERS = {
    "odroid-xu4": "0-3 A7; 4-7 A15",
    "rk3399": "0-3 A53; 4-5 A72",
    "rk3588": "0-3 A55; 4-5 A76; 6-7 A76",
    "raspberry-pi-zero": "0 ARM1176",
    "raspberry-pi-3": "0-3 A53",
    "raspberry-pi-4": "0-3 A72",
    "raspberry-pi-5": "0-3 A76",
    "jetson-nano": "0-3 A57",
    "jetson-tx2": "0,3,4,5 A57; 1-2 Denver-2",
    "jetson-tx2-two-cores-offline": "0,3,4,5 A57",
    "jetson-agx-orin": "0-11 A78AE",
    "graviton2": "0-15 Neoverse-N1",
    "graviton3": "0 Neoverse-V1",
    "nexus10": "0-1 A15",
    "nexus5x": "0-3 A53; 4-5 A57",
    "galaxy-s7-global": "0-3 A53; 4-7 Exynos M1",
    "galaxy-s9-us": "0-3 Kryo-3XX-Silver; 4-7 Kryo-3XX-Gold",
    "huawei-mate-9": "0-3 A53; 4-7 A73",
    "huawei-mate-20": "0-3 A55; 4-5 A76; 6-7 A76",
    "meizu-pro-7-plus": "0-3 A35; 4-7 A53; 8-9 A73",
    "pixel-8": "0-3 A510; 4-7 A715; 8 X3",
}


OFFLINE = {"nexus5x": [4, 5], "galaxy-s7-global": [6, 7], "meizu-pro-7-plus": [5, 6, 7, 9]}


def test_no_dump_is_left_out():
    assert {path.parent.name for path in shared("boards").glob("*/cpuinfo.txt")} == CLUSTERS.keys()


@pytest.mark.parametrize("board", CLUSTERS)
def test_every_dump_gives_its_clusters(ckflow, tmp_path, board):
    expected = [(cpu_list(part.split()[0]), part.split(maxsplit=1)[1]) for part in CLUSTERS[board].split("; ")]
    for cpuinfo in shared(f"boards/{board}").glob("cpuinfo*.txt"):
        found = features(ckflow, make_tree(tmp_path / cpuinfo.stem, board, cpuinfo.name))
        clusters = found["cpu"]["clusters"]
        assert [(cluster["cpus"], cluster["core"].removeprefix("Cortex-")) for cluster in clusters] == expected
        assert [cpu for cluster in clusters for cpu in cluster.get("offline", [])] == OFFLINE.get(board, [])
        assert "0000000000000000" not in str(found), "a serial number"


def test_models_clocks_and_systems(ckflow, tmp_path):
    phone = features(ckflow, make_tree(tmp_path / "phone", "galaxy-s9-us"))
    assert phone["os"]["name"].startswith("Android 8") and phone["os"]["abi"] == "aarch64"
    assert (phone["gpu"]["model"], phone["gpu"]["frequencies_mhz"][-1]) == ("Adreno630v2", 710)
    assert (phone["cpu"]["clusters"][0]["max_mhz"], phone["cpu"]["clusters"][0]["governor"]) == (1766.4, "schedutil")
    assert features(ckflow, make_tree(tmp_path / "pi", "raspberry-pi-4"))["platform"]["model"].startswith(
        "Raspberry Pi 4"
    )
    rock = put(make_tree(tmp_path / "rock", "rk3588"), {"/proc/device-tree/model": "Radxa ROCK 5B\0"})
    assert features(ckflow, rock)["platform"]["model"] == "Radxa ROCK 5B"
    assert features(ckflow, rock)["gpu"]["frequencies_mhz"] == list(range(300, 1001, 100))
    assert "Cortex-A76" in ckflow("show platform --sysroot", rock).out


def test_every_gpu_name_gives_its_architecture():
    for row in csv.DictReader(shared("gpu-names.csv").read_text().splitlines()):
        name, expected = row["device_name"], row["architecture"].removesuffix(" (no OpenCL)")
        if expected == "not Mali":
            expected = "Adreno" if "Adreno" in name else "VideoCore"
        assert gpu_family(name).architecture == expected, name

"""Clocks and sensors on a fake sysfs that rounds, shows effective limits and forbids, as the kernel does."""

import json
import os
import subprocess
import sys

import pytest

from ckflow.board.clocks import cpu_clocks
from ckflow.board.snapshot import take_snapshot
from ckflow.measure import conditions
from ckflow.measure.locked_target import lock_target
from ckflow.schema.target import Target, save_target
from ckflow.transport.local import LocalTransport
from tests.helpers.kernel import Kernel
from tests.helpers.trees import made_up_board, make_tree, put
from tests.support import median, missing, shared, tool

POLICY = "sys/devices/system/cpu/cpufreq/policy4"
FLOOR, CEILING = f"{POLICY}/scaling_min_freq", f"{POLICY}/scaling_max_freq"
GPU = "sys/class/devfreq/fb000000.gpu"


@pytest.fixture
def boot(workspace, tmp_path):
    def make(files=None):
        kernel = Kernel(put(made_up_board(tmp_path / "root"), files or {})).boot()
        target = Target("board", sysroot=str(kernel.root), lock=str(tmp_path / "lock"), as_root=kernel.as_root)
        save_target(workspace, target)
        return kernel

    return make


@pytest.mark.parametrize(
    ("own", "imposed"),
    [
        ({}, {CEILING: 1200000}),
        ({}, {FLOOR: 600000}),
        ({FLOOR: 600000, CEILING: 1200000}, {}),
        ({CEILING: 1200000}, {CEILING: 1800000}),
    ],
)
def test_the_users_limits_are_put_back_and_the_kernels_are_not(points, boot, own, imposed):
    kernel = boot({f"/{limit}": rate for limit, rate in own.items()})
    before = kernel.requests()
    for limit, rate in imposed.items():
        kernel.impose(limit, rate)
    (point,) = points("-t board --cpu-freq 600 --command true")
    assert "throttled" not in point["conditions"]
    assert kernel.requests() == before


def test_a_rate_above_a_cap_is_refused_and_leaves_no_cap_behind(ckflow, boot):
    kernel = boot()
    before = kernel.requests()
    kernel.impose(CEILING, 1200000)
    said = ckflow("run -t board --cpu-freq max --command true", code=1).err
    assert "scaling_max_freq reads 1200000" in said and "Let the board cool" in said and "--as-root" not in said
    assert kernel.requests() == before


def test_devfreq_rates_need_not_be_whole_khz(points, boot):
    amlogic = {"available_frequencies": "124999998 666666656 799999987", "min_freq": 124999998, "max_freq": 799999987}
    kernel = boot({f"/{GPU}/{name}": value for name, value in amlogic.items()} | {f"/{GPU}/cur_freq": 799999987})
    before = kernel.requests()
    found = points("-t board --gpu-freq 666.7,max --command true")
    assert [point["conditions"]["clocks_mhz"]["gpu"]["set"] for point in found] == [666.7, 800]
    assert not [point for point in found if "throttled" in point["conditions"]]
    assert kernel.requests() == before


def test_a_point_under_a_cap_warns_and_is_not_measured_again(points, boot):
    kernel = boot()
    kernel.impose(CEILING, 1800000)
    (hot,) = points("-t board --experiment heat --command true")
    assert "cpu4 was capped at 1800 MHz" in " ".join(hot["warnings"])
    kernel.impose(CEILING, None)
    (cold,) = points("-t board --experiment heat --command true")
    assert cold["uid"] == hot["uid"]


def test_zones_that_hold_no_temperature_are_ignored(ckflow, points, boot, monkeypatch):
    monkeypatch.setattr(conditions, "COOLING_LIMIT_S", 1)
    files = {}
    for number, zone in enumerate({"lmh-dcvs-00": 75000, "pm8150b-vbat-lvl0": 3986, "cpu-1-0-usr": 31900}.items()):
        files[f"/sys/class/thermal/thermal_zone{number}/type"] = zone[0]
        files[f"/sys/class/thermal/thermal_zone{number}/temp"] = zone[1]
    boot(files)
    (point,) = points("-t board --cool-to 50 --command true")
    assert list(point["conditions"]["temperatures_c"]) == ["cpu-1-0-usr"]
    assert "32 C (cpu-1-0-usr)" in ckflow("run -t board --cool-to 20 --command false", code=1).err


@pytest.mark.parametrize(
    ("files", "highest"),
    [({}, [2400000, 2500000, 2600000]), ({"boost": 0}, [2400000]), ({"scaling_driver": "acpi-cpufreq"}, [2400000])],
)
def test_boost_rates_are_offered_where_they_can_be_set(tmp_path, files, highest):
    files = {"cpuinfo_max_freq": 2600000, "scaling_boost_frequencies": "2500000 2600000", **files}
    root = put(made_up_board(tmp_path), {f"/{POLICY}/{name}": value for name, value in files.items()})
    assert cpu_clocks(take_snapshot(LocalTransport(), str(root)))[1].rates[4:] == highest


@pytest.mark.system
def test_max_is_the_real_maximum_and_uncapped_identities_hold_the_limit_as_read(workspace, tmp_path):
    for dump in shared("boards").glob("*/sysfs.json"):
        name = dump.parent.name
        target = Target("board", sysroot=str(make_tree(tmp_path / name, name)), lock=str(tmp_path / "lock"))
        with lock_target(workspace, target) as locked:
            clusters = locked.features["cpu"]["clusters"]
            limits = [one.get("limit_mhz") for one in clusters]
            if name == "meizu-pro-7-plus":  # it was dumped under a cap
                assert limits[2] == 2452
                limits[2] = 2600
            assert [key[4] for key in locked.platform_key()[2]] == limits, name
            for clock in cpu_clocks(locked.snapshot):
                (cluster,) = [one for one in clusters if clock.cpus[0] in one["cpus"]]
                assert clock.rate_for("max") / 1000 == cluster["max_mhz"], name


@pytest.mark.system
def test_adrenos_thermal_cap_is_flagged(points, workspace, tmp_path):
    root = put(make_tree(tmp_path / "root", "galaxy-s9-us"), {"/sys/class/kgsl/kgsl-3d0/thermal_pwrlevel": 2})
    save_target(workspace, Target("board", sysroot=str(root), lock=str(tmp_path / "lock")))
    (point,) = points("-t board --command true")
    assert "throttled: gpu was capped at 596 MHz." in " ".join(point["warnings"])


@pytest.mark.system
def test_files_that_only_root_may_read(workspace, boot, tmp_path):
    """The files have mode 0. ckflow obeys modes, and `as_root` is root of a user namespace, which need not."""
    obey_modes = [tool("setpriv"), "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    become_root = (str(tool("unshare")), "--map-root-user")
    if subprocess.run([*obey_modes, *become_root, "true"], check=False).returncode:
        missing("user namespaces")
    rapl, zone = "sys/class/powercap/intel-rapl:0", "sys/class/thermal/thermal_zone0/temp"
    kernel = boot({f"/{rapl}/name": "package-0", f"/{rapl}/energy_uj": 1000000, f"/{zone}": 40000})
    before = kernel.requests()
    for path in (CEILING, zone, f"{rapl}/energy_uj"):
        (kernel.root / path).chmod(0)

    def run(as_root, *words):
        save_target(workspace, Target("board", sysroot=str(kernel.root), lock=f"{tmp_path}/lock", as_root=as_root))
        line = ["-m", "ckflow", "run", "-t", "board", "--repetitions", "2", "--warmup", "0", "--format", "json"]
        return subprocess.run([*obey_modes, sys.executable, *line, *words], capture_output=True, text=True, check=False)

    refused = run((), "--cpu-freq", "max", "--command", "true")
    assert "energy is left out" in refused.stderr and "scaling_max_freq cannot be read" in refused.stderr

    counter = f"root/{rapl}/energy_uj"
    spend = f"{' '.join(become_root)} sh -c 'echo $(($(cat {counter}) + 3000000)) > {counter}'"
    words = ["--cpu-freq", "max", "--cool-to", "50", "--command", f"! cat {counter} && {spend}"]
    done = run((*become_root, *kernel.as_root), *words)
    assert done.returncode == 0 and "energy is left out" not in done.stderr, done.stderr
    (point,) = json.loads(done.stdout)
    assert median(point, "energy_j") == pytest.approx(3)
    assert point["conditions"]["temperatures_c"]["thermal_zone0"]["highest"] == 40
    assert point["conditions"]["clocks_mhz"]["cpu4"]["set"] == 2400
    assert kernel.requests() == before

"""Clocks and sensors, on boards' trees. This machine's own sysfs is never written."""

import os
import threading
from pathlib import Path

import pytest

import ckflow as api
from ckflow.board.clocks import cpu_clocks
from ckflow.board.snapshot import take_snapshot
from ckflow.schema.target import Target, save_target
from ckflow.transport.local import LocalTransport
from tests.helpers.trees import contents, made_up_board, make_tree, put
from tests.support import median, start, wait_until

POLICY = "sys/devices/system/cpu/cpufreq/policy"
GPU = "sys/class/devfreq/fb000000.gpu"
ZONE = "/sys/class/thermal/thermal_zone0"


@pytest.fixture
def board(workspace, tmp_path):
    def make(dump=None, files=None):
        root = make_tree(tmp_path / "root", dump) if dump else made_up_board(tmp_path / "root")
        put(root, files or {})
        save_target(workspace, Target("board", sysroot=str(root), lock=str(tmp_path / "lock")))
        return root

    return make


def during(points, root, settings):
    """The tree as each point's program saw it."""
    found = points(f"-t board {settings} --command 'cp -R root seen-$(ls -d seen-* 2>/dev/null | wc -l)'")
    return found, [contents(path) for path in sorted(root.parent.glob("seen-*"))]


def test_clocks_change_only_when_asked(points, board):
    root = board()
    before = contents(root)
    (point,), (seen,) = during(points, root, "")
    assert seen == before
    assert point["conditions"]["clocks_mhz"]["gpu"] == {"before": 300, "after": 300, "lowest": 300}
    assert not [name for name in point["characteristics"] if "energy" in name]


@pytest.mark.parametrize("dump", [None, pytest.param("rk3588", marks=pytest.mark.system)])
def test_swept_clocks_are_pinned_recorded_and_restored(points, board, dump):
    root = board(dump)
    before = contents(root)
    found, seen = during(points, root, "--cpu-freq MAX,1200 --gpu-freq 600")
    limits = [[tree[f"{POLICY}{n}/scaling_{end}_freq"] for n in (0, 6) for end in ("min", "max")] for tree in seen]
    assert limits == [["1800000", "1800000", "2400000", "2400000"], ["1200000"] * 4]
    assert {seen[1][f"{GPU}/{end}_freq"] for end in ("min", "max")} == {"600000000"}
    assert all(tree[path] == before[path] for tree in seen for path in before if "dmc" in path or "npu" in path)
    assert [point["conditions"]["clocks_mhz"]["cpu4"]["set"] for point in found] == [2400, 1200]
    assert found[0]["choices"] == {"cpu_freq": "max", "gpu_freq": 600}
    assert contents(root) == before


@pytest.mark.system
def test_adreno_is_pinned_by_power_level(points, board):
    root = board("galaxy-s9-us", {"/sys/class/kgsl/kgsl-3d0/force_clk_on": 0})
    before = contents(root)
    _, (seen,) = during(points, root, "--gpu-freq 596")
    assert [seen[f"sys/class/kgsl/kgsl-3d0/{name}"] for name in ("min_pwrlevel", "max_pwrlevel", "force_clk_on")] == [
        "2",
        "2",
        "1",
    ]
    assert contents(root) == before


def test_no_order_of_writes_puts_the_floor_above_the_ceiling(board):
    clock = cpu_clocks(take_snapshot(LocalTransport(), str(board())))[0]
    for old in clock.rates:
        for new in clock.rates:
            state = {clock.floor_path: old, clock.ceiling_path: old}
            for path, value in clock.limits(new, new):
                state[path] = value
                assert state[clock.floor_path] <= state[clock.ceiling_path]
            assert set(state.values()) == {new}


@pytest.mark.slow
def test_a_clock_that_cannot_be_set_is_refused_with_the_reason(ckflow, board, workspace):
    root = board()
    before = contents(root)
    assert "It offers: 408, 600" in ckflow("run sum -t board --cpu-freq 2400", code=2).err
    assert "no online cluster" in ckflow("run sum -t board --cluster A53", code=2).err
    save_target(workspace, Target("deaf", sysroot=str(root), lock=f"{root}.lock", as_root=("true",)))
    assert "after 1800000 was written" in ckflow("run sum -t deaf --cpu-freq max", code=1).err
    save_target(
        workspace,
        Target("user", sysroot=str(root), lock=f"{root}.lock", as_root=("sh", "-c", "echo denied >&2; false")),
    )
    assert "clock of user: denied" in ckflow("run sum -t user --cpu-freq max", code=1).err
    assert contents(root) == before
    assert not list(workspace.root.glob("experiments/*/*.json"))


@pytest.mark.parametrize("contact", ["show platform -t board", "run -t board --command true --repetitions 1"])
def test_clocks_are_restored_at_the_next_contact_after_sigkill(ckflow, sshd, workspace, tmp_path, contact):
    root = make_tree(tmp_path / "root", "rk3399")
    before = contents(root)
    sshd.add(workspace, sysroot=str(root))
    process = start("run", "-t", "board", "--cpu-freq", "max", "--command", f"mkdir {tmp_path}/began; sleep 999")
    wait_until((tmp_path / "began").exists)
    ckflow("show platform -t board")
    assert contents(root) != before, "a live run's clocks are left alone"
    process.kill()
    process.communicate()
    assert "restoring the clocks" in ckflow(contact).err
    assert contents(root) == before


def test_a_cluster_pins_the_process_and_its_own_clock(points, board, tmp_path):
    cpu = min(os.sched_getaffinity(0))
    root = board(files={f"/{POLICY}0/related_cpus": cpu, "/sys/devices/system/cpu/online": f"{cpu},4-7"})
    (point,) = points(
        "-t board --cluster little --cpu-freq 408 --command 'grep Cpus_allowed_list /proc/self/status > cpus'"
    )
    assert (tmp_path / "cpus").read_text().split()[-1] == str(cpu)
    assert [name for name, clock in point["conditions"]["clocks_mhz"].items() if "set" in clock] == [f"cpu{cpu}"]
    assert root.exists()


@pytest.mark.parametrize(
    ("event", "warning"),
    [
        (":", None),
        (
            f"echo 200000000 > root/{GPU}/cur_freq; sleep 0.6; echo 300000000 > root/{GPU}/cur_freq",
            "gpu fell to 200 MHz",
        ),
        (f"echo 1200000 > root/{POLICY}4/scaling_max_freq", "cpu4 was capped at 1200 MHz"),
        ("echo 2 > root/sys/class/thermal/cooling_device0/cur_state", "cpufreq-cpu4 was cooling"),
    ],
)
def test_throttling_is_flagged(ckflow, points, board, event, warning):
    cooling = {
        "/sys/class/thermal/cooling_device0/type": "cpufreq-cpu4",
        "/sys/class/thermal/cooling_device0/cur_state": 0,
    }
    board(files={f"{ZONE}/type": "soc-thermal", f"{ZONE}/temp": 45000, **cooling})
    (point,) = points("-t board --gpu-freq min --command", f"{event}; echo 81500 > root{ZONE}/temp")
    assert point["conditions"]["temperatures_c"] == {"soc-thermal": {"before": 45, "after": 81.5, "highest": 81.5}}
    assert point["conditions"].get("throttled", False) == bool(warning)
    assert not warning or warning in " ".join(ckflow("show experiment points").out.split())


def test_each_run_has_its_own_time_and_temperature(points, board):
    board(files={f"{ZONE}/temp": 40000, "/sys/class/thermal/thermal_zone1/temp": 42500})
    zone = f"root{ZONE}/temp"
    command = f"date +%s.%N >> starts; read t < {zone}; echo $((t + 1000)) > {zone}; sleep 0.05"
    (point,) = points("-t board --warmup 1 --repetitions 3 -e hot --command", command)
    runs = api.load("hot", what="runs")
    assert list(runs.temperature_c) == [42.5, 43, 44]  # the warm-up run took the first zone to 41
    seen = [float(line) for line in Path("starts").read_text().split()[1:4]]
    assert [moment.timestamp() for moment in runs.started] == pytest.approx(seen, abs=1)
    assert runs.elapsed_s[0] == 0 and all(runs.elapsed_s.diff()[1:] >= runs.wall_s.shift()[1:] - 1e-3)
    assert len(point["conditions"]["runs"]["elapsed_s"]) == 3


def test_a_point_waits_for_the_board_to_cool(points, board):
    root = board(files={f"{ZONE}/temp": 80000})
    threading.Timer(2, put, [root, {f"{ZONE}/temp": 49000}]).start()
    (point,) = points("-t board --cool-to 50 --command true")
    assert point["conditions"]["temperatures_c"]["thermal_zone0"]["before"] == 49


def sensors(folder, **files):
    return {f"{folder}/{name}": value for name, value in files.items()}


def ina3221(number, **watts):
    files = {"name": "ina3221"}
    for channel, (rail, value) in enumerate(watts.items(), 1):
        files |= {f"in{channel}_label": rail, f"in{channel}_input": 5000, f"curr{channel}_input": 200 * value}
    return sensors(f"/sys/class/hwmon/hwmon{number}", **files)


XU3 = "/sys/bus/i2c/drivers/INA231/3-004"
POWER = {
    "hwmon": (sensors("/sys/class/hwmon/hwmon0", name="ina226", power1_input=2_500_000), 2.5),
    "INA231": ({k: v for n in "0145" for k, v in sensors(XU3 + n, enable=0, sensor_W="0.750000").items()}, 3),
    "INA3221": (
        sensors("/sys/class/hwmon/hwmon1", name="ina3221", in1_label="VDD_IN", in1_input=5000, curr1_input=1200,
                in2_label="VDD_SOC", in2_input=5000, curr2_input=200, in3_label="NC", in3_input=1, curr3_input=1),
        6,
    ),
    "AGX Orin": (ina3221(3, VDD_GPU_SOC=8, VDD_CPU_CV=2, VIN_SYS_5V0=5) | ina3221(4, NC=0, VDDQ_VDD2_1V8AO=1), 15),
    "AGX Xavier": (ina3221(3, GPU=4, CPU=2, SOC=1) | ina3221(4, CV=0, VDDRQ=1, SYS5V=3), 11),
    "JetPack 4": (sensors("/sys/bus/i2c/devices/6-0040/iio:device0", rail_name_0="POM_5V_IN", in_power0_input=4000), 4),
}  # fmt: skip


@pytest.mark.parametrize("kind", POWER)
def test_sampled_power_is_integrated_over_the_run(points, board, kind):
    files, watts = POWER[kind]
    root = board(files=files)
    before = contents(root)
    (point,) = points("-t board --command 'sleep 0.3'")
    assert median(point, "energy_j") == pytest.approx(watts * median(point, "wall_s"), rel=0.05)
    assert "energy_nc_j" not in point["characteristics"]
    assert contents(root) == before


@pytest.mark.parametrize(
    ("zone", "asleep", "cooler"),
    [("GPU-therm", -256000, "gpu-balanced"), ("gpu-thermal", "", "gpu-throttle-alert")],
    ids=["L4T 32 and 35", "L4T 36"],
)
def test_a_jetsons_gpu_wakes_heats_and_draws_too_much(points, board, zone, asleep, cooler):
    thermal, events = "/sys/class/thermal", "/sys/class/hwmon/hwmon5/oc3_event_cnt"
    files = sensors(ZONE, type=zone, temp=asleep) | sensors(f"{thermal}/thermal_zone1", type="CV0-therm", temp=asleep)
    files |= sensors(f"{thermal}/cooling_device0", type=cooler, cur_state=1)
    files |= sensors(f"{thermal}/cooling_device1", type="hot-surface-alert", cur_state=1)
    board(files=files | {events: 7, "/proc/device-tree/compatible": "nvidia,tegra234", "/dev/nvidiactl": ""})
    (point,) = points("-t board --command", f"echo 71000 > root{ZONE}/temp; echo 10 > root{events}")
    assert point["conditions"]["temperatures_c"] == {zone: {"after": 71, "highest": 71}}
    assert point["conditions"]["over_current_events"] == 3
    assert f"throttled: {cooler} was cooling; the current was too high." in " ".join(point["warnings"])


def test_rapl_wraps_and_a_counter_that_stands_still_gives_no_figure(points, board):
    zone = "/sys/class/powercap/intel-rapl:0"
    files = sensors(zone, name="package-0", energy_uj=262143000000, max_energy_range_uj=262143999938)
    board(files=files | sensors(f"{zone}:0", name="core", energy_uj=5, max_energy_range_uj=262143999938))
    (point,) = points("-t board --command", f"echo 2000062 > root{zone}/energy_uj")
    assert median(point, "energy_j") == pytest.approx(3)
    assert "energy_core_j" not in point["characteristics"]

"""NVIDIA's sensors, through the real stopwatch and reader and a stand-in for NVML."""

import ctypes
import math
import os
import re
import shutil
import subprocess
import threading

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ckflow as api
from ckflow.analysis.context import clock_of
from ckflow.board import nvidia
from ckflow.board.snapshot import Snapshot
from ckflow.board.timing import Reading
from ckflow.build import tools
from ckflow.schema.point import Point
from ckflow.schema.target import Target, save_target
from tests.helpers.nvidia import Gpus, build_nvml
from tests.helpers.trees import put
from tests.support import ROOT, median, tool

ONCE = "-t box --warmup 0 --repetitions 1 --command"
#: Far above any process id.
HOSTS_IDS = {"id_offset": 1 << 24}


@pytest.fixture(scope="module")
def nvml(tmp_path_factory):
    return build_nvml(tool("cc"), tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def gpus(nvml, workspace, tmp_path, monkeypatch):
    made = Gpus(tmp_path / "root")
    save_target(workspace, Target("box", sysroot=str(made.root), lock=str(tmp_path / "lock")))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(nvml), prepend=":")
    monkeypatch.setenv("STAND_IN_GPUS", str(made.folder))
    return made


def warnings(point):
    return [text for text in point.get("warnings", []) if "GPU" in text or "gpu" in text]


@pytest.mark.system
def test_a_cross_built_reader_asks_for_no_new_glibc(tmp_path):
    header = ROOT / "ckflow/opencl/runner/old_glibc.h"
    words = ["-std=gnu11", "-O2", "-Wall", "-Werror", *tools._FOR_OLD_GLIBC, "-include", header]
    words += ["-I", nvidia.SHARED_HEADER.parent]
    subprocess.run(
        [tool("aarch64-linux-gnu-gcc"), *nvidia.SOURCES.glob("*.c"), *words, "-o", tmp_path / "r"], check=True
    )
    assert set(re.findall(rb"GLIBC_[\d.]+", (tmp_path / "r").read_bytes())) == {b"GLIBC_2.17"}


def test_the_reader_only_reads():
    names = set(re.findall(r'"(nvml\w+)"', "".join(path.read_text() for path in nvidia.SOURCES.iterdir())))
    assert {name for name in names if not re.match(r"nvml(Device|System)Get", name)} == {
        "nvmlInit_v2",
        "nvmlErrorString",
    }


@pytest.mark.slow
def test_a_point_has_the_sensors_and_energy_of_the_gpu_that_ran(points, gpus):
    gpus.set({"count": 3, "1.mhz": 1200, "1.celsius": 81, "1.watts": 650, "1.reasons": 0x24, "0.reasons": 0x80})
    gpus.set({"2.computing": os.getpid(), "2.celsius": 90})
    put(gpus.root, {"/sys/class/hwmon/hwmon0/name": "ina226", "/sys/class/hwmon/hwmon0/power1_input": 2_000_000})
    (point,) = points(ONCE, gpus.using(1, seconds=2.6))
    assert point["conditions"]["gpus"] == {
        "gpu1": {
            "model": "Stand-in GPU",
            "mean_mhz": 1200,
            "lowest_mhz": 1200,
            "memory_mhz": 3000,
            "memory_used_mb": 500,
            "throttling": {"power_cap": 1, "heat": 1},
            "temperature_c": {"before": 81, "after": 81, "highest": 81},
        }
    }
    assert point["conditions"]["runs"]["temperature_c"] == [81]
    (warning,) = warnings(point)
    assert warning.startswith("throttled: gpu1 was at its power limit 100% of the time; gpu1 was too hot 100%")
    assert median(point, "energy_gpu_j") == pytest.approx(650 * median(point, "wall_s"), rel=0.05)
    assert median(point, "energy_j") == pytest.approx(2 * median(point, "wall_s"), rel=0.05)


def test_a_command_that_uses_no_gpu_gets_nothing_from_one(points, gpus):
    gpus.set({"reasons": 0x24, "computing": os.getpid()})
    (point,) = points(ONCE, gpus.using())  # it only opens the driver, as one that asks for the devices does
    assert not {"gpus", "throttled", "no_gpu_energy"} & point["conditions"].keys()
    assert not warnings(point) and "energy_gpu_j" not in point["characteristics"]
    facts = {"model": "Stand-in GPU", "memory_mb": 8192, "max_mhz": 2000, "max_memory_mhz": 3000, "power_limit_w": 700}
    assert point["features"]["nvidia"] == {"driver": "1.2.3", "gpu": facts}


def test_a_short_run_gets_no_energy_and_idling_or_a_setting_is_no_throttling(ckflow, gpus):
    gpus.set({"count": 2, "0.reasons": 0x5, "1.reasons": 0x702})
    said = ckflow(f"run --format json {ONCE}", gpus.using(0, 1))
    assert "energy_gpu_j is left out: the counter moves every 0.1 s" in " ".join(said.err.split())
    (point,) = said.json
    assert [*point["conditions"]["gpus"]] == ["gpu0", "gpu1"] and "throttled" not in point["conditions"]
    assert "energy_gpu_j" not in point["characteristics"]


@pytest.mark.parametrize("container", [HOSTS_IDS, {"lists_nothing": 1}])
def test_in_a_container_the_gpu_is_inferred(points, gpus, container):
    gpus.set({"count": 2, "0.computing": os.getpid(), **container})
    (point,) = points(ONCE, gpus.using(1, seconds=0.6))
    assert [*point["conditions"]["gpus"]] == ["gpu1"] and point["conditions"]["gpus"]["gpu1"]["inferred"]
    assert not warnings(point)


def test_it_says_when_it_cannot_tell_which_gpu_ran(points, gpus):
    gpus.set({"count": 2, **HOSTS_IDS})
    stranger = f"echo {os.getpid()} > {gpus.folder}/0.computing; "
    (together,) = points(ONCE, gpus.using(1, then=stranger))
    gpus.set({"lists_nothing": 1})
    (hidden,) = points(ONCE, gpus.using(0))
    for point in (together, hidden):
        assert "gpus" not in point["conditions"]
        assert [text.partition(":")[0] for text in warnings(point)] == ["GPU unknown"]


def test_a_shared_gpu_is_a_warning_and_gives_no_energy(points, gpus):
    gpus.set({"count": 3, "0.drawing": os.getpid(), "1.mig": 1, "2.computing": f"{os.getpid()}\n"})
    (point,) = points(ONCE, gpus.using(0, 1, 2))
    assert [text.partition(".")[0] for text in warnings(point)] == [
        "shared GPU: another process, such as a desktop, draws on gpu0",
        "shared GPU: gpu1 is split by MIG",
        "shared GPU: another process computed on gpu2",
    ]
    assert point["conditions"]["no_gpu_energy"] == "gpu1 is split by MIG"


@pytest.mark.slow
def test_a_timeline_has_the_clock_the_reason_and_power_with_no_aliasing(ckflow, gpus):
    heating = f"[ $(wc -l < {gpus.folder}/0.computing) = 3 ] && (cd {gpus.folder}; cp hot reasons; cp slow 0.mhz); "
    gpus.set({"hot": 0x20, "slow": 900})
    ckflow("run -t box -e long --warmup 0 --duration 2s --command", gpus.using(0, seconds=0.5, then=heating))
    timeline = api.load("long", what="timeline")
    # The counter's rise over a quarter of a second would be a fifth too high or too low.
    watts = timeline.gpu_w.dropna()
    assert len(watts) >= 2 and watts.between(270, 330).all()
    assert list(timeline.gpu_mhz.dropna().iloc[[0, -1]]) == [1800, 900]
    assert "hot" not in str(timeline.throttling.iloc[0]) and timeline.throttling.iloc[-1] == "gpu was too hot"
    assert set(timeline.gpu_c.dropna()) == {50} and timeline.gpu_memory_mb.max() == 500


@pytest.mark.slow
def test_a_command_that_is_run_again_and_again_gets_the_energy_of_the_whole_duration(ckflow, gpus):
    (point,) = ckflow("run --format json -t box --warmup 0 --duration 3s --command", gpus.using(0, seconds=0.4)).json
    assert "no_gpu_energy" not in point["conditions"] and len(point["conditions"]["runs"]["elapsed_s"]) > 4
    assert median(point, "energy_gpu_j") == pytest.approx(300 * median(point, "wall_s"), rel=0.05)


def test_a_power_limit_gets_no_advice_to_cool(points, gpus):
    gpus.set({"reasons": 0x4})
    (warning,) = warnings(points(ONCE, gpus.using(0))[0])
    assert "lock it lower" in warning and "cool" not in warning.lower()


def test_failed_queries_are_skipped_and_said(points, gpus):
    gpus.set({"mhz": "fails", "reasons": "fails", "slow": 900, "hot": 0x20})
    recovering = f"sleep 0.3; mv {gpus.folder}/slow {gpus.folder}/mhz; mv {gpus.folder}/hot {gpus.folder}/reasons; "
    (point,) = points(ONCE, gpus.using(0, then=recovering))
    gpu = point["conditions"]["gpus"]["gpu"]
    assert (gpu["mean_mhz"], gpu["lowest_mhz"], gpu["throttling"]) == (900, 900, {"heat": 1})
    assert gpu["unknown"].keys() == {"clock", "throttling"} and 0.1 < gpu["unknown"]["clock"] < 0.9
    assert clock_of(msgspec.convert(point, Point)) == "900 MHz mean"

    gpus.set({"reasons": "fails"})
    (point,) = points(ONCE, gpus.using(0))
    assert warnings(point) == ["GPU sensor unknown: NVML did not give the throttling of gpu for 100% of the time."]


def test_a_hook_is_told_when_the_boards_energy_lacks_the_gpu(points, gpus, tmp_path):
    put(gpus.root, {"/sys/class/hwmon/hwmon0/name": "ina226", "/sys/class/hwmon/hwmon0/power1_input": 2_000_000})
    hooks = "def check(trial, output):\n    return {'lacks': int(output.energy_lacks_gpu)}\n"
    for lacks, command in enumerate([gpus.using(), gpus.using(0)]):
        put(
            tmp_path,
            {
                "/work/program.yaml": f"run: {{command: [sh, -c, {command!r}]}}\nhooks: hooks.py",
                "/work/hooks.py": hooks,
            },
        )
        (point,) = points("-t box", tmp_path / "work")
        assert median(point, "lacks") == lacks


def test_it_says_that_a_very_short_run_may_be_missed(ckflow, gpus):
    said = ckflow(f"run --format json {ONCE} true")
    assert "no work was seen on an NVIDIA GPU, but runs this short" in " ".join(said.err.split())
    assert "0.1 s apart" in said.json[0]["conditions"]["no_gpu_seen"]


#: What the reader's energy.c needs, on a clock that only its sleeps move.
SIMULATION = """
#include "reader.h"
struct gpu gpus[MAX_GPUS];
int gpu_count = 1;
static double now, (*counter)(double);
double now_s(void) { return now; }
int pass_time(unsigned microseconds) { now += microseconds / 1e6; return 0; }
double read_joules(const struct gpu *gpu) { return counter(now); }
double read_watts(const struct gpu *gpu) { return 0; }
void simulate(double (*given)(double), double seconds, double *found) {
    counter = given;
    now = 0;
    refresh_energy(gpus);
    found[0] = gpus->energy.joules;
    gpus->polls = 1;
    gpus->last_used = now = seconds;
    finish_energy();
    found[1] = gpus->energy.joules;
    found[2] = gpus->energy.end_joules;
}
"""


@pytest.fixture(scope="module")
def read_counter(tmp_path_factory):
    """Gives the reader's joules at a run's start and end, and the last step, for a counter as a function of time."""
    folder = tmp_path_factory.mktemp("energy")
    (folder / "simulation.c").write_text(SIMULATION)
    words = ["-shared", "-fPIC", "-Dusleep=pass_time", "-I", nvidia.SOURCES, nvidia.SOURCES / "energy.c"]
    subprocess.run([tool("cc"), *words, folder / "simulation.c", "-o", folder / "energy.so"], check=True)
    library = ctypes.CDLL(str(folder / "energy.so"))

    def read(counter, seconds):
        found = (ctypes.c_double * 3)()
        library.simulate(ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(counter), ctypes.c_double(seconds), found)
        return list(found)

    return read


@given(
    idle_w=st.floats(20, 150),
    bursts=st.lists(st.tuples(st.floats(0, 1), st.floats(0.01, 8), st.floats(0, 600)), max_size=2),
    seconds=st.floats(0.05, 12),
    phase_s=st.floats(0, 0.1),
)
@settings(max_examples=300)
def test_energy_is_within_5_percent_or_absent(read_counter, idle_w, bursts, seconds, phase_s):
    def energy(time):
        joules = idle_w * (time + 1)
        for share, length_s, watts in bursts:
            joules += watts * min(max(min(time, seconds) - share * seconds, 0), length_s)
        return joules

    def counter(time):
        return energy(math.floor((time + phase_s) / 0.1) * 0.1 - phase_s)

    start_j, end_j, step_j = read_counter(counter, seconds)
    instrument = nvidia.NvidiaGpus(Snapshot({}, {}), "reader", nvidia.Survey("1", [nvidia.Gpu()]))
    ends = {"now": (0, seconds), "0.joules_time": (0, seconds), "0.joules": (start_j, end_j)}
    ends |= {"0.polls": (0, 1), "0.end_joules": (0, step_j)}
    run = {}
    for gauge in instrument.gauges:
        first, last = ends.get(gauge.path.removeprefix("nvml:"), (0, 0))
        run[gauge] = Reading(first, last, first, last, 0, last - first)
    found = instrument.findings([run])
    if "energy_gpu_j" in found.metrics:
        assert found.metrics["energy_gpu_j"] == pytest.approx([energy(seconds) - energy(0)], rel=0.05)
    else:
        assert (bursts or seconds < 2.22) and "within 5%" in found.conditions["no_gpu_energy"]


def test_a_slow_driver_is_no_part_of_a_runs_time(points, gpus):
    (point,) = points(ONCE, f"echo 2 > {gpus.folder}/blocks_s; sleep 0.25")
    assert median(point, "wall_s") < 1 and not warnings(point)


def test_cooling_waits_for_the_free_gpus(points, gpus):
    gpus.set({"count": 2, "0.celsius": 80, "1.celsius": 90, "1.computing": os.getpid()})
    threading.Timer(0.7, gpus.set, [{"0.celsius": 45}]).start()
    (point,) = points(f"--cool-to 50 {ONCE}", gpus.using(0))
    assert point["conditions"]["gpus"]["gpu0"]["temperature_c"]["before"] == 45


def test_nvml_that_fails_is_said_and_its_features_are_no_part_of_identity(ckflow, points, gpus):
    (with_nvml,) = points(f"{ONCE} true")
    shutil.rmtree(gpus.folder)
    said = ckflow(f"run --format json {ONCE} true")
    assert "cannot start NVML: Driver Not Loaded" in " ".join(said.err.split())
    (without,) = said.json
    assert "nvidia" not in without["features"] and without["identity"] == with_nvml["identity"]

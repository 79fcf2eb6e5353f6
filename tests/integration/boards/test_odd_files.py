"""No content of a board's /proc and /sys may crash ckflow."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.board.clocks import cpu_clocks, gpu_clock
from ckflow.board.clusters import core_name
from ckflow.board.energy import EnergyMeters
from ckflow.board.features import read_features
from ckflow.board.instruments import ClockMonitor, Thermometers
from ckflow.board.snapshot import CPUS, Snapshot
from ckflow.report.text.detail import platform_tables
from ckflow.util.errors import InputError

CPUINFO = {"processor": "0", "CPU implementer": "0x41", "CPU part": "0xd03", "cpu MHz": "800.0", "Features": "half"}
CPUFREQ = {"related_cpus": "0 1", "cpuinfo_min_freq": "500000", "cpuinfo_max_freq": "900000",
           "scaling_max_freq": "900000", "scaling_cur_freq": "500000", "scaling_governor": "ondemand",
           "scaling_available_frequencies": "500000 900000", "scaling_boost_frequencies": "950000"}  # fmt: skip
FILES = {
    **{f"{CPUS}/cpufreq/policy0/{name}": text for name, text in CPUFREQ.items()},
    f"{CPUS}/present": "0-1",
    f"{CPUS}/online": "0-1",
    "/proc/meminfo": "MemTotal: 1024 kB",
    "/proc/device-tree/compatible": "maker,board",
    "/etc/os-release": "PRETTY_NAME=Linux",
    "/sys/class/devfreq/mali/available_frequencies": "100000000 200000000",
    "/sys/class/devfreq/mali/cur_freq": "100000000",
    "/sys/class/kgsl/kgsl-3d0/gpu_available_frequencies": "",
    "/sys/class/thermal/thermal_zone0/temp": "40000",
    "/sys/class/thermal/thermal_zone0/type": "cpu",
    "/sys/class/powercap/intel-rapl:0/energy_uj": "1",
    "/sys/class/powercap/intel-rapl:0/name": "package-0",
    "/sys/class/powercap/intel-rapl:0/max_energy_range_uj": "1000",
}
ODD = ["", "0", "-1", "²", "nan", "inf", "1e999", "<unknown>", "0x", "0xc07 & 0xc0f", "3-1", "0-99999999999",
       "9" * 400, "9" * 5000, "MemTotal: " + "9" * 5000]  # fmt: skip


def read_board(changes):
    """Everything that ckflow makes of a board's files. `changes` replaces files, and fields of cpuinfo."""
    cpuinfo = "\n".join(f"{key}\t: {changes.get(key, text)}" for key, text in CPUINFO.items())
    texts = {path: changes.get(path, text) for path, text in {**FILES, "/proc/cpuinfo": cpuinfo}.items()}
    snapshot = Snapshot({path: text for path, text in texts.items() if text}, {})
    features = read_features(snapshot)
    json.dumps(features, allow_nan=False)
    assert platform_tables(features)
    clocks = [*cpu_clocks(snapshot), *filter(None, [gpu_clock(snapshot)])]
    for clock in clocks:
        for wanted in ("min", "max", 700):
            try:
                assert clock.mhz(clock.rate_for(wanted)) >= 0
            except InputError:
                continue
    for instrument in (EnergyMeters(snapshot), Thermometers(snapshot), ClockMonitor(clocks, {}, idles_low=False)):
        assert not instrument.findings([]).metrics


@pytest.mark.parametrize("text", ODD, ids=lambda text: text[:12])
def test_one_odd_file_or_field_crashes_nothing(text):
    for name in [*FILES, *CPUINFO]:
        read_board({name: text})
    read_board(dict.fromkeys(CPUINFO, text) | {path: "" for path in FILES if "cpufreq" in path})
    read_board({path: text for path in FILES if "freq" in path})


@settings(max_examples=100)
@given(st.dictionaries(st.sampled_from([*FILES, *CPUINFO, "/proc/cpuinfo"]), st.sampled_from(ODD) | st.text()))
def test_no_content_of_a_boards_files_crashes(changes):
    read_board(changes)


@pytest.mark.parametrize(
    ("implementer", "part", "name"),
    [
        ("0x41", "0xc07 & 0xc0f", "Cortex-A7 & Cortex-A15"),
        ("0x41", "0x926", "ARM926"),
        ("0x56", "0x584", "PJ4B-MP"),
        ("0x70", "0x663", "FTC663"),
        ("0x41", "0xfff", "unknown (0x41 0xfff)"),
        ("0x41", "n.n.", "unknown"),
    ],
)
def test_arm_cores_are_named(implementer, part, name):
    assert core_name({"CPU implementer": implementer, "CPU part": part}) == name

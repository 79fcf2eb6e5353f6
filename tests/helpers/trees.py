"""/proc and /sys trees of boards: one made up, and others from the dumps of real ones."""

import json
import re

from tests.support import shared


def put(root, files):
    for path, content in files.items():
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        (root / path[1:]).write_text(str(content))
    return root


def _from_summary(text):
    """sbc-bench's summary of the clocks, as the files that it was read from."""
    files, members = {}, re.findall(r"^\s*(\d+)\s+-?\d+\s+(\d+)\s+\d+\s+\d+", text, re.MULTILINE)
    for node, governor, now, rates in re.findall(r"^(\S+): (\S+) / (\d+) MHz \(.* / ([\d ]+)\)", text, re.MULTILINE):
        rates = sorted(map(int, rates.split()))
        if policy := re.fullmatch(r"cpufreq-policy(\d+)", node):
            cpus = " ".join(cpu for cpu, owner in members if owner == policy[1])
            folder, zeros = f"/sys/devices/system/cpu/cpufreq/policy{policy[1]}/scaling_", "000"
            ends = {"cpuinfo_min_freq": rates[0] * 1000, "cpuinfo_max_freq": rates[-1] * 1000, "related_cpus": cpus}
            files |= {folder.removesuffix("scaling_") + name: f"{value}\n" for name, value in ends.items()}
        else:
            folder, zeros = f"/sys/class/devfreq/{node}/", "000000"
        values = {"cur_freq": [now], "min_freq": rates[:1], "max_freq": rates[-1:], "available_frequencies": rates}
        files |= {
            folder + name: " ".join(f"{rate}{zeros}" for rate in listed) + "\n" for name, listed in values.items()
        }
        files[f"{folder}governor"] = f"{governor}\n"
    return files


def make_tree(root, board, cpuinfo="cpuinfo.txt"):
    dump = shared(f"boards/{board}")
    files = {"/proc/cpuinfo": (dump / cpuinfo).read_text()}
    if (dump / "sysfs.json").exists():
        files |= json.loads((dump / "sysfs.json").read_text()) | {"/getprop.txt": (dump / "getprop.txt").read_text()}
    if (dump / "clocks-sbc-bench.txt").exists():
        files |= _from_summary((dump / "clocks-sbc-bench.txt").read_text())
    return put(root, files)


def made_up_board(root):
    """Four little cores, two pairs of big ones, a GPU, and two clocks that are neither's. It needs no ../shared."""
    little, big = [408, 600, 1200, 1800], [408, 600, 1200, 1800, 2400]
    clusters = [([0, 1, 2, 3], "0xd05", little), ([4, 5], "0xd0b", big), ([6, 7], "0xd0b", big)]
    files = {"/proc/cpuinfo": "", "/proc/device-tree/model": "Test Board\0"}
    for cpus, part, rates_mhz in clusters:
        for cpu in cpus:
            files["/proc/cpuinfo"] += (
                f"processor\t: {cpu}\nFeatures\t: fp asimd\nCPU implementer\t: 0x41\n"
                f"CPU architecture: 8\nCPU part\t: {part}\n\n"
            )
        policy, rates = f"/sys/devices/system/cpu/cpufreq/policy{cpus[0]}", [mhz * 1000 for mhz in rates_mhz]
        files[f"{policy}/related_cpus"] = " ".join(map(str, cpus)) + "\n"
        files[f"{policy}/cpuinfo_min_freq"] = f"{rates[0]}\n"
        files[f"{policy}/cpuinfo_max_freq"] = f"{rates[-1]}\n"
        files |= _clock_files(f"{policy}/scaling_", "ondemand", rates, now=rates[-1])
    rates = [mhz * 1_000_000 for mhz in (300, 600, 1000)]
    for node in ("fb000000.gpu", "fdab0000.npu", "dmc"):
        files |= _clock_files(f"/sys/class/devfreq/{node}/", "simple_ondemand", rates, now=rates[0])
    return put(root, files)


def _clock_files(prefix, governor, rates, now):
    values = {"governor": governor, "cur_freq": now, "min_freq": rates[0], "max_freq": rates[-1]}
    values["available_frequencies"] = " ".join(map(str, rates))
    return {prefix + name: f"{value}\n" for name, value in values.items()}


def contents(root):
    return {str(path.relative_to(root)): path.read_text().strip() for path in root.rglob("*") if path.is_file()}

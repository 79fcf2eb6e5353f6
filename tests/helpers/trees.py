"""/proc and /sys trees made from the dumps of real boards."""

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


def contents(root):
    return {str(path.relative_to(root)): path.read_text().strip() for path in root.rglob("*") if path.is_file()}

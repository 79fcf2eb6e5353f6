"""A program whose shares of time are known, and the `functions` profiler on its own."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from ckflow.schema.profile import NOT_SAMPLED, OS_KERNEL
from ckflow.store.experiments import Store
from ckflow.store.profiles import read_profile
from ckflow.util.errors import Crashed
from ckflow.util.workspace import Workspace
from tests.support import ROOT, tool

FIXTURES = ROOT / "tests/fixtures/sampler"
SHARES = {"in_main": 0.5, "in_thread": 0.3, "in_child": 0.2}
PROGRAM = "build: {sources: [m.c], flags: [-O2, -g, -pthread]}\nrun: {command: ['{binary}', '%d']}"


def compile_c(output, *words):
    subprocess.run([tool("cc"), "-O2", "-pthread", *words, "-o", output], check=True)
    return output


class HostCommand:
    """A `ProfiledCommand` on this machine. `sampler` is already built."""

    target_name, earlier = "local", ()

    def __init__(self, sampler, scratch, *words):
        self._sampler, self.scratch, self.words = str(sampler), str(scratch), [*map(str, words)]
        self.fetched_bytes = {}

    def run(self, words, times=1):
        for _ in range(times):
            if code := subprocess.run(words, stdout=subprocess.DEVNULL).returncode:
                raise Crashed(f"ended with {code}")

    def shell(self, script):
        return subprocess.run(script, shell=True, check=True, capture_output=True, text=True).stdout

    def fetch(self, path):
        if not Path(path).is_file():
            return None
        self.fetched_bytes[Path(path).name] = Path(path).stat().st_size
        return Path(path)

    def build_tool(self, name, sources):
        return self._sampler


def own_shares(rounds):
    """The share of the time in which each name was running."""
    times = Counter()
    for stacks in rounds:
        for stack, ms in stacks.items():
            times[stack[-1].name] += ms
    total = times.total()
    return Counter({name: ms / total for name, ms in times.items()})


def assert_known_shares(rounds, within=0.03):
    """The kernel's time is left out: starting a process takes it long on an emulator, which also skips samples."""
    left_out = (OS_KERNEL, NOT_SAMPLED)
    shares = own_shares({stack: ms for stack, ms in times.items() if stack[-1] not in left_out} for times in rounds)
    assert {name: shares[name] for name in SHARES} == pytest.approx(SHARES, abs=within)


def perf_shares(perf, folder, *words):
    """The share of each symbol by `perf report`. All the kernel's count as one."""
    data = str(folder / "perf.data")
    record = [perf, "record", "-q", "-N", "-B", "--no-bpf-event", "-e", "cpu-clock", "-F", "3989", "-o", data, "--"]
    subprocess.run([*record, *words], check=True, stdout=subprocess.DEVNULL)
    report = [perf, "report", "-i", data, "--stdio", "--sort", "symbol"]
    text = subprocess.run(report, check=True, capture_output=True, text=True).stdout
    shares = Counter()
    for percent, place, name in re.findall(r"^ +([\d.]+)% +\[(.)\] (\S+)", text, re.MULTILINE):
        shares[OS_KERNEL.name if place == "k" else name.partition(".")[0]] += float(percent) / 100
    return shares


def profile_shares(ckflow, program, total_ms, line=""):
    """The point of `ckflow run --profile` on shares.c, and its profile of functions."""
    program(PROGRAM % total_ms, m_c=(FIXTURES / "shares.c").read_text())
    (point,) = ckflow(f"run p --profile --repetitions 1 --warmup 0 --max-time 0.1 --format json {line}").json
    assert "functions" in point["source"].get("profiles", {}), point["warnings"]
    experiment, stored = Store(Workspace.find()).find_point(point["uid"])
    return point, read_profile(experiment.contents, stored, "functions")

"""The `functions` profiler: it samples a command's threads and children on the target, and names them on the host."""

import errno
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from shlex import join, quote

import msgspec

from ckflow.board.perf_access import advice_for, how_to_allow
from ckflow.profiling.base import ProfiledCommand, Profiler
from ckflow.profiling.machines import register_mask
from ckflow.profiling.processes import StackFinder
from ckflow.profiling.sample_file import Totals, read_runs
from ckflow.schema.profile import OS_KERNEL, Round, Stack
from ckflow.util.errors import CkflowError

_SOURCES = sorted((Path(__file__).parent / "sampler").glob("*.[ch]"))
#: The CPU time between samples. A round has many runs when they are short, and a run's last part of a period is unseen.
_PERIOD_NS, _SHORT_RUN_PERIOD_NS, _MANY_RUNS = 500_000, 200_000, 10
#: A round keeps about this many samples at most, which bounds what is sent to the host and unwound there.
ROUND_SAMPLES = 2000
#: The share of the runs' CPU time by which the samples may miss it without a warning.
TOLERANCE = 0.1
#: Kernel time that has no callers is worth a warning from this share of the CPU time.
_MUCH_KERNEL = 0.05


class _Check(msgspec.Struct):
    error: int
    word_bytes: int


@dataclass
class Account:
    """The CPU time of some runs, beside the time that their profile holds."""

    cpu_ms: float = 0
    profiled_ms: float = 0
    #: The part of both that the kernel would not have sampled.
    hidden_kernel_ms: float = 0
    lost: int = 0
    is_throttled: bool = False
    has_stacks: bool = True

    def add(self, totals: Totals, sampled_ms: float) -> None:
        hidden_ms = 0 if totals.sees_kernel else totals.system_us / 1000
        self.cpu_ms += (totals.user_us + totals.system_us) / 1000
        self.profiled_ms += sampled_ms + hidden_ms
        self.hidden_kernel_ms += hidden_ms
        self.lost += totals.lost
        self.is_throttled |= bool(totals.is_throttled)
        self.has_stacks &= bool(totals.has_stacks)

    def warnings(self, *, is_android: bool) -> list[str]:
        found = []
        if abs(self.profiled_ms - self.cpu_ms) > TOLERANCE * self.cpu_ms > 0:
            found.append(
                f"incomplete: the samples add up to {self.profiled_ms / self.cpu_ms:.0%} of the runs' CPU time, so the "
                f"shares may be wrong. {self._cause_of_gap()}"
            )
        if self.lost:
            found.append(
                f"lost samples: the kernel dropped {self.lost} records before the sampler could read them. Stop other "
                "work on the target, or give the sampler more memory there: sudo sysctl kernel.perf_event_mlock_kb=4100"
            )
        if self.hidden_kernel_ms > _MUCH_KERNEL * self.cpu_ms:
            found.append(
                f"user only: this user may not sample the kernel, so its {self.hidden_kernel_ms / self.cpu_ms:.0%} of "
                f"the time is an estimate, and has no callers. {how_to_allow(is_android=is_android)}"
            )
        if not self.has_stacks:
            found.append(
                "no callers: this kernel does not give a sample's registers. They need Linux 3.7 on x86-64, 3.13 on "
                "32-bit Arm and 3.16 on AArch64."
            )
        return found

    def _cause_of_gap(self) -> str:
        if self.profiled_ms > self.cpu_ms:
            return "Have the command wait for all its children. A hypervisor that takes the CPU away also adds samples."
        if self.is_throttled:
            return "The kernel limited their rate. Raise it there: sudo sysctl kernel.perf_event_max_sample_rate=25000"
        return (
            "The start and end of a process are not sampled, so give each process 20 ms of work or more. "
            "Set-user-ID programs are not sampled at all, and a kernel needs CONFIG_HIGH_RES_TIMERS."
        )


class FunctionRecorder:
    """The sampler at work on one command."""

    is_cpu_time = True

    def __init__(self, command: ProfiledCommand) -> None:
        self._command = command
        machine, *android = command.shell("uname -m; [ ! -e /system/build.prop ] || echo android").split()
        self._is_android = bool(android)
        # That is what a 64-bit kernel tells a 32-bit system, and the registers are the kernel's.
        machine = "aarch64" if machine == "armv8l" else machine
        self._mask = register_mask(machine)
        self._sampler = command.build_tool("sampler", _SOURCES)
        vdso = f"{command.scratch}/vdso"
        check = self._check(vdso)
        self._finder = StackFinder(machine, command.fetch, vdso, check.word_bytes)
        self._account = Account()
        self._rounds: list[Round] = []
        self._last_run_ms = 0.0
        self._weights_ms = self._squared_weights = 0.0

    @property
    def sample_ms(self) -> float:
        """Samples differ in weight. Equal ones of this weight would vary as much."""
        return self._squared_weights / self._weights_ms if self._weights_ms else _PERIOD_NS / 1e6

    def record(self, runs: int) -> Round:
        times: dict[Stack, float] = defaultdict(float)
        cpu_before_ms = self._account.cpu_ms
        recorded = 0
        for run in read_runs(self._sample(runs)):
            sampled_ms = 0.0
            for sample, stack in self._finder.stacks(run):
                ms = sample.weight * run.totals.period_ns / 1e6
                times[stack] += ms
                sampled_ms += ms
                self._squared_weights += ms * ms
            self._weights_ms += sampled_ms
            if not run.totals.sees_kernel and run.totals.system_us:
                times[(OS_KERNEL,)] += run.totals.system_us / 1000
            self._account.add(run.totals, sampled_ms)
            recorded += 1
        if recorded != runs:
            raise CkflowError(f"the sampler recorded {recorded} of {runs} runs.", "Let the command leave its files be.")
        self._last_run_ms = (self._account.cpu_ms - cpu_before_ms) / runs
        self._rounds.append(dict(times))
        return self._rounds[-1]

    def warnings(self) -> list[str]:
        return [*self._account.warnings(is_android=self._is_android), *self._finder.binaries.warnings(self._rounds)]

    def _check(self, vdso: str) -> _Check:
        said = self._command.shell(join([self._sampler, "check", str(self._mask), vdso]))
        check = msgspec.json.decode(said.strip().rpartition("\n")[2], type=_Check)
        if check.error:
            advice = advice_for(check.error, is_android=self._is_android)
            if check.error == errno.ENOMEM:
                advice = "Stop other profilers, or allow more memory there: sudo sysctl kernel.perf_event_mlock_kb=4100"
            raise CkflowError(
                f"{self._command.target_name} does not let this user sample functions ({os.strerror(check.error)}).",
                advice or "Its kernel must have perf events, with the cpu-clock event.",
            )
        return check

    def _sample(self, runs: int) -> bytes:
        """Make the runs, and give the sampler's file."""
        command = self._command
        period_ns = _SHORT_RUN_PERIOD_NS if runs >= _MANY_RUNS else _PERIOD_NS
        # Until a round has shown how long a run is, the sampler keeps ever fewer of its samples.
        stride = 1 + int(runs * self._last_run_ms * 1e6 / period_ns / ROUND_SAMPLES)
        limit = max((2 * ROUND_SAMPLES if self._rounds else ROUND_SAMPLES // 2) // runs, 8)
        path = f"{command.scratch}/samples-{len(self._rounds)}"
        numbers = [period_ns, stride, limit, self._mask, self._finder.stack_pointer_place]
        command.run([self._sampler, "record", command.scratch, path, *map(str, numbers), *command.words], runs)
        fetched = command.fetch(path)
        data = fetched.read_bytes() if fetched else b""
        command.shell(f"rm -f {quote(path)}")
        return data


PROFILER = Profiler(FunctionRecorder)

"""The `functions` profiler: it samples a command's threads and children on the target, and names them on the host."""

import errno
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from shlex import join, quote

import msgspec

from ckflow.board.perf_access import advice_for
from ckflow.profiling.accounts import MORE_MEMORY, Account, warnings_of
from ckflow.profiling.base import ProfiledCommand, Profiler
from ckflow.profiling.machines import register_mask
from ckflow.profiling.processes import StackFinder
from ckflow.profiling.sample_file import read_runs
from ckflow.schema.profile import NOT_SAMPLED, OS_KERNEL, UNKNOWN_CALLER, Round, Stack
from ckflow.util.errors import CkflowError

_SOURCES = sorted((Path(__file__).parent / "sampler").glob("*.[ch]"))
#: The CPU time between samples. A round has many runs when they are short, and a run's last part of a period is unseen.
_PERIOD_NS, _SHORT_RUN_PERIOD_NS, _MANY_RUNS = 500_000, 200_000, 10
_LONGEST_PERIOD_NS = 4_000_000
#: A round keeps about this many samples at most, which bounds what is sent to the host and unwound there.
ROUND_SAMPLES = 2000


class _Check(msgspec.Struct):
    error: int
    word_bytes: int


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
        self._accounts: list[Account] = []
        self._period_ns = 0
        self._rounds: list[Round] = []
        self._last_run_ms = 0.0
        self._weights_ms = self._squared_weights = 0.0

    @property
    def sample_ms(self) -> float:
        """Samples differ in weight. Equal ones of this weight would vary as much."""
        return self._squared_weights / self._weights_ms if self._weights_ms else _PERIOD_NS / 1e6

    def record(self, runs: int) -> Round:
        if not self._period_ns:
            self._period_ns = _SHORT_RUN_PERIOD_NS if runs >= _MANY_RUNS else _PERIOD_NS
        account = Account()
        samples: list[tuple[Stack, float]] = []
        recorded = 0
        for run in read_runs(self._sample(runs)):
            period_ms = run.totals.period_ns / 1e6
            own = [(stack, sample.weight * period_ms) for sample, stack in self._finder.stacks(run)]
            account.add(run.totals, sum(ms for _, ms in own), len({event.pid for event in run.events}))
            samples += own
            recorded += 1
        if recorded != runs:
            raise CkflowError(
                f"the sampler recorded {recorded} of {runs} runs.",
                "Check that the command leaves ckflow's files alone.",
            )

        times: dict[Stack, float] = defaultdict(float)
        for stack, ms in samples:
            times[stack] += ms
            self._weights_ms += ms
            self._squared_weights += ms**2
        if account.unsampled_ms:
            times[UNKNOWN_CALLER, NOT_SAMPLED] = account.unsampled_ms
        if account.hidden_kernel_ms:
            times[(OS_KERNEL,)] += account.hidden_kernel_ms
        # A kernel that could not keep up is asked for less, as it need not skip samples evenly.
        self._period_ns = min(round(self._period_ns * account.slowing), _LONGEST_PERIOD_NS)
        self._last_run_ms = account.cpu_ms / runs
        self._accounts.append(account)
        self._rounds.append(dict(times))
        return self._rounds[-1]

    def warnings(self) -> list[str]:
        return warnings_of(self._accounts, is_android=self._is_android)

    def share_warnings(self, rounds: Sequence[Round]) -> list[str]:
        return self._finder.binaries.warnings(rounds)

    def _check(self, vdso: str) -> _Check:
        said = self._command.shell(join([self._sampler, "check", str(self._mask), vdso]))
        check = msgspec.json.decode(said.strip().rpartition("\n")[2], type=_Check)
        if check.error:
            advice = advice_for(check.error, is_android=self._is_android)
            if check.error == errno.ENOMEM:
                advice = f"Stop other profilers, or allow more memory there: {MORE_MEMORY}"
            raise CkflowError(
                f"{self._command.target_name} does not let this user sample functions ({os.strerror(check.error)}).",
                advice or "Its kernel must have perf events, with the cpu-clock event.",
            )
        return check

    def _sample(self, runs: int) -> bytes:
        """Make the runs, and give the sampler's file."""
        command = self._command
        period_ns = self._period_ns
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

"""Running a command on a target under the stopwatch."""

import dataclasses
import re
import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shlex import join, quote
from typing import Literal

import msgspec

from ckflow.board.inspection import decode_hex
from ckflow.board.lease import Lease
from ckflow.transport.link import Link
from ckflow.util.errors import CkflowError, Crashed, LinkError, PointError, TimedOut
from ckflow.util.notices import without_colour
from ckflow.util.trees import Tree

SOURCES = Path(__file__).with_name("stopwatch")
FAILED_WHEN_OBSERVED = "it failed when it was observed, and then worked"
_MARK = "ckflow-run "
_LOG_END = 2000
#: An observed run gets at most this many times its time limit, as in the stopwatch's run.c.
_MOST_SLOWED = 4
#: Answers each path with that file's first line. It starts no process, so a sample costs little.
_READ_FILES = 'while read -r path; do line=; read -r line < "$path"; echo "$line"; done'
#: What the loaders of glibc, musl and Android say.
_MISSING_LIBRARY = re.compile(
    r"(\S+): cannot open shared object file: No such"
    r'|Error loading shared library (\S+): No such|library "(\S+)" not found'
)


@dataclass(frozen=True)
class Gauge:
    """A number in a file, or the product of two, that the stopwatch samples during a run. nvml:KEY is a GPU's."""

    path: str
    factor_path: str = ""
    wraps_at: float = 0
    period_s: float = 0.25


class Reading(msgspec.Struct, frozen=True):
    """A summary of the values that one gauge took during one run."""

    first: float
    last: float
    least: float
    most: float
    #: The value's integral over seconds.
    integral: float
    #: How far a counter advanced, across its wraps.
    rise: float

    def joined(self, later: "Reading") -> "Reading":
        """The reading over its own time and that which follows."""
        return Reading(
            first=self.first,
            last=later.last,
            least=min(self.least, later.least),
            most=max(self.most, later.most),
            integral=self.integral + later.integral,
            rise=self.rise + later.rise,
        )


@dataclass(frozen=True)
class Event:
    """A perf event, as perf_event_open takes it."""

    type: int
    config: int


class Count(msgspec.Struct, frozen=True):
    """What one perf event counted in a run."""

    value: int
    #: How long it was wanted, and how long it really counted.
    enabled_ns: int
    running_ns: int
    #: The errno of opening it.
    error: int = 0
    is_user_only: bool = False


class Access(msgspec.Struct, frozen=True):
    """One way in which an observed command used a path, with its stamps at that moment and at the command's end."""

    #: Read, looked at (stat), listed (directory), followed as a link, written afresh, or added to.
    use: Literal["r", "s", "d", "l", "w", "a"]
    before: str
    after: str
    #: Absolute, and with no link before its last name. Each link on the way is an access of its own.
    path_hex: str = msgspec.field(name="path")

    @property
    def path(self) -> str:
        return decode_hex(self.path_hex)


class Observation(msgspec.Struct, frozen=True):
    """The paths that one untimed run used, in the order in which it first did so."""

    accesses: list[Access]
    #: Why they may not be all.
    problem: str
    #: Whether the run did something that does not work under a tracer, so that its own result counts for nothing.
    is_disturbed: bool = False


class Run(msgspec.Struct, frozen=True, kw_only=True):
    """What the stopwatch reports of one run of a command."""

    wall_s: float
    cpu_s: float
    #: The part of `cpu_s` that was outside the kernel.
    user_s: float = 0
    #: The whole machine's CPU time, this run's included.
    busy_s: float = 0
    peak_kb: int
    code: int
    signal: int
    timed_out: bool
    log_is_cut: bool
    log_hex: str = msgspec.field(name="log")
    #: Empty within a duration, where they are read by the moment.
    gauges: list[Reading | None] = []
    result_hex: str | None = msgspec.field(default=None, name="result")
    result_too_large: bool = False
    observation: Observation | None = None
    #: Whether this is an unobserved repeat of the run that `observation` is from.
    was_repeated: bool = False
    counters: list[Count] = []
    #: When it began. The stopwatch counts from its own start, and `Stopwatch` makes that the host's Unix time.
    start_s: float = 0
    #: The command's page faults that waited for a disk, and all that it read from one.
    major_faults: int = 0
    disk_read_bytes: int = 0
    #: The whole machine's swapping, and what it read again of files that it had evicted, if it says.
    swapped_in_bytes: int = 0
    swapped_out_bytes: int = 0
    refaulted_bytes: int | None = None

    @property
    def log(self) -> str:
        return bytes.fromhex(self.log_hex).decode(errors="replace")

    @property
    def log_end(self) -> str:
        if not self.log_hex:
            return ""
        end = bytes.fromhex(self.log_hex[-64 * _LOG_END :]).decode(errors="replace")
        return without_colour(end[-8 * _LOG_END :])[-_LOG_END:]

    @property
    def result(self) -> bytes | None:
        return None if self.result_hex is None else bytes.fromhex(self.result_hex)

    def failure(self) -> PointError | None:
        """The error that describes how the run failed, or None if it succeeded."""
        if self.timed_out:
            return TimedOut(f"still running after {self.wall_s:.3g} s; raise the limit with --timeout", self.log_end)
        if self.signal:
            return Crashed(f"ended by signal {self.signal} ({signal.strsignal(self.signal)})", self.log_end)
        if self.result_too_large:
            return Crashed("its result file is larger than the limit of 16 MB", self.log_end)
        if not self.code:
            return None
        message = f"exited with code {self.code}"
        if missing := _MISSING_LIBRARY.search(self.log_end):
            name = missing[missing.lastindex or 0].rpartition("/")[2]
            message += (
                f": it found no {name}. Install that on the target, or send a board your copy: --input DIR/{name}"
            )
        return Crashed(message, self.log_end)


@dataclass(frozen=True)
class Job:
    """A command for the stopwatch to run, with its folder, time limit and gauges."""

    words: Sequence[str]
    folder: str
    timeout_s: float
    #: Shell text that sets up the environment.
    setup: str = ""
    cpus: Sequence[int] = ()
    gauges: Sequence[Gauge] = field(default_factory=list)
    #: Whether some of the gauges' files must be read as root. The command itself never runs as root.
    gauges_need_root: bool = False
    #: The program that gives the gauges of NVIDIA's GPUs, if there are any.
    gpu_reader: str = ""
    counters: Sequence[Event] = ()
    #: Whether to observe it. It then runs once, and more slowly, so its times must not be used.
    observe: bool = False
    #: Shell text that undoes an observed run, before that is repeated unobserved.
    reset: str = ""


@dataclass(frozen=True)
class Stopwatch:
    """ckflow's C tool on a target, which runs commands and times them there."""

    link: Link
    path: str
    #: None on a host that only builds for a board.
    lease: Lease | None
    #: A folder on the target that is emptied whenever the board is taken or given back.
    scratch: str

    def run(self, job: Job, repeat: int = 1, budget_s: float = 1e9) -> list[Run]:
        """Run a job up to `repeat` times. None starts after a failure, the budget's end or much output."""
        if job.observe:
            return [self._observe(job)]
        return self._run(job, repeat, budget_s)

    def copy_script(self, sources: Tree, folder: str) -> str:
        """Send sources, and give a script that copies them to a new folder, where a tool such as make may build."""
        sent = self.link.file_cache.send_tree(sources, keeps_time_order=True)
        return f"mkdir -p {quote(folder)} && cp -RPp {quote(sent)}/. {quote(folder)} && {self.renew_script(folder)}"

    def renew_script(self, folder: str) -> str:
        """A script that gives a copy's files the present time, and keeps their order. See renew.c."""
        return join([self.path, "renew", folder])

    def stamp_script(self, folder: str) -> str:
        """A script that prints a digest of the names, sizes and times of all that is in a folder. See stamp.c."""
        return join([self.path, "stamp", folder])

    def _observe(self, job: Job) -> Run:
        """Observing never changes a result: a run that it may have spoiled is repeated unobserved."""
        (run,) = self._run(job)
        observation = run.observation
        assert observation
        was_too_slow = run.timed_out and run.wall_s >= _MOST_SLOWED * job.timeout_s
        if not (observation.is_disturbed or was_too_slow or isinstance(run.failure(), Crashed)):
            return run
        if job.reset:
            self.link.file_cache.must(job.reset, "undo an observed run")
        (repeated,) = self._run(dataclasses.replace(job, observe=False))
        if not repeated.failure() and not observation.problem:
            observation = Observation(observation.accesses, FAILED_WHEN_OBSERVED)
        return msgspec.structs.replace(repeated, observation=observation, was_repeated=True)

    def script(self, verb: str, job: Job, more: Sequence[object]) -> str:
        """The shell text that gives a job to the stopwatch, with `more` options."""
        options: list[object] = [*more, "--timeout", job.timeout_s]
        if self.lease:
            options += ["--lock", self.lease.lock, self.lease.holder_pid]
        if job.observe:
            options.append("--observe")
        if job.cpus:
            options += ["--cpus", ",".join(map(str, job.cpus))]
        for event in job.counters:
            options += ["--counter", event.type, event.config]
        if job.gauges_need_root:
            options += ["--root-reader", join([*self.link.target.as_root, "sh", "-c", _READ_FILES])]
        if job.gpu_reader:
            options += ["--gpu-reader", job.gpu_reader]
        for gauge in job.gauges:
            options += ["--gauge", gauge.path, gauge.factor_path, gauge.wraps_at, gauge.period_s]
        return (
            f"cd {quote(job.folder)} || exit\nexport CKFLOW_RESULT={quote(self.scratch + '/result')}\n{job.setup}"
            f"exec {join([self.path, verb, *map(str, options), '--', *job.words])}"
        )

    def check_ending(self, code: int, said: str) -> None:
        """Raise the error that the stopwatch's own exit code stands for, if any."""
        if code == 3 or code < 0 or code > 128:
            raise LinkError(
                f"{self.link.target.name} ended the run, because it lost touch with ckflow, "
                "a process of ckflow's was killed, or the lock file was removed."
            )
        if code:
            raise CkflowError(f"cannot run on {self.link.target.name}: {said.strip()[-500:]}")

    def _run(self, job: Job, repeat: int = 1, budget_s: float = 1e9) -> list[Run]:
        called_s = time.time()  # a board's own calendar is often wrong
        done = self.link.transport.run(self.script("run", job, ["--repeat", repeat, "--budget", budget_s]))
        self.check_ending(done.code, done.stderr or done.stdout)
        lines = (line for line in done.stdout.splitlines() if line.startswith(_MARK))
        runs = [msgspec.json.decode(line.removeprefix(_MARK), type=Run) for line in lines]
        return [msgspec.structs.replace(run, start_s=called_s + run.start_s) for run in runs]

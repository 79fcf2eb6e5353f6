"""The `python` profiler: Python's own frames, in every thread and child process, as py-spy samples them."""

import contextlib
import itertools
import re
import shlex
from collections import Counter, defaultdict
from pathlib import PurePosixPath

from ckflow.profiling.base import ProfiledCommand, Profiler
from ckflow.schema.profile import FUNCTIONS, Frame, Profile, Round, Stack, rounds_of
from ckflow.util.errors import CkflowError

SAMPLES_PER_S = 250
_PERIOD_MS = 1000 / SAMPLES_PER_S
#: A thread that runs while it has no Python frame, as when the interpreter starts or ends.
INTERPRETER = Frame("[interpreter]")
#: A command that spends less of its CPU time in Python only has a helper in it.
_LEAST_SHARE = 0.05
#: How far the samples may be from the runs' CPU time without a warning.
_TOLERANCE = 0.2
#: How often the CPU time of each process is read. About as much of it is missed at the process's end.
_POLL_MS = 20

_PYTHON_BINARY = re.compile(r"(lib)?python[\d.]*[a-z]{0,2}(\.so[\d.]*)?")
_PYTHON_PATH = re.compile(r"([^;&|=\n]*/)?python[\d.]*")
_PROCESS = re.compile(r'(?:^|;)process (\d+):"')
_FRAME = re.compile(r"(\S+) \((.*)\)", re.DOTALL)

# py-spy gives up if it finds no Python in the first second, stops the command when the Pythons that it knows have
# ended, and drops the exit code. So the command is the child of a Python that only waits, and then reports.
# The kernel adds up the times of children that have ended, so it reads that of each new process while that runs.
_PARENT = f"""
import os, resource, subprocess, sys, time
earlier, ticks, code = set(os.listdir("/proc")), dict(), None
child = subprocess.Popen(sys.argv[2:], close_fds=False)
while code is None:
    time.sleep({_POLL_MS / 1000})
    for pid in set(os.listdir("/proc")) - earlier:
        try:
            with open("/proc/%d/stat" % int(pid), "rb") as stat:
                ticks[pid] = sum(map(int, stat.read().rpartition(b")")[2].split()[11:13]))
        except (EnvironmentError, ValueError):
            pass
    code = child.poll()
used = resource.getrusage(resource.RUSAGE_CHILDREN)
each = " ".join("%s=%f" % (pid, float(ticks[pid]) / os.sysconf("SC_CLK_TCK")) for pid in ticks)
with open(sys.argv[1], "w") as report:
    report.write("%d %f %s\\n" % (code if code >= 0 else 128 - code, used.ru_utime + used.ru_stime, each))
"""
# Each run adds its CPU seconds, those of each process and its stacks to one file, and then a zero byte.
_RUN = f"""
spy=$1 folder=$2 python=$3 parent=$4
shift 4
command -v "$python" >/dev/null || python=python3
rm -f "$folder/report" "$folder/stacks"
# Under sudo, py-spy would run the command as another user than the timed runs had.
unset SUDO_UID
# Pausing a process for each sample would wake its sleeping threads, which would then count as running.
"$spy" record --subprocesses --nonblocking --nolineno --rate {SAMPLES_PER_S} --format raw \\
    --output "$folder/stacks" -- "$python" -E -S -c "$parent" "$folder/report" "$@" 2>"$folder/log"
if ! [ -s "$folder/report" -a -f "$folder/stacks" ]; then
    cat "$folder/log" >"$folder/trouble"
    exit 0
fi
read -r code seconds <"$folder/report"
# A name that was read while the process changed it may hold a zero byte, which would end the run's text early.
{{ echo "$seconds"; tr -d '\\000' <"$folder/stacks"; printf '\\0'; }} >>"$folder/runs"
[ "$code" = 0 ] || cat "$folder/log" >&2
exit "$code"
"""


class PythonRecorder:
    """py-spy at work on one command."""

    is_cpu_time = True

    def __init__(self, command: ProfiledCommand) -> None:
        self._command = command
        self._py_spy = command.dependency("py-spy")
        self.sample_ms = _PERIOD_MS
        self._samples = 0
        self._given_ms = self._cpu_ms = 0.0

    def record(self, runs: int) -> Round:
        """The time in each stack, over this many runs."""
        command = self._command
        python = _python_among(command) or "python3"
        command.run(["sh", "-c", _RUN, "sh", self._py_spy, command.scratch, python, _PARENT, *command.words], runs)
        folder = shlex.quote(command.scratch)
        if trouble := command.shell(f"cd {folder} && if [ -e trouble ]; then echo ended; tail -n 20 trouble; fi"):
            raise explain(trouble, command.target_name)
        times: defaultdict[Stack, float] = defaultdict(float)
        for run in command.shell(f"cd {folder} && cat runs && rm runs").split("\0")[:-1]:
            report, _, text = run.partition("\n")
            self._cpu_ms += 1000 * float(report.split()[0])
            used_ms = {pid: 1000 * float(seconds) for pid, seconds in re.findall(r"(\d+)=(\S+)", report)}
            for pid, counts in read_stacks(text).items():
                # A thread is also sampled while it waits for a CPU, so samples may stand for more than was used.
                each_ms = min(_PERIOD_MS, (used_ms.get(pid, 0) + _POLL_MS) / counts.total())
                self._samples += counts.total()
                self._given_ms += each_ms * counts.total()
                self.sample_ms = self._given_ms / self._samples
                for stack, count in counts.items():
                    times[stack] += count * each_ms
        return dict(times)

    def warnings(self) -> list[str]:
        """Whether the times fall short of the command's CPU time, and whether they had to be scaled down."""
        warnings = []
        if self._given_ms < (1 - _TOLERANCE) * self._cpu_ms:
            warnings.append(
                f"incomplete: Python's samples stand for {self._given_ms / self._cpu_ms:.0%} of the command's CPU "
                "time. They leave out other programs, a library's own threads, and up to the first 0.2 s of each "
                "process. Give each process more work, or read the profile of functions."
            )
        if self.sample_ms * (1 + _TOLERANCE) < _PERIOD_MS:
            warnings.append(
                f"busy: Python's threads waited for a CPU in {1 - self.sample_ms / _PERIOD_MS:.0%} of their samples "
                "or more. Each process's times are scaled down to its own CPU time, and the shares within it include "
                "that waiting. Stop other work, or use fewer processes than CPUs."
            )
        return warnings


def explain(log: str, target: str) -> CkflowError:
    """The error for a py-spy that ended before the command did."""
    reasons = re.findall(r"^(?:Error: |Permission Denied)(.*)", log, re.MULTILINE)
    reason = (reasons or log.strip().splitlines())[-1].strip(" .:") or "permission denied"
    if "Failed to create process" in reason:
        return CkflowError(
            f"py-spy needs python3 on the PATH of {target}.", "Start the command with its Python's path."
        )
    return CkflowError(
        f"py-spy cannot follow Python on {target} ({reason}).",
        "It needs a CPython that it knows, and ptrace: kernel.yama.ptrace_scope below 2, "
        "and in Docker --cap-add SYS_PTRACE.",
    )


def read_stacks(text: str) -> dict[str, Counter[Stack]]:
    """The samples in each stack of py-spy's raw format, by process ID, without the parent that waits for the command.

    A record starts with `process ID:"COMMAND LINE"` for that parent and each process down to the sampled one. Command
    lines may hold line ends and semicolons. The frames and the count follow.
    """
    counts: defaultdict[str, Counter[Stack]] = defaultdict(Counter)
    parent = text[: text.find(":") + 1]
    for record in f"\n{text}".split(f"\n{parent}")[1:] if parent else []:
        body, _, count = record.rstrip("\n").rpartition(" ")
        if not (pids := _PROCESS.findall(body)):
            continue
        frames = [] if body.endswith('"') else re.split(r"(?<=\));", body.rpartition('";')[2])
        counts[pids[-1]][tuple(map(_frame, frames)) or (INTERPRETER,)] += int(count)
    return counts


def _frame(text: str) -> Frame:
    if not (parts := _FRAME.fullmatch(text)):
        return Frame(text)
    name, path = parts.groups()
    # py-spy gives a path within its package. A whole path would differ from one build's folder to the next.
    return Frame(name, PurePosixPath(path).name if path.startswith("/") else path)


def _python_among(command: ProfiledCommand) -> str:
    """The first Python that a command names, as a word of its own or in a script for a shell."""
    words = list(command.words)
    for before, word in itertools.pairwise(command.words):
        if before == "-c":
            script = shlex.shlex(word, posix=True, punctuation_chars=True)
            script.whitespace_split = True
            with contextlib.suppress(ValueError):  # it need not be a shell's
                words.extend(script)
    return next((word for word in words if _PYTHON_PATH.fullmatch(word)), "")


def _share_in_python(functions: Profile) -> float:
    total_ms = python_ms = 0.0
    for times in rounds_of(functions):
        for stack, ms in times.items():
            total_ms += ms
            python_ms += ms * any(_PYTHON_BINARY.fullmatch(frame.module) for frame in stack)
    return python_ms / total_ms if total_ms else 0


def start(command: ProfiledCommand) -> PythonRecorder | None:
    """A recorder for a command that runs Python. Its functions tell that best, since a script may start one."""
    functions = next((profile for profile in command.earlier if profile.kind == FUNCTIONS), None)
    runs_python = _share_in_python(functions) >= _LEAST_SHARE if functions else _python_among(command)
    return PythonRecorder(command) if runs_python or command.is_asked_for else None


PROFILER = Profiler(start)

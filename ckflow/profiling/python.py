"""The `python` profiler: Python's own frames, in every thread and child process, as py-spy samples them."""

import contextlib
import itertools
import re
import shlex
from collections import Counter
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

_PYTHON_BINARY = re.compile(r"(lib)?python[\d.]*[a-z]{0,2}(\.so[\d.]*)?")
_PYTHON_PATH = re.compile(r"([^;&|=\n]*/)?python[\d.]*")
_PROCESS = re.compile(r'(?:^|;)process \d+:"')
_FRAME = re.compile(r"(\S+) \((.*)\)", re.DOTALL)

# py-spy gives up if it finds no Python in the first second, stops the command when the Pythons that it knows have
# ended, and drops the exit code. So the command is the child of a Python that only waits, and then reports.
_PARENT = """
import resource, subprocess, sys
code = subprocess.call(sys.argv[2:], close_fds=False)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
with open(sys.argv[1], "w") as report:
    report.write("%d %f\\n" % (code if code >= 0 else 128 - code, used.ru_utime + used.ru_stime))
"""
# Each run adds its CPU seconds and its stacks to one file, and then a zero byte.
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
{{ echo "$seconds"; cat "$folder/stacks"; printf '\\0'; }} >>"$folder/runs"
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
        counts: Counter[Stack] = Counter()
        cpu_ms = 0.0
        for run in command.shell(f"cd {folder} && cat runs && rm runs").split("\0")[:-1]:
            seconds, _, text = run.partition("\n")
            cpu_ms += 1000 * float(seconds)
            counts += read_stacks(text)
        self._cpu_ms += cpu_ms
        if not counts:
            return {}
        # A thread is also sampled while it waits for a CPU, so the samples may stand for more than was used.
        each_ms = min(_PERIOD_MS, cpu_ms / counts.total())
        self._samples += counts.total()
        self._given_ms += each_ms * counts.total()
        self.sample_ms = self._given_ms / self._samples
        return {stack: count * each_ms for stack, count in counts.items()}

    def warnings(self) -> list[str]:
        """Whether the samples add up to the CPU time of the runs."""
        return total_warnings(self._samples * _PERIOD_MS, self._cpu_ms)


def total_warnings(sampled_ms: float, cpu_ms: float) -> list[str]:
    """A warning if the samples stand for much less or more than the CPU time that was used."""
    if not cpu_ms or abs(sampled_ms / cpu_ms - 1) <= _TOLERANCE:
        return []
    total = f"Python's samples stand for {sampled_ms / cpu_ms:.0%} of the command's CPU time"
    if sampled_ms < cpu_ms:
        return [
            f"incomplete: {total}. They leave out other programs, a library's own threads, and up to the first "
            "0.2 s of each process. Give each process more work, or read the profile of functions."
        ]
    return [
        f"busy: {total}, since threads waited for a CPU. The times are scaled down to fit, "
        "and the shares include that waiting. Stop other work, or use fewer processes than CPUs."
    ]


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


def read_stacks(text: str) -> Counter[Stack]:
    """The samples in each stack of py-spy's raw format, without those of the parent that waits for the command.

    A record starts with `process ID:"COMMAND LINE"` for that parent and each process down to the sampled one. Command
    lines may hold line ends and semicolons. The frames and the count follow.
    """
    counts: Counter[Stack] = Counter()
    parent = text[: text.find(":") + 1]
    for record in f"\n{text}".split(f"\n{parent}")[1:] if parent else []:
        body, _, count = record.rstrip("\n").rpartition(" ")
        if not _PROCESS.search(body):
            continue
        frames = [] if body.endswith('"') else re.split(r"(?<=\));", body.rpartition('";')[2])
        counts[tuple(map(_frame, frames)) or (INTERPRETER,)] += int(count)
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

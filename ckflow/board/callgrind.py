"""Counting the instructions of a command and all its children with Callgrind, which is one of Valgrind's tools.

Left to itself, it counts a parent's work again in each forked child, and forgets what a process did before an exec.
So it is told to write out its count and start afresh before each. It knows those moments only by the names of
functions, and its log shows whether it missed one.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join, quote

from ckflow.util.errors import Unsupported

_FORKS = ("fork", "vfork", "posix_spawn", "posix_spawnp")
_EXECS = ("execve", "execveat", "fexecve")
#: A program that calls one of these may do other work in another run.
_UNSTEADY = "clock_gettime|gettimeofday|time(_syscall|@|$)|pthread_create"
_OPTIONS = (
    "--command-line-only=yes", "--tool=callgrind", "--verbose", "--vgdb=no", "--trace-children=yes", "--fair-sched=try",
    "--combine-dumps=yes", "--dump-line=no", "--trace-syscalls=yes",
)  # fmt: skip
#: Lines of the log that show what a shell may hide. Only the trace of system calls has each process's exit code.
_LACKED = "nhandled instruction"
_REFUSED = "Can't execute setuid[^:]*: (.*)"
_SIGNALLED = "default action of signal [0-9]+ [(](SIG[A-Z0-9]+)"
#: A system call is traced in three writes: its process, its arguments and its result. Processes that run at once mix
#: theirs, so each pattern lies within one write, and none can tell which process it is of.
_EXITED = "exit_group[(] -?[1-9]"
_MAPS_GIGABYTES = "sys_mmap2? [(] [^ ]* [0-9]{10}"
#: Valgrind itself answered EINVAL or ENOMEM.
_DENIED = "pre-fail] Failure[(]0x(16|c)[)]"
_RANDOM = "sys_getrandom [(]"
#: glibc's malloc asks for one word, once in each program. That changes no work.
_MALLOCS_RANDOM = _RANDOM + " [^ ]* [48], 1 [)]"
_PROGRESS = "== (Command: |Collected : )|-- Start dumping"
_LOG_LINES = "|".join([_PROGRESS, _LACKED, _REFUSED, _SIGNALLED, _EXITED, _MAPS_GIGABYTES, _DENIED, _RANDOM])
#: With these, one process of a command ends another on purpose.
_ORDINARY_SIGNALS = {"SIGPIPE", "SIGTERM", "SIGINT", "SIGHUP"}
#: How long a child may go on after the command has ended.
_LINGER_S = 5
_STILL_RUNNING = "ckflow: still running"
#: Each program would wipe a file that an earlier one of the same process wrote, so they write to named pipes. The
#: log is held open while the command runs, and the dumps while any process has the log, so that the readers outlast
#: each program. Only a few lines of each are kept.
#: The log has a line for each system call, which grep searches many times faster in the C locale.
_SCRIPT = f"""folder=$1; shift
mkfifo "$folder/dumps" "$folder/log" || exit
grep -aE '^summary: |fn=[(][0-9]+[)] _*({_UNSTEADY})' < "$folder/dumps" > "$folder/dumps.kept" &
(exec 8> "$folder/dumps"
 LC_ALL=C grep -aE {quote(_LOG_LINES)} < "$folder/log" > "$folder/log.kept"
 : > "$folder/ended") &
(exec 9> "$folder/log"; (exec "$@" 9>&-); exit $?)
code=$?
for wait_s in 0 0.01 0.1 {" ".join(["1"] * _LINGER_S)}; do [ -e "$folder/ended" ] || sleep $wait_s; done
if [ -e "$folder/ended" ]; then wait; else echo '{_STILL_RUNNING}' > "$folder/lingers.kept"; fi
exit $code"""
_EVENT = re.compile(r"(?:==|--)(\d+)(?:==|--) (Command|Collected|Start dumping)(?:.*--dump-before=_*([a-z_]+))?")
_KEEP_SYMBOLS = (
    "Valgrind sees only fork, vfork, posix_spawn and exec, in a C library that has its symbols. "
    "Use those and not clone, and link it dynamically or do not strip it"
)


@dataclass(frozen=True)
class Counted:
    """What Callgrind found in one run."""

    instructions: int
    #: Whether it was seen to read a clock, to ask for random bytes or to start a thread.
    may_vary: bool
    #: How many children were started and left no count.
    lost_children: int


def counting_words(valgrind: str, words: Sequence[str], folder: str) -> list[str]:
    """The words that run a command under Callgrind. `folder` is an empty one on the target."""
    # Valgrind shows one of a function's aliases, with its version if it has several.
    names = [f"{start}{name}" for name in (*_FORKS, *_EXECS) for start in ("", "__", "__libc_")]
    dumps = [f"--dump-before={name}{end}" for name in names for end in ("", "@*")]
    pipes = folder.replace("%", "%%")
    files = [f"--callgrind-out-file={pipes}/dumps", f"--log-file={pipes}/log"]
    return ["sh", "-c", _SCRIPT, "sh", folder, valgrind, *_OPTIONS, *dumps, *files, "--", *words]


def collecting_script(folder: str) -> str:
    """Shell text that prints what `read_count` takes, and removes the folder."""
    return f"cat {quote(folder)}/*.kept 2>/dev/null; {join(['rm', '-rf', folder])}"


def cause_of_failure(kept: str, has_failed: bool) -> str:
    """Why some process did not do its work under Valgrind, or empty. `has_failed` is of the command as a whole."""
    signals = [name for name in re.findall(_SIGNALLED, kept) if name not in _ORDINARY_SIGNALS]
    # A library may try an instruction, or a large mapping, and go on without it.
    has_any_failed = has_failed or signals or re.search(_EXITED, kept)
    if has_any_failed and _LACKED in kept:
        return "it has an instruction that Valgrind lacks, as all of AVX-512 and SVE are. Build it without those"
    if refused := re.search(_REFUSED, kept):
        return f"Valgrind cannot start {refused[1]}, which is setuid, setgid or has capabilities. Use a plain copy"
    if has_any_failed and re.search(_MAPS_GIGABYTES, kept) and re.search(_DENIED, kept):
        return "a process failed after Valgrind refused to map memory for it. Have it reserve less address space"
    if signals:
        return f"a process died of {signals[0]} under Valgrind. Run the command under valgrind to see why"
    return ""


def read_count(kept: str) -> Counted:
    """The count of a run that succeeded. Raises Unsupported if some work was missed, or was counted twice."""
    if _STILL_RUNNING in kept:
        raise Unsupported(f"a child was still running {_LINGER_S} s after the command, so it has no count. Wait for it")
    #: For each process, the latest of: Command, Collected, or the function before which it wrote its count.
    latest: dict[str, str] = {}
    forks = dumps = ends = 0
    for pid, event, function in _EVENT.findall(kept):
        function = function.removeprefix("libc_")
        is_first = not latest
        if event == "Command" and not is_first and latest.get(pid) not in _EXECS:
            raise Unsupported(f"a process started another program, and its count until then is lost. {_KEEP_SYMBOLS}")
        forks += function in _FORKS
        dumps += event == "Start dumping"
        ends += event == "Collected"
        latest[pid] = function or event
    if any(event != "Collected" for event in latest.values()):
        raise Unsupported("a process was killed outright, and took its count with it. End it with SIGTERM")
    counts = [int(count) for count in re.findall(r"^summary: (\d+)$", kept, re.M)]
    if not counts or len(counts) != dumps:
        raise Unsupported(f"Valgrind wrote {dumps} counts, and {len(counts)} could be read")
    if ends - 1 > forks:
        raise Unsupported(f"a process forked, and its child would count its work again. {_KEEP_SYMBOLS}")
    return Counted(sum(counts), "fn=(" in kept or _asks_for_random_bytes(kept), forks - (ends - 1))


def _asks_for_random_bytes(kept: str) -> bool:
    by_malloc = min(len(re.findall(_MALLOCS_RANDOM, kept)), kept.count("== Command: "))
    return len(re.findall(_RANDOM, kept)) > by_malloc

"""The rules of `simulated_instructions` and --exact. tests/system/boards/test_valgrind.py runs Valgrind itself."""

import contextlib
import random
import re
from types import SimpleNamespace

import pytest

from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.rows import Rows
from ckflow.board.callgrind import _LOG_LINES, Counted, cause_of_failure, read_count
from ckflow.board.timing import Run
from ckflow.measure.bound_program import _for_single_test
from ckflow.measure.measurement import Measurement
from ckflow.measure.samples import Samples
from ckflow.measure.simulated import SameWork, counting_deps, unused_variables
from ckflow.schema.method import SIMULATED
from ckflow.sweep.method import read_method
from ckflow.util.errors import InputError, Unsupported
from tests.helpers.gates import apply_gate
from tests.helpers.made import made_point


def log_of(events, counts):
    """Events such as "1 start, 1 fork, 2 end", in Callgrind's words."""
    lines = [f"summary: {count}" for count in counts]
    for pid, event in map(str.split, events.split(", ")):
        if event == "start":
            lines.append(f"=={pid}== Command: ./work")
        elif event == "end":
            lines += [f"--{pid}-- Start dumping at BB 9 (Prg.Term.)...", f"=={pid}== Collected : 1"]
        else:
            lines.append(f"--{pid}-- Start dumping at BB 5 (--dump-before={event})...")
    return "\n".join(lines)


def test_the_parts_of_all_processes_add_up():
    counted = read_count(log_of("1 start, 1 __libc_fork, 2 execve, 2 start, 2 end, 1 end", [1, 20, 300, 4000]))
    assert (counted.instructions, counted.may_vary, counted.lost_children) == (4321, False, 0)
    assert read_count(log_of("1 start, 1 fork, 1 end", [1, 2])).lost_children == 1


@pytest.mark.parametrize(
    ("events", "parts", "cause"),
    [
        ("1 start, 2 end, 1 end", 2, "would count its work again"),
        ("1 start, 1 start, 1 end", 1, "until then is lost"),
        ("1 start, 1 fork, 2 execve, 2 start, 1 end", 3, "killed outright"),
        ("1 start, 1 fork, 2 end, 1 end", 2, "wrote 3 counts, and 2"),
    ],
)
def test_work_that_is_missed_or_counted_twice_gives_no_count(events, parts, cause):
    with pytest.raises(Unsupported, match=cause):
        read_count(log_of(events, [1] * parts))


def counted_side(*counts):
    samples = Samples({}, counters=[SIMULATED])
    samples.set_simulated(counts)
    point = made_point([1.0])
    point.characteristics[SIMULATED] = samples.characteristic(SIMULATED)
    point.method.main = [SIMULATED, "ms"]
    return Selection("side", Rows([point]), is_point=True)


def test_the_gate_fails_just_the_counts_that_are_past_both_its_limit_and_the_tolerance():
    chance = random.Random(0)
    for _ in range(200):
        old, allowed = chance.randrange(10**5, 10**12), chance.choice([0, 0.05, 1])
        new = round(old * (1 + chance.choice([0.002, 0.03]) * chance.uniform(-1, 1)))
        comparison = compare(counted_side(old), counted_side(new))
        assert bool(apply_gate(comparison, allowed).breaches) == (new / old - 1 > max(allowed / 100, 0.001))
        assert (comparison.judgements[0].verdict == "same") == (max(old, new) / min(old, new) <= 1.001)


def test_counts_that_differ_between_runs_are_not_exact():
    assert counted_side(10000, 10009, 10001).rows.points[0].characteristics[SIMULATED].exact
    varying = counted_side(10000, 10020, 10001).rows.points[0].characteristics[SIMULATED]
    assert not varying.exact and not varying.tolerance
    # Their spread about the median is within the tolerance, but `compare` would tell the two ends apart.
    assert not counted_side(10**7, 10**7 + 10005, 10**7 + 10005).rows.points[0].characteristics[SIMULATED].exact


def test_a_counted_run_keeps_the_variables_that_may_change_its_work():
    names = ["PATH", "SIZE", "OMP_NUM_THREADS", "GITHUB_RUN_ID", "TERM", "odd-name"]
    assert unused_variables(names, ["SIZE"]) == ["GITHUB_RUN_ID", "TERM"]


def test_one_run_is_timed_unless_more_are_asked_for():
    assert read_method({"counters": SIMULATED}).repetitions == 1
    assert read_method({"counters": SIMULATED, "precision": 1}).repetitions is None


@pytest.mark.parametrize(
    "settings",
    [{"counters": SIMULATED, "duration": 5}, {"counters": SIMULATED, "warmup": 0}, {"exact": "wall_s"}],
)
def test_settings_that_cannot_give_an_exact_figure_are_refused(settings):
    with pytest.raises(InputError, match=SIMULATED + "|own figure"):
        read_method(settings)


LACKED = "vex amd64->IR: unhandled instruction bytes: 0x62\n"
UNMAPPED = "SYSCALL[7,1](9) sys_mmap ( 0x0, 1099511627776, 3, 16418, 4294967295, 0 ) --> [pre-fail] Failure(0x16)\n"
EXITED = "SYSCALL[7,1](231) exit_group( 3 ) --> [pre-success] Success(0x0)\n"
DIED = "==7== Process terminating with default action of signal "


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (f"{LACKED}{DIED}4 (SIGILL)", "Valgrind lacks"),
        (LACKED + EXITED, "Valgrind lacks"),
        (UNMAPPED + EXITED, "map memory"),
        (f"{DIED}11 (SIGSEGV)", "died of SIGSEGV"),
        ("==7== Warning: Can't execute setuid/setgid/setcap executable: ./su", "cannot start ./su"),
        *[(log, "") for log in (LACKED, EXITED, UNMAPPED, f"{DIED}13 (SIGPIPE)")],
    ],
)
def test_the_log_shows_a_failure_that_the_shell_hides(log, cause):
    found = cause_of_failure(log, has_failed=False)
    assert cause in found and bool(found) == bool(cause)


def test_a_failure_is_seen_however_two_processes_mix_their_writes():
    def writes(*lines):
        return [part for line in lines for part in re.split(r"(?<=\d\) )(?=[a-z])|(?= -->)|(?=\n)", line)]

    other = "SYSCALL[8,1](11) sys_munmap ( 0x483c000, 41631 )[sync] --> Success(0x0)\n"
    chance = random.Random(0)
    for _ in range(200):
        waiting, log = [writes(UNMAPPED, EXITED), writes(other, other, other)], ""
        while any(waiting):
            log += chance.choice([process for process in waiting if process]).pop(0)
        kept = "\n".join(line for line in log.splitlines() if re.search(_LOG_LINES, line))
        assert "map memory" in cause_of_failure(kept, has_failed=False), log


@pytest.mark.parametrize(
    ("ordinary", "counted", "may_vary", "user_s", "cause"),
    [
        (["ok", "ok"], "", True, 0, "other text"),
        (["9", "9"], "0", False, 0, "other text"),
        (["", ""], "", False, 1, "too few"),
        (["a\nb", "a\nb"], "b\na", False, 0.01, ""),
        (["in  9 ms", "in  9 ms"], "in 1.2 s", True, 0, ""),
        (["a", "b"], "c", False, 0, ""),
    ],
)
def test_a_counted_run_must_do_the_work_of_the_ordinary_ones(ordinary, counted, may_vary, user_s, cause):
    def run(text):
        ended = {"code": 0, "signal": 0, "timed_out": False, "log_is_cut": False}
        return Run(wall_s=1, cpu_s=user_s, user_s=user_s, peak_kb=1, log_hex=text.encode().hex(), **ended)

    same_work = SameWork()
    same_work.add_counted(run(counted), Counted(600_000, may_vary, 0))
    for text in ordinary:
        same_work.add_ordinary(run(text))
    with pytest.raises(Unsupported, match=cause) if cause else contextlib.nullcontext():
        same_work.check()


def test_plans_scenarios_and_launchers_are_refused():
    method = read_method({"counters": SIMULATED})
    with pytest.raises(InputError, match="cannot go with an OpenCL plan"):
        Measurement._count_instructions(None, SimpleNamespace(is_observed=False))
    with pytest.raises(InputError, match="cannot go with scenario=offline"):
        _for_single_test(method, SimpleNamespace(name="scenario=offline"))
    link = SimpleNamespace(target=SimpleNamespace(launcher=["qemu-arm"]))
    with pytest.raises(InputError, match="through a launcher"):
        counting_deps(SimpleNamespace(name="board", link=link), method)

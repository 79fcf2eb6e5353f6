"""The rules of `simulated_instructions` and --exact. tests/system/boards/test_valgrind.py runs Valgrind itself."""

import random

import pytest

from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.compare.gate import apply_gate
from ckflow.analysis.rows import Rows
from ckflow.board.callgrind import read_count
from ckflow.measure.samples import Samples
from ckflow.measure.simulated import unused_variables
from ckflow.schema.method import SIMULATED
from ckflow.sweep.method import read_method
from ckflow.util.errors import InputError, Unsupported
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

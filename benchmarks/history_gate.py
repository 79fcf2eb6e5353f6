"""False alarms and power of the gate on a history, in seeded simulations: python -m benchmarks.history_gate"""

from collections.abc import Iterable

import numpy as np

from ckflow.analysis.history.gate import HistoryGate, gate_history
from ckflow.analysis.history.record import Record, history_of
from ckflow.analysis.history.steps import Values
from ckflow.analysis.policy import Policy
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.summary import summarise
from ckflow.schema.point import FORMAT, Point, new_uid, now
from ckflow.schema.point_parts import CommitFacts, Source
from ckflow.schema.program import Metric

RESULTS, FLAT_NIGHTS, LATER_NIGHTS, RUNS, HISTORIES = 10, 20, 3, 6, 100
LIMIT, STEP = 5, 1.10
#: The noise of each result between commits, the machine's wander, and the degrees of freedom of both. 3 has long tails.
MACHINES = {"1%": (0.01, 0, 1000), "2%, and 3% wander": (0.02, 0.03, 1000), "2% with long tails": (0.02, 0, 3)}
SHAPES = ("drift", "stairs", "sawtooth", "drift after a gain")


def night_of(chance: np.random.Generator, number: int, machine: tuple[float, float, int]) -> list[Point]:
    """A suite's points at one commit. The first result is slower once the flat nights are over."""
    noise, wander, freedom = machine
    draws = chance.standard_t(freedom, RESULTS + 1) * np.sqrt((freedom - 2) / freedom)
    levels = np.exp(noise * draws[1:] + wander * draws[0])
    levels[0] *= STEP if number > FLAT_NIGHTS else 1
    return _points_at(chance, number, levels, 0.01)


def _points_at(chance: np.random.Generator, number: int, levels: Iterable[float], of_runs: float) -> list[Point]:
    facts = CommitFacts(time=number, number=number, parents=[f"{number - 1:040}"])
    points = []
    for result, level in enumerate(levels):
        runs = [[float(run)] for run in level * chance.normal(1, of_runs, RUNS)]
        point = Point(
            format=FORMAT,
            uid=new_uid(),
            created=now(),
            program="suite",
            target="local",
            status="ok",
            choices={"benchmark": f"b{result}"},
            features={},
            deps={},
            characteristics={"time_s": summarise(Metric("s", "lower"), runs)},
            source=Source(commit=f"{number:040}", revision=facts),
        )
        points.append(point)
    return points


def gate_on(points: list[Point]) -> HistoryGate:
    rows, policy = Rows(points), Policy(LIMIT)
    record = Record(rows)
    return gate_history(record, rows, history_of(record, points), policy)


def simulate(machine: tuple[float, float, int], histories: int = HISTORIES) -> dict[str, int]:
    """In how many histories each thing happened."""
    chance = np.random.default_rng(1)
    counts = dict.fromkeys(["flat stops", "flat inconclusive", "first night", "third night", "unwarned"], 0)
    for _ in range(histories):
        numbers = range(1, FLAT_NIGHTS + LATER_NIGHTS + 1)
        points = [point for number in numbers for point in night_of(chance, number, machine)]
        flat, first, third = (gate_on(points[: RESULTS * (FLAT_NIGHTS + more)]) for more in (0, 1, LATER_NIGHTS))
        counts["flat stops"] += any(one.outcome != "passes" for one in flat.findings)
        counts["flat inconclusive"] += any(one.is_inconclusive for one in flat.findings)
        counts["first night"] += first.findings[0].outcome == "worse"
        counts["third night"] += third.findings[0].outcome == "worse"
        counts["unwarned"] += first.findings[0].outcome == "passes" and not first.findings[0].is_inconclusive
    return counts


def true_series(chance: np.random.Generator, shape: str) -> Values:
    """The true times at 8 to 30 commits, which lose 2% to 15% a little at a time."""
    length = int(chance.integers(8, 31))
    nights, period = np.arange(length), int(chance.integers(4, 8))
    rise = {
        "drift": nights,
        "stairs": nights // period,
        "sawtooth": nights % period,
        "drift after a gain": np.where(nights < period, length, nights - period),
    }[shape]
    return np.asarray(1 + chance.uniform(0.02, 0.15) * rise / rise.max())


def points_of(chance: np.random.Generator, truth: Values, noise: float) -> list[Point]:
    """One result, measured at each commit."""
    levels = truth * np.exp(chance.normal(0, noise, len(truth)))
    return [point for number, level in enumerate(levels, 1) for point in _points_at(chance, number, [level], noise)]


def simulate_shape(shape: str, noise: float, histories: int = HISTORIES) -> dict[str, int]:
    """In how many histories of a shape each thing happened."""
    chance = np.random.default_rng(1)
    counts = dict.fromkeys(["over the limit", "stopped", "unwarned", "bound too small"], 0)
    for _ in range(histories):
        truth = true_series(chance, shape)
        loss = float(truth[-1] / truth.min() - 1)
        (finding,) = gate_on(points_of(chance, truth, noise)).findings
        passes, is_over = finding.outcome == "passes", loss > LIMIT / 100
        counts["over the limit"] += is_over
        counts["stopped"] += is_over and not passes
        counts["unwarned"] += is_over and passes and not finding.is_inconclusive
        counts["bound too small"] += passes and (finding.missed or 0) < loss
    return counts


if __name__ == "__main__":
    for shape in SHAPES:
        for noise in (0, 0.01, 0.02):
            print(f"{shape}, noise of {noise:.0%}: {simulate_shape(shape, noise)}", flush=True)
    for name, machine in MACHINES.items():
        print(f"{name}, of {HISTORIES} histories: {simulate(machine)}", flush=True)

"""False alarms and power of the gate on a history, in seeded simulations: python -m benchmarks.history_gate"""

import numpy as np

from ckflow.analysis.history.gate import HistoryGate, gate_history
from ckflow.analysis.history.record import Record, history_of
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


def night_of(chance: np.random.Generator, number: int, machine: tuple[float, float, int]) -> list[Point]:
    """A suite's points at one commit. The first result is slower once the flat nights are over."""
    noise, wander, freedom = machine
    draws = chance.standard_t(freedom, RESULTS + 1) * np.sqrt((freedom - 2) / freedom)
    levels = np.exp(noise * draws[1:] + wander * draws[0])
    levels[0] *= STEP if number > FLAT_NIGHTS else 1
    facts = CommitFacts(time=number, number=number, parents=[f"{number - 1:040}"])
    points = []
    for result, level in enumerate(levels):
        runs = [[float(run)] for run in level * chance.normal(1, 0.01, RUNS)]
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


if __name__ == "__main__":
    for name, machine in MACHINES.items():
        print(f"{name}, of {HISTORIES} histories: {simulate(machine)}", flush=True)

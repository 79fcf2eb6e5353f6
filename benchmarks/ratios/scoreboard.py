"""The results of one command: a line for each case, a row for each group, and the verdicts against the records."""

import contextlib
import functools
import statistics
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence

from benchmarks.harness import print_rows
from benchmarks.ratios.cases import Case, Product
from benchmarks.ratios.contest import OURS, Ceilings, Contest, Result
from benchmarks.ratios.records import (
    Record,
    Verdict,
    judge_twice,
)


class Scoreboard:
    """Measures cases, and prints a line as each ends. A case that fails costs only itself."""

    def __init__(self, contest: Contest, rounds: int) -> None:
        self.contest, self.rounds = contest, rounds
        self.results: dict[Case, Result] = {}
        self.failed: list[str] = []
        self.ceilings: Ceilings | None = None
        self.on_result: Callable[[Case, Result], None] = lambda case, result: None

    @contextlib.contextmanager
    def going_on(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            traceback.print_exc(limit=-3)
            print(f"{name}: FAILED, {type(error).__name__}: {error}")
            self.failed.append(name)

    def measure(self, case: Case, rounds: int) -> Result:
        result = self.contest.run(case, rounds)
        times = result.ms
        if self.ceilings and case.precision == "fp32":
            times["floor"] = self.ceilings.floor_ms(case)
        notes = [f"{name} {ms:.4g} ms" for name, ms in times.items()]
        if isinstance(case, Product):
            notes[0] += f" ({1e-6 * case.shape.operations / times[OURS]:.0f} GFLOP/s)"
        spread = f"{min(result.ratios):.2f} to {max(result.ratios):.2f}"
        print(f"{case!s:38} {result.ratio:.2f} ({spread})  {', '.join(notes)}")
        return result

    def measure_group(self, title: str, cases: Sequence[Case]) -> dict[str, object]:
        """Gives the group's row. It has no mean if a case failed, as that of the rest would be another figure."""
        for case in cases:
            if case not in self.results and str(case) not in self.failed:
                with self.going_on(str(case)):
                    self.results[case] = self.measure(case, self.rounds)
                    self.on_result(case, self.results[case])
        if lacking := [case for case in cases if case not in self.results]:
            print(f"= {title}: no mean, as {len(lacking)} of {len(cases)} failed\n")
            return {"work": title, "ratio": "failed"}
        results = [self.results[case] for case in cases]
        ratios = [result.ratio for result in results]
        mean, peers = statistics.geometric_mean(ratios), sorted({result.peer for result in results})
        print(f"= {title}: {mean:.2f}\n")
        row = {"work": title, "ratio": mean, "lowest": min(ratios), "highest": max(ratios), "peer": ", ".join(peers)}
        for name in results[0].ms:
            if name != OURS and [name] != peers and all(name in result.ms for result in results):
                row[f"over {name}"] = statistics.geometric_mean(one.ms[name] / one.ms[OURS] for one in results)
        return row

    def check(self, records: Mapping[str, Record]) -> list[Verdict]:
        """The second looks come after all the first, so that a passing disturbance does not spoil both."""
        verdicts, rows = [], []
        for case, result in self.results.items():
            if record := records.get(str(case)):
                with self.going_on(f"a second look at {case}"):
                    verdict = judge_twice(record.ratios, result.ratios, functools.partial(self._look_again, case))
                    verdicts.append(verdict)
                    rows.append({
                        "case": str(case), "recorded": record.ratio, "now": record.ratio * (1 - verdict.loss),
                        "noise allows": record.ratio * (1 - verdict.noise), "verdict": verdict.word,
                    })  # fmt: skip
        if rows:
            print_rows(rows, "Against the records")
        return verdicts

    def _look_again(self, case: Case) -> list[float]:
        print("A second look at ", end="")
        return self.measure(case, 2 * self.rounds).ratios

"""The values of one point's metrics, run by run, and when there are enough."""

import math
from collections.abc import Mapping, Sequence

import msgspec

from ckflow.analysis.stats.summary import CONFIDENCE, serial_score, summarise
from ckflow.measure.metrics import BUILT_IN, counter_metrics, disagreement, with_exact
from ckflow.schema.method import SIMULATED, SIMULATED_TOLERANCE, Method
from ckflow.schema.point import Characteristic, imprecision, is_setting
from ckflow.schema.program import Metric

Values = Mapping[str, list[float]]
#: The fewest runs that give a 95% interval.
MIN_RUNS = 6
# Looking after every run would stop on lucky streaks, and the intervals would miss too often.
# These counts also have intervals a little above 95%, which pays for the few looks that remain.
CHECKPOINTS = (8, 13, 21, 34, 53, 80, 120, 200)
#: By checkpoint, the `serial_score` above which runs may be wandering, and close together only for now.
CALM_SCORES = {8: -0.3, 13: 0.5}


class Samples:
    """Collects each run's values, and says which metrics come first."""

    def __init__(
        self,
        metrics: Mapping[str, Metric],
        order: Sequence[str] = (),
        counters: Sequence[str] = (),
        exact: Sequence[str] = (),
    ) -> None:
        """The metrics in `order` come before the declared ones. Those in `exact` are so, whatever is declared."""
        self._metrics = with_exact(metrics, exact)
        self._counted = counter_metrics(counters)
        self._order = list(dict.fromkeys([*order, *self._metrics]))
        self._values: dict[str, list[list[float]]] = {}
        self._measured_once: set[str] = set()
        self.runs = 0
        #: Whether `wall_s` is among the main metrics.
        self.has_wall_time = False

    def add_run(self, values: Values) -> None:
        self.runs += 1
        for name, numbers in values.items():
            self._values.setdefault(name, []).append(numbers)

    def set_once(self, values: Values) -> None:
        """For metrics that are not measured in each run, such as an accuracy."""
        for name, numbers in values.items():
            self._values[name] = [numbers]
            self._measured_once.add(name)

    def set_simulated(self, counts: Sequence[int]) -> None:
        """For the counts of Valgrind, which has runs of its own. That figure comes before all others."""
        self._values[SIMULATED] = [[count] for count in counts]
        self._measured_once.add(SIMULATED)
        self._order = list(dict.fromkeys([SIMULATED, *self._order]))

    def main_metrics(self) -> list[str]:
        """The metrics that tables show: the declared ones, then any others that the program gave."""
        names = [name for name in self._order if name in self._values]
        known = {*self._order, *BUILT_IN, *self._counted}
        names += [name for name in self._values if name not in known]
        if self.has_wall_time:
            names.append("wall_s")
        return names + [name for name in self._counted if name in self._values and name not in names]

    def watched(self) -> Characteristic:
        """The figure whose precision decides when to stop."""
        main = self.main_metrics()
        for name in main:
            if len(self._values[name]) == self.runs and name not in self._measured_once:
                measured = self.characteristic(name)
                # A setting that a result file repeats says nothing of the noise.
                if measured.exact or not is_setting(measured):
                    return measured
        return self.characteristic("wall_s" if "wall_s" in self._values else main[0])

    def characteristic(self, name: str) -> Characteristic:
        metric = BUILT_IN.get(name) or self._counted.get(name) or self._metrics.get(name, Metric())
        measured = summarise(metric, self._values[name])
        if name == SIMULATED and name in self._counted and not disagreement(measured.samples):
            return msgspec.structs.replace(
                measured, exact=True, tolerance=SIMULATED_TOLERANCE, ci=None, confidence=None
            )
        return measured

    def characteristics(self) -> dict[str, Characteristic]:
        names = dict.fromkeys([*self.main_metrics(), *self._values])
        return {name: self.characteristic(name) for name in names}


def _is_precise(main: Characteristic, precision: float) -> bool:
    width = imprecision(main)
    if width is None or width * 100 > precision or (main.confidence or 0) < CONFIDENCE:
        return False
    return width == 0 or serial_score(main.samples) <= CALM_SCORES.get(len(main.samples), math.inf)


def reason_to_stop(method: Method, main: Characteristic, spent_s: float) -> str:
    """The rule that ends measuring now, or nothing if it goes on."""
    runs = len(main.samples)
    if method.repetitions:
        return "repetitions" if runs >= method.repetitions else ""
    if runs in CHECKPOINTS and _is_precise(main, method.precision):
        return "precision"
    if runs >= CHECKPOINTS[-1]:
        return "run limit"
    return "time limit" if runs >= MIN_RUNS and spent_s >= method.max_time else ""


def most_runs_left(method: Method, runs: int, spent_s: float, run_s: float) -> int:
    """How many more runs there can be, if each takes `run_s`. Without --repetitions, precision may end them sooner."""
    if method.repetitions:
        return max(method.repetitions - runs, 0)
    in_time = math.ceil((method.max_time - spent_s) / max(run_s, 1e-6))
    return max(min(in_time, CHECKPOINTS[-1] - runs), MIN_RUNS - runs, 1)


def next_batch(method: Method, runs: int, spent_s: float) -> tuple[int, float]:
    """How many runs to ask for at once, and the seconds after which to start no more of them."""
    if method.repetitions:
        return min(method.repetitions - runs, 100), 1e9
    if runs < MIN_RUNS:
        return MIN_RUNS - runs, 1e9
    return next(count for count in CHECKPOINTS if count > runs) - runs, max(method.max_time - spent_s, 0)

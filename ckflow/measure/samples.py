"""The values of one point's metrics, run by run."""

from collections.abc import Mapping, Sequence

from ckflow.analysis.summary import summarise
from ckflow.measure.metrics import BUILT_IN, counter_metrics
from ckflow.model.point import Characteristic
from ckflow.model.program import Metric

Values = Mapping[str, list[float]]


class Samples:
    """Collects each run's values, and says which metrics come first."""

    def __init__(self, metrics: Mapping[str, Metric], order: Sequence[str] = (), counters: Sequence[str] = ()) -> None:
        """The metrics in `order` come before the declared ones."""
        self._metrics = metrics
        self._counted = counter_metrics(counters)
        self._order = list(dict.fromkeys([*order, *metrics]))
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
                return self.characteristic(name)
        return self.characteristic("wall_s" if "wall_s" in self._values else main[0])

    def characteristic(self, name: str) -> Characteristic:
        return summarise(
            BUILT_IN.get(name) or self._counted.get(name) or self._metrics.get(name, Metric()), self._values[name]
        )

    def characteristics(self) -> dict[str, Characteristic]:
        names = dict.fromkeys([*self.main_metrics(), *self._values])
        return {name: self.characteristic(name) for name in names}

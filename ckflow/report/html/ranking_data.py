"""What the page needs to rank the points that its reader chooses, and to judge one against another."""

from collections.abc import Hashable, Sequence
from dataclasses import asdict
from typing import Any

from ckflow.analysis.current import DIRTY, VERSION_KEYS
from ckflow.analysis.entrants import Division, Entrants
from ckflow.analysis.rows import figure
from ckflow.analysis.standings import SAFE_LEAD, UNCONFIRMED, is_partly_luck
from ckflow.analysis.stats.ratio import ALPHA
from ckflow.analysis.stats.scores import estimated_cases, score_of
from ckflow.report.text.points import figure_cell
from ckflow.schema.point import Characteristic, Point


class RankingData:
    """`Entrants` as JSON, with numbers for what points share."""

    def __init__(self, entrants: Entrants) -> None:
        self._entrants = entrants
        self._outdated = entrants.outdated(entrants.rows)
        self._divisions: dict[Division, int] = {}
        for division in entrants.division.values():
            self._divisions.setdefault(division, len(self._divisions))
        self._requests: dict[Hashable, int] = {}

    def of_program(self) -> dict[str, Any]:
        """What its points refer to."""
        return {
            "divisions": [*map(asdict, self._divisions)],
            "unconfirmedReason": UNCONFIRMED,
            "dirtyReason": DIRTY,
            "safeLead": SAFE_LEAD,
            "versionKeys": {self._entrants.rows.own_key(name): name for name in sorted(VERSION_KEYS)},
        }

    def of_point(self, point: Point, metrics: Sequence[str]) -> dict[str, Any]:
        """A point's part, for the metrics that it has."""
        entrants = self._entrants
        optional = {
            "replaced": entrants.replaced.get(point.uid),
            "outdated": self._outdated.get(point.uid),
            "dirty": point.source.dirty,
            "fault": entrants.fault(point),
            "lucky": [metric for metric in metrics if is_partly_luck(point, metric)],
            "turn": point.method.interleave and point.method.turn,
            # Nothing says whether imported points took turns.
            "measuredOn": not point.source.origin and point.target,
        }
        data: dict[str, Any] = {key: value for key, value in optional.items() if value}
        data["version"] = entrants.version[point.uid]
        if self._outdated:
            data["request"] = self._requests.setdefault(entrants.request(point), len(self._requests))
        if point.uid in entrants.division:
            data["division"] = self._divisions[entrants.division[point.uid]]
        return data


def figures_data(point: Point, metrics: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
    """Each figure as its median, text, interval, runs, and whatever else it has. `metrics` are as the page has them."""
    figures = {}
    for metric in metrics:
        measured = figure(point, metric["key"])
        if not measured:
            continue
        low, high = measured.ci or (measured.median, measured.median)
        # Verdicts need every run. A metric without a direction gets none.
        runs = _runs(measured) if not measured.exact and (metric["sign"] or metric["isMain"]) else []
        rare = score_data(point, metric["key"]) | own_interval_data(measured)
        if measured.exact:
            rare["exact"] = True
        if measured.tolerance:
            rare["tolerance"] = measured.tolerance
        if cases := estimated_cases(point, metric["key"]):
            rare["estimatedCases"] = cases
        if measured.unit != metric["unit"]:
            rare["unit"] = measured.unit
        if measured.long_integer:
            rare["digits"] = str(measured.long_integer)
        if measured.digits:
            rare["values"] = " or ".join(measured.digits)
        figures[metric["key"]] = [measured.median, figure_cell(measured), _rounded(low), _rounded(high), runs, rare]
    return figures


def score_data(point: Point, metric: str) -> dict[str, Any]:
    """What scores.js needs of a figure. Empty unless it is a score."""
    score = score_of(point, metric)
    if not score:
        return {}
    low, high = score.interval(ALPHA)
    measured = point.characteristics[metric]
    return {"score": {**vars(score), "low": low, "high": high, "hits": measured.hits, "names": measured.cases}}


def own_interval_data(measured: Characteristic) -> dict[str, Any]:
    """What verdicts.js needs of a figure. Empty unless it is from a timeline."""
    if not measured.has_own_interval:
        return {}
    return {"ownInterval": measured.ci or (measured.median, measured.median), "atLeast": measured.at_least}


def _runs(measured: Characteristic) -> list[float]:
    """Rounded to keep the page small, unless the runs lie so close together that this could change a verdict."""
    samples = measured.samples
    if max(samples) - min(samples) < 1e-3 * abs(measured.median):
        return list(samples)
    return [*map(_rounded, samples)]


def _rounded(value: float) -> float:
    return float(f"{value:.7g}")

"""Reading a run's metrics, and refusing any that is not a finite number."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ckflow.board.timing import Run
from ckflow.model.errors import WrongResult
from ckflow.model.program import Metric
from ckflow.model.values import as_number

BUILT_IN = {
    "wall_s": Metric("s", "lower", help="the whole process, timed on the target"),
    "cpu_s": Metric("s", "lower", help="user and system time"),
    "peak_memory_mb": Metric("MB", "lower", help="the largest resident size of any one process"),
    "build_s": Metric("s", "lower", help="the build, when it was made"),
    "binary_bytes": Metric("B", "lower", exact=True),
}
MAX_VALUES = 100_000


def built_in_values(run: Run) -> dict[str, list[float]]:
    return {"wall_s": [run.wall_s], "cpu_s": [run.cpu_s], "peak_memory_mb": [round(run.peak_kb / 1024, 2)]}


def reported_values(run: Run, metrics: Mapping[str, Metric]) -> dict[str, Any]:
    """What the program itself gave: its result file, and every match of each pattern in its output."""
    values: dict[str, Any] = {}
    if run.result:
        try:
            written = json.loads(run.result)
        except (ValueError, RecursionError) as error:
            raise WrongResult(f"the file at $CKFLOW_RESULT is not JSON: {error}", run.log_end) from None
        if not isinstance(written, dict):
            raise WrongResult('the file at $CKFLOW_RESULT must hold an object, such as {"rate": 1.5}', run.log_end)
        # Numbers that were not declared are kept too; other keys are the program's own business.
        values = {key: value for key, value in written.items() if key in metrics or type(value) in (int, float)}
    log = run.log
    for name, metric in metrics.items():
        if metric.pattern and (matches := re.findall(metric.pattern, log, re.MULTILINE)):
            values[name] = [text if as_number(text.strip()) is None else as_number(text.strip()) for text in matches]
    return values


def checked_values(values: Mapping[str, Any], log: str) -> dict[str, list[float]]:
    checked = {}
    for name, given in values.items():
        given = given.tolist() if isinstance(given, np.ndarray | np.generic) else given
        items = given if isinstance(given, list) else [given]
        if not 0 < len(items) <= MAX_VALUES:
            raise WrongResult(f"{name} has {len(items):,} values; a run may give 1 to {MAX_VALUES:,}", log)
        for item in items:
            if isinstance(item, bool) or not isinstance(item, int | float) or not abs(item) < 1e300:
                raise WrongResult(f"{name} is {repr(item)[:60]}, not a finite number", log)
        checked[name] = [float(item) for item in items]
    return checked


def missing_metric(name: str, metric: Metric, log: str) -> WrongResult:
    where = (
        f"nothing in its output matches {metric.pattern}"
        if metric.pattern
        else "it is not in the JSON file at $CKFLOW_RESULT"
    )
    return WrongResult(f"the program reported no {name}: {where}", log)

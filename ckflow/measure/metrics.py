"""Reading a run's metrics, and refusing any that is not a finite number."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from ckflow.board.counters import PER_CYCLE
from ckflow.board.timing import Run
from ckflow.schema.method import SIMULATED, SIMULATED_TOLERANCE
from ckflow.schema.program import Metric
from ckflow.schema.values import as_number, exact_float
from ckflow.util.errors import WrongResult
from ckflow.util.notices import warn_once

BUILT_IN = {
    "wall_s": Metric("s", "lower", help="the whole process, timed on the target"),
    "cpu_s": Metric("s", "lower", help="user and system time"),
    "peak_memory_mb": Metric("MB", "lower", help="the largest resident size of any one process"),
    "build_s": Metric("s", "lower", help="the build, when it was made"),
    "binary_bytes": Metric("B", "lower", exact=True),
}
MAX_VALUES = 100_000
#: How many metrics may come from a result file's undeclared lists and objects, and from how deep.
MAX_NESTED_METRICS, MAX_NESTING = 1000, 20
MEASURED_EACH_RUN = ("wall_s", "cpu_s", "peak_memory_mb")


def counter_metrics(names: Sequence[str]) -> dict[str, Metric]:
    """The metrics that --counters adds."""
    metrics = {name: Metric(better="lower", exact=name == SIMULATED) for name in names}
    if "cycles" in names and "instructions" in names:
        metrics[PER_CYCLE] = Metric(better="higher")
    return metrics


def disagreement(counts: Sequence[float]) -> float:
    """The share by which the largest simulated count passes the least, or 0 if that is within the tolerance."""
    excess = max(counts) - min(counts)
    return excess / min(counts) if excess > SIMULATED_TOLERANCE * min(counts) else 0


def with_exact(metrics: Mapping[str, Metric], exact: Sequence[str]) -> dict[str, Metric]:
    """Some metrics, with those that --exact names. They are figures to judge, and so no checksums."""
    changed = dict(metrics)
    for name in exact:
        metric = metrics.get(name, Metric())
        changed[name] = metric if metric.exact else msgspec.structs.replace(metric, exact=True, checksum=False)
    return changed


def built_in_values(run: Run) -> dict[str, list[float]]:
    """The metrics that the stopwatch gives for every run."""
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
        values = {key: value for key, value in written.items() if key in metrics or type(value) in (int, float)}
        others = {key: value for key, value in written.items() if key not in values}
        _add_undeclared(others, values)
        if exact := [name for name, metric in metrics.items() if metric.exact and name in written]:
            in_full = json.loads(run.result, parse_float=exact_float)
            values |= {name: in_full[name] for name in exact}
    log = run.log
    for name, metric in metrics.items():
        if metric.pattern and (matches := re.findall(metric.pattern, log, re.MULTILINE)):
            values[name] = [_matched_value(text, metric) for text in matches]
    return values


def _matched_value(text: str, metric: Metric) -> float | str:
    """Text that is no number stays as it is, for the message that refuses it."""
    if metric.exact and re.fullmatch(r"0[xX][0-9a-fA-F]{1,128}", text.strip()):
        return int(text, 16)
    number = as_number(text.strip())
    if number is None:
        return text
    return exact_float(text) if metric.exact and isinstance(number, float) else number


def _add_undeclared(written: Mapping[str, Any], values: dict[str, Any]) -> None:
    """Add the numbers within a result file's other keys. They cannot fail a run: what is left out is named."""
    limit = len(values) + MAX_NESTED_METRICS
    for key, value in written.items():
        for name, items in _leaves(key, value):
            if len(values) == limit:
                warn_once(f"$CKFLOW_RESULT: only the first {MAX_NESTED_METRICS:,} nested results are stored.")
                return
            if reason := _why_not_stored(name, items, values):
                warn_once(f"$CKFLOW_RESULT: a result under '{key}' is not stored, because {reason}.")
            elif items and all(map(_is_finite, items)):
                values[name] = items


def _leaves(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, list[Any]]]:
    """Each value or flat list within a JSON value, named by its path, such as layers.0.ms."""
    items = value if isinstance(value, list) else [value]
    if depth == MAX_NESTING or not any(isinstance(item, dict | list) for item in items):
        yield name, items
        return
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _leaves(f"{name}.{key}", item, depth + 1)


def _why_not_stored(name: str, items: list[Any], values: Mapping[str, Any]) -> str:
    """Empty for numbers that can be stored, and for what holds no number at all."""
    if any(isinstance(item, dict | list) for item in items):
        return f"it is nested more than {MAX_NESTING} deep"
    if not any(type(item) in (int, float) for item in items):
        is_quoted = any(as_number(item) is not None for item in items)
        return "it is in quotes, which make a number text" if is_quoted else ""
    if not all(map(_is_finite, items)):
        return "it holds something that is not a finite number"
    if len(items) > MAX_VALUES:
        return f"it has more than {MAX_VALUES:,} values"
    if name in values:
        return f"another result is named {name}"
    return ""


def _is_finite(item: object) -> bool:
    return not isinstance(item, bool) and isinstance(item, int | float) and abs(item) < 1e300


def _without_numpy(value: Any) -> Any:
    """Python's own list or number in place of NumPy's. There is none of those unless a hook has imported it."""
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        return value.tolist()
    return value


def checked_values(values: Mapping[str, Any], log: str) -> dict[str, list[float]]:
    """Each metric as a list of finite numbers. One named like ckflow's own is kept beside it, as reported_NAME."""
    checked = {}
    for key, given in values.items():
        name = f"reported_{key}" if key in MEASURED_EACH_RUN else str(key)
        given = _without_numpy(given)
        items = given if isinstance(given, list | tuple) else [given]
        items = list(map(_without_numpy, items))
        if not 0 < len(items) <= MAX_VALUES:
            raise WrongResult(f"{name} has {len(items):,} values; a run may give 1 to {MAX_VALUES:,}", log)
        for item in items:
            if not _is_finite(item):
                raise WrongResult(f"{name} is {repr(item)[:60]}, not a finite number", log)
        checked[name] = list(items)  # an integer stays one, since a float would round a long checksum
    return checked


def missing_metric(name: str, metric: Metric, log: str) -> WrongResult:
    """The failure of a run that lacks a declared metric."""
    where = (
        f"nothing in its output matches {metric.pattern}"
        if metric.pattern
        else "it is not in the JSON file at $CKFLOW_RESULT"
    )
    return WrongResult(f"the program reported no {name}: {where}", log)

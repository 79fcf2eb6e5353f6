"""The repetitions of a CK point: their numbers, and whether they worked."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ckflow.formats.foreign import Series
from ckflow.model.errors import Status
from ckflow.model.program import Metric
from ckflow.model.values import as_number

Json = Mapping[str, Any]

#: CK states no units, but these names have one meaning throughout its data.
_KINDS = {
    r"execution_time_kernel_[^\d].*": Metric(),  # programs put anything here, such as a position
    r"(total_)?(execution|compilation)_time.*|.*_s|.*#s": Metric("s", "lower"),
    r".*[_#]ms": Metric("ms", "lower"),
    r".*#us": Metric("us", "lower"),
    r".*#ns": Metric("ns", "lower"),
    r".*Gflops/s": Metric("GFLOP/s", "higher"),
    r"(avg_)?fps": Metric("1/s", "higher"),
    r"(binary|obj)_size": Metric("B", "lower", exact=True),
}
_NOT_MEASURED = re.compile(r"(CK_|CL_|CMD_LINE_ARGS#|METADATA#|obj_sizes#|frame_predictions@|return_code$|repeat$)")
_MAIN = re.compile(r".*Gflops/s|execution_time|binary_size")


def flatten(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values as one mapping, named as CK's flat keys are."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from flatten(inner, f"{key}#{name.strip()}" if key else name.strip())
    elif isinstance(value, list):
        for number, inner in enumerate(value):
            yield from flatten(inner, f"{key}@{number}")
    else:
        yield key, value


def merged(repetition: Json) -> dict[str, Any]:
    """A repetition's compile and run parts and the program's state, as one mapping. The early layout has no parts."""
    if not repetition.keys() & {"compile", "run"}:
        return dict(repetition)
    run = dict(repetition.get("run", {}))
    return {**run.pop("run_time_state", {}), **repetition.get("compile", {}), **run}


def read_series(repetitions: Sequence[Json]) -> dict[str, Series]:
    """The numbers that a CK point's repetitions hold, by metric."""
    runs: dict[str, list[list[float]]] = defaultdict(list)
    for repetition in repetitions:
        for name, value in flatten(repetition):
            items = value[2:].split(",") if isinstance(value, str) and value.startswith("@@") else [value]
            numbers = [float(number) for number in map(as_number, items) if number is not None]
            if numbers and not _NOT_MEASURED.match(name) and not name.endswith(("md5_sum", "_hash")):
                runs[name].append(numbers)
    # CK writes 0 where a program's timer file lacks the key.
    if not any(map(any, runs.get("execution_time", []))):
        runs.pop("execution_time", None)
    return {name: (_metric(name), values) for name, values in runs.items()}


def _metric(name: str) -> Metric:
    return next((metric for pattern, metric in _KINDS.items() if re.fullmatch(pattern, name)), Metric())


def main_metrics(series: Mapping[str, Series]) -> list[str]:
    """The metrics of a CK point to show first."""
    return sorted(filter(_MAIN.fullmatch, series), key=lambda name: name == "binary_size") or [*series][:3]


def status_of(repetitions: Sequence[Json], flat: Json) -> tuple[Status, str]:
    """The status of a CK point, and the reason if it failed."""
    for run in repetitions:
        reason = str(run.get("fail_reason", ""))
        if run.get("compilation_success") == "no":
            return "build_failed", reason
        # CK calls a run a success even when the program reports a mismatch.
        if run.get("output_check_failed") == "yes" or as_number(run.get("RESULTS#match")) == 0:
            return "wrong_result", reason or "the program reported that its output did not match its reference"
        if run.get("run_success") == "no":
            return "timeout" if "timed out" in reason else "crashed", reason
    if flat.get("##pipeline_state#fail#min") == "yes":
        return "crashed", str(flat.get("##pipeline_state#fail_reason#min", ""))
    return "ok", ""

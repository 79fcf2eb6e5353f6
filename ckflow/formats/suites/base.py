"""What the readers of all the suite formats have in common."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ckflow.model.program import Metric

#: The choice that holds a result's full name.
BENCHMARK = "benchmark"
TIME = Metric("s", "lower")


@dataclass
class SuiteResult:
    """One benchmark of a suite, from one process."""

    name: str
    #: Finite numbers, with `time_s` first. Repetitions within the process are several values of a metric.
    values: dict[str, list[float]] = field(default_factory=dict)
    #: The unit and direction of those metrics for which they are known.
    metrics: dict[str, Metric] = field(default_factory=dict)
    #: Why it failed, or why it was skipped. A skipped result makes no point.
    failure: str = ""
    skipped: str = ""


@dataclass(frozen=True)
class SuiteFormat:
    """How to get one tool's results from a run."""

    #: Given the file at $CKFLOW_RESULT and the output, gives results with distinct names. Raises ValueError, with
    #: the cause, if they are not in this format.
    parse: Callable[[bytes, str], list[SuiteResult]]
    #: What to try if a run gives no results.
    advice: str
    #: Shell text that tells the tool to write to "$CKFLOW_RESULT".
    setup: str = ""
    #: Whether results are read from the output, of which only the first and last MB are kept.
    reads_output: bool = False

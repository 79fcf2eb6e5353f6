"""What the readers of all the suite formats have in common."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from ckflow.schema.program import Metric

MAX_RESULTS = 10_000
TIME = Metric("s", "lower")
#: How many of each unit make a second.
PER_SECOND = {"ps": 1e12, "ns": 1e9, "us": 1e6, "µs": 1e6, "ms": 1e3, "s": 1.0}
_VISIBLE = re.compile(r"[^\s\ufeff]")
_COLOUR = re.compile(r"\x1b(\[[0-9;]*[A-Za-z]|\(B)")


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
    #: The path of the program that gave it, where the format says.
    program: str = ""
    #: What it was measured with, such as an interpreter, as text by key. Results that differ here are no repeats.
    context: dict[str, str] = field(default_factory=dict)
    #: When it was measured, in ISO 8601, where a file says that of each result.
    date: str | None = None

    def add(self, name: str, value: float, metric: Metric | None = None) -> None:
        """Add one value. A time that is not finite fails the result; any other such value is left out."""
        if math.isfinite(value):
            self.values.setdefault(name, []).append(value)
            if metric:
                self.metrics[name] = metric
        elif name == "time_s":
            self.failure = self.failure or f"its time is {value}, not a finite number"


@dataclass(frozen=True)
class SuiteFile:
    """What a file that is being imported holds. A host's name is private, and has no field."""

    #: Those that agree in name, program and context are repeats, and each is one sample of their point.
    results: list[SuiteResult]
    #: When it was measured, in ISO 8601.
    date: str | None = None
    #: The machine's model, its system's name and kernel, what `uname -m` says, and its number of CPUs.
    model: str | None = None
    system: str | None = None
    kernel: str | None = None
    machine: str = ""
    cpus: int | None = None
    #: The full id of the commit that was measured, and whether files differed from it.
    commit: str = ""
    dirty: bool = False
    #: When that commit was made, in ISO 8601. It orders a history where there is no repository to ask.
    commit_date: str | None = None


@dataclass(frozen=True)
class SuiteFilter:
    """What makes a suite's command run one result alone."""

    #: Shell text that runs before the command, and words to add at its end.
    setup: str = ""
    arguments: Sequence[str] = ()


@dataclass(frozen=True)
class SuiteRun:
    """One run of a result alone."""

    #: What `parse` was given, and the result that it found there.
    file: bytes
    log: str
    result: SuiteResult
    #: The names of the functions that a profiler saw in it.
    functions: Set[str] = frozenset()


@dataclass(frozen=True)
class SuiteProfiling:
    """How the results of one tool are profiled."""

    #: Given a result's name and the text of the command, or of the last one in a script. Raises ValueError, with the
    #: cause, if it cannot select that result.
    select: Callable[[str, str], SuiteFilter]
    #: By kind of profile, a regular expression for the functions in which a benchmark runs. No other kind is taken.
    timing_frames: Mapping[str, str]
    #: The metric with the CPU seconds of one iteration, if the tool gives one. A profile otherwise adds up to time_s.
    cpu_metric: str = ""
    #: How many iterations a run made in all, with those that calibrate or warm up. None where that is not known.
    count_iterations: Callable[[SuiteRun], int | None] = lambda _: None
    #: Given a first run, more arguments for the command that fix the number of iterations, so that it is known.
    fix_iterations: Callable[[SuiteRun], Sequence[str]] = lambda _: ()


def escaped(name: str) -> str:
    """A name as a regular expression that POSIX, Go and Rust all read. They refuse some of Python's escapes."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", name)


def _not_recognised(_content: Any) -> None:
    return None


@dataclass(frozen=True)
class SuiteFormat:
    """How to get one tool's results from a run, and from a file."""

    #: Given the file at $CKFLOW_RESULT and the output, gives results with distinct names. Raises ValueError, with
    #: the cause, if they are not in this format.
    parse: Callable[[bytes, str], list[SuiteResult]]
    #: What to try if a run gives no results.
    advice: str
    #: Shell text that tells the tool to write to "$CKFLOW_RESULT".
    setup: str = ""
    #: Shell text that runs after the command, for a tool whose file must first be put at "$CKFLOW_RESULT".
    afterwards: str = ""
    #: Whether results are read from the output, of which only the first and last MB are kept.
    reads_output: bool = False
    #: For `ckflow import`: one is given a JSON file's value, and the other any other file's text. They give None for
    #: what is not in this format, and raise ValueError for what is but is damaged.
    from_json: Callable[[Any], SuiteFile | None] = _not_recognised
    from_text: Callable[[str], SuiteFile | None] = _not_recognised
    #: Shell text for the path to which each program writes its results afresh, such as "$CKFLOW_RESULT". If it is
    #: given, `parse` gets all that was written there, one program's after another's.
    collects: str = ""
    #: Without it, --profile is refused.
    profiling: SuiteProfiling | None = None


def numbered(results: Iterable[SuiteResult]) -> list[SuiteResult]:
    """The results, with the second of one name renamed `NAME #2`, and so on."""
    results = list(results)
    taken = {result.name for result in results}
    seen: Counter[str] = Counter()
    for result in results:
        name = result.name
        seen[name] += 1
        if seen[name] > 1:
            while f"{name} #{seen[name]}" in taken:
                seen[name] += 1
            result.name = f"{name} #{seen[name]}"
    return results


def joined(repeats: Iterable[SuiteResult]) -> list[SuiteResult]:
    """One result for each name, with the values of all that have it. It has failed if any of them has."""
    by_name: dict[str, SuiteResult] = {}
    for repeat in repeats:
        if repeat.name not in by_name:
            by_name[repeat.name] = replace(repeat, values={}, metrics={})
        result = by_name[repeat.name]
        result.failure = result.failure or repeat.failure
        result.skipped = result.skipped or repeat.skipped
        result.metrics |= repeat.metrics
        for metric, values in repeat.values.items():
            result.values.setdefault(metric, []).extend(values)
    return list(by_name.values())


def stated(facts: Mapping[str, object]) -> dict[str, str]:
    """A result's context, from the facts that a file has."""
    return {key: str(value).strip() for key, value in facts.items() if value is not None and str(value).strip()}


def decode_documents(content: bytes | str) -> list[Any]:
    """The JSON values that one or more programs wrote, one after another. NaN and Infinity are allowed."""
    if not content.strip():
        raise ValueError("nothing was written to $CKFLOW_RESULT")
    decoder = json.JSONDecoder(strict=False)
    documents = []
    try:
        text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
        position = 0
        while start := _VISIBLE.search(text, position):
            document, position = decoder.raw_decode(text, start.start())
            documents.append(document)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"they are not whole JSON ({error})") from None
    return documents


def plain_lines(log: str) -> list[str]:
    """The lines of a tool's output, without their colours."""
    return _COLOUR.sub("", log).splitlines()

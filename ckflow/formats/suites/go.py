"""The text that `go test -bench` prints, plain or as the events of -json."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from ckflow.formats.suites.base import (
    TIME,
    SuiteFile,
    SuiteFilter,
    SuiteFormat,
    SuiteProfiling,
    SuiteResult,
    SuiteRun,
    escaped,
    joined,
    numbered,
    plain_lines,
)
from ckflow.schema.profile import FUNCTIONS
from ckflow.schema.program import Metric

#: Go puts a tab after a name. Before it may come the end of what a benchmark printed.
_NAME = re.compile(r"Benchmark(?![a-z])\S*(?= *\t)")
#: Pasted text may have spaces for its tabs.
_NAME_WITHOUT_TAB = re.compile(r"Benchmark(?![a-z])\S*(?= +\d+ +\S+ \S+/op)")
#: The count of iterations, then pairs of a value and its unit.
_FIGURES = re.compile(r"\s*\d+((?:\s+[-+]?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|NaN|Inf)\s+\S+)+)\s*")
_OUTCOME = re.compile(r"--- (FAIL|SKIP): (Benchmark\S*)")
_PACKAGE_END = re.compile(r"(ok|FAIL)\s+(\S+)\s+(?:\d[\d.]*s|\(cached\)|\[.*\])")
#: A configuration line holds for the results below it. An empty value takes its key away.
_CONFIGURATION = re.compile(r"(?!go: downloading )([a-z][^\sA-Z:]*):(?:[ \t]+(.*))?")
_UNIT_FACTS = re.compile(r"Unit[ \t]+(\S+)((?:[ \t]+\S+=\S*)+)\s*")
_EVENT_START = re.compile(r'\{("Time":|.*"Action":)')
_TELLING_LINE = re.compile(r"^(goos: |--- FAIL: Benchmark|Benchmark\S*[ \t]+\d+[ \t]+\S+ \S+/op)", re.MULTILINE)
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "386": "i686"}
#: For each of Go's own units: the metric's name, what to multiply by, and the metric.
_UNITS = {
    "ns/op": ("time_s", 1, TIME),
    "MB/s": ("bytes_per_second", 1e6, Metric("B/s", "higher")),
    "B/op": ("bytes_per_op", 1, Metric("B", "lower")),
    "allocs/op": ("allocs_per_op", 1, Metric("", "lower")),
}
#: A `Unit` line may name Go's own units as benchstat shows them.
_PRINTED_AS = {"sec/op": "ns/op", "B/s": "MB/s"}


@dataclass
class _Line:
    """What one line says of a benchmark."""

    name: str
    #: Empty until it is known: a failure may be printed before the package's name.
    package: str
    process: int
    figures: str = ""
    #: 0 where the line does not show them apart from what the benchmark printed.
    iterations: int = 0
    #: FAIL or SKIP, and the first line of the benchmark's log.
    outcome: str = ""
    reason: str = ""
    configuration: dict[str, str] = field(default_factory=dict)


class _Reader:
    """Follows the output of `go test` line by line."""

    def __init__(self) -> None:
        self.lines: list[_Line] = []
        #: What `Unit` lines say of each unit. They hold for the whole output.
        self.units: dict[str, dict[str, str]] = defaultdict(dict)
        self._configuration: dict[str, str] = {}
        self._before_header: list[_Line] = []
        self._package = ""
        self._process = 0
        self._unlabelled: list[_Line] = []
        #: What a benchmark prints comes between its name and its figures.
        self._running = ""
        self._has_failure = False
        self._failed_in_order = False

    def read(self, text: str, following: str) -> None:
        if text.startswith("pkg: "):
            if self._package:
                self._process += 1
            self._package = text.removeprefix("pkg: ").strip()
            self._label(self._package)
        elif text.strip() in ("PASS", "FAIL"):
            self._failed_in_order = self._has_failure
            self._end_process()
        elif match := _PACKAGE_END.match(text):
            if match[1] == "FAIL" and not self._failed_in_order:
                raise ValueError(f"the package {match[2]} failed before all its benchmarks had run")
            self._label(match[2])
            self._end_process()
            self._failed_in_order = False
        elif match := _OUTCOME.search(text):
            reason = following.strip() if following.startswith("    ") else ""
            self._add(_Line(match[2], self._package, self._process, outcome=match[1], reason=reason))
            self._has_failure |= match[1] == "FAIL"
        elif match := _UNIT_FACTS.fullmatch(text):
            self._read_unit(_PRINTED_AS.get(match[1], match[1]), match[2].split())
        # What a benchmark prints while it runs is no configuration, whatever it looks like.
        elif not self._running and not _NAME.search(text) and (match := _CONFIGURATION.fullmatch(text.rstrip())):
            changed = {**self._configuration, match[1]: match[2]}
            self._configuration = {key: value for key, value in changed.items() if value}
        else:
            self._read_figures(text)

    def _read_unit(self, unit: str, facts: list[str]) -> None:
        for fact in facts:
            key, _, value = fact.partition("=")
            if self.units[unit].setdefault(key, value) != value:
                raise ValueError(f"its Unit lines give {unit} both {key}={self.units[unit][key]} and {fact}")
            if key == "better" and value not in ("higher", "lower"):
                raise ValueError(f"its Unit line for {unit} has {fact}, which is neither higher nor lower")

    def _read_figures(self, text: str) -> None:
        if match := _NAME.search(text) or _NAME_WITHOUT_TAB.match(text):
            self._running, text = match[0], text[match.end() :]
        elif "\t" not in text:
            return  # the benchmark's own words
        match = _FIGURES.fullmatch(text)
        iterations = int(text.split()[0][:18]) if match else 0
        if not match and " ns/op" in text:
            # What it printed had no line end, and runs into the count of iterations.
            match = _FIGURES.fullmatch("1\t" + text.strip().partition("\t")[2])
        if match and self._running:
            self._add(_Line(self._running, self._package, self._process, figures=match[1], iterations=iterations))
        elif match and " ns/op" in text:
            raise ValueError(f"no benchmark's name comes before the figures '{' '.join(text.split())[:80]}'")

    def _add(self, line: _Line) -> None:
        line.configuration = self._configuration
        self.lines.append(line)
        if line.outcome and not line.package:
            self._before_header.append(line)
        self._running = ""
        if not line.package:
            self._unlabelled.append(line)

    def _label(self, package: str) -> None:
        for line in self._unlabelled:
            line.package = package
        self._unlabelled.clear()

    def _end_process(self) -> None:
        for line in self._before_header:
            line.configuration = self._configuration
        self._before_header.clear()
        self._package = self._running = ""
        self._has_failure = False
        self._process += 1


def _text_of_events(log: str) -> str:
    """The output as it is without -json. Events may split a line, and those of several packages may alternate."""
    done: list[str] = []
    by_package: dict[str, list[str]] = defaultdict(list)
    for number, line in enumerate(plain_lines(log), 1):
        if not _EVENT_START.match(line):
            done.append(f"{line}\n")
            continue
        try:
            event = json.loads(line)
            package = event.get("Package", "")
            by_package[package].append("" + event.get("Output", ""))
        except (ValueError, TypeError, RecursionError):
            raise ValueError(f"line {number} is not a whole event of go test -json") from None
        if not package or (event.get("Action") in ("pass", "fail", "skip") and "Test" not in event):
            done += by_package.pop(package)
    for outputs in by_package.values():
        done += [*outputs, "\n"]
    return "".join(done)


def _read(log: str) -> _Reader:
    reader = _Reader()
    texts = plain_lines(log)
    for text, following in zip(texts, [*texts[1:], ""], strict=False):
        reader.read(text, following)
    return reader


def _repeats(text: str) -> list[list[SuiteResult]]:
    """For each benchmark of each process, a result for each line. It is named PACKAGE.BenchmarkName-N."""
    reader = _read(text)
    benchmarks = []
    failed_parents: set[tuple[int, str]] = set()
    groups = groupby(reader.lines, lambda line: (line.process, line.name, line.package, line.configuration))
    for (process, name, *_), lines in groups:
        results = [_result(line, reader.units) for line in lines]
        # Go also reports the parent of a failed benchmark, which measures nothing itself.
        if (process, name) not in failed_parents:
            benchmarks.append(results)
        if any(result.failure for result in results):
            parts = name.split("/")
            failed_parents.update((process, "/".join(parts[:end])) for end in range(1, len(parts)))
    return benchmarks


def _result(line: _Line, units: Mapping[str, Mapping[str, str]]) -> SuiteResult:
    result = SuiteResult(f"{line.package}.{line.name}" if line.package else line.name, context=line.configuration)
    if line.outcome == "FAIL":
        result.failure = line.reason or "it failed"
    elif line.outcome == "SKIP":
        result.skipped = line.reason or "no reason was given"
    words = line.figures.split()
    figures = dict(zip(words[1::2], map(float, words[::2]), strict=True))
    if "ns/op" in figures:
        figures = {"ns/op": figures.pop("ns/op") / 1e9, **figures}
    for unit, value in figures.items():
        name, factor, metric = _UNITS.get(unit, (unit.replace("/", "_per_"), 1, Metric(unit)))
        facts = units.get(unit, {})
        if "better" in facts:
            metric = replace(metric, better=facts["better"])
        if facts.get("assume") == "exact":
            metric = replace(metric, exact=True, checksum=False)
        result.add(name, value * factor, metric)
    return result


def _parse(_result_file: bytes, log: str) -> list[SuiteResult]:
    """The lines that -count repeats come from one process, and are one result."""
    return numbered(joined(repeats)[0] for repeats in _repeats(_text_of_events(log)))


def _from_text(text: str) -> SuiteFile | None:
    text = _text_of_events(text) if '"Action":' in text else text
    if not _TELLING_LINE.search(text):
        return None
    results = [result for repeats in _repeats(text) for result in repeats]
    facts = {}
    for key in ("goos", "goarch", "cpu"):
        values = {result.context.get(key, "") for result in results}
        facts[key] = values.pop() if len(values) == 1 else ""
    if facts["cpu"]:  # it is the points' platform
        for result in results:
            result.context = {key: value for key, value in result.context.items() if key != "cpu"}
    machine = _MACHINES.get(facts["goarch"], facts["goarch"])
    return SuiteFile(results, model=facts["cpu"], system=facts["goos"].capitalize(), machine=machine)


def _select(name: str, command: str) -> SuiteFilter:
    """Go matches each level of a name apart, and without the -N that it adds for the number of CPUs."""
    if not re.search(r"-(test\.)?bench\b", command):
        raise ValueError("the command does not end with one that has -bench")
    own = re.sub(r"^.*?\.(?=Benchmark(?![a-z]))", "", name) if not name.startswith("Benchmark") else name
    levels = re.sub(r"-\d+$", r"(\g<0>)?", escaped(own)).split("/")
    return SuiteFilter(arguments=["-test.bench=" + "/".join(f"^{level}$" for level in levels)])


def _reported_iterations(run: SuiteRun) -> list[int]:
    return [line.iterations for line in _read(_text_of_events(run.log)).lines if line.figures]


def _fix_iterations(first: SuiteRun) -> list[str]:
    """Given a time, Go tries several counts and prints only the last."""
    counts = _reported_iterations(first)
    return [f"-test.benchtime={max(counts)}x"] if counts and all(counts) else []


def _count_iterations(run: SuiteRun) -> int | None:
    """Go runs one iteration before `launch` runs those that it prints. With B.Loop, the first call runs them all."""
    counts = _reported_iterations(run)
    if not counts or not all(counts):
        return None
    was_launched = "testing.(*B).launch" in run.functions
    return sum(count + (was_launched and count > 1) for count in counts)


_TIMING_FRAMES = r"^testing\.\(\*B\)\.(runN|RunParallel)\b"

GO = SuiteFormat(
    _parse,
    "Run a command such as: go test -run=NONE -bench=. ./...",
    reads_output=True,
    from_text=_from_text,
    profiling=SuiteProfiling(
        _select, {FUNCTIONS: _TIMING_FRAMES}, count_iterations=_count_iterations, fix_iterations=_fix_iterations
    ),
)

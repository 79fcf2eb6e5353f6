"""The text that `go test -bench` prints."""

import re
from dataclasses import dataclass
from itertools import groupby

from ckflow.formats.suites.base import TIME, SuiteFile, SuiteFormat, SuiteResult, numbered, plain_lines
from ckflow.schema.program import Metric

#: Go puts a tab after a name. Before it may come the end of what a benchmark printed.
_NAME = re.compile(r"Benchmark(?![a-z])\S*(?= *\t)")
#: Pasted text may have spaces for its tabs.
_NAME_WITHOUT_TAB = re.compile(r"Benchmark(?![a-z])\S*(?= +\d+ +\S+ \S+/op)")
#: The count of iterations, then pairs of a value and its unit.
_FIGURES = re.compile(r"\s*\d+((?:\s+[-+]?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|NaN|Inf)\s+\S+)+)\s*")
_OUTCOME = re.compile(r"--- (FAIL|SKIP): (Benchmark\S*)")
_PACKAGE_END = re.compile(r"(ok|FAIL)\s+(\S+)\s+(?:\d[\d.]*s|\(cached\)|\[.*\])")
_TELLING_LINE = re.compile(r"^(goos: |--- FAIL: Benchmark|Benchmark\S*[ \t]+\d+[ \t]+\S+ \S+/op)", re.MULTILINE)
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "386": "i686"}
#: For each of Go's own units: the metric's name, what to multiply by, and the metric.
_UNITS = {
    "MB/s": ("bytes_per_second", 1e6, Metric("B/s", "higher")),
    "B/op": ("bytes_per_op", 1, Metric("B", "lower")),
    "allocs/op": ("allocs_per_op", 1, Metric("", "lower")),
}


@dataclass
class _Line:
    """What one line says of a benchmark."""

    name: str
    #: Empty until it is known: a failure may be printed before the package's name.
    package: str
    process: int
    figures: str = ""
    #: FAIL or SKIP, and the first line of the benchmark's log.
    outcome: str = ""
    reason: str = ""


class _Reader:
    """Follows the output of `go test` line by line."""

    def __init__(self) -> None:
        self.lines: list[_Line] = []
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
        else:
            self._read_figures(text)

    def _read_figures(self, text: str) -> None:
        if match := _NAME.search(text) or _NAME_WITHOUT_TAB.match(text):
            self._running, text = match[0], text[match.end() :]
        elif "\t" not in text:
            return  # the benchmark's own words
        match = _FIGURES.fullmatch(text)
        if not match and " ns/op" in text:
            # What it printed had no line end, and runs into the count of iterations.
            match = _FIGURES.fullmatch("1\t" + text.strip().partition("\t")[2])
        if match and self._running:
            self._add(_Line(self._running, self._package, self._process, figures=match[1]))
        elif match and " ns/op" in text:
            raise ValueError(f"no benchmark's name comes before the figures '{' '.join(text.split())[:80]}'")

    def _add(self, line: _Line) -> None:
        self.lines.append(line)
        self._running = ""
        if not line.package:
            self._unlabelled.append(line)

    def _label(self, package: str) -> None:
        for line in self._unlabelled:
            line.package = package
        self._unlabelled.clear()

    def _end_process(self) -> None:
        self._package = self._running = ""
        self._has_failure = False
        self._process += 1


def go_results(log: str) -> list[SuiteResult]:
    """A result for each benchmark, named PACKAGE.BenchmarkName-N. The lines that -count repeats are one result."""
    reader = _Reader()
    texts = plain_lines(log)
    for text, following in zip(texts, [*texts[1:], ""], strict=False):
        reader.read(text, following)
    results = []
    failed_parents: set[tuple[int, str]] = set()
    for (process, package, name), lines in groupby(reader.lines, lambda line: (line.process, line.package, line.name)):
        result = SuiteResult(f"{package}.{name}" if package else name)
        for line in lines:
            _add_line(result, line)
        # Go also reports the parent of a failed benchmark, which measures nothing itself.
        if (process, name) not in failed_parents:
            results.append(result)
        if result.failure:
            parts = name.split("/")
            failed_parents.update((process, "/".join(parts[:end])) for end in range(1, len(parts)))
    return numbered(results)


def _add_line(result: SuiteResult, line: _Line) -> None:
    if line.outcome == "FAIL":
        result.failure = line.reason or "it failed"
    elif line.outcome == "SKIP":
        result.skipped = line.reason or "no reason was given"
    words = line.figures.split()
    figures = dict(zip(words[1::2], map(float, words[::2]), strict=True))
    if "ns/op" in figures:
        result.add("time_s", figures.pop("ns/op") / 1e9, TIME)
    for unit, value in figures.items():
        name, factor, metric = _UNITS.get(unit, (unit.replace("/", "_per_"), 1, Metric(unit)))
        result.add(name, value * factor, metric)


def _from_text(text: str) -> SuiteFile | None:
    if not _TELLING_LINE.search(text):
        return None
    facts = {}
    for key in ("goos", "goarch", "cpu"):
        stated = {value.strip() for value in re.findall(rf"^{key}: (.*)", text, re.MULTILINE)}
        facts[key] = stated.pop() if len(stated) == 1 else ""
    machine = _MACHINES.get(facts["goarch"], facts["goarch"])
    return SuiteFile(go_results(text), model=facts["cpu"], system=facts["goos"].capitalize(), machine=machine)


GO = SuiteFormat(
    lambda _, log: go_results(log),
    "Run a command such as: go test -run=NONE -bench=. ./...",
    reads_output=True,
    from_text=_from_text,
)

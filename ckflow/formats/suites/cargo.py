"""The text that `cargo bench` prints: libtest's lines, and Criterion's in its bencher and default styles."""

import re
from collections import Counter

from ckflow.formats.suites.base import (
    PER_SECOND,
    TIME,
    SuiteFile,
    SuiteFilter,
    SuiteFormat,
    SuiteProfiling,
    SuiteResult,
    numbered,
    plain_lines,
)
from ckflow.schema.profile import FUNCTIONS
from ckflow.schema.program import Metric
from ckflow.util.notices import warn_once

_NUMBER = r"(?:\d[\d,]*(?:\.\d+)?|NaN|inf)"
_TELLING_LINE = re.compile(r"bench: +\S+ \S+/iter|time: +\[\d\S* \w+ \d|^test result: FAILED", re.MULTILINE)
_TARGET = re.compile(r"\s+Running .*[/\\]([\w-]+)-([0-9a-f]{16})\b")
_START = re.compile(r"test (.+?) \.\.\.(?: |$)")
_FIGURES = re.compile(rf"bench: +({_NUMBER}) (\S+)/iter \(\+/- {_NUMBER}\)(?: = ({_NUMBER}) MB/s)?")
#: Criterion's estimate stands between the ends of its interval.
_ESTIMATE = re.compile(rf"time: +\[{_NUMBER} \w+ ({_NUMBER}) (\w+) {_NUMBER} \w+\]")
_THROUGHPUT = re.compile(rf"\s*thrpt: +\[{_NUMBER} +\S+ +({_NUMBER}) +([KMG]i?)?(B|b|elem)/s ")
_MULTIPLES = {None: 1, "K": 1e3, "M": 1e6, "G": 1e9, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
_RATES = {
    "B": ("bytes_per_second", Metric("B/s", "higher")),
    "b": ("bits_per_second", Metric("bit/s", "higher")),
    "elem": ("items_per_second", Metric("1/s", "higher")),
}
_PANIC = re.compile(r"thread '.*panicked at")


def cargo_results(log: str) -> list[tuple[str, SuiteResult]]:
    """Each result, after the hash in its binary's name. It is named TARGET::name where cargo says what it runs."""
    lines = plain_lines(log)
    _check_whole(lines)
    results = []
    prefix = binary = running = previous = ""
    for line in lines:
        if match := _TARGET.match(line):
            prefix, binary = f"{match[1]}::", match[2]
        elif match := _START.match(line):
            running, line = match[1].strip(), line[match.end() :]
        # What a benchmark prints comes between its name and its outcome.
        if running and (match := _FIGURES.search(line)):
            results.append((binary, _result(prefix + running, *match.groups())))
            running = ""
        elif running and line.strip() == "FAILED":
            results.append((binary, SuiteResult(prefix + running, failure=_panic_of(running, lines))))
            running = ""
        elif line.strip() == "ok" or line.startswith("ignored"):
            running = ""  # `cargo bench` lists every ordinary test as ignored
        elif match := _ESTIMATE.search(line):
            name = line[: match.start()].strip() or previous  # a long name has a line of its own
            results.append((binary, _result(prefix + name, match[1], match[2])))
        elif results and (match := _THROUGHPUT.match(line)):
            name, metric = _RATES[match[3]]
            results[-1][1].add(name, _number(match[1]) * _MULTIPLES[match[2]], metric)
        previous = line.strip()
    if running:
        raise ValueError(f"the output ends before {running} has finished")
    return results


def _check_whole(lines: list[str]) -> None:
    """Refuse the output of a target that died, as Criterion's do on a panic. libtest goes on to its summary."""
    failed_targets = sum(line.startswith("error: bench failed") for line in lines)
    if failed_targets > sum(line.startswith("test result: FAILED") for line in lines):
        raise ValueError("a target failed before all its benchmarks had run")
    if failed_targets and not any(re.match(r"error: \d+ targets? failed", line) for line in lines):
        warn_once("cargo stopped at a target with a failed benchmark. To run any others, add --no-fail-fast.")


def _result(name: str, value: str, unit: str, megabytes_per_second: str | None = None) -> SuiteResult:
    result = SuiteResult(name)
    if unit in PER_SECOND:
        result.add("time_s", _number(value) / PER_SECOND[unit], TIME)
    else:
        result.add(f"{unit}_per_iter", _number(value), Metric(unit, "lower"))
    if megabytes_per_second:
        result.add("bytes_per_second", _number(megabytes_per_second) * 1e6, Metric("B/s", "higher"))
    return result


def _number(text: str) -> float:
    return float(text.replace(",", ""))


def _panic_of(name: str, lines: list[str]) -> str:
    """The start of what libtest printed about a failed benchmark."""
    heading = f"---- {name} stdout ----"
    if lines.count(heading) == 1:
        for number in range(lines.index(heading), len(lines)):
            if _PANIC.match(lines[number]):
                return " ".join(lines[number : number + 2])
    return "it failed"


def _from_text(text: str) -> SuiteFile | None:
    """Results of one name are repeats if one binary gave them. Two packages may each have a target of one name."""
    if not _TELLING_LINE.search(text):
        return None
    results = cargo_results(text)
    counts = Counter((binary, result.name) for binary, result in results)
    if any(count > 1 and not binary for (binary, _), count in counts.items()):
        warn_once(
            "cargo's output does not say which targets ran, so results of one name are taken as repeats. "
            "To tell two targets' apart, save its stderr too (2>&1)."
        )
    distinct = dict(zip(counts, numbered(SuiteResult(name) for _, name in counts), strict=True))
    for binary, result in results:
        result.name = distinct[binary, result.name].name
        if binary:  # it keeps them apart where each package's results have a file of their own
            result.context = {"cargo_binary": binary[:8]}
    return SuiteFile([result for _, result in results])


def _select(name: str, command: str) -> SuiteFilter:
    """libtest and Criterion both take --exact. Only cargo puts a target's name in front of a benchmark's."""
    words = command.split()
    if "--bench" in words and "bench" not in words:  # a built suite
        return SuiteFilter(arguments=["--exact", name])
    if "bench" not in words:
        raise ValueError("the command does not end with `cargo bench`")
    return SuiteFilter(arguments=[*([] if "--" in words else ["--"]), "--exact", name.partition("::")[2] or name])


#: `Bencher::iter` is often inlined, so its callers count too. Criterion's analysis is outside them.
_TIMING_FRAMES = r"^<?(criterion::(bencher::Bencher|routine::)|test::(run_test$|bench::))"

CARGO = SuiteFormat(
    lambda _, log: numbered(result for _, result in cargo_results(log)),
    "Run a command such as: cargo bench --no-fail-fast",
    reads_output=True,
    from_text=_from_text,
    profiling=SuiteProfiling(_select, {FUNCTIONS: _TIMING_FRAMES}),
)

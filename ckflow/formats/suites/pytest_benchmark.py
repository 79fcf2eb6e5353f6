"""The JSON that pytest-benchmark writes, and the failures that pytest prints."""

import re
from collections.abc import Mapping
from shlex import quote
from typing import Any

from ckflow.formats.suites.base import (
    TIME,
    SuiteFile,
    SuiteFilter,
    SuiteFormat,
    SuiteProfiling,
    SuiteResult,
    SuiteRun,
    decode_documents,
    numbered,
    plain_lines,
    stated,
)
from ckflow.formats.suites.programs import one_suite
from ckflow.schema.profile import PYTHON

#: A test's id, whose parameters may hold " - ", and then the reason.
_FAILED = re.compile(r"(?:FAILED|ERROR) (.+?::[^\[ ]+(?:\[.*?\])?)(?: - (.*))?")
_SESSION_END = re.compile(r" in \d+\.\d+s( \(.*\))? =+$")
_STOPPED = re.compile(
    r"!+ (stopping after \d+ failures?|Interrupted: .*?|KeyboardInterrupt|_pytest.outcomes.Exit.*?) !+"
)

#: pytest splits PYTEST_ADDOPTS as a shell would, so the path in it is quoted.
_SETUP = r"""ckflow_path=$(printf %s "$CKFLOW_RESULT.full" | sed 's/["\\]/\\&/g')
export PYTEST_ADDOPTS="${PYTEST_ADDOPTS-} \"--benchmark-json=$ckflow_path\""
"""
#: The file lists every round, which takes several MB for each quick function. Only the statistics leave the target.
_AFTERWARDS = r"""if [ -f "$CKFLOW_RESULT.full" ]; then
    sed '/^ \{16\}"data": \[$/,/^ \{16\}]/{/^ \{20\}/d;}' "$CKFLOW_RESULT.full" > "$CKFLOW_RESULT"
    rm -f "$CKFLOW_RESULT.full"
fi"""
#: Before Python 3.11, a frame has only the last part of its name.
_TIMED_LOOP = r"^(BenchmarkFixture\._make_runner\.<locals>\.)?runner$"
#: A plug-in for pytest that keeps one test, since -k and --deselect match parts of names. It also counts the timed
#: loop's iterations, since the results leave out those that calibrate and warm up. py-spy's run keeps only stdout.
_PLUGIN = """import atexit, os, sys

def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if item.nodeid == os.environ["CKFLOW_ALONE"]]
    fixture = getattr(sys.modules.get("pytest_benchmark.fixture"), "BenchmarkFixture", None)
    if not hasattr(fixture, "_make_runner"):
        return
    make_runner, total = fixture._make_runner, [0]

    def make_counted(*args, **kwargs):
        timed_loop = make_runner(*args, **kwargs)

        def counted(loops_range):
            total[0] += len(loops_range) if loops_range else 1
            return timed_loop(loops_range)

        return counted

    fixture._make_runner = make_counted
    atexit.register(lambda: print("ckflow counted %d iterations" % total[0]))
"""
_ALONE = f"""mkdir -p "$CKFLOW_RESULT.alone" && printf %s {quote(_PLUGIN)} > "$CKFLOW_RESULT.alone/ckflow_alone.py"
export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$CKFLOW_RESULT.alone"
export PYTEST_PLUGINS="${{PYTEST_PLUGINS:+$PYTEST_PLUGINS,}}ckflow_alone"
"""


def pytest_results(document: Any) -> list[SuiteResult]:
    """A result for each benchmark, named by its test's id. Its time is the median of its rounds."""
    try:
        context = _context(document)
        return numbered(_result(row, context) for row in document["benchmarks"])
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"they are not as pytest-benchmark writes them ({error!r})") from None


def _context(document: Mapping[str, Any]) -> dict[str, str]:
    machine = document.get("machine_info", {})
    python = f"{machine.get('python_implementation', '')} {machine.get('python_version', '')}"
    release = machine.get("python_implementation_version")
    if release and release != machine.get("python_version"):  # PyPy has versions of its own
        python += f" ({release})"
    project = document.get("commit_info", {}).get("project")
    return stated({"python": python, "python_compiler": machine.get("python_compiler"), "project": project})


def _result(row: Mapping[str, Any], context: dict[str, str]) -> SuiteResult:
    result = SuiteResult(row["fullname"], context=context)
    result.add("time_s", row["stats"]["median"], TIME)
    for key, value in row.get("extra_info", {}).items():
        if type(value) in (int, float):
            result.add("reported_time_s" if key == "time_s" else key, value)
    return result


def _parse(result: bytes, log: str) -> list[SuiteResult]:
    lines = plain_lines(log)
    for line in lines:
        if match := _STOPPED.fullmatch(line):
            raise ValueError(f"pytest did not run every test ({match[1]})")
    started = sum(bool(re.fullmatch("=+ test session starts =+", line)) for line in lines)
    if started > 1 and started > sum(bool(_SESSION_END.search(line)) for line in lines):
        raise ValueError("one of the command's pytest sessions did not finish")
    failures = _failures(lines)
    # pytest-benchmark writes nothing if no benchmark finished.
    documents = decode_documents(result) if result or not failures else []
    tables = sum(bool(re.fullmatch(r"\s*OPS: Operations Per Second.*", line)) for line in lines)
    if tables > len(documents):
        raise ValueError(f"pytest timed benchmarks {tables} times, and only {len(documents)} left results for ckflow")
    sessions = list(map(pytest_results, documents))
    results = [found for session in sessions for found in session]
    _name_programs(results)
    untimed = []
    for test, reason in failures.items():
        # The file also has the tests that failed after they were timed.
        if not (timed := _results_of(test, results)):
            untimed.append(SuiteResult(test, failure=reason))
        for found in timed:
            found.failure = reason
    return one_suite([*sessions, untimed])


def _name_programs(results: list[SuiteResult]) -> None:
    """Sessions are told apart by their project and interpreter, where those differ."""
    for key in ("project", "python"):
        if len({result.context.get(key) for result in results}) > 1:
            for result in results:
                result.program = f"{result.program} {result.context.get(key, '')}".strip()


def _failures(lines: list[str]) -> dict[str, str]:
    """The reason for each failed test, from pytest's closing summary."""
    failures = {}
    is_in_summary = False
    for line in lines:
        if re.fullmatch("=+ short test summary info =+", line):
            is_in_summary = True
        elif is_in_summary and (match := _FAILED.fullmatch(line)):
            failures[match[1]] = match[2] or "the test failed"
    return failures


def _results_of(test: str, results: list[SuiteResult]) -> list[SuiteResult]:
    """The summary gives a test's path from the working folder, and the file gives it from pytest's root folder."""
    if exact := [result for result in results if result.name == test]:
        return exact
    path = "/" + re.sub(r"^(\.\./)+", "", test)
    return [result for result in results if path.endswith(f"/{result.name}") or result.name.endswith(path)]


def _from_json(document: Any) -> SuiteFile | None:
    match document:
        case {"machine_info": dict(machine), "benchmarks": _}:
            cpu = machine["cpu"] if isinstance(machine.get("cpu"), dict) else {}
            commit = document.get("commit_info", {})
            return SuiteFile(
                pytest_results(document),
                date=document.get("datetime"),
                model=cpu.get("brand_raw") or cpu.get("brand"),
                system=machine.get("system"),
                kernel=machine.get("release"),
                machine=machine.get("machine", ""),
                cpus=cpu.get("count"),
                commit=str(commit.get("id")),
                dirty=bool(commit.get("dirty")),
                commit_date=commit.get("time"),
            )
    return None


def _select(name: str, _command: str) -> SuiteFilter:
    return SuiteFilter(f"{_ALONE}export CKFLOW_ALONE={quote(name)}")


def _count_iterations(run: SuiteRun) -> int | None:
    return sum(map(int, re.findall(r"ckflow counted (\d+) iterations", run.log))) or None


PYTEST_BENCHMARK = SuiteFormat(
    _parse,
    "Install pytest-benchmark, and run one pytest at a time, without --benchmark-json, -x or -n.",
    setup=_SETUP,
    afterwards=_AFTERWARDS,
    collects='"$CKFLOW_RESULT.full"',
    from_json=_from_json,
    profiling=SuiteProfiling(_select, {PYTHON: _TIMED_LOOP}, count_iterations=_count_iterations),
)

"""The JSON that Google Benchmark writes."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from shlex import quote
from typing import Any

from ckflow.formats.suites.base import (
    PER_SECOND,
    TIME,
    SuiteFile,
    SuiteFilter,
    SuiteFormat,
    SuiteProfiling,
    SuiteResult,
    SuiteRun,
    decode_documents,
    escaped,
    joined,
    numbered,
    stated,
)
from ckflow.formats.suites.programs import one_suite
from ckflow.schema.profile import FUNCTIONS
from ckflow.schema.program import Metric

Row = Mapping[str, Any]

#: Any other number in a row is a counter.
_NOT_COUNTERS = {
    *("family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads", "iterations"),
    *("real_time", "cpu_time"),
}
_KNOWN_COUNTERS = {
    "bytes_per_second": Metric("B/s", "higher"),
    "items_per_second": Metric("1/s", "higher"),
    "allocs_per_iter": Metric("", "lower"),
    "max_bytes_used": Metric("B", "lower"),
}
#: The keys of a file's context that are kept elsewhere, are private, or change from one run to the next.
_NOT_CONTEXT = {
    *("date", "executable", "num_cpus", "caches"),
    *("host_name", "mhz_per_cpu", "load_avg", "json_schema_version"),
}
#: Before version 1.5, only the name told an aggregate from a run.
_OLD_AGGREGATE = re.compile(r"(.*)_(mean|median|stddev|BigO|RMS)")
#: The most iterations of the run in which a memory manager counts allocations. That run is not logged.
_MEMORY_ITERATIONS = 16


def google_results(document: Any) -> list[SuiteResult]:
    """A result for each repetition. The rows of a complexity fit are no measurements, and give none."""
    if not isinstance(document, dict) or not isinstance(document.get("benchmarks"), list):
        raise ValueError("they have no list of 'benchmarks'")
    results = []
    try:
        facts = document.get("context", {})
        context = _context(facts)
        executable = facts.get("executable", "").replace("\\", "/")
        benchmarks = _rows_by_benchmark(document["benchmarks"])
        # A program may register two benchmarks under one name, and those are no repeats.
        named = numbered(SuiteResult(name) for name, _ in benchmarks)
        for benchmark, (_, rows) in zip(named, benchmarks, strict=True):
            for result in _repetitions(benchmark.name, rows):
                result.program, result.context = executable and posixpath.normpath(executable), context
                results.append(result)
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"a benchmark's row is not as Google Benchmark writes it ({error!r})") from None
    return results


def _context(facts: Row) -> dict[str, str]:
    """The library's build, what the program added itself, and the little that a file says of its machine."""
    context = {key: value for key, value in facts.items() if key not in _NOT_CONTEXT}
    context["cpu_count"] = facts.get("num_cpus")
    if sizes := [str(cache["size"] // 1024) for cache in facts.get("caches", [])]:
        context["cpu_caches"] = f"{'/'.join(sizes)} KiB"
    return stated(context)


def _rows_by_benchmark(rows: Sequence[Row]) -> list[tuple[str, list[Row]]]:
    """Each benchmark's name and rows, in the order of registration, which random interleaving does not change."""
    groups: dict[tuple[int, int, str, int], list[Row]] = defaultdict(list)
    seen: Counter[object] = Counter()
    for row in map(_with_run_name, rows):
        if row.get("aggregate_name") in ("BigO", "RMS"):
            continue
        benchmark = row.get("family_index", 0), row.get("per_family_instance_index", 0), row["run_name"]
        # Files without those indexes show a second benchmark of one name by repeating a repetition's number.
        position = benchmark, row.get("aggregate_name"), row.get("repetition_index")
        if "family_index" not in row and "repetitions" in row:
            seen[position] += 1
        groups[(*benchmark, seen[position])].append(row)
    return [(key[2], groups[key]) for key in sorted(groups, key=lambda key: key[:2])]


def _with_run_name(row: Row) -> Row:
    if "run_name" in row:
        return row
    if match := _OLD_AGGREGATE.fullmatch(row["name"]):
        return {**row, "run_name": match[1], "aggregate_name": match[2]}
    return {**row, "run_name": row["name"]}


def _repetitions(name: str, rows: Sequence[Row]) -> list[SuiteResult]:
    for row in rows:
        if row.get("error_occurred"):
            return [SuiteResult(name, failure=row.get("error_message") or "it reported an error")]
    for row in rows:
        if row.get("skipped"):
            return [SuiteResult(name, skipped=row.get("skip_message") or "no reason was given")]
    for aggregate in (None, "median", "mean"):
        if chosen := [row for row in rows if row.get("aggregate_name") == aggregate]:
            return [_result(name, row) for row in chosen]
    return [SuiteResult(name, failure="it has no repetition, median or mean")]


def _result(name: str, row: Row) -> SuiteResult:
    result = SuiteResult(name)
    per_second = PER_SECOND[row["time_unit"]]
    result.add("time_s", row["real_time"] / per_second, TIME)
    result.add("cpu_time_s", row["cpu_time"] / per_second, TIME)
    for key, value in row.items():
        if key not in _NOT_COUNTERS and type(value) in (int, float):
            metric = f"reported_{key}" if key in ("time_s", "cpu_time_s") else key
            result.add(metric, value, _KNOWN_COUNTERS.get(key))
    return result


def _parse(result: bytes, log: str) -> list[SuiteResult]:
    documents = decode_documents(result)
    started = len(re.findall(r"^(?:\d+: )?Run on \(\d+ X ", log, re.MULTILINE))  # `ctest -V` numbers its lines
    if started > len(documents):
        raise ValueError(f"the command ran {started} programs, and only {len(documents)} left results for ckflow")
    return one_suite(joined(google_results(document)) for document in documents)


def _from_json(document: Any) -> SuiteFile | None:
    match document:
        case {"context": dict(context), "benchmarks": _}:
            return SuiteFile(google_results(document), date=context.get("date"), cpus=context.get("num_cpus"))
    return None


def _select(name: str, command: str) -> SuiteFilter:
    """A variable reaches the program through ctest or a script, but the command's own flag overrides it."""
    pattern = f"^{escaped(name)}$"
    flags = [f"--benchmark_filter={pattern}"] if "--benchmark_filter" in command else []
    # V stands for --v, whose level 2 logs each run. If it is set already, it may mean something else to the command.
    return SuiteFilter(f'export BENCHMARK_FILTER={quote(pattern)} V="${{V-2}}"', flags)


def _count_iterations(run: SuiteRun) -> int | None:
    """The file has only the reported runs. The log has the others too, with the iterations of one thread."""
    logged = re.findall(rf"-- LOG\(2\): Running {re.escape(run.result.name)} for (\d+)\r?$", run.log, re.MULTILINE)
    rows = [row for document in decode_documents(run.file) for row in document["benchmarks"]]
    if not logged or not rows:
        return None
    threads, last = int(rows[0].get("threads", 1)), int(logged[-1])
    reported = [row for row in rows if "aggregate_name" not in row]
    # KeepRunningBatch goes on to the end of a batch, in the unreported runs too.
    if any(row["iterations"] > 1.01 * last * threads for row in reported):
        return None
    unlogged = sum(min(last, _MEMORY_ITERATIONS) for row in reported if "allocs_per_iter" in row)
    return threads * sum(map(int, logged)) + unlogged


GOOGLE_BENCHMARK = SuiteFormat(
    _parse,
    "Run one program at a time, without --benchmark_out or --benchmark_out_format, and check the filter.",
    setup='export BENCHMARK_OUT="$CKFLOW_RESULT" BENCHMARK_OUT_FORMAT=json\n',
    collects='"$CKFLOW_RESULT"',
    from_json=_from_json,
    profiling=SuiteProfiling(_select, {FUNCTIONS: r"\(benchmark::State&[,)]"}, "cpu_time_s", _count_iterations),
)

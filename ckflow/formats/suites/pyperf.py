"""The JSON that pyperf writes, and so pyperformance."""

import re
from collections.abc import Mapping
from typing import Any

from ckflow.formats.suites.base import TIME, SuiteFile, SuiteFormat, SuiteResult, decode_documents, joined, stated
from ckflow.formats.suites.programs import one_suite
from ckflow.schema.program import Metric

Metadata = Mapping[str, Any]

#: The metric for each of pyperf's units. Bytes are what --track-memory and --tracemalloc give.
_UNITS = {"second": ("time_s", TIME), "byte": ("memory_bytes", Metric("B", "lower")), "integer": ("value", Metric())}
#: The metadata that says what was measured, and with what. Most of the rest changes from one run to the next.
_CONTEXT = (
    *("python_compiler", "python_cflags", "performance_version", "cpu_affinity"),
    *("timeit_setup", "timeit_stmt", "command"),
)
#: What Python's platform.platform() gives on Linux.
_LINUX = re.compile(r"Linux-(.+)-([^-]+)-with-.*")


def _workers(document: Any) -> list[tuple[SuiteResult, Metadata]]:
    """The result and metadata of each worker process. One that only calibrated has no values, and gives none."""
    workers: list[tuple[SuiteResult, Metadata]] = []
    try:
        if document["version"] != "1.0":
            raise ValueError(f"they are in version {document['version']!r} of pyperf's format, and ckflow reads '1.0'")
        for benchmark in document["benchmarks"]:
            shared = {**document.get("metadata", {}), **benchmark.get("metadata", {})}
            timed = [run for run in benchmark["runs"] if run.get("values")]
            if not timed:
                workers.append((SuiteResult(shared["name"], failure="it has only warm-ups"), shared))
            for run in timed:
                metadata = {**shared, **run.get("metadata", {})}
                workers.append((_result(run["values"], metadata), metadata))
    except (KeyError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError(f"they are not as pyperf writes them ({error!r})") from None
    return workers


def _result(values: list[float], metadata: Metadata) -> SuiteResult:
    python = f"{metadata.get('python_implementation', '')} {metadata.get('python_version', '')}"
    context = stated({"python": python, **{key: metadata.get(key) for key in _CONTEXT}})
    result = SuiteResult(metadata["name"].strip(), program=str(metadata.get("python_executable", "")), context=context)
    name, metric = _UNITS[metadata.get("unit", "second")]
    for value in values:
        result.add(name, value, metric)
    return result


def _parse(result: bytes, _log: str) -> list[SuiteResult]:
    """The workers of one benchmark are one result. --append may have added others, of the same name."""
    groups: dict[object, list[SuiteResult]] = {}
    for number, document in enumerate(decode_documents(result)):
        for worker, _ in _workers(document):
            groups.setdefault((number, worker.name, worker.program, *worker.context.items()), []).append(worker)
    return one_suite(map(joined, groups.values()))


def _from_json(document: Any) -> SuiteFile | None:
    match document:
        case {"version": _, "benchmarks": [{"runs": _}, *_]}:
            workers = _workers(document)
        case _:
            return None
    metadata = workers[0][1]
    linux = _LINUX.fullmatch(str(metadata.get("platform")))
    return SuiteFile(
        [result for result, _ in workers],
        date=metadata.get("date"),
        model=metadata.get("cpu_model_name"),
        system="Linux" if linux else metadata.get("platform"),
        kernel=linux[1] if linux else None,
        machine=linux[2] if linux else "",
        cpus=metadata.get("cpu_count"),
        commit=str(metadata.get("commit_id")),
    )


PYPERF = SuiteFormat(_parse, 'Give each pyperf command: --append "$CKFLOW_RESULT"', from_json=_from_json)

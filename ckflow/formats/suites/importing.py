"""Points from a file of a suite's results, which is recognised by its content."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec.structs import replace

from ckflow.formats.foreign import foreign_point
from ckflow.formats.suites.base import BENCHMARK, MAX_RESULTS, SuiteResult, plain_lines
from ckflow.formats.suites.cargo import cargo_results
from ckflow.formats.suites.go import go_results
from ckflow.formats.suites.google_benchmark import google_results
from ckflow.formats.suites.own_json import own_results
from ckflow.formats.suites.pytest_benchmark import pytest_results
from ckflow.schema.point import Point
from ckflow.schema.point_parts import Source
from ckflow.schema.program import Metric
from ckflow.util.abi import abi_of
from ckflow.util.hashing import hash_of
from ckflow.util.notices import warn_once
from ckflow.util.privacy import public_text

Json = Mapping[str, Any]

_GO_LINE = re.compile(r"^(goos: |--- FAIL: Benchmark|Benchmark\S*[ \t]+\d+[ \t]+\S+ \S+/op)", re.MULTILINE)
_CARGO_LINE = re.compile(r"bench: +\S+ \S+/iter|time: +\[\d\S* \w+ \d|^test result: FAILED", re.MULTILINE)
_GO_MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "386": "i686"}


def points_of_json(document: Any) -> list[Point]:
    """The points of a suite's JSON, or none if it is about something else. Raises ValueError if it is damaged."""
    match document:
        case {"context": {**context}, "benchmarks": _}:
            features = _features(count=context.get("num_cpus"))
            return _points("google-benchmark", google_results(document), document, features, context.get("date"))
        case {"machine_info": dict(machine), "benchmarks": _}:
            features, source = _pytest_features(machine), _pytest_source(document.get("commit_info", {}))
            results = pytest_results(document)
            return _points("pytest-benchmark", results, document, features, document.get("datetime"), source)
        case [{"name": _}, *_]:
            results = own_results(document)
            if any(result.values for result in results) or "time_s" in document[0]:
                return _points("json", results, document, {})
    return []


def points_of_text(text: str) -> list[Point]:
    """The points of what `go test` or `cargo bench` printed, or none if it is about something else."""
    text = "\n".join(plain_lines(text)).strip("\n")
    if _GO_LINE.search(text):
        return _points("go", go_results(text), text, _go_features(text))
    if _CARGO_LINE.search(text):
        return _points("cargo", cargo_results(text), text, {})
    return []


def _points(
    origin: str,
    results: list[SuiteResult],
    content: Any,
    features: Json,
    date: Any = None,
    source: Source | None = None,
) -> list[Point]:
    if len(results) > MAX_RESULTS:
        raise ValueError(f"it has {len(results):,} results, and the limit is {MAX_RESULTS:,}")
    # Ids follow from the content alone, so that importing it again adds nothing.
    file_id = hash_of(ascii(content))
    points = []
    for number, result in enumerate(results):
        if result.skipped:
            warn_once(f"{result.name} was skipped: {result.skipped}")
            continue
        failure = result.failure or ("" if result.values else "it gave no number")
        series = {}
        if not failure:
            series = {name: (result.metrics.get(name, Metric()), [values]) for name, values in result.values.items()}
        point = foreign_point(
            origin,
            series,
            list(series),
            uid=hash_of(file_id, ascii(result.name)),
            created=_created(date, number),
            program="command",
            target="unknown",
            status="crashed" if failure else "ok",
            message=public_text(failure)[:2000],
            choices={BENCHMARK: result.name},
            features=features,
            source=replace(source or Source(), problem=[BENCHMARK]),
        )
        points.append(point)
    return points


def _created(date: Any, number: int) -> str:
    """The file's time, if it has one. Each result is a microsecond later, which keeps the suite's order."""
    try:
        moment = datetime.fromisoformat(date)
    except (TypeError, ValueError):
        return ""
    moment = moment.astimezone(timezone.utc) if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return (moment + timedelta(microseconds=number)).isoformat(timespec="microseconds")


def _features(model: Any = None, system: Any = None, kernel: Any = None, machine: str = "", count: Any = None) -> Json:
    """The facts that are known, in the layout of a point's features. A host's name is private, and is left out."""
    described = {
        "platform": {"model": model},
        "os": {"name": system, "kernel": kernel, "abi": abi_of(machine) if machine else None},
        "cpu": {"count": count},
    }
    known = {}
    for part, facts in described.items():
        if stated := {key: value for key, value in facts.items() if value}:
            known[part] = stated
    return known


def _pytest_features(machine: Json) -> Json:
    cpu = machine.get("cpu") if isinstance(machine.get("cpu"), dict) else {}
    model, count = (cpu.get("brand_raw") or cpu.get("brand"), cpu.get("count")) if cpu else (None, None)
    return _features(model, machine.get("system"), machine.get("release"), machine.get("machine", ""), count)


def _pytest_source(commit: Json) -> Source:
    if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", str(commit.get("id"))):
        return Source(commit=commit["id"], dirty=bool(commit.get("dirty")))
    return Source()


def _go_features(text: str) -> Json:
    facts = {}
    for key in ("goos", "goarch", "cpu"):
        stated = {value.strip() for value in re.findall(rf"^{key}: (.*)", text, re.MULTILINE)}
        facts[key] = stated.pop() if len(stated) == 1 else ""
    machine = _GO_MACHINES.get(facts["goarch"], facts["goarch"])
    return _features(facts["cpu"], facts["goos"].capitalize(), machine=machine)

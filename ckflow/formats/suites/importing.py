"""Points from a file of a suite's results, which is recognised by its content."""

import copy
import re
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from typing import Any

from ckflow.formats.foreign import foreign_point
from ckflow.formats.suites import SUITES, SuiteReader
from ckflow.formats.suites.base import BENCHMARK, MAX_RESULTS, SuiteFile, plain_lines
from ckflow.schema.point import Point
from ckflow.schema.point_parts import PluginUsed, Source
from ckflow.schema.program import Metric
from ckflow.util.abi import abi_of
from ckflow.util.hashing import hash_of
from ckflow.util.notices import warn_once
from ckflow.util.privacy import public_text


def points_of_json(document: Any) -> list[Point]:
    """The points of a suite's JSON, or none if it is about something else. Raises ValueError if it is damaged."""
    return _recognised(document, SuiteReader.from_json)


def points_of_text(text: str) -> list[Point]:
    """The points of what a suite printed, or none if it is about something else."""
    # However the file was saved, it gets the same ids, and its last line ends as the others do.
    return _recognised("\n".join(plain_lines(text)).strip("\n"), lambda reader, body: reader.from_text(f"{body}\n"))


def _recognised(content: Any, ask: Callable[[SuiteReader, Any], SuiteFile | None]) -> list[Point]:
    """A bundled format keeps its files, and no guess is made between two others."""
    found: list[tuple[SuiteReader, SuiteFile]] = []
    faults = []
    # Ids follow from the content alone, so that importing it again adds nothing.
    file_id = hash_of(ascii(content))
    for reader in map(SuiteReader, SUITES.working()):
        try:
            # A copy, lest an outside format change what the next one is given.
            file = ask(reader, content if reader.plugin.is_bundled else copy.deepcopy(content))
        except ValueError as fault:
            if reader.plugin.is_bundled:
                raise
            faults.append(fault)
            continue
        if file:
            found.append((reader, file))
    if faults and not found:
        raise faults[0]
    for error in faults:
        warn_once(f"{error}.")
    has_bundled = any(reader.plugin.is_bundled for reader, _ in found)
    if len(found) > 1 and not has_bundled:
        raise ValueError(f"{found[0][0].title} and {found[1][0].title} both take it for theirs. Uninstall one")
    points = []
    for reader, file in found:
        if has_bundled and not reader.plugin.is_bundled:
            warn_once(f"{reader.title} is not used for a file that {found[0][0].title} reads.")
        else:
            points += _points(reader, file, file_id)
    return points


def _points(reader: SuiteReader, file: SuiteFile, file_id: str) -> list[Point]:
    results = file.results
    if len(results) > MAX_RESULTS:
        raise ValueError(f"it has {len(results):,} results, and the limit is {MAX_RESULTS:,}")
    source = Source(problem=[BENCHMARK])
    if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", file.commit):
        source.commit, source.dirty = file.commit, file.dirty
    if not reader.plugin.is_bundled:
        source.plugins = [PluginUsed.of(reader.plugin)]
        file_id = hash_of(file_id, source.plugins)  # a mended format may read other figures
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
            reader.plugin.name,
            series,
            list(series),
            uid=hash_of(file_id, ascii(result.name)),
            created=_created(file.date, number),
            program="command",
            target="unknown",
            status="crashed" if failure else "ok",
            message=public_text(failure)[:2000],
            choices={BENCHMARK: result.name},
            features=_features(file),
            source=source,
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


def _features(file: SuiteFile) -> dict[str, Any]:
    """The facts that are known, in the layout of a point's features."""
    described: dict[str, dict[str, Any]] = {
        "platform": {"model": file.model},
        "os": {"name": file.system, "kernel": file.kernel, "abi": abi_of(file.machine) if file.machine else None},
        "cpu": {"count": file.cpus},
    }
    known = {}
    for part, facts in described.items():
        if stated := {key: value for key, value in facts.items() if value}:
            known[part] = stated
    return known

"""Points from a file of a suite's results, which is recognised by its content."""

import copy
import posixpath
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta, timezone
from typing import Any

from ckflow.formats.foreign import foreign_point
from ckflow.formats.suites import SUITES, SuiteReader
from ckflow.formats.suites.base import MAX_RESULTS, SuiteFile, SuiteResult, joined, plain_lines
from ckflow.schema.point import BENCHMARK, Point
from ckflow.schema.point_parts import CommitFacts, PluginUsed, Source
from ckflow.schema.program import Metric
from ckflow.util.abi import abi_of
from ckflow.util.git import FULL_HASH
from ckflow.util.hashing import hash_of
from ckflow.util.notices import warn_once
from ckflow.util.privacy import public_text


def points_of_json(*documents: Any) -> list[Point]:
    """The points of a suite's JSON, or none if it is about something else. Raises ValueError if it is damaged.

    A file has several documents if runs were appended to it.
    """
    found = [_recognised(document, SuiteReader.from_json) for document in documents]
    if any(found) and not all(found):
        raise ValueError(f"part {found.index([]) + 1} of its {len(found)} JSON values is in no known format")
    content = documents[0] if len(documents) == 1 else documents
    return _points([pair for own in found for pair in own], content)


def points_of_text(text: str) -> list[Point]:
    """The points of what a suite printed, or none if it is about something else."""
    # However the file was saved, it gets the same ids, and its last line ends as the others do.
    content = "\n".join(plain_lines(text)).strip("\n")
    return _points(_recognised(content, lambda reader, body: reader.from_text(f"{body}\n")), content)


def _recognised(
    content: Any, ask: Callable[[SuiteReader, Any], SuiteFile | None]
) -> list[tuple[SuiteReader, SuiteFile]]:
    """A bundled format keeps its files, and no guess is made between two others."""
    found: list[tuple[SuiteReader, SuiteFile]] = []
    faults = []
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
    kept = []
    for reader, file in found:
        if has_bundled and not reader.plugin.is_bundled:
            warn_once(f"{reader.title} is not used for a file that {found[0][0].title} reads.")
        else:
            kept.append((reader, file))
    return kept


def _points(files: Sequence[tuple[SuiteReader, SuiteFile]], content: Any) -> list[Point]:
    """A point for each benchmark in each of its circumstances, with a sample for each repeat."""
    groups: dict[object, tuple[SuiteReader, SuiteFile, list[SuiteResult]]] = {}
    for reader, file in files:
        of_file = reader.plugin.name, ascii(_features(file)), file.commit, file.dirty
        for result in file.results:
            key = of_file, result.name, result.program, frozenset(result.context.items())
            groups.setdefault(key, (reader, file, []))[2].append(result)
    if len(groups) > MAX_RESULTS:
        raise ValueError(f"it has {len(groups):,} results, and the limit is {MAX_RESULTS:,}")
    # Ids follow from the content alone, so that importing it again adds nothing.
    content_id = hash_of(ascii(content))
    points: dict[str, Point] = {}
    commits = {repeats[0].context.get("commit") for _, _, repeats in groups.values()}
    for number, (reader, file, repeats) in enumerate(groups.values()):
        for reason in dict.fromkeys(result.skipped for result in repeats if result.skipped):
            warn_once(f"{repeats[0].name} was skipped: {reason}")
        if repeats := [result for result in repeats if not result.skipped]:
            source = _source(reader, file, repeats[0])
            # A mended outside format may read other figures.
            file_id = hash_of(content_id, source.plugins) if source.plugins else content_id
            uid = hash_of(file_id, ascii(repeats[0].name))
            if uid in points:
                uid = hash_of(uid, number)
            created = _created(repeats[0].date or file.date, number)
            fields = {"uid": uid, "created": created, "features": _features(file)}
            points[uid] = _point(reader.plugin.name, repeats, source, fields)
            # Among several commits of one file none is the newer, so the line stays, to keep them apart.
            if source.commit and len(commits) == 1:
                points[uid].deps.pop("commit", None)
    return list(points.values())


def _point(origin: str, repeats: Sequence[SuiteResult], source: Source, fields: dict[str, Any]) -> Point:
    [whole] = joined(repeats)
    failure = whole.failure or ("" if whole.values else "it gave no number")
    series = {}
    if not failure:
        for name in whole.values:
            runs = [result.values[name] for result in repeats if name in result.values]
            series[name] = whole.metrics.get(name, Metric()), runs
    return foreign_point(
        origin,
        series,
        list(series),
        program="command",
        target="unknown",
        status="crashed" if failure else "ok",
        message=public_text(failure)[:2000],
        choices={BENCHMARK: whole.name},
        deps=_deps(whole),
        source=source,
        **fields,
    )


def _source(reader: SuiteReader, file: SuiteFile, result: SuiteResult) -> Source:
    """The command is the program's name alone, so that the programs of two build folders pair by it."""
    source = Source(problem=[BENCHMARK], command=public_text(posixpath.basename(result.program)))
    commit = result.context.get("commit", file.commit)
    if FULL_HASH.fullmatch(commit):
        source.commit, source.dirty = commit, file.dirty
        if made := _created(file.commit_date, 0):
            source.revision = CommitFacts(time=int(datetime.fromisoformat(made).timestamp()))
    if not reader.plugin.is_bundled:
        source.plugins = [PluginUsed.of(reader.plugin)]
    return source


def _deps(result: SuiteResult) -> dict[str, dict[str, Any]]:
    """A result's context, as dependencies: points that differ in one are not pooled, and `compare` names it."""
    context = dict(result.context)
    if "/" in result.program:
        context["program_folder"] = result.program.rpartition("/")[0] + "/"
    return {public_text(key): {"name": public_text(value)} for key, value in context.items()}


def _created(date: Any, number: int) -> str:
    """The file's time, if it has one. Each result is a microsecond later, which keeps the suite's order."""
    try:
        moment = datetime.fromisoformat(date.replace("Z", "+00:00"))  # Python 3.10 reads no Z
    except (AttributeError, ValueError):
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

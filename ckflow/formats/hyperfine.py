"""The file that `hyperfine --export-json` writes."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ckflow.formats.foreign import Series, foreign_point
from ckflow.schema.point import Point
from ckflow.schema.point_parts import Details, Source
from ckflow.schema.program import Metric
from ckflow.schema.values import read_scalar
from ckflow.util.hashing import hash_of

Json = Mapping[str, Any]

_MB = 1 << 20
Parameters = Mapping[str, str]
#: How far each command of a scan has been read.
Positions = tuple[int, ...]


def hyperfine_points(document: Json) -> list[Point]:
    """A point for each result of an export."""
    results = document["results"]
    parameters = [_parameters(result) for result in results]
    templates = command_templates([result["command"] for result in results], parameters)
    points = []
    for result, uid, template, peaks in zip(results, _uids(results), templates, _own_peaks(results), strict=True):
        points.append(_point(result, uid, template, peaks))
    return points


def _parameters(result: Json) -> dict[str, str]:
    return {name: str(value) for name, value in result.get("parameters", {}).items()}


def _uids(results: Sequence[Json]) -> list[str]:
    """An id that follows from each result alone, so that importing it again adds nothing."""
    uids = []
    seen: Counter[str] = Counter()
    for result in results:
        uid = hash_of(result)
        seen[uid] += 1
        uids.append(uid if seen[uid] == 1 else hash_of(uid, seen[uid]))
    return uids


def _own_peaks(results: Sequence[Json]) -> list[list[int]]:
    """The memory figures of each result that are known to be its own, in bytes.

    hyperfine 1.20 gives the highest peak of all the processes that it has run so far. Unless a figure falls somewhere
    in the file, only a rise tells anything of a command, and its runs give one figure between them.
    """
    reported: list[list[int]] = [result.get("memory_usage_byte") or [] for result in results]
    in_order = [peak for peaks in reported for peak in peaks]
    if in_order != sorted(in_order):
        return reported
    own: list[list[int]] = []
    highest = 0
    for peaks in reported:
        if peaks and peaks[-1] > highest:
            highest = peaks[-1]
            own.append([highest])
        else:
            own.append([])
    return own


def _point(result: Json, uid: str, template: str, peaks: Sequence[int]) -> Point:
    series: dict[str, Series] = {"wall_s": (Metric("s", "lower"), [[float(time)] for time in result["times"]])}
    if "user" in result:
        series["mean_cpu_s"] = Metric("s", "lower"), [[result["user"] + result["system"]]]
    # The figure is 0 where hyperfine cannot read one, as on Windows.
    bound = max(result.get("memory_usage_byte") or [0])
    details = {}
    if peaks:
        series["peak_memory_mb"] = Metric("MB", "lower"), [[round(peak / _MB, 2)] for peak in peaks]
    elif bound:
        details["peak_memory"] = f"at most {bound / _MB:.2f} MB, which an earlier command of the export reached"
    failure = _failure(result.get("exit_codes", []))
    return foreign_point(
        "hyperfine",
        series,
        ["wall_s"],
        uid=uid,
        program="command",
        target="unknown",
        status="crashed" if failure else "ok",
        message=failure,
        choices={name: read_scalar(text) for name, text in _parameters(result).items()},
        source=Source(command=template),
        details=Details(other=details),
    )


def _failure(exit_codes: Sequence[int | None]) -> str:
    for code in exit_codes:
        if code is None:
            return "killed by a signal"
        if code != 0:
            return f"exited with code {code}"
    return ""


def command_templates(commands: Sequence[str], parameters: Sequence[Parameters]) -> list[str]:
    """Each result's command with {name} placeholders. A second one of the same name and parameters ends in #2."""
    templates = [""] * len(commands)
    for scan in _scans(parameters):
        found = _scan_templates([commands[index] for index in scan], [parameters[index] for index in scan])
        for index, template in zip(scan, found, strict=True):
            templates[index] = template
    seen: Counter[object] = Counter()
    for index, template in enumerate(templates):
        key = template, frozenset(parameters[index].items())
        seen[key] += 1
        if seen[key] > 1:
            # To a shell this is a comment, so the point can still be replayed.
            templates[index] = f"{template} #{seen[key]}"
    return templates


def _scans(parameters: Sequence[Parameters]) -> list[list[int]]:
    """The indices of each command's results. hyperfine runs its commands in one order for every set of values."""
    scans: dict[object, list[int]] = defaultdict(list)
    seen: Counter[object] = Counter()
    for index, values in enumerate(parameters):
        key = frozenset(values.items())
        seen[key] += 1
        scans[frozenset(values), seen[key]].append(index)
    return list(scans.values())


def _scan_templates(commands: Sequence[str], parameters: Sequence[Parameters]) -> list[str]:
    """One template for all, unless none fits, as when each value was given a name of its own."""
    escaped = [_escape(command) for command in commands]
    first = parameters[0]
    varying = [name for name in first if any(values[name] != first[name] for values in parameters)]
    shared = _shared_template(escaped, parameters, varying)
    if shared is not None:
        shared = _mark_lone_values(shared, {name: text for name, text in first.items() if name not in varying})
        return [shared] * len(commands)
    return [_mark_lone_values(command, values) for command, values in zip(escaped, parameters, strict=True)]


def _shared_template(commands: Sequence[str], parameters: Sequence[Parameters], names: Sequence[str]) -> str | None:
    """Read the commands side by side. A placeholder stands where each has its own value of a parameter."""
    columns = {name: [_escape(values[name]) for values in parameters] for name in names}
    ends = tuple(len(command) for command in commands)
    waiting = [((0,) * len(commands), "")]
    visited = set()
    while waiting:
        positions, template = waiting.pop()
        if positions == ends:
            return template
        if positions not in visited:
            visited.add(positions)
            for following, piece in _steps(commands, positions, columns):
                waiting.append((following, template + piece))
    return None


def _steps(
    commands: Sequence[str], positions: Positions, columns: Mapping[str, Sequence[str]]
) -> Iterator[tuple[Positions, str]]:
    """Each piece of a template that could come next, and the positions after it."""
    character = commands[0][positions[0] : positions[0] + 1]
    pieces: dict[str, Sequence[str]] = {character: [character] * len(commands)} if character else {}
    for name, texts in columns.items():
        pieces[f"{{{name}}}"] = texts
    for piece, texts in pieces.items():
        if all(map(str.startswith, commands, texts, positions)):
            yield tuple(position + len(text) for position, text in zip(positions, texts, strict=True)), piece


def _mark_lone_values(template: str, parameters: Parameters) -> str:
    """With no other value to compare, a parameter is placed only where its value is a word that occurs once."""
    for name, text in parameters.items():
        if not text:
            continue
        pieces = re.split(rf"(?<![\w.{{$]){re.escape(text)}(?![\w.}}])", template)
        if len(pieces) == 2:
            template = f"{{{name}}}".join(pieces)
    return template


def _escape(text: str) -> str:
    return re.sub(r"(?<!\$)\{[A-Za-z_]\w*\}", r"{\g<0>}", text)

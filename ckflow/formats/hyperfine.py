"""The file that `hyperfine --export-json` writes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ckflow.formats.foreign import Series, foreign_point
from ckflow.formats.hyperfine_commands import command_templates
from ckflow.model.hashing import hash_of
from ckflow.model.point import Point
from ckflow.model.program import Metric
from ckflow.model.values import read_scalar

Json = Mapping[str, Any]

_MB = 1 << 20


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
        source={"command": template},
        details=details,
    )


def _failure(exit_codes: Sequence[int | None]) -> str:
    for code in exit_codes:
        if code is None:
            return "killed by a signal"
        if code != 0:
            return f"exited with code {code}"
    return ""

"""ckflow's own format for suites: a JSON list of objects, each with a `name` and numbers."""

from typing import Any

from ckflow.formats.suites.base import TIME, SuiteFile, SuiteFormat, SuiteResult, decode_json, numbered
from ckflow.schema.values import as_number


def own_results(document: Any) -> list[SuiteResult]:
    """A result for each object of the list."""
    if not isinstance(document, list):
        raise ValueError("they are not a list")
    results = []
    for number, row in enumerate(document, 1):
        if not isinstance(row, dict):
            raise ValueError(f"item {number} of the list is not an object")
        if not isinstance(row.get("name"), str) or not row["name"].strip():
            raise ValueError(f"item {number} of the list has no 'name' that is text")
        results.append(_result(row))
    return numbered(results)


def _result(row: dict[str, Any]) -> SuiteResult:
    result = SuiteResult(row["name"])
    if row.get("error"):
        result.failure = str(row["error"])
    elif row.get("skipped"):
        result.skipped = row["skipped"] if isinstance(row["skipped"], str) else "no reason was given"
    else:
        for key in sorted(row, key=lambda key: key != "time_s"):
            if key not in ("name", "error", "skipped"):
                _add_values(result, key, row[key])
    return result


def _add_values(result: SuiteResult, key: str, given: Any) -> None:
    """Add a number or a list of them. Text such as a label is passed over, unless it looks meant as a number."""
    items = given if isinstance(given, list) else [given]
    if items and all(type(item) in (int, float) for item in items):
        for item in items:
            is_too_large = isinstance(item, int) and abs(item) > 1e300
            result.add(key, float("inf") if is_too_large else item, TIME if key == "time_s" else None)
    elif any(isinstance(item, str) and as_number(item) is not None for item in items):
        result.failure = f"its {key} is in quotes, which make a number text"
    elif key == "time_s" or any(type(item) in (int, float, dict, list) for item in items):
        result.failure = f"its {key} is {repr(given)[:60]}, not a number or a list of numbers"


def _parse(result: bytes, log: str) -> list[SuiteResult]:
    is_printed = not result and log.lstrip().startswith(("[", "{"))
    return own_results(decode_json(log if is_printed else result))


def _from_json(document: Any) -> SuiteFile | None:
    match document:
        case [{"name": _}, *_]:
            results = own_results(document)
            if any(result.values for result in results) or "time_s" in document[0]:
                return SuiteFile(results)
    return None


OWN_JSON = SuiteFormat(
    _parse, 'Write a list such as [{"name": "sort", "time_s": 0.1}] to $CKFLOW_RESULT.', from_json=_from_json
)

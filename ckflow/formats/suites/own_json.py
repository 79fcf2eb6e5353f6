"""ckflow's own format for suites: a JSON list of objects, each with a `name` and numbers."""

from dataclasses import replace
from typing import Any

from ckflow.formats.suites.base import TIME, SuiteFile, SuiteFormat, SuiteResult, decode_documents, numbered, stated
from ckflow.formats.suites.programs import one_suite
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
    return results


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
    lists: list[Any] = []
    for document in decode_documents(log if is_printed else result):
        if lists and _extends(document, lists[-1]):
            lists.pop()
        lists.append(document)
    return one_suite(numbered(own_results(document)) for document in lists)


def _extends(later: Any, earlier: Any) -> bool:
    """Whether a program has saved its list again, as it may after each result or repetition: it has only gained."""
    if isinstance(later, list) and isinstance(earlier, list):
        return len(later) >= len(earlier) and all(map(_extends, later, earlier))
    if isinstance(later, dict) and isinstance(earlier, dict):
        return all(key in later and _extends(later[key], earlier[key]) for key in earlier)
    return bool(later == earlier)


def _from_json(document: Any) -> SuiteFile | None:
    match document:
        case [{"name": _}, *_]:
            results = own_results(document)
            if any(result.values for result in results) or "time_s" in document[0]:
                return SuiteFile(_repeats(results, document))
    return None


def _repeats(results: list[SuiteResult], rows: list[dict[str, Any]]) -> list[SuiteResult]:
    """A result for each repetition. Objects of one name are repeats too, unless their labels differ."""
    repeats = []
    for result, row in zip(results, rows, strict=True):
        texts = {key: value for key, value in row.items() if isinstance(value, str)}
        labels = stated({key: text for key, text in texts.items() if key not in ("name", "error", "skipped")})
        for number in range(max(map(len, result.values.values()), default=1)):
            values = {name: [own[number]] for name, own in result.values.items() if number < len(own)}
            repeats.append(replace(result, values=values, context=labels))
    return repeats


OWN_JSON = SuiteFormat(
    _parse,
    'Write a list such as [{"name": "sort", "time_s": 0.1}] to $CKFLOW_RESULT.',
    from_json=_from_json,
    collects='"$CKFLOW_RESULT"',
)

"""What the page's filter needs to read a point as --where does, and to find it by its commit."""

from collections.abc import Sequence
from typing import Any

from ckflow.analysis.history.commits import COMMIT
from ckflow.analysis.history.series import commit_order
from ckflow.analysis.rows import STATISTICS, Rows, figure
from ckflow.analysis.units import factors_to
from ckflow.schema.values import as_text

_TYPES = {str: "text", bool: "bool", int: "number", float: "number"}


def filter_data(rows: Rows) -> dict[str, Any]:
    """The keys that are not fields, and the commits. Those are in the order of the commit's field."""
    committed = [point for point in rows.points if point.source.commit]
    subjects: dict[str, str] = {}
    names: dict[str, str] = {}
    for point in committed:
        if revision := point.source.revision:
            subjects[point.source.commit] = revision.subject
            names |= dict.fromkeys(revision.names, point.source.commit)
    own = ["uid", "created", "message"]
    if committed:
        own.append(COMMIT)
    return {
        "ownNames": [[rows.own_key(name), name] for name in own],
        "statistics": list(STATISTICS),
        "commits": [{"hash": commit, "subject": subjects.get(commit, "")} for commit in commit_order(committed)],
        "commitNames": names,
    }


def types_by_text(values: Sequence[object]) -> dict[str, str]:
    """The type of each value, by its text. It is "other" for a text that two types share, as 1 and '1' do."""
    types: dict[str, str] = {}
    for value in values:
        if value is not None:
            text, kind = as_text(value), _TYPES.get(type(value), "other")
            if types.setdefault(text, kind) != kind:
                types[text] = "other"
    return types


def filter_units(rows: Rows, metric: str) -> dict[str, float]:
    """The units that a limit on a metric may be typed in, each with its factor. A share may be typed in percent."""
    if unit := rows.with_tails[metric].unit:
        return factors_to(unit)
    figures = (figure(point, metric) for point in rows.points)
    is_share = all(0 <= measured.median <= 1 for measured in figures if measured)
    return {"%": 0.01} if is_share else {}

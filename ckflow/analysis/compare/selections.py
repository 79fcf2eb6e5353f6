"""The things that `compare` can be given."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ckflow.analysis.compare.comparison import Selection
from ckflow.analysis.current import chooses_commits, chooses_versions, current_points
from ckflow.analysis.history.commits import COMMIT, find_commit, no_point_at
from ckflow.analysis.rows import Rows
from ckflow.schema.expressions import Expression
from ckflow.schema.point import BENCHMARK, is_failed_suite
from ckflow.schema.values import as_number, as_text
from ckflow.schema.variables import counted_values
from ckflow.store.experiments import Store
from ckflow.store.gaps import failed_files, gap_notes
from ckflow.util.errors import InputError
from ckflow.util.files import is_name


def find_selection(store: Store, text: str, experiment: str | None, where: Sequence[str]) -> Selection:
    """An experiment, a point's id, or [EXPERIMENT:]KEY=VALUE."""
    is_experiment = is_name(text) and (store.folder / text).is_dir()
    if not is_experiment and re.fullmatch(r"[0-9a-fA-F]{4,16}", text):
        stored, point = store.find_point(text)
        return Selection(f"point {text}", Rows([point]), is_point=True, contents=stored.contents, stored=stored.points)
    match = None if is_experiment else re.fullmatch(r"(?:([^:=]+):)?([^=]+)=(.*)", text, re.DOTALL)
    stored = store.open((match[1] or experiment) if match else text)
    points = stored.points()
    # Which points stand is settled first, or a filter on a result's name would hide that its suite has since failed.
    whole = Rows(points)
    first = [one for one in where if _is_about_versions(whole, one)]
    without_figures = [one for one in where if not _is_about_figures(whole, one)]
    rows, key, value = whole.where(*first), "", None
    names = set(rows.chosen_by)
    if match:
        key = whole.check(match[2].strip())
        value = _value_meant(whole.where(*without_figures), key, match[3].strip())
        names.add(whole.own_in(key) or "")
        if key != BENCHMARK:
            rows = _having(rows, key, value)
    current = current_points(rows, by_commit=chooses_commits(names))
    hidden = []
    if len(first) < len(where) or key == BENCHMARK:
        # A pooled point is chosen by its own figures, and not by those of its newest file.
        judged = whole.only([*{point.uid: point for point in [*points, *current.points]}.values()])
        near = judged.where(*without_figures)
        current = current.only({point.uid for point in (_having(near, key, value) if key else near).points})
        passing = {point.uid for point in judged.where(*where).points}
        hidden = [point for point in current.points if point.uid not in passing]
        standing = [point for point in current.points if point.uid in passing]
        current = replace(current, rows=current.rows.only(standing))
    if not current.points and not hidden and current.left_out:
        raise InputError(
            f"every chosen point of {text} is left out, because {next(iter(current.left_out))}.",
            "Measure it again, or compare such a point by its id.",
        )
    if not current.points and not hidden:
        raise InputError(f"{text} has no points that pass --where." if where else f"{text} has no points.")
    unreadable = [*stored.unreadable(points), *failed_files(stored.folder)]
    return Selection(
        text,
        current.rows,
        key,
        unreadable=unreadable,
        gaps=gap_notes(stored.folder, str(value) if key and whole.own_in(key) == COMMIT else ""),
        left_out=current.left_out,
        pooled=current.pooled,
        hidden=hidden,
        contents=stored.contents,
        stored=lambda: points,
    )


def _is_about_versions(rows: Rows, expression: str) -> bool:
    return chooses_versions([rows.own_in(name) or "" for name in Expression(expression, rows.keys()).names])


def _is_about_figures(rows: Rows, expression: str) -> bool:
    names = Expression(expression, rows.keys()).names
    return any(rows.metric_in(name) or rows.statistic_in(name) or rows.own_in(name) == "status" for name in names)


def _value_meant(rows: Rows, key: str, wanted: str) -> object:
    """Part of a value is enough, if only one value has it. A variable's is found by its digest too."""
    get = rows.getter(key)
    if rows.own_in(key) == COMMIT:
        commit = find_commit(rows.points, wanted)
        if commit not in map(get, rows.points):
            raise no_point_at(commit, wanted, rows.points)
        return commit
    values = [value for value in dict.fromkeys(map(get, rows.points)) if value is not None]
    number = as_number(wanted)
    found = (
        [value for value in values if as_text(value) == wanted]
        or [value for value in values if value == counted_values([], {key: wanted}, typed=[key]).get(key)]
        or [value for value in values if number is not None and as_number(value) == number]
        or [value for value in values if as_number(value) is None and wanted.lower() in as_text(value).lower()]
    )
    if len(found) != 1:
        raise InputError(
            f"{key}={wanted} matches {'several values' if found else 'no point'}.",
            f"Its values are: {', '.join(map(as_text, (found or values)[:30]))}",
        )
    return found[0]


def _having(rows: Rows, key: str, value: object) -> Rows:
    get = rows.getter(key)
    return rows.only([one for one in rows.points if get(one) == value or (key == BENCHMARK and is_failed_suite(one))])

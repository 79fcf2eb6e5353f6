"""Points as people read them: the answer, then what varies, then the doubts."""

import re
from collections.abc import Sequence

from ckflow.analysis.entrants import split
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.scores import score_of
from ckflow.analysis.stats.summary import split_tail
from ckflow.report.text.labels import shared_folder, short_labels
from ckflow.report.text.points import (
    SHORT_UID,
    age_text,
    brief_choices,
    column_for,
    warning_kind,
    warning_kinds,
    warning_notes,
)
from ckflow.report.text.table import Column, Table
from ckflow.report.text.timeline import verdict_sentences
from ckflow.schema.point import Point
from ckflow.schema.timeline import SLOWS_AFTER, START
from ckflow.schema.values import describe
from ckflow.util.notices import count

#: A share of fewer cases is shown only if it is the first metric. Even 10 of 20 allows anything from 0.3 to 0.7.
FEWEST_CASES = 20
_NO_SPREAD = re.compile(r" ~?±0\.0%$")
_ENERGY_UNITS = ("J", "mJ")


def overview_tables(whole: Rows, rows: Rows, title: str = "", columns: Sequence[str] = ()) -> list[Table]:
    """A table for each program among `rows`, which are some of `whole`. Chosen `columns` make one table of all."""
    by_program = split(rows.points, lambda point: point.program)
    if len(by_program) <= 1:
        return [_answered(whole, rows, title, columns)]
    if columns:
        return [points_table(rows, title, columns)]
    tables = []
    for points in by_program.values():
        own = rows.only(points)
        own.chosen_by = rows.chosen_by
        tables.append(_answered(whole, own, title, ()))
    return tables


def _answered(whole: Rows, rows: Rows, title: str, columns: Sequence[str]) -> Table:
    if len(rows.points) < 2:
        table = points_table(rows, title, columns)
        table.answers = verdict_sentences(rows)
        return table
    # One point needs no ranking, which is slow to import.
    from ckflow.report.text.answers import answer_for, failure_sentence

    answer = answer_for(whole, rows)
    places = []
    if answer.behind and not columns:
        behind = [answer.behind.get(point.uid, "") for point in rows.points]
        places.append(Column(rows.announced_key("behind"), behind, is_number=True, legend=answer.legend, spare=1))
    table = points_table(rows, title, columns, places)
    table.answers = [*verdict_sentences(rows), *answer.sentences, *filter(None, [failure_sentence(rows.points)])]
    table.notes += answer.notes
    return table


def points_table(
    rows: Rows, title: str = "", columns: Sequence[str] = (), places: Sequence[Column] = (), *, shorten: bool = False
) -> Table:
    """The choices that vary and the main metrics, or else the chosen `columns`. `places` follow the figures.

    Long labels are whole in chosen columns, unless `shorten`.
    """
    varying = rows.varying_choices()
    labels = [*rows.own_keys(["uid", *rows.telling]), *brief_choices(rows, varying), *rows.shown_details()]
    thin = [] if columns else [name for name in rows.main_metrics()[1:] if _is_thin_score(rows, name)]
    metrics = [name for name in rows.main_metrics() if name not in thin]
    keys = list(dict.fromkeys(columns or [*labels, *map(rows.metric_key, metrics)]))
    rows.warn_of_shared_names(keys)
    table = Table([column_for(rows, key) for key in keys], _title(rows, title, varying, keys))
    if not columns and len(rows.points) == 1:
        table.is_list = True
        table.columns.sort(key=lambda column: (not column.is_figure, _is_setting(rows, column)))
    elif not columns:
        _keep_what_tells(table, rows)
    if len(rows.points) > 1 and (shorten or not columns):
        shorten_labels(table)
    if not columns:
        _drop_twins(table, rows)
    if thin:
        table.notes.append(f"From under {FEWEST_CASES} cases, too few to show: {', '.join(thin)}. --columns does.")

    table.columns += places
    if rows.own_key("status") not in keys and any(point.status != "ok" for point in rows.points):
        _show_status(table, rows)
    if any(point.uid in rows.kept for point in rows.points):
        ages = [age_text(point) if point.uid in rows.kept else "" for point in rows.points]
        table.columns.append(Column(rows.announced_key("kept"), ages))
    if unshown := [key for key in rows.own_keys(rows.differing) if key not in keys]:
        table.notes.append(f"These points also differ in: {', '.join(unshown)}.")
    table.notes[:0] = [*legend_notes(table), *_add_note_column(table, rows), *_failure_notes(rows.points)]
    return table


def _is_thin_score(rows: Rows, metric: str) -> bool:
    scores = (score_of(point, metric) for point in rows.points if metric in point.characteristics)
    return all(score and not score.without and score.cases < FEWEST_CASES for score in scores)


def _keep_what_tells(table: Table, rows: Rows) -> None:
    """Say once what every row has, and mark the figures that a narrow terminal may lack."""
    constant = {}
    for column in table.columns[1:]:
        if _is_setting(rows, column):
            column.texts = [_NO_SPREAD.sub("", cell) for cell in column.cells()]
            values = {value for point, value in zip(rows.points, column.values, strict=True) if point.status == "ok"}
            if len(values) == 1:
                constant[column.key] = f"{max(column.texts)} {column.unsaid_unit()}".strip()
        elif not column.is_figure and len(set(column.cells())) == 1:
            constant[column.key] = column.cells()[0]
    table.columns = [column for column in table.columns if column.key not in constant]
    if said := {key: text for key, text in constant.items() if text}:
        table.notes.append(f"In every point: {describe(said)}")

    figures = [column for column in table.columns if column.is_figure]
    figures.sort(key=lambda column: _is_setting(rows, column))
    table.columns = [*(column for column in table.columns if not column.is_figure), *figures]
    _mark_spare(rows, figures)


def _mark_spare(rows: Rows, figures: Sequence[Column]) -> None:
    """Always shown: each first figure, an exact one next to it, each first score and the first energy. Then tails.

    So are the start and the time of slowing that go with a sustained figure.
    """
    others = []
    for place, column in enumerate(figures):
        metric, tail = split_tail(rows.metric_in(column.key) or "")
        column.spare = 2 if tail else 3
        if not tail:
            others.append(column)
        elif place > 0 and split_tail(figures[place - 1].key)[0] == metric:
            column.heading, column.unit = tail, ""
    exact = [column for column in others[1:2] if rows.with_tails[rows.metric_in(column.key) or ""].exact]
    energies = [column for column in others if column.unit in _ENERGY_UNITS]
    # A point may be scored in several ways, each on its own cases.
    scores: dict[str, Column] = {}
    for column in others:
        if cases := rows.with_tails[rows.metric_in(column.key) or ""].out_of:
            scores.setdefault(cases, column)
    of_timeline = [column for column in others[1:3] if column.key == SLOWS_AFTER or column.key.endswith(START)]
    if not any(point.timeline for point in rows.points):
        of_timeline = []
    # Points of one program may be measured in different ways, each with a first figure that the others lack.
    firsts = {point.method.main[0] for point in rows.points if point.method.main}
    own_firsts = [column for column in others if rows.metric_in(column.key) in firsts]
    for column in [*figures[:1], *own_firsts, *of_timeline, *exact, *scores.values(), *energies[:1]]:
        column.spare = 0


def shorten_labels(table: Table) -> None:
    """Shorten the long paths and lists of words in a table, with a note for each column."""
    for column in table.columns:
        cells = list(column.cells())
        if not column.is_figure and (labels := short_labels(cells)) != cells:
            column.texts = labels
            folder = shared_folder(cells)
            meaning = f"is {folder}" if folder else "stands for more words"
            table.notes.append(f"In {column.key}, … {meaning}. --columns {column.key} shows it whole.")


def _is_setting(rows: Rows, column: Column) -> bool:
    metric = rows.metric_in(column.key)
    return metric is not None and rows.holds_setting(metric)


def _drop_twins(table: Table, rows: Rows) -> None:
    """Leave out a figure that repeats an earlier one, as the rate of batches does that of images in batches of one."""
    seen = set()
    for column in list(table.columns):
        metric = rows.metric_in(column.key)
        if metric and (unit := rows.with_tails[metric].unit):
            if (unit, *column.values) in seen:
                table.columns.remove(column)
                table.hidden.append(column.key)
            seen.add((unit, *column.values))


def _show_status(table: Table, rows: Rows) -> None:
    """A failed point has no figures, so its status takes the place of the first."""
    first = next((column for column in table.columns if column.is_figure), None)
    if first:
        cells = zip(rows.points, first.cells(), strict=True)
        first.texts = [cell if point.status == "ok" else point.status for point, cell in cells]
    else:
        table.columns.append(column_for(rows, rows.announced_key("status")))


def _add_note_column(table: Table, rows: Rows) -> list[str]:
    """Mark each row with the numbers of its warnings, and give the numbered notes."""
    warnings = [rows.warnings(point) for point in rows.points]
    notes = warning_notes({point.uid: own for point, own in zip(rows.points, warnings, strict=True)})
    if not notes or table.is_list:
        return list(notes.values())
    # A suspect figure must not pass for sound with a reader who skips the notes, so it is marked by the word.
    numbered = [kind for kind in notes if kind != "suspect"]
    mark_of = {"suspect": "suspect"} | {kind: str(place) for place, kind in enumerate(numbered, 1)}
    marks = []
    for own in warnings:
        kinds = set(map(warning_kind, own))
        marks.append(",".join(mark for kind, mark in mark_of.items() if kind in kinds))
    table.columns.append(
        Column(rows.announced_key("note"), [*map(warning_kinds, warnings)], texts=marks, is_figure=True)
    )
    return [f"{mark_of[kind]} {note}" if kind in numbered else note for kind, note in notes.items()]


def _failure_notes(points: Sequence[Point]) -> list[str]:
    """The first reason for each way of failing."""
    notes = []
    for status, own in split(points, lambda point: point.status).items():
        first = own[0]
        if status != "ok" and first.message:
            example = f", such as {first.uid[:SHORT_UID]}" if len(own) > 1 else ""
            share = f" ({len(own):,} of {count(len(points), 'point')}{example})" if len(points) > 1 else ""
            notes.append(f"{status}{share}: {first.message.splitlines()[0]}")
    return notes


def _title(rows: Rows, name: str, varying: Sequence[str], keys: Sequence[str]) -> str:
    if not rows.points:
        return f"{name}: no points"
    first = rows.points[0]
    shared = {key: value for key, value in rows.context(first).items() if key not in rows.differing}
    what = shared.get("command") or shared.get("program")
    platform, device = shared.get("platform", ""), shared.get("device", "")
    if device and not all("device" in rows.context(point) for point in rows.points):
        device = ""
    where = device if platform in device else ", ".join(filter(None, [platform, device]))
    stated = first.source.problem if "settings" in keys else first.choices
    fixed = {}
    for key, value in first.choices.items():
        if key not in varying and key not in keys and key in stated and value != "":
            fixed[key] = value
    title = count(len(rows.points), "point")
    if what:
        title += f" of {what}"
    if where:
        title += f" on {where}"
    if fixed:
        title += f" with {describe(fixed)}"
    return f"{name}: {title}" if name else title


def legend_notes(table: Table) -> list[str]:
    """A note on how to read the intervals, if the table has any."""
    intervals = []
    for column in table.columns:
        if column.is_number and column.texts:
            intervals += [text for text in column.texts if "±" in text]
    if not intervals:
        return []
    legend = "Medians, ± their 95% interval."
    if any(column.key == SLOWS_AFTER for column in table.columns):
        legend = "± is a 95% interval. A time after > is a bound: it did not slow any sooner."
    if any("~" in text for text in intervals):
        legend += " ~ marks fewer than six runs: the range is shown, and its confidence is lower."
    return [legend]

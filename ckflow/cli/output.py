"""Printing results to stdout."""

import functools
import os
import shutil
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
import msgspec

from ckflow.analysis.rows import Rows
from ckflow.report.text.overview import overview_tables
from ckflow.report.text.points import data_table
from ckflow.report.text.table import Table, as_csv, as_json, as_markdown
from ckflow.report.text.terminal import WIDTH, as_plain
from ckflow.schema.point import Point
from ckflow.store.points import encode_points

if TYPE_CHECKING:
    from ckflow.report.text.rankings import Ranking  # brings NumPy, which is slow to import


_FOR_FILES = {"json": as_json, "csv": as_csv, "markdown": as_markdown}


def print_table(table: Table, form: str, *, to_stderr: bool = False) -> None:
    """Print a table in the format that --format names."""
    if form in _FOR_FILES:
        click.echo(_FOR_FILES[form](table), err=to_stderr)
        return
    width = shutil.get_terminal_size((WIDTH, 0)).columns
    # click takes styles out of what goes to no terminal.
    emphasise = str if os.environ.get("NO_COLOR") else functools.partial(click.style, bold=True)
    click.echo(as_plain(table, width, emphasise), err=to_stderr)


def print_tables(tables: Sequence[Table], form: str, whole: Any) -> None:
    """`whole` is the same content as one JSON value."""
    if form == "json":
        click.echo(msgspec.json.format(msgspec.json.encode(whole, enc_hook=str), indent=1))
        return
    for number, table in enumerate(tables):
        if number > 0:
            click.echo()
        print_table(table, form)


def print_points(
    rows: Rows,
    form: str,
    title: str = "",
    columns: Sequence[str] = (),
    usual: Sequence[str] = (),
    *,
    whole: Rows | None = None,
    ending: str = "",
) -> None:
    """`usual` is an experiment file's columns, which are for people. `whole` is what a filter chose the rows from."""
    if form == "json":
        click.echo(encode_points(rows.points))
    elif form == "csv":
        print_table(data_table(rows, columns), form)
    else:
        tables = overview_tables(whole or rows, rows, title, columns or [key for key in usual if key in rows])
        tables[-1].ending = ending
        print_tables(tables, form, None)


def print_ranking(
    whole: Rows, ranking: "Ranking", form: str, title: str, sort: Sequence[str], columns: Sequence[str]
) -> None:
    """Print the points that a ranking chose, each with its place."""
    rows = whole.only(ranking.points)
    rows.sort(sort)
    if form in ("json", "csv"):
        ranking.warn_of_left_out()
    if form == "json":
        records = []
        for point in rows.points:
            records.append(point.as_json() | {heading: marks[point.uid] for heading, marks in ranking.marks.items()})
        print_tables([], form, records)
    else:
        print_table(ranking.table(rows, title, columns, for_programs=form == "csv"), form)


def exit_code(points: Sequence[Point]) -> int:
    """The exit code for these points: 1 if any failed, else 0."""
    return int(any(point.status != "ok" for point in points))

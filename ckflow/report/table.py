"""A table, and the four formats in which every command can print one."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.cells import cell_len, set_cell_size

from ckflow.model.notices import printable
from ckflow.model.values import as_number, as_text

WIDTH = 100
_GAP = "  "
_NARROWEST = 8
_LONGEST_WORD = 20


@dataclass
class Column:
    key: str
    values: Sequence[Any]
    unit: str = ""
    #: For people. By default the values as they are.
    texts: Sequence[str] | None = None
    is_number: bool = False
    #: Whether a narrow terminal may leave it out.
    optional: bool = False

    def cells(self) -> Sequence[str]:
        return (
            self.texts
            if self.texts is not None
            else ["" if value is None else one_line(value) for value in self.values]
        )


@dataclass
class Table:
    columns: list[Column]
    title: str = ""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, rows: Sequence[dict[str, Any]], title: str = "") -> "Table":
        keys = dict.fromkeys(key for row in rows for key in row)
        columns = [Column(key, [row.get(key) for row in rows]) for key in keys]
        for column in columns:
            column.is_number = all(value is None or as_number(value) is not None for value in column.values)
        return cls(columns, title)

    def records(self) -> list[dict[str, Any]]:
        keys = [column.key for column in self.columns]
        return [
            dict(zip(keys, row, strict=True)) for row in zip(*(column.values for column in self.columns), strict=True)
        ]


def one_line(value: object) -> str:
    text = ", ".join(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value)
    return text if text.isprintable() else printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _width(text: str) -> int:
    return _widest([text])


def _is_narrow(cells: Sequence[str]) -> bool:
    """Whether each character takes one column."""
    return "".join(cells).replace("±", "").isascii()


def _widest(cells: Sequence[str]) -> int:
    return max(map(len if _is_narrow(cells) else cell_len, cells))


def as_plain(table: Table, width: int = WIDTH) -> str:
    """Laid out here, because rich takes seconds over thousands of rows."""
    columns = [(column, column.cells()) for column in table.columns]
    content = [_widest([*cells, one_line(column.unit)]) for column, cells in columns]
    sizes = [max(size, _width(one_line(column.key))) for size, (column, _) in zip(content, columns, strict=True)]

    def excess() -> int:
        return sum(sizes) + len(_GAP) * (len(sizes) - 1) - width

    if excess() > 0:  # first fold the headings
        sizes = [
            max(size, *map(len, re.split("(?<=_)", column.key)))
            for size, (column, _) in zip(content, columns, strict=True)
        ]
    hidden: list[str] = []
    for index in reversed(range(len(columns))):  # then leave out lesser figures
        if excess() > 0 and columns[index][0].optional:
            hidden.insert(0, columns.pop(index)[0].key)
            del sizes[index]
    texts = [index for index, (column, _) in enumerate(columns) if not column.is_number]
    # A word wraps last: the first line of 256x168x3456 would read as another shape.
    phrases = [index for index in texts if sizes[index] > _LONGEST_WORD or " " in "".join(columns[index][1])]
    for group in (phrases, texts):
        while excess() > 0 and group and sizes[widest := max(group, key=sizes.__getitem__)] > _NARROWEST:
            sizes[widest] -= 1  # then wrap text: cutting it could make two values look the same

    stacks = [[*_heading(column, size), "─" * size] for (column, _), size in zip(columns, sizes, strict=True)]
    height = max(map(len, stacks), default=0)
    rows = [*zip(*([""] * (height - len(stack)) + stack for stack in stacks), strict=True)]
    rows += zip(*(cells for _, cells in columns), strict=True)
    aligns = [column.is_number for column, _ in columns]
    form = _GAP.join(f"{{:{'>' if right else '<'}{size}}}" for size, right in zip(sizes, aligns, strict=True))
    full, lines = len(form.format(*[""] * len(sizes))), []
    for row in rows:
        line = form.format(*row)
        lines += [line.rstrip()] if len(line) == full and _is_narrow([line]) else _lines(row, sizes, aligns)
    notes = [*table.notes, *[f"Not shown: {', '.join(hidden)}. Use --columns or --format csv."] * bool(hidden)]
    above, below = (
        [line for text in part for line in textwrap.wrap(one_line(text), width)] for part in ([table.title], notes)
    )
    return "\n".join([*above, *lines, *below])


def _heading(column: Column, size: int) -> list[str]:
    parts = textwrap.wrap(
        one_line(column.key).replace("_", "_\u200b ") if len(column.key) > size else one_line(column.key), size + 1
    )
    return [part.replace("\u200b ", "").replace("\u200b", "") for part in parts] + [one_line(column.unit)] * bool(
        column.unit
    )


def _lines(row: Sequence[str], sizes: Sequence[int], aligns: Sequence[bool]) -> list[str]:
    if all(_width(cell) <= size for cell, size in zip(row, sizes, strict=True)):
        padded = (
            cell.rjust(size) if right else cell.ljust(size) if cell.isascii() else set_cell_size(cell, size)
            for cell, size, right in zip(row, sizes, aligns, strict=True)
        )
        return [_GAP.join(padded).rstrip()]
    stacks = [
        textwrap.wrap(cell, size if cell.isascii() or _width(cell) <= len(cell) else size // 2)
        for cell, size in zip(row, sizes, strict=True)
    ]
    return [
        line
        for level in range(max(map(len, stacks)))
        for line in _lines([stack[level] if level < len(stack) else "" for stack in stacks], sizes, aligns)
    ]


def as_csv(table: Table) -> str:
    def cell(value: object) -> object:
        text = "" if value is None else one_line(value)
        # A spreadsheet would run such text as a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and as_number(text) is None else text

    output = io.StringIO()
    rows = [[column.key for column in table.columns], *zip(*(column.values for column in table.columns), strict=True)]
    csv.writer(output, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return output.getvalue().removesuffix("\n")


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\|`*<>\[\]&~]|(?<!\w)_|_(?!\w))", r"\\\1", one_line(text))

    headings = [f"{column.key} ({column.unit})" if column.unit else column.key for column in table.columns]
    rules = ["--:" if column.is_number else "---" for column in table.columns]
    rows = [headings, rules, *zip(*(column.cells() for column in table.columns), strict=True)]
    body = "\n".join("| " + " | ".join(map(escape, row)) + " |" for row in rows)
    return "\n\n".join(filter(None, [escape(table.title), body, *map(escape, table.notes)]))


FORMATS: dict[str, Callable[[Table], str]] = {
    "table": as_plain,
    "json": lambda table: json.dumps(table.records(), indent=1),
    "csv": as_csv,
    "markdown": as_markdown,
}

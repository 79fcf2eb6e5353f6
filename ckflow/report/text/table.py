"""A table, and the four formats in which every command can print one."""

import csv
import io
import itertools
import json
import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rich.cells import cell_len, set_cell_size

from ckflow.analysis.context import free_key
from ckflow.schema.values import as_number, as_text
from ckflow.util.notices import printable

WIDTH = 100
_GAP = "  "
_NARROWEST = 8
_LONGEST_WORD = 20


@dataclass
class Column:
    """One column of a table: its key, its values and how to show them."""

    key: str
    values: Sequence[Any]
    unit: str = ""
    #: For people. By default the values as they are.
    texts: Sequence[str] | None = None
    is_number: bool = False
    #: Whether a narrow terminal may leave it out.
    optional: bool = False

    def cells(self) -> Sequence[str]:
        """The text of each cell, for people."""
        if self.texts is not None:
            return self.texts
        return ["" if value is None else one_line(value) for value in self.values]


@dataclass
class Table:
    """Columns of equal length, with a title above and notes below."""

    columns: list[Column]
    title: str = ""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, rows: Sequence[dict[str, Any]], title: str = "") -> "Table":
        """A table made from a dict for each row."""
        keys = dict.fromkeys(key for row in rows for key in row)
        columns = []
        for key in keys:
            values = [row.get(key) for row in rows]
            is_number = all(value is None or as_number(value) is not None for value in values)
            columns.append(Column(key, values, is_number=is_number))
        return cls(columns, title)

    def records(self) -> list[dict[str, Any]]:
        """A dict for each row."""
        keys = [column.key for column in self.columns]
        rows = zip(*(column.values for column in self.columns), strict=True)
        return [dict(zip(keys, row, strict=True)) for row in rows]


def labelled(labels: Sequence[Column], findings: Sequence[Column]) -> list[Column]:
    """The columns that say what each row is of, then the findings, whose keys scripts rely on."""
    keys = label_keys([column.key for column in labels], [column.key for column in findings])
    return [*(replace(column, key=keys[column.key]) for column in labels), *findings]


def label_keys(labels: Sequence[str], findings: Sequence[str]) -> dict[str, str]:
    """The key of each label, by its name, beside the findings of a comparison or a history."""
    return {name: free_key(name, [*labels, *findings], "choice") if name in findings else name for name in labels}


def one_line(value: object) -> str:
    """Any value as one line of printable text."""
    text = ", ".join(map(as_text, value)) if isinstance(value, list | tuple) else as_text(value)
    return text if text.isprintable() else printable(text).replace("\n", "\\n").replace("\t", "\\t")


def _width(text: str) -> int:
    return _widest([text])


def _is_narrow(cells: Sequence[str]) -> bool:
    """Whether each character takes one column."""
    return "".join(cells).replace("±", "").replace("µ", "").isascii()


def _widest(cells: Sequence[str]) -> int:
    return max(map(len if _is_narrow(cells) else cell_len, cells))


@dataclass
class _SizedColumn:
    column: Column
    cells: Sequence[str]
    #: The width of its widest cell.
    content: int
    size: int


def as_plain(table: Table, width: int = WIDTH) -> str:
    """The table as text for a terminal. It is laid out here, because rich takes seconds over thousands of rows."""
    shown, hidden = _fit(table.columns, width)
    sizes = [one.size for one in shown]
    aligns = [one.column.is_number for one in shown]
    rows = [*_heading_rows(shown), *zip(*(one.cells for one in shown), strict=True)]

    fields = []
    for size, right in zip(sizes, aligns, strict=True):
        fields.append(f"{{:>{size}}}" if right else f"{{:<{size}}}")
    form = _GAP.join(fields)
    full_width = _total_width(shown)

    lines = textwrap.wrap(one_line(table.title), width)
    for row in rows:
        line = form.format(*row)
        if len(line) == full_width and _is_narrow([line]):
            lines.append(line.rstrip())
        else:
            lines += _lines(row, sizes, aligns)
    notes = list(table.notes)
    if hidden:
        notes.append(f"Not shown: {', '.join(hidden)}. Use --columns or --format csv.")
    for note in notes:
        lines += textwrap.wrap(one_line(note), width)
    return "\n".join(lines)


def _total_width(shown: Sequence[_SizedColumn]) -> int:
    return sum(one.size for one in shown) + len(_GAP) * (len(shown) - 1)


def _fit(columns: Sequence[Column], width: int) -> tuple[list[_SizedColumn], list[str]]:
    """The columns to show, sized to fit the width where they can, and the keys of those left out."""
    shown = []
    for column in columns:
        cells = column.cells()
        content = _widest([*cells, one_line(column.unit)])
        shown.append(_SizedColumn(column, cells, content, max(content, _width(one_line(column.key)))))

    # First fold the headings after each _.
    if _total_width(shown) > width:
        for one in shown:
            one.size = max(one.content, *map(len, re.split("(?<=_)", one.column.key)))

    # Then leave out lesser figures.
    hidden: list[str] = []
    for index in reversed(range(len(shown))):
        if _total_width(shown) > width and shown[index].column.optional:
            hidden.insert(0, shown.pop(index).column.key)

    # Then wrap text: cutting it could make two values look the same.
    # A word wraps last: the first line of 256x168x3456 would read as another shape.
    texts = [one for one in shown if not one.column.is_number]
    phrases = [one for one in texts if one.size > _LONGEST_WORD or " " in "".join(one.cells)]
    for group in (phrases, texts):
        while group and _total_width(shown) > width:
            widest = max(group, key=lambda one: one.size)
            if widest.size <= _NARROWEST:
                break
            widest.size -= 1
    return shown, hidden


def _heading_rows(shown: Sequence[_SizedColumn]) -> list[tuple[str, ...]]:
    """The headings and the rule below them. Short headings start lower, so that all end at the rule."""
    stacks = [[*_heading(one.column, one.size), "─" * one.size] for one in shown]
    height = max(map(len, stacks), default=0)
    padded = [[""] * (height - len(stack)) + stack for stack in stacks]
    return list(zip(*padded, strict=True))


def _heading(column: Column, size: int) -> list[str]:
    text = one_line(column.key)
    if len(column.key) > size:
        text = text.replace("_", "_\u200b ")  # a marked space, at which textwrap may break
    lines = [line.replace("\u200b ", "").replace("\u200b", "") for line in textwrap.wrap(text, size + 1)]
    if column.unit:
        lines.append(one_line(column.unit))
    return lines


def _padded(cell: str, size: int, right: bool) -> str:
    if right:
        return cell.rjust(size)
    return cell.ljust(size) if cell.isascii() else set_cell_size(cell, size)


def _wrapped(cell: str, size: int) -> list[str]:
    has_wide_characters = not cell.isascii() and _width(cell) > len(cell)
    return textwrap.wrap(cell, size // 2 if has_wide_characters else size)


def _lines(row: Sequence[str], sizes: Sequence[int], aligns: Sequence[bool]) -> list[str]:
    """The lines of a row that has wide characters, or a cell that must wrap."""
    if all(_width(cell) <= size for cell, size in zip(row, sizes, strict=True)):
        return [_GAP.join(map(_padded, row, sizes, aligns)).rstrip()]
    lines = []
    for cells in itertools.zip_longest(*map(_wrapped, row, sizes), fillvalue=""):
        lines += _lines(cells, sizes, aligns)
    return lines


def as_csv(table: Table) -> str:
    """The table as CSV, in which no text can act as a spreadsheet's formula."""

    def cell(value: object) -> object:
        text = "" if value is None else one_line(value)
        # A spreadsheet would run such text as a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and as_number(text) is None else text

    output = io.StringIO()
    rows = [[column.key for column in table.columns], *zip(*(column.values for column in table.columns), strict=True)]
    csv.writer(output, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return output.getvalue().removesuffix("\n")


def markdown_text(text: str) -> str:
    """One line of text, escaped so that Markdown shows it as it is."""
    return re.sub(r"([\\|`*<>\[\]&~$]|(?<!\w)_|_(?!\w))", r"\\\1", one_line(text))


def markdown_grid(columns: Sequence[Column], cells: Sequence[Sequence[str]]) -> str:
    """A Markdown table. `cells` has a list for each column, and is Markdown already."""
    headings = [markdown_text(f"{column.key} ({column.unit})" if column.unit else column.key) for column in columns]
    rules = ["--:" if column.is_number else "---" for column in columns]
    rows = [headings, rules, *zip(*cells, strict=True)]
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def as_markdown(table: Table) -> str:
    """The table as Markdown, with its title and notes."""
    cells = [list(map(markdown_text, column.cells())) for column in table.columns]
    grid = markdown_grid(table.columns, cells) if table.columns else ""
    return "\n\n".join(filter(None, [markdown_text(table.title), grid, *map(markdown_text, table.notes)]))


FORMATS: dict[str, Callable[[Table], str]] = {
    "table": as_plain,
    "json": lambda table: json.dumps(table.records(), indent=1),
    "csv": as_csv,
    "markdown": as_markdown,
}

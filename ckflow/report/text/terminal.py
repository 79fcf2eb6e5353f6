"""A table laid out for a terminal. It is done here, because rich takes seconds over thousands of rows.

No word or number is ever split or cut. A table that is too wide first loses its spare columns, then wraps phrases,
and then gives its widest columns a line of their own under each row.
"""

import itertools
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from ckflow.report.text.table import Column, Table, one_line

#: For output that goes to no terminal.
WIDTH = 100
_GAP = "  "
_INDENT = "    "
#: A cell that needs more lines reads better under its row.
_MOST_LINES = 2


@dataclass(eq=False)
class _Placed:
    """A column as it is printed."""

    column: Column
    cells: Sequence[str]
    #: The key, and then the unit if it needs saying.
    heading: list[str]
    size: int

    @classmethod
    def of(cls, column: Column) -> "_Placed":
        cells, heading = column.cells(), [one_line(column.heading or column.key)]
        if unit := column.unsaid_unit():
            heading.append(one_line(unit))
        return cls(column, cells, heading, _widest([*cells, *heading]))

    def least_size(self) -> int:
        """The narrowest that it can be made by wrapping. A figure stays on one line with its unit and interval."""
        if self.column.is_number:
            return self.size
        words = [word for cell in set(self.cells) for word in cell.split()]
        return max(_widest([*words, *self.heading]), -(-self.size // _MOST_LINES))


def as_plain(table: Table, width: int = WIDTH, emphasise: Callable[[str], str] = str) -> str:
    """The table as text: its answers, then its title and rows, then its notes."""
    lines: list[str] = []
    for answer in table.answers:
        lines += map(emphasise, wrapped(one_line(answer), width))
    if lines and (table.title or table.columns):
        lines.append("")
    lines += wrapped(one_line(table.title), width)

    placed = [_Placed.of(column) for column in table.columns]
    hidden, legends = list(table.hidden), []
    if table.is_list:
        lines += _list_lines(placed, width)
    elif placed:
        grid, under = _fit(placed, width)
        lines += _grid_lines(grid, under, width)
        dropped = [one.column for one in placed if one not in grid and one not in under]
        hidden[:0] = [column.key for column in dropped if not column.legend]
        legends = [one.column.legend for one in grid]
        legends += [f"A wider terminal also shows {column.key}." for column in dropped if column.legend]

    for note in [*legends, *table.notes, Table.hidden_note(hidden), table.ending]:
        lines += wrapped(one_line(note), width, indent=_GAP)
    return "\n".join(lines)


def wrapped(text: str, width: int, indent: str = "") -> list[str]:
    """Text in lines that end only at spaces. A word that is wider than a line gets one to itself."""
    if not _is_narrow([text]) and cell_len(text) > len(text):
        width //= 2  # textwrap counts characters, and some of these take two columns
    return textwrap.wrap(text, max(width, 1), subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def _is_narrow(cells: Sequence[str]) -> bool:
    """Whether each character surely takes one column. Asking rich about each is slow."""
    return "".join(cells).replace("±", "").replace("µ", "").isascii()


def _widest(cells: Sequence[str]) -> int:
    return max(map(len if _is_narrow(cells) else cell_len, cells))


def _total(sizes: Sequence[int]) -> int:
    return sum(sizes) + len(_GAP) * (len(sizes) - 1)


def _fit(placed: Sequence[_Placed], width: int) -> tuple[list[_Placed], list[_Placed]]:
    """The columns of the grid, sized to fit, and those that go under each row. Spare ones may be in neither."""
    needed = [one for one in placed if not one.column.spare]
    grid = _squeeze(needed, width)
    for one in sorted((one for one in placed if one.column.spare), key=lambda one: one.column.spare):
        if _total([other.size for other in [*grid, one]]) > width:
            break
        grid.append(one)
    return [one for one in placed if one in grid], [one for one in needed if one not in grid]


def _squeeze(needed: Sequence[_Placed], width: int) -> list[_Placed]:
    """Those that fit side by side, with their phrases wrapped as little as will do."""
    grid = list(needed)
    if _total([one.size for one in grid]) <= width:
        return grid
    least = {one: one.least_size() for one in grid}
    while len(grid) > 1 and _total([least[one] for one in grid]) > width:
        # The first column says which row it is, and the figures are what the reader came for.
        grid.remove(max(grid[:0:-1], key=lambda one: (not one.column.is_figure, least[one])))
    for _ in range(_total([one.size for one in grid]) - width):
        if roomy := [one for one in grid if one.size > least[one]]:
            max(roomy, key=lambda one: one.size).size -= 1
    return grid


def _grid_lines(grid: Sequence[_Placed], under: Sequence[_Placed], width: int) -> list[str]:
    lines = []
    for heading in itertools.zip_longest(*(one.heading for one in grid), fillvalue=""):
        lines.append(_line(heading, grid))
    lines.append(_line(["─" * one.size for one in grid], grid))

    form = _GAP.join(f"{{:{'>' if one.column.is_number else '<'}{one.size}}}" for one in grid)
    full_width = _total([one.size for one in grid])
    for number, row in enumerate(zip(*(one.cells for one in grid), strict=True)):
        line = form.format(*row)
        if len(line) == full_width and _is_narrow([line]):
            lines.append(line.rstrip())
        else:
            lines += _wrapped_row(row, grid)
        if under:
            lines += _lines_under(under, number, width)
    return lines


def _wrapped_row(row: Sequence[str], grid: Sequence[_Placed]) -> list[str]:
    stacks = []
    for cell, one in zip(row, grid, strict=True):
        stacks.append([cell] if cell_len(cell) <= one.size else wrapped(cell, one.size))
    return [_line(cells, grid) for cells in itertools.zip_longest(*stacks, fillvalue="")]


def _line(cells: Sequence[str], grid: Sequence[_Placed]) -> str:
    padded = []
    for cell, one in zip(cells, grid, strict=True):
        padding = " " * (one.size - cell_len(cell))
        padded.append(padding + cell if one.column.is_number else cell + padding)
    return _GAP.join(padded).rstrip()


def _lines_under(under: Sequence[_Placed], number: int, width: int) -> list[str]:
    """One row's cells that the grid has no room for, each after its key. Short ones share a line."""
    room = width - len(_INDENT)
    lines: list[str] = []
    for one in under:
        if not one.cells[number]:
            continue
        entry = " ".join([f"{one_line(one.column.key)}:", one.cells[number], *one.heading[1:]])
        if lines and cell_len(lines[-1] + _GAP + entry) <= room:
            lines[-1] += _GAP + entry
        else:
            lines += wrapped(entry, room, indent=_GAP)
    return [_INDENT + line for line in lines]


def _list_lines(placed: Sequence[_Placed], width: int) -> list[str]:
    """A table of one row, as a line for each column that has a value."""
    filled = [one for one in placed if one.cells[0]]
    key_size = _widest(["", *(one.heading[0] for one in filled)])
    lines = []
    for one in filled:
        key, *unit = one.heading
        first, *rest = one.cells[0].split(" ") if one.column.is_number else [one.cells[0]]
        texts = wrapped(" ".join([first, *unit, *rest]), width - key_size - 2 * len(_GAP))
        for label, text in itertools.zip_longest([key], texts, fillvalue=""):
            lines.append(_GAP + label + " " * (key_size - cell_len(label)) + _GAP + text)
    return lines

"""Cases from a CSV file: a row to a case, under a header that names choices or in a layout that the program knows."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ckflow.model.choices import CONDITIONS
from ckflow.model.csv_cases import CaseReader
from ckflow.model.csv_rows import COMMENT, TITLE_ROWS, Row, read_rows
from ckflow.model.errors import InputError, did_you_mean
from ckflow.model.notices import log
from ckflow.model.program import Layout, Program
from ckflow.model.values import Scalar


def read_cases(path: Path, program: Program) -> list[dict[str, Scalar]]:
    """The choices that each row of a file gives."""
    choices = CONDITIONS | program.choices
    known = [*choices, *(column for layout in program.tables for column in layout.columns)]
    # Choices may differ in case alone, as n and N do, so the exact spelling comes first.
    spelling = {name.lower(): name for name in known} | {name: name for name in known}
    rows, separator = read_rows(path, lambda cell: _column_name(cell, spelling) in spelling)
    if header := _header(rows, spelling):
        rows = [row for row in rows if row.line > header.line]
        columns = _header_columns(header, spelling)
        layout = _layout_by_header(path, columns, program)
    else:
        rows = _below_title(rows)
        layout = _layout_by_width(path, rows, program)
        columns = list(layout.columns)
    cases = CaseReader(path, columns, layout, choices).read(rows, separator)
    if not cases:
        raise InputError(f"{path} has no rows of values.")
    return cases


def _column_name(cell: str, spelling: Mapping[str, str]) -> str:
    """The known name that a cell of a header spells, or else the cell."""
    name = re.sub(r"[ -]", "_", re.split(rf"\s+{COMMENT}", cell)[0])
    return spelling.get(name) or spelling.get(name.lower(), cell)


def _header(rows: Sequence[Row], spelling: Mapping[str, str]) -> Row | None:
    # A column of row numbers is often headed by a lone #.
    candidates = [row for row in rows if not row.is_marked or row.cells[0] == "#"]
    for row in candidates[:TITLE_ROWS]:
        if any(_column_name(cell, spelling) in spelling for cell in row.cells):
            return row
    return None


def _header_columns(header: Row, spelling: Mapping[str, str]) -> list[str]:
    columns = [_column_name(cell, spelling) for cell in header.cells]
    while not columns[-1]:
        columns.pop()
    return columns


def _below_title(rows: Sequence[Row]) -> list[Row]:
    """Without a header, the lines above the first row of numbers are a title."""
    for index, row in enumerate(rows):
        if re.fullmatch(r"[-+]?[\d.][\d\s.,'eE+-]*", row.cells[0]):
            return list(rows[index:])
    return list(rows)


def _layout_by_width(path: Path, rows: Sequence[Row], program: Program) -> Layout:
    first = next((row for row in rows if not row.is_marked), None)
    for layout in program.tables:
        if first and len(layout.columns) == _width(first):
            return layout
    layouts = "".join(f"\nOr: {','.join(layout.columns)}" for layout in program.tables)
    raise InputError(
        f"cannot tell what the columns of {path} are." if first else f"{path} has no rows of values.",
        f"Start it with a header that names choices of {program.name}: {','.join(program.choices)}{layouts}",
    )


def _width(row: Row) -> int:
    """The number of cells up to the last value, without a comment after a number."""
    width = 0
    for number, cell in enumerate(row.cells, 1):
        if re.match(rf"{COMMENT}(\s|$)", cell):
            break
        if cell:
            width = number
        if re.match(rf"[\d.,]+\s+{COMMENT}", cell):
            break
    return width


def _layout_by_header(path: Path, columns: Sequence[str], program: Program) -> Layout:
    repeated = [name for name in columns if name and columns.count(name) > 1]
    if repeated:
        raise InputError(f"{path} has two columns named {repeated[0]}.")
    fitting = [layout for layout in program.tables if set(layout.columns) <= set(columns)]
    layout = max(fitting, key=lambda layout: len(layout.columns), default=Layout([]))
    unused = [name for name in columns if name and name not in [*program.choices, *CONDITIONS, *layout.columns]]
    for other in program.tables:
        if set(unused) & set(other.columns):
            raise InputError(f"{path} has only some of the columns {','.join(other.columns)}.")
    for name in unused:
        log.warning("%s: ignoring the column '%s'.%s", path.name, name, did_you_mean(name, program.choices))
    return layout

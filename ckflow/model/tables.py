"""Cases from a CSV file: a row to a case, under a header that names choices or in a layout that the program knows."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from ckflow.model.choices import CONDITIONS
from ckflow.model.errors import InputError, did_you_mean
from ckflow.model.files import read_text
from ckflow.model.notices import log
from ckflow.model.program import Layout, Program
from ckflow.model.templates import fill
from ckflow.model.values import Scalar, as_number

MAX_BYTES = 16 << 20
#: A spreadsheet's errors, such as #DIV/0!, are bad values and no comments.
_COMMENT = r"#(?!N/A|[A-Z/0]+[!?])"


def read_cases(path: Path, program: Program) -> list[dict[str, Scalar]]:
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB.")
    choices = CONDITIONS | program.choices
    known = [*choices, *(column for layout in program.tables for column in layout.columns)]
    rows, spelling = _rows(path), {name.lower(): name for name in known}
    names = [_named(row, spelling) for _, row in rows[:10]]
    header = next((number for number, row in enumerate(names) if set(row) & set(known)), None)
    if header is None:
        # Lines above the first row of numbers are a title.
        start = next((number for number, (_, row) in enumerate(rows) if as_number(row[0]) is not None), 0)
        rows, layout = rows[start:], _layout_by_width(path, rows[start:], program)
        columns = layout.columns
    else:
        rows, columns = rows[header + 1 :], names[header]
        layout = _layout_by_header(path, columns, program)
    if not rows:
        raise InputError(f"{path} has no rows of values.")
    cases = []
    for line, row in rows:
        try:
            if len(row) != len(columns) and (len(row) > len(columns) or set(columns[len(row) :]) & set(known)):
                raise InputError(f"expected {len(columns)} values, found {len(row)}.")
            cells = {name: _whole(text) for name, text in zip(columns, row, strict=False)}
            given = {name: text for name, text in zip(columns, row, strict=False) if name in choices}
            given |= {name: fill(str(template), cells) for name, template in layout.set.items()}
            cases.append({name: choices[name].accept(text) for name, text in given.items()})
        except InputError as error:
            fix = f"Its columns were read as {','.join(columns)}. A header line can name them."
            raise InputError(f"{path}, line {line}: {error.message}", fix) from None
    return cases


def _whole(text: str) -> str:
    """A spreadsheet may save 100 as 100.0 or 1.00E+02."""
    number = as_number(text)
    return str(int(number)) if isinstance(number, float) and number.is_integer() and number < 1e15 else text


def _rows(path: Path) -> list[tuple[int, list[str]]]:
    lines = [(number, line) for number, line in enumerate(read_text(path).splitlines(), 1) if line.strip()]
    lines = [
        (number, re.sub(rf"\s+{_COMMENT}.*", "", line))
        for number, line in lines
        if not re.match(rf'[\s"]*{_COMMENT}|sep=', line)
    ]
    separator = max(",;\t|", key=lambda mark: sum(mark in line for _, line in lines))
    rows = []
    for number, line in lines:
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        except csv.Error as error:
            raise InputError(f"{path}, line {number}: {error}.") from None
        while cells and not cells[-1]:
            cells.pop()
        rows += [(number, cells)] * bool(cells)
    return rows


def _named(row: Sequence[str], spelling: dict[str, str]) -> list[str]:
    return [spelling.get(re.sub(r"[ -]", "_", cell.lower()), cell) for cell in row]


def _layout_by_width(path: Path, rows: Sequence[tuple[int, list[str]]], program: Program) -> Layout:
    for layout in program.tables:
        if rows and len(layout.columns) == len(rows[0][1]):
            return layout
    layouts = "".join(f"\nOr: {','.join(layout.columns)}" for layout in program.tables)
    raise InputError(
        f"cannot tell what the columns of {path} are." if rows else f"{path} has no rows of values.",
        f"Start it with a header that names choices of {program.name}: {','.join(program.choices)}{layouts}",
    )


def _layout_by_header(path: Path, columns: Sequence[str], program: Program) -> Layout:
    for name in sorted({name for name in columns if name and columns.count(name) > 1}):
        raise InputError(f"{path} has two columns named {name}.")
    fitting = [layout for layout in program.tables if set(layout.columns) <= set(columns)]
    layout = max(fitting, key=lambda layout: len(layout.columns), default=Layout([]))
    unused = [name for name in columns if name and name not in [*program.choices, *CONDITIONS, *layout.columns]]
    for other in program.tables:
        if set(unused) & set(other.columns):
            raise InputError(f"{path} has only some of the columns {','.join(other.columns)}.")
    for name in unused:
        log.warning("%s: ignoring the column '%s'.%s", path.name, name, did_you_mean(name, program.choices))
    return layout

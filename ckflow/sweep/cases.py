"""Cases from a CSV file: a row to a case, under a header that names choices or in a layout that the program knows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ckflow.schema.choices import CONDITIONS, Choice
from ckflow.schema.program import Layout, Program
from ckflow.schema.templates import fill, placeholders
from ckflow.schema.values import Scalar, as_number
from ckflow.sweep.csv_rows import COMMENT, TITLE_ROWS, Row, read_rows, readings
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.notices import log

Case = dict[str, Scalar]
_TRAILING_COMMENT = re.compile(rf"\s+{COMMENT}")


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


@dataclass(slots=True)
class _Record:
    line: int
    #: The text of each column that is used.
    cells: dict[str, str]
    #: The readings of the cells that hold a number with a decimal or thousands mark.
    numbers: dict[str, dict[str, str]]


class CaseReader:
    """A reader for the rows of one file, whose columns are known."""

    def __init__(self, path: Path, columns: Sequence[str], layout: Layout, choices: Mapping[str, Choice]) -> None:
        self._path = path
        self._columns = columns
        self._choices = choices
        self._templates = {name: str(template) for name, template in layout.set.items()}
        self._used = {name for name in columns if name in choices or name in layout.columns}
        self._needed = max(columns.index(name) + 1 for name in self._used)
        self._text_columns = {name for name in columns if name in choices and _takes_any_text(choices[name])}
        self._accepted: dict[tuple[str, str], Scalar] = {}
        self._warned: set[str] = set()

    def read(self, rows: Sequence[Row], separator: str) -> list[Case]:
        """A case for each row that is no comment."""
        records = [self._record(row) for row in rows if not (row.is_marked and self._is_comment(row))]
        shown_marks: set[str] = set()
        ambiguous = []
        for record in records:
            for name, found in record.numbers.items():
                if len(found) == 1:
                    shown_marks.update(found)
                elif found["."] != found[","]:
                    ambiguous.append((record, name))
        if not ambiguous:
            return self._cases(records, ".")
        if len(shown_marks) == 1:
            return self._cases(records, shown_marks.pop())
        has_commas = shown_marks or any("," in record.cells[name] for record, name in ambiguous)
        if separator == "," and len(self._columns) > 1 and not has_commas:
            return self._cases(records, ".")
        return self._only_valid_cases(records, *ambiguous[0])

    def _only_valid_cases(self, records: Sequence[_Record], example: _Record, name: str) -> list[Case]:
        """The cases under the one decimal mark that gives valid choices: 1.024 as a size can only be 1024."""
        valid = []
        errors = []
        for decimal_mark in ".,":
            try:
                valid.append(self._cases(records, decimal_mark))
            except InputError as error:
                errors.append(error)
        if not valid:
            raise errors[0]
        if len(valid) == 1:
            return valid[0]
        small, large = sorted(example.numbers[name].values(), key=float)
        raise InputError(
            f"{self._path}, line {example.line}: {name} is {example.cells[name]!r}, which could mean "
            f"{float(small):g} or {large}.",
            f"Save the numbers without thousands marks ({large}), or with other than three decimals ({small}0).",
        )

    def _cases(self, records: Sequence[_Record], decimal_mark: str) -> list[Case]:
        return [self._case(record, decimal_mark) for record in records]

    def _case(self, record: _Record, decimal_mark: str) -> Case:
        cells = dict(record.cells)
        for name, found in record.numbers.items():
            cells[name] = found.get(decimal_mark) or next(iter(found.values()))
        given = {name: text for name, text in cells.items() if name in self._choices}
        if self._templates:
            whole = {name: _whole(text) for name, text in cells.items()}
            given |= {name: fill(template, whole) for name, template in self._templates.items()}
        try:
            return {name: self._accept(name, text) for name, text in given.items()}
        except InputError as error:
            raise self._error(record.line, error.message) from None

    def _accept(self, name: str, text: str) -> Scalar:
        if (name, text) not in self._accepted:
            self._accepted[name, text] = self._choices[name].accept(text)
        return self._accepted[name, text]

    def _record(self, row: Row) -> _Record:
        values = self._without_comment(row)
        while len(values) > len(self._columns) and not values[-1]:
            values.pop()
        if not self._needed <= len(values) <= len(self._columns):
            raise self._error(row.line, f"expected {len(self._columns)} values, found {len(values)}.")
        cells = {name: text for name, text in zip(self._columns, values, strict=False) if name in self._used}
        numbers = {}
        for name, text in cells.items():
            if name in self._text_columns or text.isdigit():
                continue
            found = readings(text)
            # A pair such as the work-group 4,8 stays text where its choice takes that.
            if found and (as_number(text) is not None or not self._takes(name, cells)):
                numbers[name] = found
        return _Record(row.line, cells, numbers)

    def _takes(self, column: str, cells: Mapping[str, str]) -> bool:
        """Whether each choice that a column sets takes its text as it stands."""
        try:
            if column in self._choices:
                self._accept(column, cells[column])
            for name, template in self._templates.items():
                if column in placeholders(template):
                    self._accept(name, fill(template, cells))
        except (InputError, KeyError):
            return False
        return True

    def _without_comment(self, row: Row) -> list[str]:
        """The cells of a row. A # starts a comment only where it cannot be part of a value."""
        for index, text in enumerate(row.cells):
            if "#" not in text:
                continue
            if index >= len(self._columns):
                if re.match(COMMENT, text):
                    return row.cells[:index]
                continue
            name = self._columns[index]
            value, *comment = _TRAILING_COMMENT.split(text, maxsplit=1)
            if not comment or name not in self._used:
                continue
            is_number = name not in self._choices and bool(readings(value))
            if is_number or not self._takes(name, dict(zip(self._columns, row.cells, strict=False))):
                return [*row.cells[:index], value]
            if comment[0].startswith(" "):
                self._warn(row, f"the # in {text!r} is part of the value", "Put a comment on a line of its own.")
        return list(row.cells)

    def _is_comment(self, row: Row) -> bool:
        """Whether a row that starts with # is a comment. Where it could be a case too, the user is told."""
        first = row.cells[0]
        is_prose = bool(re.match(r"#+(\s|$)", first))
        if is_prose and len(self._columns) > 1 and not any(row.cells[1:]):
            return True
        if self._columns[0] in self._used and self._columns[0] not in self._choices:
            return True
        try:
            self._case(self._record(row), ".")
        except InputError:
            # A mistake in the rest of a row must not turn it into a comment.
            is_full = len(row.cells) == len(self._columns)
            if is_prose or not is_full or self._columns[0] not in self._text_columns:
                return True
        if row.starts_quoted:
            return False
        if is_prose:
            self._warn(row, f"{first!r} is skipped as a comment", "If it is a value, put it in double quotes.")
        else:
            self._warn(row, f"{first!r} is read as a value", "If it is a comment, put a space after the #.")
        return is_prose

    def _warn(self, row: Row, message: str, fix: str) -> None:
        """Each kind of doubt is told once for a file."""
        if fix not in self._warned:
            self._warned.add(fix)
            log.warning("%s, line %d: %s, as is any other like it. %s", self._path.name, row.line, message, fix)

    def _error(self, line: int, message: str) -> InputError:
        fix = f"Its columns were read as {','.join(self._columns)}. A header line can name them."
        return InputError(f"{self._path}, line {line}: {message}", fix)


def _takes_any_text(choice: Choice) -> bool:
    is_limited = choice.only or choice.pattern or choice.min is not None or choice.max is not None
    return isinstance(choice.default, str) and not is_limited


def _whole(text: str) -> str:
    """A spreadsheet may save 100 as 100.0 or 1.00E+02."""
    number = as_number(text)
    if isinstance(number, float) and number.is_integer() and number < 1e15:
        return str(int(number))
    return text

"""The rows and numbers of a CSV file, as a person or a spreadsheet saved it."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ckflow.schema.values import MAX_CONFIGURATIONS
from ckflow.util.errors import InputError
from ckflow.util.files import read_text

MAX_BYTES = 16 << 20
MAX_ROWS = MAX_CONFIGURATIONS
#: The header is among this many rows. Those above it are a title.
TITLE_ROWS = 10
#: A spreadsheet's errors, such as #DIV/0!, are bad values and no comments.
COMMENT = r"#(?!N/A|[A-Z/0]+[!?])"
_COMMENT_LINE = re.compile(rf'[\s"]*{COMMENT}')
#: The comma is last, so that it loses a tie: it may be a decimal mark.
_SEPARATORS = ";\t|,"
_FILLED_LINE = re.compile(r'[^\s;|,"]')
_SAMPLE_LINES = 1000
_SPACES = " \u00a0\u202f\u2009'\u2019"


@dataclass(slots=True)
class Row:
    """One record of the file."""

    line: int
    cells: list[str]
    #: It starts with #, so it is a comment unless its first column takes such a value.
    is_marked: bool
    starts_quoted: bool


def read_rows(path: Path, is_name: Callable[[str], bool]) -> tuple[list[Row], str]:
    """The rows that are not empty, and their separator. `is_name` tells whether a cell could be in the header."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB.")
    lines = read_text(path).split("\n")
    if stated := re.match(r'"?sep=(.)', lines[0]):
        lines[0] = ""
        separator = stated[1]
    else:
        separator = _separator(lines, is_name)
    rows = []
    counts = {"rows": 0, "comments": 0}
    for row in _rows(path, lines, separator):
        kind = "comments" if row.is_marked else "rows"
        counts[kind] += 1
        if counts[kind] > MAX_ROWS + TITLE_ROWS:
            raise InputError(
                f"{path} has too many {kind}: the limit is {MAX_ROWS:,}.", "Split it, or search with `ckflow tune`."
            )
        rows.append(row)
    return rows, separator


def _separator(lines: list[str], is_name: Callable[[str], bool]) -> str:
    """The one that splits the header into most names, and then the one that is on most lines."""
    filled = itertools.islice(filter(_FILLED_LINE.search, lines), _SAMPLE_LINES)
    sample = [line for line in filled if not _COMMENT_LINE.match(line)]
    unquoted = [re.sub(rf'"[^"]*"|\s{COMMENT}.*', "", line) for line in sample]

    def merit(separator: str) -> tuple[int, int]:
        names = 0
        for line in sample[:TITLE_ROWS]:
            names = max(names, sum(is_name(cell.strip(' \t"')) for cell in line.split(separator)))
        return names, sum(separator in line for line in unquoted)

    best = max(_SEPARATORS, key=merit)
    has_one_column = any(is_name(line.strip(' \t"')) for line in sample[:TITLE_ROWS])
    if has_one_column and any(re.search(r"\d,\d", line) for line in unquoted):
        # One column needs no separator, so its commas belong to the values.
        return ";"
    return best


def _rows(path: Path, lines: list[str], separator: str) -> Iterator[Row]:
    numbered = enumerate(lines, 1)

    def continued(number: int, line: str) -> Iterator[str]:
        """The reader asks for a further line only inside a quoted cell."""
        yield f"{line}\n"
        for _, following in numbered:
            yield f"{following}\n"
        raise InputError(f"{path}, line {number}: a quote is not closed.", 'Close it, or write a quote as "".')

    for number, line in numbered:
        if not _FILLED_LINE.search(line):
            continue
        is_marked = bool(_COMMENT_LINE.match(line))
        starts_quoted = line.lstrip().startswith('"')
        if '"' in line:
            source = [line] if is_marked and not starts_quoted else continued(number, line)
            try:
                cells = next(csv.reader(source, delimiter=separator, skipinitialspace=True))
            except csv.Error as error:
                raise InputError(f"{path}, line {number}: {error}.") from None
        else:
            cells = line.split(separator)
        yield Row(number, [cell.strip() for cell in cells], is_marked, starts_quoted)


def _number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands_mark}{_SPACES}]\d{{3}})+"
    return re.compile(rf"([-+\u2212]?)({grouped}|\d+)(?:[{decimal_mark}](\d+))?([eE][-+]?\d+)?")


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def readings(text: str) -> dict[str, str]:
    """The plain spelling of a number under each decimal mark that can read it: 1.024 has two, and 0,25 has one."""
    found = {}
    for decimal_mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            sign, whole, fraction, exponent = match.groups("")
            plain = sign.replace("\u2212", "-") + re.sub(r"\D", "", whole)
            if fraction:
                plain += f".{fraction}"
            found[decimal_mark] = plain + exponent
    # No spreadsheet puts thousands marks before an exponent.
    if len(found) == 2 and "e" in text.lower():
        decimal_mark = "," if "," in text else "."
        return {decimal_mark: found[decimal_mark]} if decimal_mark in text else found
    return found

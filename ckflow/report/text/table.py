"""A table, and its CSV, JSON and Markdown. terminal.py lays it out as text."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ckflow.analysis.context import free_key
from ckflow.schema.values import as_number, as_text
from ckflow.util.notices import printable


@dataclass
class Column:
    """One column of a table: its key, its values and how to show them."""

    key: str
    values: Sequence[Any]
    unit: str = ""
    #: For people. By default the values as they are.
    texts: Sequence[str] | None = None
    is_number: bool = False
    #: For people, where the key is needlessly long beside its neighbour.
    heading: str = ""
    #: For a column that is worked out for people alone: a note on how to read it.
    legend: str = ""
    #: Above 0, a narrow terminal may leave it out. The highest go first.
    spare: int = 0
    #: Whether it holds what was measured, and not what the row is of.
    is_figure: bool = False
    #: For CSV, where that differs from the values.
    csv_values: Sequence[Any] | None = None

    def unsaid_unit(self) -> str:
        """The unit, unless the key says it, as latency_ms and images_per_s do."""
        word = "per_s" if self.unit == "1/s" else self.unit.lower()
        return "" if f"_{word}_" in f"{self.key}_" else self.unit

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
    #: Sentences that come before all else: what the table comes to.
    answers: list[str] = field(default_factory=list)
    #: The keys of columns that were left out.
    hidden: list[str] = field(default_factory=list)
    #: A last line, such as what to do next.
    ending: str = ""
    #: Whether a terminal shows its one row as a list.
    is_list: bool = False

    @staticmethod
    def hidden_note(keys: Sequence[str]) -> str:
        """The note that names the columns which were left out, if any were."""
        return f"Not shown: {', '.join(keys)}. Use --columns or --format csv." if keys else ""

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


def as_csv(table: Table) -> str:
    """The table as CSV, in which no text can act as a spreadsheet's formula."""

    def cell(value: object) -> object:
        text = "" if value is None else one_line(value)
        # A spreadsheet would run such text as a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) and as_number(text) is None else text

    output = io.StringIO()
    columns = [column.csv_values or column.values for column in table.columns]
    rows = [[column.key for column in table.columns], *zip(*columns, strict=True)]
    csv.writer(output, lineterminator="\n").writerows(map(cell, row) for row in rows)
    return output.getvalue().removesuffix("\n")


def markdown_text(text: str) -> str:
    """One line of text, escaped so that Markdown shows it as it is."""
    return re.sub(r"([\\|`*<>\[\]&~$]|(?<!\w)_|_(?!\w))", r"\\\1", one_line(text))


def markdown_code(text: str) -> str:
    """Text as a code span, in which GitHub sees no tag, mention, issue number or emoji."""
    if not text:
        return ""
    text = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text or text != text.strip() else ""
    return f"{fence}{padding}{text}{padding}{fence}"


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
    above = map(markdown_text, [*table.answers, table.title])
    legends = [column.legend for column in table.columns]
    below = map(markdown_text, [*legends, *table.notes, Table.hidden_note(table.hidden)])
    return "\n\n".join(filter(None, [*above, grid, *below]))


def as_json(table: Table) -> str:
    """The table as a JSON list, with an object for each row."""
    return json.dumps(table.records(), indent=1)

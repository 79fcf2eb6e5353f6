"""Laws of the terminal's layout, and of shortened labels."""

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from ckflow.report.text.labels import short_labels
from ckflow.report.text.table import Column, Table
from ckflow.report.text.terminal import as_plain

WORDS = st.text("abx019_-/.=界", min_size=1, max_size=14)
PHRASES = st.lists(WORDS, max_size=7).map(" ".join)
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=100)


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 3))
    columns = [Column("uid", [f"row{number}" for number in range(rows)])]
    for number in range(draw(st.integers(1, 9))):
        key = f"key_{number}_{draw(WORDS)[:5]}"
        if draw(st.booleans()):
            figures = [f"{draw(st.integers(0, 10**7))} ±2.5%" for _ in range(rows)]
            columns.append(Column(key, figures, is_number=True, is_figure=True, spare=draw(st.integers(0, 2))))
        else:
            columns.append(Column(key, [draw(PHRASES) for _ in range(rows)]))
    is_list = rows == 1 and draw(st.booleans())
    return Table(columns, draw(PHRASES), [draw(PHRASES)], [draw(PHRASES)], is_list=is_list)


@seeded
@given(tables(), st.integers(60, 160))
def test_a_table_fits_and_every_word_is_whole_or_its_column_is_named(table, width):
    text = as_plain(table, width)
    assert max(map(cell_len, text.splitlines())) <= width
    shown, _, hidden = text.partition("Not shown:")
    for word in " ".join([table.title, *table.notes, *table.answers]).split():
        assert word in shown.split()
    for column in table.columns:
        if column.key in hidden:
            assert column.spare
        else:
            assert {word for cell in column.cells() for word in cell.split()} <= set(shown.split())


@seeded
@given(tables(), st.integers(60, 160))
def test_each_row_keeps_its_own_cells(table, width):
    table.is_list, table.notes = False, []
    grid, _, hidden = as_plain(table, width).partition("Not shown:")
    for number, lines in enumerate(grid.split("\nrow")[1:]):
        for column in table.columns[1:]:
            assert column.key in hidden or set(column.cells()[number].split()) <= set(lines.split())


def test_a_word_that_is_wider_than_the_terminal_is_still_whole():
    assert "p" * 200 in as_plain(Table.of([{"uid": "a", "path": "p" * 200}]), 80).split()


@seeded
@given(
    st.lists(st.lists(st.sampled_from(["-fno-tree-vectorize", "models", "…", "a"]), max_size=12)), st.sampled_from("/ ")
)
def test_short_labels_tell_apart_just_what_the_values_do(lists, between):
    texts = [between.join(words) for words in lists]
    labels = short_labels(texts)
    assert len(set(labels)) == len(set(texts)) == len(set(zip(texts, labels, strict=True)))


def test_paths_lose_only_the_folders_that_all_have():
    paths = ["/srv/models/vision/fp32/model.onnx", "/srv/models/vision/int8/model.onnx"]
    assert short_labels(paths) == ["…/fp32/model.onnx", "…/int8/model.onnx"]
    names = ["BenchmarkSortStableStrings/1024-2", "BenchmarkSortStableStrings/65536-2"]
    assert short_labels(names) == names

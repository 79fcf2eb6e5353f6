import random

from ckflow.report.text.table import Table, as_plain


def test_a_narrow_table_wraps_names_before_it_splits_a_shape():
    generator = random.Random(1)
    for _ in range(50):
        shape = "x".join(str(generator.randint(100, 9999)) for _ in range(3))
        row = {"device": "Some GPU " * generator.randint(2, 6), "path": "p" * generator.randint(21, 60), "shape": shape}
        width = generator.randint(34, 45)
        lines = as_plain(Table.of([row]), width).splitlines()
        assert lines[2].endswith(shape)
        assert max(map(len, lines)) <= width

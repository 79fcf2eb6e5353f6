import shlex
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.schema.choices import Choice, read_settings
from ckflow.schema.expressions import Expression
from ckflow.schema.templates import fill_command
from ckflow.schema.values import as_text, read_scalar
from ckflow.util.errors import InputError

SIZE = Choice("size", 8, [8, 16], min=1)
WIDTH = Choice("width", 1.0, [0.25, 0.5, 1.0])
METHOD = Choice("method", "direct", ["direct", "gemm"], only=True)
FLAGS = Choice("flags", "-O2")
FREE = Choice("free")


def expand(choice, text):
    return list(choice.expand(read_settings([f"x={text}"])["x"]))


@pytest.mark.parametrize(
    ("choice", "text", "expected"),
    [
        (SIZE, "1..4", [1, 2, 3, 4]),
        (SIZE, "128..224:32", [128, 160, 192, 224]),
        (SIZE, "1..9:x2, 3, 4", [1, 2, 4, 8, 3]),
        (SIZE, "ALL", [8, 16]),
        (SIZE, "1e3,16.0", [1000, 16]),
        (WIDTH, "0.50,1,.75", [0.5, 1.0, 0.75]),
        (WIDTH, "0.1..0.3:0.1", [0.1, 0.2, 0.3]),
        (METHOD, "GEMM", ["gemm"]),
        (FLAGS, '"-Wl,-O1",-O2 -g,', ["-Wl,-O1", "-O2 -g", ""]),
        (FREE, "1.10,1.1,007,no,2", ["1.10", 1.1, "007", "no", 2]),
        (Choice("on", False), "yes,Off", [True, False]),
    ],
)
def test_values_as_people_type_them(choice, text, expected):
    assert [(value, type(value)) for value in expand(choice, text)] == [(value, type(value)) for value in expected]


@pytest.mark.parametrize(
    ("choice", "text", "cause"),
    [
        (SIZE, "big", "a whole number"),
        (SIZE, "1.5", "a whole number"),
        (SIZE, "0..4", "at least 1"),
        (SIZE, "8..1", "empty"),
        (SIZE, "1..", "cannot read the range"),
        (WIDTH, "nan", "a number"),
        (METHOD, "gem", "Did you mean 'gemm'"),
        (FLAGS, "-Wl,-O1", "ambiguous"),
    ],
)
def test_bad_values_name_their_cause(choice, text, cause):
    with pytest.raises(InputError, match=cause):
        expand(choice, text)


def test_a_huge_range_is_not_listed():
    assert SIZE.expand("1..1000000000") == range(1, 10**9 + 1)


@given(st.from_regex(r"-?[0-9]{1,4}(\.[0-9]{1,4})?", fullmatch=True))
def test_a_plain_number_reaches_the_program_as_typed(text):
    assert as_text(read_scalar(text)) == text


@pytest.mark.parametrize(
    "template", ["printf %s {x}", "printf %s {x} | cat", "printf %s '{x}' | cat", 'printf %s "{x}";']
)
@settings(max_examples=25)
@given(st.text("ab '\"$`\\;()*{}\n!é", min_size=1))
def test_a_value_stays_text_in_a_command(template, value):
    words = fill_command(template, {"x": value})
    assert subprocess.run(words, capture_output=True, text=True).stdout == value, shlex.join(words)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os')",
        "a.real",
        "[a for a in a]",
        "9**9**9",
        "'x' * 10**9",
        "a[0]",
        "lambda: 1",
        "b",
        "a = 1",
        "1 << a",
    ],
)
def test_an_expression_cannot_run_code_or_exhaust_the_machine(text):
    with pytest.raises(InputError):
        Expression(text, ["a"]).holds({"a": 1})


@given(st.integers(1, 99), st.integers(1, 99))
def test_an_expression_means_what_it_does_in_python(a, b):
    expected = a % b == 0 or (a * b <= 64 and max(a, b) in (2, 4))
    assert Expression("a % b == 0 or a * b <= 64 and max(a, b) in (2, 4)", "ab").holds({"a": a, "b": b}) == expected


def test_a_number_too_large_for_a_float_is_text():
    from ckflow.schema.values import as_number

    assert [as_number(value) for value in ("9" * 400, "9" * 5000, 10**400, float("nan"), "12")] == [None] * 4 + [12]

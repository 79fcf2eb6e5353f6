"""Choice values, and the lists and ranges in which people type them."""

import csv
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from ckflow.util.errors import InputError
from ckflow.util.notices import warn_once

Scalar = bool | int | float | str
Config = Mapping[str, Scalar]
#: A configuration in a form that can be hashed.
Key = frozenset[tuple[str, Scalar]]

NUMBER = r"[-+]?(?:\d{1,30}\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_PLAIN = r"-?\d{1,18}(?:\.\d{1,18})?"
_RANGE = re.compile(rf"({_PLAIN})\s*\.\.\s*({_PLAIN})(?:\s*:\s*(x?)({_PLAIN}))?")
MAX_LISTED_VALUES = 100_000
#: The most configurations in a sweep, and so the most rows in a file of cases.
MAX_CONFIGURATIONS = 200_000


def as_number(value: object) -> int | float | None:
    """The finite number that a value is or spells, if any."""
    if isinstance(value, str) and re.fullmatch(NUMBER, value):
        value = int(value) if re.fullmatch(r"[-+]?\d{1,300}", value) else float(value)
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) <= sys.float_info.max:
        return value
    return None


class LongDecimal(float):
    """A number that was printed with more digits than a float holds. It keeps them."""

    printed: Decimal


def exact_float(text: str) -> float:
    """The number that a text spells, as a `LongDecimal` if a float would round it."""
    if abs(Decimal(text).adjusted()) > 300 or len(text) > 300 or Decimal(text) == Decimal(repr(float(text))):
        return float(text)
    number = LongDecimal(text)
    number.printed = Decimal(text)
    return number


def all_digits(number: float) -> str:
    """A number in full, with no exponent and no zeros at the end of its fraction. Equal numbers give equal text."""
    text = format(number.printed if isinstance(number, LongDecimal) else Decimal(repr(number or 0)), "f")
    return text.rstrip("0").removesuffix(".") if "." in text else text


def distinct_values(name: str, values: Iterable[Scalar]) -> list[Scalar]:
    """Each value once. Two spellings of one number, such as 1 and 1.0, are one value, which costs a warning."""
    distinct: dict[Scalar, Scalar] = {}
    for value in values:
        first = distinct.setdefault(value, value)
        if type(first) is not type(value):
            warn_once(f"{name}={as_text(value)} is the same value as {as_text(first)}, so it is left out.")
    return list(distinct)


def read_scalar(text: str) -> Scalar:
    """A number, unless that would lose the spelling: 1.10 may be a version and 007 a name."""
    number = as_number(text)
    is_exponent_form = re.fullmatch(r"[-+]?\d(\.\d*)?[eE][-+]?\d{1,2}", text)
    if number is None or not (is_exponent_form or str(number) == text or re.fullmatch(r"0\.0000\d*[1-9]", text)):
        return text
    return int(number) if is_exponent_form and number == int(number) and abs(number) < 2**53 else number


def as_text(value: object) -> str:
    """A value as users type it, so with true and false in lower case."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def describe(config: Mapping[str, object]) -> str:
    """A configuration as KEY=VALUE words."""
    return " ".join(f"{key}={as_text(value)}" for key, value in config.items())


def sort_key(value: object) -> tuple[int, float, list[str | int]]:
    """A key that sorts numbers by size, then text with its digits by size (64x8 before 128x8), then None."""
    if value is None:
        return (2, 0, [])
    if (number := as_number(value)) is not None:
        return (0, number, [])
    return (1, 0, [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,30})", str(value)))])


def split_list(text: str) -> list[str]:
    """Split at commas. Double quotes keep a value with commas whole."""
    try:
        items = next(csv.reader([text], skipinitialspace=True, strict=True)) or [""]
    except csv.Error as error:
        raise InputError(f"cannot read the list {text!r}: {error}.", 'Quote whole values: "a,b",c') from None
    if any(re.search(r"(^|\s)-W[lap]$", item) for item in items):
        raise InputError(
            f"{text!r} is ambiguous: a comma separates values, but it is also part of this compiler flag.",
            """Put double quotes around the flag: -s 'flags="-Wl,-O1",-O2'""",
        )
    return [item.strip() for item in items]


def read_range(text: str) -> Sequence[Scalar] | None:
    """The values of FIRST..LAST, both included, with an optional :STEP or :xFACTOR. None if it is no range."""
    match = _RANGE.fullmatch(text)
    if not match:
        if re.fullmatch(rf"{_PLAIN}\s*\.\.+\s*-?\d*\.?\d*(:.*)?", text):
            raise InputError(f"cannot read the range {text!r}.", "Write 1..8, 128..224:32 or 1..64:x2.")
        return None
    first, last, step = Decimal(match[1]), Decimal(match[2]), Decimal(match[4] or 1)
    multiplies = bool(match[3])
    if last < first or step <= multiplies or (multiplies and first <= 0):
        raise InputError(f"the range {text!r} is empty or endless.", "Write it upward: 1..8, 128..224:32, 1..64:x2.")
    whole = "." not in match[1] + match[2] + (match[4] or "")
    if whole and not multiplies:
        return range(int(first), int(last) + 1, int(step))
    values: list[Scalar] = []
    while first <= last:
        if len(values) == MAX_LISTED_VALUES:
            raise InputError(f"the range {text!r} has over {MAX_LISTED_VALUES:,} values.", "Use a larger step.")
        values.append(int(first) if whole else float(first))
        first = first * step if multiplies else first + step
    return values


def key_of(config: Config) -> Key:
    """A configuration in a form that can be hashed."""
    return frozenset(config.items())

"""The choices that a program or package offers, and the checks on values given for them."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import msgspec

from ckflow.schema.json_schema import NOT_WRITTEN, Name, written_as
from ckflow.schema.values import (
    MAX_LISTED_VALUES,
    Scalar,
    as_number,
    as_text,
    distinct_values,
    read_range,
    read_scalar,
    split_list,
)
from ckflow.util.errors import InputError, did_you_mean

_TRUTH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class Choice(msgspec.Struct, frozen=True):
    """A parameter of a program or package, with the values that it accepts."""

    name: Annotated[str, NOT_WRITTEN]
    #: None for the choices of `--command`, which take whatever they are given.
    default: Scalar | None = None
    #: What `tune` and `all` cover. With `only`, nothing else is accepted.
    values: Annotated[Sequence[Scalar], written_as(list[Scalar] | str)] = ()
    only: bool = False
    pattern: str = ""
    min: float | None = None
    max: float | None = None
    #: False for a choice that states the problem, such as a size, and is no way to solve it.
    tune: bool = True
    #: False for a choice that `tune` leaves alone, but whose values are rivals in `best`, as runtimes are.
    problem: bool = True
    help: str = ""
    #: A group of entry points, such as ckflow.runtimes. The choice's value picks one of them by name.
    plugins: str = ""
    #: With `plugins`: the value is a file, whose suffix is the name.
    by_suffix: bool = False
    #: The suffixes for which `ckflow run FILE` means this program, with FILE as the value. True: those of `plugins`.
    opens: bool | list[str] = False

    def accept(self, given: Scalar) -> Scalar:
        """The value meant by `given`, in the spelling that the choice declares."""
        text = as_text(given)
        if "\0" in text:
            raise self._refusal(text, "text without a NUL")
        if isinstance(self.default, bool):
            if text.lower() not in _TRUTH:
                raise self._refusal(text, "true or false")
            return _TRUTH[text.lower()]
        if (declared := self._declared(text)) is not None:
            return declared
        if self.only:
            listed = [as_text(value) for value in self.values[:20]]
            raise self._refusal(text, "one of " + ", ".join(listed), did_you_mean(text, listed))
        if self.pattern:
            if not re.fullmatch(self.pattern, text):
                raise self._refusal(text, f"text that matches {self.pattern}")
            return read_scalar(text)
        if self._is_numeric():
            return self._number(text)
        return read_scalar(text) if self.default is None else text

    def expand(self, given: Scalar | Sequence[Scalar]) -> Sequence[Scalar]:
        """The distinct values in a list whose items may be ranges or `all`. A lone range stays lazy."""
        items = [given] if isinstance(given, Scalar) else given
        parts = [self._expand_item(item) for item in items]
        if len(parts) == 1 and isinstance(span := parts[0], range) and self._takes_whole(span):
            return span
        if not 0 < sum(map(len, parts)) <= MAX_LISTED_VALUES:
            raise InputError(f"{self.name} needs between 1 and {MAX_LISTED_VALUES:,} values.")
        return distinct_values(self.name, (self.accept(value) for part in parts for value in part))

    def _expand_item(self, item: Scalar) -> Sequence[Scalar]:
        if not isinstance(item, str) or self._declared(item) is not None:
            return [item]
        if item.lower() == "all" and self.values:
            return self.values
        return read_range(item) or [item]

    def _takes_whole(self, span: range) -> bool:
        ends = [self.accept(span[0]), self.accept(span[-1])]
        return all(type(end) is int for end in ends) and not self.only and not self.pattern

    def _known(self) -> list[Scalar]:
        listed = self.values[:1] if isinstance(self.values, range) else self.values
        return [*listed] if self.default is None else [*listed, self.default]

    def _declared(self, text: str) -> Scalar | None:
        number = as_number(text)
        if isinstance(self.values, range) and isinstance(number, int) and number in self.values:
            return number
        known = self._known()
        exact = [value for value in known if as_text(value) == text]
        alike = [value for value in known if number is not None and as_number(value) == number]
        # -Os and -OS are different flags, so case is forgiven only where nothing else could be meant.
        if self.only or self.pattern or self._is_numeric():
            alike += [value for value in known if as_text(value).lower() == text.lower()]
        return next(iter(exact + alike), None)

    def _is_numeric(self) -> bool:
        return self.min is not None or self.max is not None or isinstance(self.default, int | float)

    def _number(self, text: str) -> int | float:
        number = as_number(text)
        whole = not any(isinstance(as_number(value), float) for value in self._known())
        if number is None or (whole and number != int(number)):
            raise self._refusal(text, "a whole number" if whole else "a number")
        if self.min is not None and number < self.min:
            raise self._refusal(text, f"at least {self.min:g}")
        if self.max is not None and number > self.max:
            raise self._refusal(text, f"at most {self.max:g}")
        return int(number) if whole else float(number)

    def _refusal(self, text: str, expected: str, hint: str = "") -> InputError:
        return InputError(f"{self.name} cannot be {text!r}: expected {expected}.{hint}", self.help)


#: In a file, a bare value is a default and a bare list is the values.
WrittenChoices = dict[Name, Choice | list[Scalar] | Scalar]

_CLOCK = r"max|min|[1-9]\d{0,4}(\.\d+)?"
#: Choices that every program has. They are part of a point only when they are given.
CONDITIONS = {
    "cpu_freq": Choice("cpu_freq", values=["min", "max"], pattern=_CLOCK, help="Give max, min or MHz."),
    "gpu_freq": Choice("gpu_freq", values=["min", "max"], pattern=_CLOCK, help="Give max, min or MHz."),
    "cluster": Choice("cluster", values=["little", "big"]),
}

#: The choice that holds a compiled program's flags, and the value that leaves them to `tune`.
FLAGS, AUTO = "flags", "auto"
#: That choice in a compiled program that does not declare it. It is part of a point only when it is given.
FURTHER_FLAGS = Choice(FLAGS, help="further compiler flags")


class DefaultFlags(str):
    """The default of `flags` in a configuration. Tuned flags replace it, but never the same text from the user."""

    __slots__ = ()


def read_choices(document: Mapping[str, Any]) -> dict[str, Choice]:
    """The choices in a validated file, where a bare value is a default and a bare list is the values."""
    choices = {}
    for name, given in document.items():
        if isinstance(given, dict):
            fields = dict(given)
        elif isinstance(given, list):
            fields = {"values": given}
        else:
            fields = {"default": given}
        listed = fields.pop("values", [])
        values = Choice(name).expand(listed) if isinstance(listed, str) else _keep_spelling(name, listed)
        if "default" not in fields and not values:
            raise InputError(f"the choice {name} needs a default or values.")
        default = fields.pop("default") if "default" in fields else values[0]
        if values and not isinstance(values, range):
            declared = Choice(name, values=values)._declared(as_text(default))
            default = default if declared is None else declared
        choices[name] = Choice(name, default, values, **fields)
    return choices


def _keep_spelling(name: str, listed: Sequence[Scalar]) -> list[Scalar]:
    spans: list[Sequence[Scalar]] = []
    for item in listed:
        span = read_range(item) if isinstance(item, str) else None
        spans.append(span or [item])
    if sum(map(len, spans)) > MAX_LISTED_VALUES:
        raise InputError(f"a list of values may have {MAX_LISTED_VALUES:,} at most.")
    return distinct_values(name, (value for span in spans for value in span))


def read_settings(settings: Sequence[str]) -> dict[str, list[Scalar]]:
    """The KEY=V1,V2 words of -s."""
    read: dict[str, list[Scalar]] = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        key = key.strip()
        if not equals or not key:
            raise InputError(f"cannot read -s {setting!r}.", "Write -s KEY=VALUE, -s KEY=V1,V2 or -s KEY=1..8.")
        if key in read:
            raise InputError(f"-s {key} is given twice.", f"List its values in one: -s {key}=V1,V2")
        read[key] = list(split_list(text))
    return read


def find_choice(choices: Mapping[str, Choice], name: str, owner: str, see: str) -> Choice:
    """The choice of this name. An unknown name is an error that names its `owner` and the command `see`."""
    if name not in choices:
        raise InputError(f"{owner} has no choice '{name}'.{did_you_mean(name, choices)}", f"See them all: {see}")
    return choices[name]

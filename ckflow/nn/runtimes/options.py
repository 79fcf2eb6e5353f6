"""The choice `options`: a runtime's own settings, written KEY:VALUE+KEY:VALUE."""

import re
from collections.abc import Mapping

from ckflow.hooks import InputError
from ckflow.nn.runtimes.base import RUNTIMES, Option, Runtime

#: The value of `options` that stands for no option in a sweep.
_NONE = "none"


def parse_options(text: str) -> dict[str, str]:
    """The value of each key, as written."""
    values: dict[str, str] = {}
    if text.strip() in ("", _NONE):
        return values
    for part in text.split("+"):
        key, _, value = (word.strip() for word in part.partition(":"))
        if not key or not value:
            raise InputError(f"'{part}' in options is not KEY:VALUE.", f"Join several with +. {_known_options()}")
        if key in values:
            raise InputError(f"options has {key} twice.", f"A comma compares values: -s options={key}:A,{key}:B")
        values[key] = value
    return values


def format_options(values: Mapping[str, str]) -> str:
    """One spelling for all orders of the same options, so that they are one point."""
    return "+".join(f"{key}:{value}" for key, value in sorted(values.items()))


def checked_options(text: str, runtime_name: str) -> dict[str, str]:
    """The options with their values as the runtime spells them. Raises `InputError` for one that no runtime has."""
    values = parse_options(text)
    for key, value in values.items():
        if option := _declared(RUNTIMES.get(runtime_name), key):
            values[key] = _checked_value(key, value, option)
        else:
            _check_for_another_runtime(key, value)
    return values


def _check_for_another_runtime(key: str, value: str) -> None:
    """A sweep may hold several runtimes, so an option need only be right for one."""
    refusal = InputError(f"no runtime has the option '{key}'.", _known_options())
    for runtime in RUNTIMES.working().values():
        if option := _declared(runtime, key):
            try:
                _checked_value(key, value, option)
                return
            except InputError as error:
                refusal = error
    raise refusal


def applicable_options(text: str, runtime_name: str, backend: str) -> tuple[dict[str, str], list[str]]:
    """The options that have an effect on a runtime's back end, and a sentence on each of the others."""
    runtime = RUNTIMES.get(runtime_name)
    if not backend and runtime.backends:
        backend = runtime.backends[0]
    used, ignored = {}, []
    for key, value in checked_options(text, runtime_name).items():
        option = _declared(runtime, key)
        if option is None:
            ignored.append(f"{runtime_name} has no option {key}. It has: {', '.join(runtime.options) or 'none'}.")
        elif option.backends and backend not in option.backends:
            ignored.append(f"{key} has no effect on {runtime_name}'s {backend}, only on {', '.join(option.backends)}.")
        else:
            used[key] = value
    return used, ignored


def _declared(runtime: Runtime, key: str) -> Option | None:
    options = runtime.options
    family, _, member = key.partition(".")
    if member and key not in options:
        return options.get(f"{family}.*")
    return options.get(key)


def _checked_value(key: str, value: str, option: Option) -> str:
    for known in option.values:
        if known.lower() == value.lower():
            return known
    if option.pattern and re.fullmatch(option.pattern, value):
        return value
    fix = (
        f"Choose from: {', '.join(option.values)}" if option.values and not option.pattern else f"It is {option.help}."
    )
    raise InputError(f"the option {key} cannot be '{value}'.", fix)


def _known_options() -> str:
    lines = ["The options are:"]
    for name, runtime in RUNTIMES.working().items():
        for key, option in runtime.options.items():
            lines.append(f"  {name}: {key}:{'|'.join(option.values) or 'VALUE'}, {option.help}")
    return "\n".join(lines)

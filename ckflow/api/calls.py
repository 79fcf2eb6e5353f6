"""What every function of the Python API does first: check its arguments, and show progress in a notebook."""

import functools
import inspect
import re
import sys
import typing
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import numpy as np
import typeguard

from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.notices import log, log_to_stderr

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def public(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Have a function raise InputError for an argument that is unknown, missing or of the wrong type."""
    signature, name = inspect.signature(function), function.__name__

    @functools.wraps(function)
    def checked(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            unknown = [key for key in keywords if key not in signature.parameters]
            hint = did_you_mean(unknown[0], signature.parameters) if unknown else ""
            raise InputError(f"ckflow.{name}: {error}.{hint}") from None
        hints = typing.get_type_hints(function)
        for key, value in bound.arguments.items():
            parameter = signature.parameters[key]
            if value is None and parameter.default is not parameter.empty:
                bound.arguments[key] = parameter.default
            elif hints[key] is bool and isinstance(value, int):
                bound.arguments[key] = bool(value)
            elif parameter.kind != parameter.VAR_KEYWORD:
                bound.arguments[key] = _checked(plain(value), hints[key], f"ckflow.{name}: {key}")
        if "ipykernel" in sys.modules and not log.hasHandlers():
            log_to_stderr()
        return function(*bound.args, **bound.kwargs)

    return checked


def plain(value: object) -> object:
    """Python's own number or text in place of NumPy's."""
    return value.item() if isinstance(value, np.generic) else value


def _checked(value: object, hint: object, what: str) -> object:
    try:
        return typeguard.check_type(value, hint, collection_check_strategy=typeguard.CollectionCheckStrategy.ALL_ITEMS)
    except typeguard.TypeCheckError:
        expected = getattr(hint, "__name__", "") if type(hint) is type else str(hint)
        for module in ("collections.abc.", "typing.", "os."):
            expected = expected.replace(module, "")
        expected = re.sub(r"^Optional\[(.*)\]$", r"\1", expected)
        expected = re.sub(r"Literal\[(.*?)\]", r"one of \1", expected)
        raise InputError(f"{what} cannot be {repr(value)[:60]}.", f"It takes: {expected}") from None

"""What a user computes from a candidate's parameters: sizes, metrics and restrictions, in Kernel Tuner's forms."""

import copy
import importlib
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ckflow.schema.expressions import Expression
from ckflow.util.errors import CkflowError, InputError

#: Computes something from a candidate's parameters.
Formula = Callable[[Mapping[str, Any]], Any]
#: The values of each parameter.
Axes = Mapping[str, Sequence[Any]]


def formula(given: Any, names: Sequence[str], what: str) -> Formula:
    """A constant, an expression, or a function that takes a dictionary of the parameters or some of them by name."""
    if isinstance(given, str):
        return Expression(given, names).value
    if not callable(given):
        return lambda _parameters: given
    return _with_clear_errors(_by_name(given, names) or (lambda parameters: given(dict(parameters))), what)


def read_restrictions(given: Any, axes: Axes) -> list[Formula]:
    """One restriction or several. Each is an expression, a function or a constraint, or one paired with names."""
    if given is None or given == "":
        return []
    is_one = not isinstance(given, list | tuple) or _is_paired(given)
    return [_with_clear_errors(_restriction(one, axes), "restrictions") for one in ([given] if is_one else given)]


def _is_paired(given: Any) -> bool:
    return isinstance(given, tuple) and len(given) in (2, 3) and isinstance(given[1], list | tuple) and (
        all(isinstance(name, str) for name in given[1])
    )  # fmt: skip


def _restriction(given: Any, axes: Axes) -> Formula:
    names = list(axes)
    rule, listed = given[:2] if _is_paired(given) else (given, ())
    if unknown := [name for name in listed if name not in names]:
        raise InputError(f"a restriction lists '{unknown[0]}', which is not in tune_params.")
    if isinstance(rule, str):
        return Expression(rule, names).value
    if not callable(rule):
        raise InputError(f"a restriction cannot be {repr(rule)[:60]}.", "Give an expression as text, or a function.")
    if hasattr(rule, "preProcess"):
        return _constraint(rule, {name: axes[name] for name in listed or names})
    if listed:
        return lambda parameters: rule(*(parameters[name] for name in listed))
    return _by_name(rule, names) or _by_position(rule, names)


def _constraint(given: Any, axes: Axes) -> Formula:
    """One of python-constraint's, used as its solver does: it first sees every value, and may rule some out."""
    library = importlib.import_module("constraint")  # whoever gives a constraint has it
    rule, names = copy.deepcopy(given), list(axes)
    domains = {name: library.Domain(values) for name, values in axes.items()}
    pending = [(rule, names)]
    rule.preProcess(names, domains, pending, {name: list(pending) for name in names})

    def holds(parameters: Mapping[str, Any]) -> bool:
        values = {name: parameters[name] for name in names}
        is_left = all(value in domains[name] for name, value in values.items())
        return is_left and (not pending or bool(rule(names, domains, values)))

    return holds


def _parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:
        return []


def _required(taken: Sequence[inspect.Parameter]) -> list[str]:
    variable = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    return [one.name for one in taken if one.default is one.empty and one.kind not in variable]


def _by_name(function: Callable[..., Any], names: Sequence[str]) -> Formula | None:
    """The call of a function that names the parameters that it needs. None for any other."""
    taken = _parameters_of(function)
    kinds = {one.kind for one in taken}
    if not set(_required(taken)) <= set(names) or inspect.Parameter.VAR_POSITIONAL in kinds:
        return None
    wanted = [one.name for one in taken if one.name in names]
    if inspect.Parameter.VAR_KEYWORD in kinds:
        wanted = list(names)
    in_order = [one.name for one in taken if one.kind == one.POSITIONAL_ONLY and one.name in names]
    if not wanted:
        return None
    return lambda parameters: function(
        *(parameters[name] for name in in_order), **{name: parameters[name] for name in wanted if name not in in_order}
    )


def _by_position(function: Callable[..., Any], names: Sequence[str]) -> Formula:
    """The call of a restriction that takes a dictionary, or every parameter in the order of tune_params."""
    taken = _parameters_of(function)
    required = _required(taken)
    takes_any_number = any(one.kind == one.VAR_POSITIONAL for one in taken)
    if len(required) <= 1 and not takes_any_number:
        if len(names) == 1:
            return lambda parameters: _with_value_or_dictionary(function, names[0], parameters[names[0]])
        return lambda parameters: function(dict(parameters))
    is_misplaced = any(own in names and own != name for own, name in zip(required, names, strict=False))
    if is_misplaced or len(required) > len(names) or (len(required) < len(names) and not takes_any_number):
        raise InputError(
            f"a restriction takes ({', '.join(required)}), and the parameters are ({', '.join(names)}).",
            "Give its arguments the parameters' names, or pair it with them: (function, [NAME, ...]).",
        )
    return lambda parameters: function(*(parameters[name] for name in names))


def _with_value_or_dictionary(function: Callable[..., Any], name: str, value: Any) -> Any:
    """With one parameter, both forms take one argument. The value is first: `v != 3` would hold for a dictionary."""
    try:
        return function(value)
    except (TypeError, AttributeError):
        return function({name: value})


def _with_clear_errors(compute: Formula, what: str) -> Formula:
    def call(parameters: Mapping[str, Any]) -> Any:
        try:
            return compute(parameters)
        except CkflowError:
            raise
        except Exception as error:
            raise InputError(f"the function in {what} raised {type(error).__name__}: {error}") from error

    return call

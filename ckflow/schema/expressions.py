"""Conditions such as `m0 * n0 <= 64`, evaluated without running code."""

import ast
import operator
from collections.abc import Callable, Collection, Mapping
from typing import Any

import simpleeval

from ckflow.schema.values import as_number
from ckflow.util.errors import InputError, did_you_mean

MAX_LENGTH = 2000
_FUNCTIONS = {"min": min, "max": max, "abs": abs}
_CONSTANTS = {"true": True, "false": False}
_SYNTAX = (ast.Expression, ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.Call, ast.Name,
           ast.Constant, ast.List, ast.Tuple, ast.Load, ast.boolop, ast.operator, ast.unaryop, ast.cmpop)  # fmt: skip


def _numbers(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Apply an operator to numbers where one side is a number and the other spells one, as 0.50 does."""

    def apply(left: Any, right: Any) -> Any:
        if isinstance(left, str) != isinstance(right, str) and None not in (as_number(left), as_number(right)):
            return operation(as_number(left), as_number(right))
        return operation(left, right)

    return apply


def _arithmetic(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def apply(left: Any, right: Any) -> Any:
        left, right = (int(side) if isinstance(side, bool) else as_number(side) for side in (left, right))
        if operation is operator.pow and max(abs(left).__trunc__().bit_length(), 1) * abs(right) > 1000:
            raise OverflowError("the power is too large")
        return operation(left, right)

    return apply


_COMPARISONS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_OPERATORS = {
    **simpleeval.DEFAULT_OPERATORS,
    **{node: _numbers(simpleeval.DEFAULT_OPERATORS[node]) for node in _COMPARISONS},
    **{
        node: _arithmetic(operation)
        for node, operation in {
            ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv,
            ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow,
        }.items()
    },
}  # fmt: skip
del _OPERATORS[ast.LShift]


class Expression:
    """A condition over known names. It is checked when it is made, and can then be tested on values."""

    def __init__(self, text: str, known: Collection[str]) -> None:
        self.text = text
        if len(text) > MAX_LENGTH:
            raise InputError(f"an expression may have {MAX_LENGTH} characters at most.")
        try:
            tree = ast.parse(text.strip(), mode="eval")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(
                f"cannot read the expression {text!r}.", "Write it as in Python: size >= 8 and opt == '-O2'"
            ) from None
        nodes = list(ast.walk(tree))
        if not all(isinstance(node, _SYNTAX) for node in nodes):
            raise InputError(f"{text!r} may use only names, constants, operators, min, max and abs.")
        self.names = {node.id for node in nodes if isinstance(node, ast.Name)} - {*_FUNCTIONS, *_CONSTANTS}
        unknown = self.names - set(known)
        if unknown:
            name = min(unknown)
            raise InputError(
                f"{text!r} uses the unknown name '{name}'.{did_you_mean(name, known)}",
                f"Text needs quotes. The names are: {', '.join(known)}",
            )
        self._tree = tree.body
        self._evaluator = simpleeval.EvalWithCompoundTypes(_OPERATORS, dict(_FUNCTIONS))

    def holds(self, values: Mapping[str, object]) -> bool:
        """Whether the condition is true for these values."""
        return bool(self.value(values))

    def holds_with_gaps(self, values: Mapping[str, object]) -> bool:
        """As `holds`, where None is a value that is lacking. Of the comparisons with one, only != and `not in` hold."""
        if None not in values.values():
            return self.holds(values)
        return self._holds_with_gaps(self._tree, values)

    def _holds_with_gaps(self, node: ast.expr, values: Mapping[str, object]) -> bool:
        if isinstance(node, ast.BoolOp):
            parts = (self._holds_with_gaps(part, values) for part in node.values)
            return all(parts) if isinstance(node.op, ast.And) else any(parts)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return not self._holds_with_gaps(node.operand, values)
        names = self.names.intersection(part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        if any(values[name] is None for name in names):
            return isinstance(node, ast.Compare) and all(isinstance(one, ast.NotEq | ast.NotIn) for one in node.ops)
        return bool(self._value_of(node, values))

    def value(self, values: Mapping[str, object]) -> Any:
        """What the expression comes to for these values."""
        return self._value_of(self._tree, values)

    def _value_of(self, node: ast.expr, values: Mapping[str, object]) -> Any:
        self._evaluator.names = {**_CONSTANTS, **{name: values[name] for name in self.names}}
        try:
            return self._evaluator.eval(self.text, node)
        except (simpleeval.InvalidExpression, ArithmeticError, TypeError, RecursionError) as error:
            given = ", ".join(f"{name}={values[name]!r}" for name in sorted(self.names))
            reason = "it mixes text and numbers" if isinstance(error, TypeError) else error
            raise InputError(f"cannot evaluate {self.text!r} with {given}: {reason}.") from None

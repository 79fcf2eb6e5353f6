"""Telling whether a user's function is the one that an earlier run used."""

import secrets
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ckflow.model.hashing import hash_of
from ckflow.tuning.arguments import digest_of

_DEEPEST = 6


def fingerprint(value: Any, depth: int = 0) -> str:
    """A hash of a function's code and of the values that it uses. For what cannot be told, a new one each time."""
    if value is None or isinstance(value, str | bytes | int | float | complex | np.generic | np.dtype):
        return repr(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return digest_of(value)
    if isinstance(value, ModuleType | type) or _is_a_librarys(value):
        return str(getattr(value, "__name__", ""))
    parts: Any = None
    if isinstance(value, list | tuple):
        parts = value
    elif isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_consts, value.co_names]
    elif isinstance(value, FunctionType):
        used = [value.__globals__.get(name) for name in _names_in(value.__code__)]
        parts = [value.__code__, value.__defaults__, used, [cell.cell_contents for cell in value.__closure__ or ()]]
    if parts is None or depth > _DEEPEST:
        return secrets.token_hex(8)
    return hash_of([fingerprint(part, depth + 1) for part in parts])


def _is_a_librarys(value: Any) -> bool:
    module = str(getattr(value, "__module__", "")).partition(".")[0]
    return isinstance(value, np.ufunc) or (callable(value) and module in ("builtins", "math", "numpy", "scipy"))


def _names_in(code: CodeType) -> list[str]:
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _names_in(constant)
    return names

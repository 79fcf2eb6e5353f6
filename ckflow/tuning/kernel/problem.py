"""Words for the problem that a kernel was tuned on, by which a file of winners tells it from others."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ckflow.tuning.kernel.sizes import as_list


def size_text(problem_size: Any) -> str:
    """The sizes as they were given, as in 1024x768. Empty for a function."""
    if callable(problem_size):
        return ""
    return "x".join(map(_text, as_list(problem_size)))


def arguments_text(arguments: Sequence[object]) -> str:
    """Each array's type and shape, and the other arguments' values."""
    return ", ".join(map(_text, arguments))


def _text(given: object) -> str:
    if isinstance(given, np.ndarray):
        return f"{given.dtype}{list(given.shape)}"
    return "function" if callable(given) else str(given)

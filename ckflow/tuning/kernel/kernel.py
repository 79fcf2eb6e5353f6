"""A user's kernel, and the text and sizes that it has for one candidate. The names are Kernel Tuner's."""

import inspect
import math
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ckflow.schema.expressions import Expression
from ckflow.schema.values import Config
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.files import read_text
from ckflow.util.hashing import hash_of

BLOCK_SIZE_NAMES = ("block_size_x", "block_size_y", "block_size_z")
#: Computes something from a candidate's parameters.
Formula = Callable[[Mapping[str, Any]], Any]


@dataclass(frozen=True)
class Instance:
    """The kernel for one candidate."""

    #: The user's source, after a line that defines each parameter.
    text: str
    items: list[int]
    work_group: list[int]


def formula(given: Any, names: Sequence[str], what: str) -> Formula:
    """A constant, an expression, or a function that takes a dictionary of the parameters or some of them by name."""
    if isinstance(given, str):
        return Expression(given, names).value
    if not callable(given):
        return lambda _parameters: given
    try:
        wanted = list(inspect.signature(given).parameters)
    except ValueError:
        wanted = []
    is_by_name = bool(wanted) and set(wanted) <= set(names)

    def call(parameters: Mapping[str, Any]) -> Any:
        try:
            return given(**{name: parameters[name] for name in wanted}) if is_by_name else given(dict(parameters))
        except CkflowError:
            raise
        except Exception as error:
            raise InputError(f"the function in {what} raised {type(error).__name__}: {error}") from error

    return call


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _whole(value: Any, what: str) -> int:
    if not hasattr(value, "__float__") or not 1 <= value < 2**31:
        raise InputError(f"{what} must be a number from 1 to 2**31, and is {value!r}.")
    return int(value)


class Kernel:
    """A kernel's source, and the rules for its sizes."""

    def __init__(
        self,
        name: str,
        source: str | os.PathLike[str] | Callable[..., str],
        problem_size: Any,
        names: Sequence[str],
        grid_div: Sequence[Any],
        block_size_names: Sequence[str],
        options: Sequence[str],
    ) -> None:
        """`names` are those of the parameters. `grid_div` has an entry, or None, for each of the three axes."""
        if not name.isidentifier():
            raise InputError(f"{name!r} cannot name a kernel.")
        self.name, self._names = name, names
        # The runner has a working folder of its own.
        self.options = [
            f"-I{Path(word[2:].strip()).resolve()}" if word[:2] == "-I" and word[2:] else word for word in options
        ]
        self._block_size_names = [*block_size_names, *BLOCK_SIZE_NAMES[len(block_size_names) :]]
        self._file_name = f"{name}.cl"
        self._source = formula(source, names, "the source") if callable(source) else self._read(source)
        #: What functions give counts for each candidate instead.
        self.source_hash = hash_of(
            "" if callable(source) else ascii(self._source({})), "" if callable(problem_size) else repr(problem_size)
        )
        self._problem_size = (
            formula(problem_size, names, "problem_size") if callable(problem_size) else lambda _: problem_size
        )
        self._divisors: list[list[Formula] | None] = []
        for axis, given in zip("xyz", grid_div, strict=True):
            parts = [formula(part, names, f"grid_div_{axis}") for part in _as_list(given)]
            self._divisors.append(None if given is None else parts)

    def _read(self, source: str | os.PathLike[str]) -> Formula:
        if isinstance(source, str) and re.search(r"[{\n]", source):
            return lambda _parameters: source
        path = Path(source).expanduser()
        if not os.path.isfile(path):  # noqa: PTH113 - Path refuses a name that is too long
            raise InputError(f"the kernel's source {str(source)[:100]} is neither a file nor a kernel's text.")
        text, self._file_name = read_text(path), re.sub(r'["\\\n]', "_", path.name)
        return lambda _parameters: text

    def instance(self, choices: Config) -> Instance:
        parameters = {name: choices[name] for name in self._names}
        source = self._source(parameters)
        if not isinstance(source, str):
            raise InputError(f"the source function gave a {type(source).__name__}, and not text.")
        work_group = [_whole(parameters.get(name, 1), name) for name in self._block_size_names]
        groups = self._groups(parameters, work_group)
        defines = {
            **dict(zip(("grid_size_x", "grid_size_y", "grid_size_z"), groups, strict=True)),
            **dict(zip(self._block_size_names, work_group, strict=True)),
            **parameters,
            "kernel_tuner": 1,
        }
        # Candidates that differ only in what the source never names then share one build.
        everything = " ".join([source, *self.options, *map(str, parameters.values())])
        is_hidden = bool(re.search(r"##|#\s*include", everything))
        lines = []
        for name, value in defines.items():
            if is_hidden or name in everything:
                text = str(int(value) if isinstance(value, bool) else value)
                lines.append(f"#define {name} " + text.replace("\n", "\\\n"))
        lines.append(f'#line 1 "{self._file_name}"')
        items = [count * size for count, size in zip(groups, work_group, strict=True)]
        return Instance("\n".join([*lines, source]), items, work_group)

    def _groups(self, parameters: Config, work_group: Sequence[int]) -> list[int]:
        sizes = _as_list(self._problem_size(parameters))
        if not 1 <= len(sizes) <= 3:
            raise InputError(f"problem_size has {len(sizes)} dimensions, and may have 1 to 3.")
        groups = []
        for size, parts, block in zip([*sizes, 1, 1], self._divisors, work_group, strict=False):
            extent = _whole(formula(size, self._names, "problem_size")(parameters), "problem_size")
            divisor = block if parts is None else math.prod(_whole(part(parameters), "grid_div") for part in parts)
            groups.append(math.ceil(extent / divisor))
        return groups

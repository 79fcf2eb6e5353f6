"""A candidate's launch sizes, by Kernel Tuner's rules."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from ckflow.schema.values import Config
from ckflow.tuning.kernel.formulas import Formula, formula
from ckflow.util.errors import InputError, did_you_mean

BLOCK_SIZE_NAMES = ("block_size_x", "block_size_y", "block_size_z")


class LaunchSizes:
    """The rules for the size of a work-group and for their number."""

    def __init__(
        self, problem_size: Any, names: Sequence[str], grid_div: Sequence[Any], block_size_names: Sequence[str]
    ) -> None:
        """`names` are those of the parameters. `grid_div` has an entry, or None, for each of the three axes."""
        if len(block_size_names) > 3:
            raise InputError("block_size_names may have three names at most.")
        self._names, self._listed = names, block_size_names
        usual = BLOCK_SIZE_NAMES[len(block_size_names) :]
        self.block_size_names = [*block_size_names, *(_in_any_case(name, names) for name in usual)]
        self._problem_size = (
            formula(problem_size, names, "problem_size") if callable(problem_size) else lambda _: problem_size
        )
        self._divisors: list[list[Formula] | None] = []
        for axis, given in zip("xyz", grid_div, strict=True):
            parts = [formula(part, names, f"grid_div_{axis}") for part in as_list(given)]
            self._divisors.append(None if given is None else parts)

    def notices(self) -> list[str]:
        """Where the user may expect another size of work-group."""
        notices = [
            f"block_size_names has '{name}', which is not a parameter, so that size is 1."
            + did_you_mean(name, self._names)
            for name in self._listed
            if name not in self._names
        ]
        # A script written for release 0.1.0 may use such a name for something else, such as a tile.
        notices += [
            f"{name} is taken for the work-group's size. To confirm that, or to choose another, give block_size_names."
            for name in self.block_size_names
            if name not in (*self._listed, *BLOCK_SIZE_NAMES)
        ]
        if (x := self.block_size_names[0]) not in self._names:
            notices.append(
                f"no parameter gives the work-group's size in x, so it is 1, where Kernel Tuner's is 256. "
                f"Add the parameter {x}, or name yours in block_size_names."
            )
        return notices

    def work_group(self, parameters: Config) -> list[int]:
        """The work-items of a work-group, on three axes."""
        return [_whole(parameters.get(name, 1), name) for name in self.block_size_names]

    def groups(self, parameters: Config) -> list[int]:
        """The number of work-groups, on three axes."""
        sizes = as_list(self._problem_size(parameters))
        if not 1 <= len(sizes) <= 3:
            raise InputError(f"problem_size has {len(sizes)} dimensions, and may have 1 to 3.")
        groups = []
        for size, parts, block in zip([*sizes, 1, 1], self._divisors, self.work_group(parameters), strict=False):
            extent = _whole(formula(size, self._names, "problem_size")(parameters), "problem_size")
            divisor = block if parts is None else math.prod(_whole(part(parameters), "grid_div") for part in parts)
            groups.append(math.ceil(extent / divisor))
        return groups


def _in_any_case(usual: str, names: Sequence[str]) -> str:
    found = [name for name in names if name.lower() == usual]
    if len(found) > 1:
        raise InputError(f"both {found[0]} and {found[1]} could be the work-group's size.", "Give block_size_names.")
    return found[0] if found else usual


def as_list(given: Any) -> list[Any]:
    """One item, or those of a list or an array, flattened."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        return [given]
    return [item for part in given for item in as_list(part)]


def _whole(value: Any, what: str) -> int:
    if not hasattr(value, "__float__") or not 1 <= value < 2**31:
        raise InputError(f"{what} must be a number from 1 to 2**31, and is {value!r}.")
    return int(value)

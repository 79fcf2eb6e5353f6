"""Telling an output's spare elements, which a candidate has no use for, from elements that it failed to write.

A reduction with 4 work-groups fills 4 of 8 partial sums, and `verify` adds up all 8. The other 4 must keep the
user's zeros. But a kernel that skips an element whose right value happens to be zero must fail.
The difference is that a partial result may stand in any element, so `verify` lets it move to a spare one.
"""

from collections.abc import Callable, Mapping

import numpy as np

from ckflow.tuning.kernel.arguments import Array

#: Flat arrays, by their positions among the arguments.
Arrays = Mapping[int, Array]


def has_only_spare_elements_unwritten(
    results: Arrays, poison: Arrays, starts: Arrays, passes: Callable[[Arrays], bool]
) -> bool:
    """Whether results that were refused are right, once spare elements have the user's values in place of poison."""
    unwritten = {position: same_bytes(results[position], values) for position, values in poison.items()}
    unwritten = {position: mask for position, mask in unwritten.items() if mask.any()}
    filled = dict(results)
    for position, mask in unwritten.items():
        filled[position] = np.where(mask, starts[position], results[position])
    if not unwritten or not passes(filled):
        return False
    for position, mask in unwritten.items():
        is_ignored = passes({**filled, position: results[position]})
        if not is_ignored and not _are_spare(filled, position, mask, starts[position], passes):
            return False
    return True


def _are_spare(filled: Arrays, position: int, unwritten: Array, start: Array, passes: Callable[[Arrays], bool]) -> bool:
    """Whether `verify` refuses the output without one written value, and accepts it with that value moved.

    A check that goes element by element can never say both.
    """
    if not same_bytes(start, start[:1]).all():
        return False  # it may hold an earlier result
    values, spare = filled[position], int(unwritten.argmax())
    written = np.flatnonzero(~same_bytes(values, start))
    if not written.size:
        return False
    # The first shares a row or a column with the spare one. Only the extremes count for a minimum or a maximum.
    tried = [written[0]]
    if values.dtype.kind in "biuf":
        tried += [written[values[written].argmax()], written[values[written].argmin()]]
    for index in dict.fromkeys(tried):
        changed = values.copy()
        changed[index] = start[index]
        if passes({**filled, position: changed}):
            continue
        changed[spare] = values[index]
        if passes({**filled, position: changed}):
            return True
    return False


def same_bytes(one: Array, other: Array) -> Array:
    """For each element. Unlike ==, this also tells one NaN from another."""
    as_bytes = np.dtype((np.void, one.itemsize))
    return np.asarray(one.view(as_bytes) == other.view(as_bytes))

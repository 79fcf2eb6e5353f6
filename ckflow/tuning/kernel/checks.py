"""Checking a candidate's outputs: on the device where that can be done, and otherwise on the host."""

import reprlib
import warnings
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from ckflow.opencl.accesses import is_only_written, plain_stores
from ckflow.opencl.plan import Buffer, Plan
from ckflow.tuning.kernel.arguments import Answer, Argument, Array
from ckflow.tuning.kernel.poison import poison_for
from ckflow.tuning.kernel.spare_elements import has_only_spare_elements_unwritten, same_bytes
from ckflow.tuning.kernel.unwritten import DoubtfulElements, far_from
from ckflow.util.errors import InputError, WrongResult

#: NumPy's `allclose`, which Kernel Tuner checks with, allows this share of the answer besides `atol`.
RELATIVE_TOLERANCE = 1e-5


def is_accepted(verdict: object) -> bool:
    """What `verify` means by a boolean, or by several. Anything else, such as a count of errors, could mean either."""
    if verdict is None:
        return False
    if isinstance(verdict, list | tuple) and verdict:
        return sum(map(is_accepted, verdict)) == len(verdict)
    if isinstance(verdict, bool | np.bool_ | np.ndarray) and np.asarray(verdict).dtype == bool and np.size(verdict):
        return bool(np.all(verdict))
    raise InputError(
        f"verify returned {reprlib.repr(verdict)}, which is neither True nor False.",
        "Return True for right outputs, as numpy.allclose does.",
    )


def _require_acceptance(verdict: object) -> None:
    if verdict is None:
        raise WrongResult("verify returned None, which refuses its outputs. Return True for right ones")
    if not is_accepted(verdict):
        raise WrongResult("verify refused its outputs")


class OutputChecks:
    """The checks of one tuning run."""

    def __init__(
        self,
        arguments: Sequence[Argument],
        answers: Sequence[Answer],
        atol: float,
        verify: Callable[[list[Any]], object] | None,
        read_write: Collection[int],
    ) -> None:
        """`verify` takes what each argument holds after a launch. `read_write` lists outputs whose contents count."""
        self._arrays = {position: given for position, given in enumerate(arguments) if isinstance(given, np.ndarray)}
        self._count, self._answers, self._atol = len(arguments), answers, atol
        self._verify, self._read_write = verify, read_write
        self.has_verify = verify is not None
        self.is_empty = not answers and not verify
        self._on_host = [answer for answer in answers if verify or not _suits_the_device(answer.values)]
        self._passes_idle: dict[tuple[int, ...], bool] = {}
        self._poisons: dict[tuple[int, bool], Array] = {}
        self._is_right_already: set[int] = set()
        self._doubtful: dict[int, DoubtfulElements] = {}
        for answer in answers:
            start = self._arrays[answer.position].ravel(order="K")
            is_right = self._agreeing(start, answer.values) if answer.is_known else None
            self._doubtful[answer.position] = DoubtfulElements(start, is_right)
            if is_right is not None and is_right.all():
                self._is_right_already.add(answer.position)

    def poisoned(self, source: str, kernel: str) -> list[Answer]:
        """The outputs that start with wrong values in place of their own, so that what is not written fails."""
        if self._verify and not self._answers:
            # Only the text tells the outputs. Their contents may be an earlier result, so they stand for answers.
            return [
                Answer(position, given.ravel(order="K"), is_known=False)
                for position, given in self._arrays.items()
                if position not in self._read_write and plain_stores(source, kernel, position)
            ]
        return [
            answer
            for answer in self._answers
            if answer.position not in self._read_write
            and (answer.position in self._is_right_already or is_only_written(source, kernel, answer.position))
        ]

    def poison(self, plan: Plan, buffer: Buffer, answer: Answer, *, is_second: bool = False) -> None:
        """Fill an output so that every element differs from its answer."""
        if self._verify or self._is_on_host(answer):
            values = self._wrong_values(answer, is_second=is_second)
            is_uniform = same_bytes(values, values[:1]).all()
            plan.poison(buffer, plan.data(values[:1] if is_uniform else values, "poison", transient=True))
        else:
            plan.poison(buffer)

    def trial_fills(self, candidate: Hashable, poisoned: Collection[int]) -> dict[int, Array]:
        """What the outputs that are not poisoned start with in a launch that only shows which elements are written."""
        fills = {position: one.fill_for(candidate) for position, one in self._watched(poisoned).items()}
        return {position: fill for position, fill in fills.items() if fill is not None}

    def unwritten(
        self,
        candidate: Hashable,
        contents: Mapping[int, bytes],
        poisoned: Collection[int],
        fills: Mapping[int, Array],
        on_fills: Mapping[int, bytes],
    ) -> dict[int, Array]:
        """For a candidate that passed, the elements that it was not seen to write, by output. Spare ones are not."""
        results, filled_results = self._as_arrays(contents), self._as_arrays(on_fills)
        for position, held in results.items():
            start = self._arrays[position].ravel(order="K")
            # With no answer, the outputs are the arrays that some candidate changes.
            if position not in self._doubtful and not same_bytes(held, start).all():
                self._doubtful[position] = DoubtfulElements(start)
        found = {}
        for position, doubtful in self._watched(poisoned).items():
            result, fill, on_fill = (arrays.get(position) for arrays in (results, fills, filled_results))
            mask = doubtful.unwritten(candidate, result, fill, on_fill)
            if mask.any() and not (self._verify and self._are_spare(results, position, mask)):
                found[position] = mask
        return found

    def _watched(self, poisoned: Collection[int]) -> dict[int, DoubtfulElements]:
        return {at: one for at, one in list(self._doubtful.items()) if at not in (*poisoned, *self._read_write)}

    def _are_spare(self, results: Mapping[int, Array], position: int, mask: Array) -> bool:
        wrong = far_from(self._doubtful[position].start)
        marked = results[position].copy()
        marked[mask] = wrong[mask]
        return self._has_only_spare_unwritten({**results, position: marked}, {position: wrong})

    def _has_only_spare_unwritten(self, flat: Mapping[int, Array], poison: Mapping[int, Array]) -> bool:
        starts = {position: self._arrays[position].ravel(order="K") for position in poison}
        return has_only_spare_elements_unwritten(flat, poison, starts, self._would_pass)

    def needs_second_launch(self, poisoned: Sequence[Answer]) -> bool:
        """Only `verify` knows what it takes as right, so any one fill may be that. Two fills cannot both be."""
        return self.has_verify and bool(poisoned)

    def passes_idle_kernel(self, poisoned: Sequence[Answer]) -> bool:
        """Whether the arrays pass the check as they are before the launch, and before the second one too."""
        key = tuple(answer.position for answer in poisoned)
        if not self._verify:
            return bool(self._answers) and not key and len(self._is_right_already) == len(self._answers)
        if key not in self._passes_idle:
            start = {position: self._arrays[position].ravel(order="K") for position in self._fetched()}
            fills = [
                {answer.position: self._wrong_values(answer, is_second=is_second) for answer in poisoned}
                for is_second in ([False, True] if poisoned else [False])
            ]
            self._passes_idle[key] = all(
                self._would_pass(start | fill) or self._has_only_spare_unwritten(start | fill, fill) for fill in fills
            )
        return self._passes_idle[key]

    def _would_pass(self, flat: Mapping[int, Array]) -> bool:
        """What `verify` says of arrays that ckflow has made up."""
        assert self._verify
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                return is_accepted(self._verify(self._as_arguments(flat)))
        except Exception:  # as from an assert, which is a refusal too
            return False

    def _wrong_values(self, answer: Answer, *, is_second: bool = False) -> Array:
        key, dtype = (answer.position, is_second), self._arrays[answer.position].dtype
        if key not in self._poisons:
            with np.errstate(all="ignore"):
                right = answer.values.astype(dtype)
            if not answer.is_known and dtype.kind in "fc":
                right = np.zeros_like(right)  # a NaN that the array starts with is no answer
            self._poisons[key] = poison_for(right, is_second=is_second)
        return self._poisons[key]

    def _fetched(self) -> list[int]:
        if self._verify and not self._answers:
            return list(self._arrays)
        return [answer.position for answer in self._on_host]

    def _as_arguments(self, flat: Mapping[int, Array]) -> list[Any]:
        results: list[Any] = [None] * self._count
        for position, values in flat.items():
            given = self._arrays[position]
            results[position] = values.copy().reshape(given.shape, order="F" if np.isfortran(given) else "C")
        return results

    def add_steps(self, plan: Plan, buffers: Mapping[int, Buffer]) -> dict[int, str]:
        """Add the steps that follow a launch. Gives the name under which each array comes back, by position."""
        for answer in self._answers:
            if not self._is_on_host(answer):
                held = self._arrays[answer.position].dtype
                relative = RELATIVE_TOLERANCE if held.kind == "f" else 0
                reference = plan.data(answer.values, f"answer{answer.position}")
                what = f"arguments[{answer.position}]"
                plan.expect(what, buffers[answer.position], reference, self._atol, dtype=held, relative=relative)
        return self.fetch(plan, buffers, "output")

    def fetch(self, plan: Plan, buffers: Mapping[int, Buffer], prefix: str) -> dict[int, str]:
        """Bring back the arrays that are checked on the host. Gives their names, by position."""
        return save_all(plan, {position: buffers[position] for position in self._fetched()}, prefix)

    def check_on_host(
        self, contents: Mapping[int, bytes], poisoned: Sequence[Answer], second: Mapping[int, bytes] | None = None
    ) -> None:
        """Raise WrongResult unless the arrays that came back are right. `second` has those of a second launch."""
        flat = self._as_arrays(contents)
        if self._verify:
            poison = {answer.position: self._wrong_values(answer) for answer in poisoned}
            self._require_verified(flat, poison)
            if second:
                again = self._as_arrays(second)
                other = {answer.position: self._wrong_values(answer, is_second=True) for answer in poisoned}
                # An element that holds its fill after both launches was not written, and may have passed by luck.
                if any((same_bytes(flat[at], poison[at]) & same_bytes(again[at], other[at])).any() for at in poison):
                    self._require_verified(again, other)
            return
        for answer in self._on_host:
            if not self._agrees(flat[answer.position], answer.values):
                raise WrongResult(f"arguments[{answer.position}] differs from its answer")

    def _as_arrays(self, contents: Mapping[int, bytes]) -> dict[int, Array]:
        return {
            position: np.frombuffer(content, self._arrays[position].dtype) for position, content in contents.items()
        }

    def _require_verified(self, flat: Mapping[int, Array], poison: Mapping[int, Array]) -> None:
        assert self._verify
        try:
            _require_acceptance(self._verify(self._as_arguments(flat)))
        except InputError:
            raise
        except Exception:  # as from an assert, which is a refusal too
            if not self._has_only_spare_unwritten(flat, poison):
                raise

    def _is_on_host(self, answer: Answer) -> bool:
        return any(answer is other for other in self._on_host)

    def _agrees(self, values: Array, expected: Array) -> bool:
        return bool(self._agreeing(values, expected).all())

    def _agreeing(self, values: Array, expected: Array) -> Array:
        """For each element. A field of a struct may be an array, which agrees only as a whole."""
        if values.dtype.names:
            fields = [name for name in values.dtype.names if not name.startswith("padding")]
            each = [self._agreeing(values[name], expected[name]) for name in fields]
            return np.asarray(np.all([np.ones(len(values), bool), *each], axis=0))
        if values.dtype.kind in "bV" or (values.dtype.kind in "iu" and self._atol < 1):
            agrees = values == expected
        else:
            relative = 0 if values.dtype.kind in "iu" else RELATIVE_TOLERANCE
            with np.errstate(all="ignore"):
                agrees = np.isclose(values, expected, relative, self._atol, equal_nan=True)
        return np.asarray(agrees.reshape(len(values), -1).all(axis=1))


def save_all(plan: Plan, buffers: Mapping[int, Buffer], prefix: str) -> dict[int, str]:
    """Bring back whole buffers. Gives their names, by position."""
    names = {position: f"{prefix}-{buffer.id}" for position, buffer in buffers.items()}
    for position, name in names.items():
        plan.save(name, buffers[position], buffers[position].size)
    return names


def _suits_the_device(answer: Array) -> bool:
    """The runner compares plain numbers, and counts any that is not finite as wrong."""
    return answer.dtype.kind in "biuf" and bool(np.isfinite(answer).all())

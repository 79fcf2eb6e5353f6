"""Checking a candidate's outputs: on the device where that can be done, and otherwise on the host."""

import reprlib
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ckflow.opencl.accesses import is_only_written, plain_stores
from ckflow.opencl.plan import Buffer, Plan
from ckflow.tuning.kernel.arguments import Answer, Argument, Array
from ckflow.tuning.kernel.spare_elements import has_only_spare_elements_unwritten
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
        self._is_right_already = {
            answer.position
            for answer in answers
            if answer.is_known and self._agrees(self._arrays[answer.position].ravel(order="K"), answer.values)
        }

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

    def poison(self, plan: Plan, buffer: Buffer, answer: Answer) -> None:
        """Fill an output so that every element differs from its answer."""
        if (self._verify or self._is_on_host(answer)) and self._arrays[answer.position].dtype.kind in "biu":
            plan.load(buffer, plan.data(self._wrong_values(answer), "poison", transient=True))
        else:
            plan.poison(buffer)

    def passes_idle_kernel(self, poisoned: Sequence[Answer]) -> bool:
        """Whether the arrays pass the check as they are before the launch."""
        key = tuple(answer.position for answer in poisoned)
        if not self._verify:
            return bool(self._answers) and not key and len(self._is_right_already) == len(self._answers)
        if key not in self._passes_idle:
            start = {position: self._arrays[position].ravel(order="K") for position in self._fetched()}
            start |= {answer.position: self._wrong_values(answer) for answer in poisoned}
            self._passes_idle[key] = self._would_pass(start)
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

    def _wrong_values(self, answer: Answer) -> Array:
        """Other integers than the answer's. Anything else has all its bits set, as by `Plan.poison`."""
        given = self._arrays[answer.position]
        if given.dtype.kind in "biu":
            return np.asarray(np.invert(answer.values.astype(given.dtype)))
        return np.full(given.nbytes, 0xFF, np.uint8).view(given.dtype)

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
        names = {position: f"output-{buffers[position].id}" for position in self._fetched()}
        for position, name in names.items():
            plan.save(name, buffers[position], buffers[position].size)
        return names

    def check_on_host(self, contents: Mapping[int, bytes], poisoned: Sequence[Answer]) -> None:
        """Raise WrongResult unless the arrays that came back are right."""
        flat = {
            position: np.frombuffer(content, self._arrays[position].dtype) for position, content in contents.items()
        }
        if self._verify:
            try:
                _require_acceptance(self._verify(self._as_arguments(flat)))
            except InputError:
                raise
            except Exception:  # as from an assert, which is a refusal too
                poison = {answer.position: self._wrong_values(answer) for answer in poisoned}
                starts = {position: self._arrays[position].ravel(order="K") for position in poison}
                if not has_only_spare_elements_unwritten(flat, poison, starts, self._would_pass):
                    raise
            return
        for answer in self._on_host:
            if not self._agrees(flat[answer.position], answer.values):
                raise WrongResult(f"arguments[{answer.position}] differs from its answer")

    def _is_on_host(self, answer: Answer) -> bool:
        return any(answer is other for other in self._on_host)

    def _agrees(self, values: Array, expected: Array) -> bool:
        if values.dtype.names:
            fields = [name for name in values.dtype.names if not name.startswith("padding")]
            return all(self._agrees(values[name], expected[name]) for name in fields)
        if values.dtype.kind in "biu" and self._atol < 1:
            return bool(np.array_equal(values, expected))
        relative = 0 if values.dtype.kind in "biu" else RELATIVE_TOLERANCE
        with np.errstate(all="ignore"):
            return bool(np.allclose(values, expected, relative, self._atol, equal_nan=True))


def _suits_the_device(answer: Array) -> bool:
    """The runner compares plain numbers, and counts any that is not finite as wrong."""
    return answer.dtype.kind in "biuf" and bool(np.isfinite(answer).all())

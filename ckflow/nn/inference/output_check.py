"""Checking each timed run's outputs against the reference."""

import functools
import math
from collections.abc import Callable

from ckflow.hooks import Trial, WrongResult
from ckflow.nn.formats.model import FORMATS, Arrays, Model, NoReferenceError, check_arrays, recorded
from ckflow.nn.runtimes.base import Session

from .output_error import Difference, differences, is_informative

#: An output is random if two references differ by this share of its tolerance. With less, chance fails no run.
_RANDOM_SHARE = 0.1


class OutputCheck:
    """The reference for one model and its inputs. Whatever it cannot check, it says through `warn`."""

    def __init__(
        self, trial: Trial, model: Model, inputs: Arrays, expected: Arrays | None, warn: Callable[[str], None]
    ) -> None:
        """`expected` are the right outputs, if the caller has them. Otherwise they come from the model's format."""
        self._trial, self._model, self._inputs, self._warn = trial, model, inputs, warn
        self._is_from_format = expected is None
        self._expected = None
        # Opening the model's external data makes it count among the files that the point has read.
        for name in model.external_files:
            (model.path.parent / name).open("rb").close()
        if not trial.choices.get("check", True):
            warn("outputs not checked: check is off, so these may be the times of a wrong answer.")
            return
        try:
            self._expected = self._reference(again=False) if expected is None else expected
        except NoReferenceError as reason:
            warn(f"outputs not checked: {reason}.")
            return
        if not is_informative(self._expected):
            advice = "Give real ones: -s inputs=FILE.npz"
            if trial.choices.get("inputs"):
                advice = "Put others in their file."
            warn(f"weak check: these inputs give outputs that are all alike. {advice}")

    def check(self, session: Session, outputs: Arrays) -> None:
        """Record the worst output's error. Raises `WrongResult` if it is over the tolerance."""
        if self._expected is None:
            return
        found = differences(self._model, session.precision, outputs, self._expected, session.least_tolerances)
        if any(difference.share > 1 for difference in found):
            found = self._without_random(found)
        if not found:
            self._expected = None
            for key in ("output_error", "output_tolerance"):
                self._trial.details.pop(key, None)
            return
        worst = max(found, key=lambda difference: difference.share)
        details = self._trial.details
        if worst.error >= details.get("output_error", 0):
            details |= {"output_error": worst.error, "output_tolerance": worst.tolerance}
        if math.isinf(worst.error):
            raise WrongResult(f"the output {worst.output} differs from the host's in its size, or in which are finite")
        if worst.error > worst.tolerance:
            advice = ". To time it unchecked: -s check=off" if self._is_from_format else ""
            raise WrongResult(
                f"the output {worst.output} is off the host's reference by {worst.error:.3g}, "
                f"and at most {worst.tolerance:g} is allowed{advice}"
            )

    def _without_random(self, found: list[Difference]) -> list[Difference]:
        """The outputs for which the reference agrees with itself. The point names the others."""
        kept, random = [], []
        for difference, own_error in zip(found, self._own_errors, strict=True):
            if own_error > _RANDOM_SHARE * difference.tolerance:
                random.append(difference.output)
            else:
                kept.append(difference)
        if random:
            self._warn(
                f"outputs not checked: two runs of the reference differ in {', '.join(random)}, "
                "so the model draws random numbers. Its work may vary with them."
            )
        return kept

    @functools.cached_property
    def _own_errors(self) -> list[float]:
        """For each output, how far two references are apart. Only a run that disagrees needs it."""
        unknown = [0.0] * len(self._model.outputs)
        if not self._is_from_format:
            return unknown
        try:
            # Both are new: one from the cache may differ for another reason, and that must excuse nothing.
            first, second = self._reference(again=True), self._reference(again=True)
        except NoReferenceError:
            return unknown
        return [own.error for own in differences(self._model, self._model.precision, second, first)]

    def _reference(self, *, again: bool) -> Arrays:
        model = self._model
        reader = recorded(FORMATS, model.format, self._trial)
        compute = reader.reference_again if again else reader.reference
        expected = compute(self._trial, model, self._inputs)
        check_arrays(expected, model.outputs, f"the reference of the format {model.format}")
        return expected

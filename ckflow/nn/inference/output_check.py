"""Checking each timed run's outputs against the host's reference."""

import math
from collections.abc import Callable

from ckflow.hooks import Trial, WrongResult
from ckflow.nn.formats.model import FORMATS, Arrays, Model, NoReferenceError, check_arrays, recorded
from ckflow.nn.runtimes.base import LaterOutputs, Session

from .output_error import Difference, differences, is_informative
from .random_outputs import allowing_for_chance, own_error

#: Two runs of the host's reference show that an output is random. Before a run fails, more show how far it varies.
_FEWEST_REFERENCES, _MOST_REFERENCES = 2, 8


class OutputCheck:
    """The reference outputs for one model and its inputs. Whatever it cannot check, it says through `warn`."""

    def __init__(
        self, trial: Trial, model: Model, inputs: Arrays, expected: Arrays | None, warn: Callable[[str], None]
    ) -> None:
        """`expected` are the right outputs, if the caller has them. Otherwise they come from the model's format."""
        self._trial, self._model, self._inputs, self._warn = trial, model, inputs, warn
        self._is_from_format = expected is None
        self._expected = None
        #: They are all computed anew: one from the cache may differ for another reason, and that must excuse nothing.
        self._repeats: list[Arrays] = []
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
        if self._is_from_format and _has_failed(found):
            found = self._allowing_for_chance(found, outputs)
        if not found:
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

    def check_last(self, session: Session, later: LaterOutputs) -> None:
        """Check the outputs at the end of a duration too, since a hot board can go wrong."""
        details = self._trial.details
        before = dict(details)
        try:
            self.check(session, later.last)
        except WrongResult as error:
            # Threads and GPUs change the last bits, so only a change past the tolerance shows state.
            if self._passes(session, later.early):
                raise WrongResult(f"the first outputs were right, but after the duration {error.message}") from None
            details.update(before)
            self._warn(
                "last outputs not checked: the outputs changed from one inference to the next from the start, "
                "as those of a model with state do."
            )

    def _passes(self, session: Session, outputs: Arrays) -> bool:
        try:
            self.check(session, outputs)
        except WrongResult:
            return False
        return True

    def _allowing_for_chance(self, found: list[Difference], outputs: Arrays) -> list[Difference]:
        """The differences, with a wider tolerance for each output that is random. The point names those."""
        try:
            allowed = self._against_repeats(found, outputs, _FEWEST_REFERENCES)
            if _has_failed(allowed) and self._is_random():
                allowed = self._against_repeats(found, outputs, _MOST_REFERENCES)
        except NoReferenceError:
            return found
        random = [new.output for new, old in zip(allowed, found, strict=True) if new is not old]
        if random and not _has_failed(allowed):
            self._warn(
                f"weak check: runs of the host's reference differ in {', '.join(random)}, so the model draws random "
                "numbers. Only a gross error would show there, and its work may vary."
            )
        return allowed

    def _against_repeats(self, found: list[Difference], outputs: Arrays, count: int) -> list[Difference]:
        while len(self._repeats) < count:
            self._repeats.append(self._reference(again=True))
        by_output = zip(*self._repeats, strict=True)
        return list(map(allowing_for_chance, found, self._model.outputs, outputs, by_output))

    def _is_random(self) -> bool:
        by_output = zip(*self._repeats, strict=True)
        return any(map(own_error, self._model.outputs, by_output))

    def _reference(self, *, again: bool) -> Arrays:
        model = self._model
        reader = recorded(FORMATS, model.format, self._trial)
        compute = reader.reference_again if again else reader.reference
        expected = compute(self._trial, model, self._inputs)
        check_arrays(expected, model.outputs, f"the reference of the format {model.format}")
        return expected


def _has_failed(found: list[Difference]) -> bool:
    return any(difference.share > 1 for difference in found)

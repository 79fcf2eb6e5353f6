"""How like a reference model's outputs a model's are, over many samples."""

import re
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Estimate, Share, Unsupported, WrongResult
from ckflow.nn.formats.model import Arrays, Model

from .classifier import CLASS_COUNTS
from .image_input import image_input

_Values = NDArray[np.float64]
_NAME_OF_SCORES = re.compile("logit|class|score|prob|pred", re.IGNORECASE)


class Likeness:
    """Takes the outputs of both models a sample at a time, and keeps a few numbers for each."""

    def __init__(self, model: Model, reference: Model) -> None:
        self._model, self._reference = model, reference
        self._outputs: list[_Output] = []
        self.warnings: list[str] = []
        ours, theirs = image_input(model), image_input(reference)
        #: How to move the channels of a reference's output to where the model has them, if their images differ in that.
        self._move: tuple[int, int] | None = None
        if ours and theirs and (ours.shape[3] == 3) != (theirs.shape[3] == 3):
            self._move = (1, 3) if ours.shape[3] == 3 else (3, 1)

    def add(self, outputs: Arrays, expected: Arrays, read: NDArray[np.bool_] | None = None) -> None:
        """Count one sample. `read` says which of a text's positions are no padding."""
        self._outputs = self._outputs or self._pair(outputs, expected)
        for output, ours in zip(self._outputs, outputs, strict=True):
            aligned = self._aligned(ours, expected[output.place])
            if aligned is None:
                raise Unsupported(f"the shape of {output.name} changes with the sample, unlike the reference's")
            if read is not None and read.ndim > 0 and read.shape[-1] in ours.shape and read.any() and not read.all():
                aligned = self._without_padding(output, aligned, ours.shape, read)
            output.add(*aligned)

    def _without_padding(
        self, output: "_Output", both: tuple[_Values, _Values], shape: tuple[int, ...], read: NDArray[np.bool_]
    ) -> tuple[_Values, _Values]:
        """Nobody reads the values at padded positions, and they often differ most."""
        if len(shape) > 2 and shape[0] == 1 and read.size == read.shape[-1]:
            # One text, whose positions may lie along any axes, as in an attention map.
            kept = np.ix_(*(np.flatnonzero(read) if size == read.size else np.arange(size) for size in shape))
        elif len(shape) > read.ndim and shape[: read.ndim] == read.shape:
            kept = np.nonzero(read)
        else:
            # It may as well be a pooled embedding whose size is that of the text by chance.
            warning = f"padding counts: if {output.name} has a value for each position, padded ones count too."
            if warning not in self.warnings:
                self.warnings.append(warning)
            return both
        output.lacks_padding = True
        return both[0].reshape(shape)[kept].ravel(), both[1].reshape(shape)[kept].ravel()

    def metrics(self, names: Sequence[str]) -> dict[str, float]:
        """The scores of the worst output. `names` has one for each sample."""
        metrics: dict[str, float] = {}
        if vectors := [output for output in self._outputs if output.has_cosine]:
            metrics["cosine"] = min(Estimate.mean(output.cosines, names) for output in vectors)
        if values := [output for output in self._outputs if not output.holds_labels]:
            metrics["relative_error"] = max(output.error(names) for output in values)
        if labels := [output for output in self._outputs if output.holds_labels]:
            metrics["same_labels"] = min(Estimate.mean(output.same_labels, names) for output in labels)
        if classes := [output for output in self._outputs if output.has_classes]:
            metrics["same_top1"] = min(Share(output.same_tops, names) for output in classes)
        return metrics | {"samples": len(names)}

    def by_output(self, names: Sequence[str]) -> list[dict[str, Any]]:
        """A row for each output."""
        rows = []
        for output in self._outputs:
            row: dict[str, Any] = {"output": output.name, "reference": self._reference.outputs[output.place].name}
            if output.holds_labels:
                row["same_labels"] = float(np.mean(output.same_labels))
            else:
                row["relative_error"] = float(output.error(names))
            if output.has_cosine:
                row["cosine"], row["least_cosine"] = float(np.mean(output.cosines)), min(output.cosines)
                row["least_at"] = names[int(np.argmin(output.cosines))]
            if output.lacks_padding:
                row["padding"] = "left out"
            rows.append(row)
        return rows

    def _pair(self, outputs: Arrays, expected: Arrays) -> list["_Output"]:
        """Match outputs by name, or else by shape. Converters change both their names and their order."""
        names = [tensor.name for tensor in self._reference.outputs]
        own_names = [tensor.name for tensor in self._model.outputs]
        free = [place for place, name in enumerate(names) if name not in own_names]
        paired: list[_Output] = []
        for name, ours in zip(own_names, outputs, strict=True):
            offered = [names.index(name)] if name in names else free
            fitting = [place for place in offered if self._aligned(ours, expected[place])]
            if not fitting:
                theirs = ", ".join(f"{names[place]} {list(expected[place].shape)}" for place in range(len(names)))
                raise Unsupported(f"no output of the reference matches {name} {list(ours.shape)}. It has {theirs}")
            place = fitting[0]
            if len(fitting) > 1:
                self.warnings.append(f"paired by order: {name} is compared with the reference's {names[place]}.")
            if _are_probabilities(ours) != _are_probabilities(expected[place]):
                self.warnings.append(
                    f"unlike outputs: {name} sums to 1 in only one of the models. If only that one ends in softmax, "
                    "then cosine and relative_error mean little."
                )
            free = [other for other in free if other != place]
            # Pixels that only one model rounds to integers are no labels.
            holds_labels = self._model.outputs[len(paired)].holds_labels and self._reference.outputs[place].holds_labels
            has_classes = not holds_labels and _are_class_scores(name, ours)
            paired.append(_Output(name, place, has_classes=has_classes, holds_labels=holds_labels))
        if lacking := [names[place] for place in range(len(names)) if all(one.place != place for one in paired)]:
            self.warnings.append(f"outputs not compared: only the reference model has {', '.join(lacking)}.")
        return paired

    def _aligned(self, ours: _Values, theirs: _Values) -> tuple[_Values, _Values] | None:
        """Both as vectors whose values correspond. None if their shapes differ."""
        if self._move and ours.ndim == theirs.ndim == 4 and np.moveaxis(theirs, *self._move).shape == ours.shape:
            theirs = np.moveaxis(theirs, *self._move)
        if ours.squeeze().shape == theirs.squeeze().shape:
            return ours.ravel(), theirs.ravel()
        if {ours.squeeze().shape, theirs.squeeze().shape} == {(count,) for count in CLASS_COUNTS}:
            return ours.ravel()[-1000:], theirs.ravel()[-1000:]  # without the background class
        return None


class _Output:
    """One output's figures for each sample."""

    def __init__(self, name: str, place: int, *, has_classes: bool, holds_labels: bool) -> None:
        #: `place` is the number of the reference's output.
        self.name, self.place, self.has_classes = name, place, has_classes
        self.holds_labels, self.lacks_padding = holds_labels, False
        #: The cosine of two single values is only their sign.
        self.has_cosine = False
        self.cosines, self.same_labels = array("d"), array("d")
        self.same_tops: list[bool] = []
        self._squared_errors, self._squared_lengths = array("d"), array("d")

    def add(self, ours: _Values, theirs: _Values) -> None:
        if self.holds_labels:
            self.same_labels.append(float(np.mean(ours == theirs)) if ours.size else 1)
            return
        self.has_cosine |= ours.size > 1
        finite = np.isfinite(ours) & np.isfinite(theirs)
        # Both may mask a value with the same infinity.
        if not np.all(finite | (ours == theirs)):
            raise WrongResult(f"{self.name} is not finite for sample {len(self.cosines)}, here or in the reference")
        if self.has_classes:
            self.same_tops.append(bool(ours.argmax() == theirs.argmax()))
        ours, theirs = ours[finite], theirs[finite]
        lengths = float(np.linalg.norm(ours) * np.linalg.norm(theirs))
        if lengths:
            self.cosines.append(float(np.clip(ours @ theirs / lengths, -1, 1)))
        else:
            self.cosines.append(float(np.array_equal(ours, theirs)))
        self._squared_errors.append(float(np.sum((ours - theirs) ** 2)))
        self._squared_lengths.append(float(theirs @ theirs))

    def error(self, names: Sequence[str]) -> Estimate:
        without = [self._error_without(group) for group in Estimate.groups(len(names))]
        return Estimate(self._error_without(range(0)), without, names)

    def _error_without(self, group: range) -> float:
        error, length = np.delete([self._squared_errors, self._squared_lengths], list(group), axis=1).sum(axis=1)
        if not length:
            return float(error > 0)
        return float(np.sqrt(error / length))


def _are_class_scores(name: str, values: _Values) -> bool:
    """An embedding is a vector too, but the place of its highest value means nothing."""
    is_vector = values.squeeze().ndim == 1
    return is_vector and (
        values.size in CLASS_COUNTS or _are_probabilities(values) or bool(_NAME_OF_SCORES.search(name))
    )


def _are_probabilities(values: _Values) -> bool:
    # Quantising rounds small ones to 0.
    return bool(values.squeeze().ndim == 1 and values.min() >= 0 and 0.5 < values.sum() < 1.1)

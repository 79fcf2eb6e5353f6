"""Where a detector's outputs hold its boxes, and reading them from there."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import InputError, Unsupported, WrongResult
from ckflow.nn.formats.model import Arrays, Model

#: Raw YOLO outputs are filtered as is usual for scoring, which keeps far weaker boxes than an application would.
LEAST_SCORE, MOST_OVERLAP, MOST_CANDIDATES, MOST_BOXES = 0.001, 0.7, 30_000, 100
_ROLES = ("boxes", "classes", "scores", "count")
_VALUES = {
    "style": ("ssd", "yolov5", "yolov8", "rows"),
    "order": ("yxyx", "xyxy", "xywh", "cxcywh"),
    "units": ("fraction", "pixels"),
    "labels": ("id", "id-1", "index"),
}
_LISTED_VALUES = ", ".join(f"{key}:{'|'.join(values)}" for key, values in _VALUES.items())
_HOW_TO_DESCRIBE = (
    "Describe it, as in -s layout=boxes:0+classes:1+scores:2+order:xyxy+units:pixels+labels:id "
    f"or -s layout=style:yolov8. It takes {_LISTED_VALUES}, "
    f"and an output's name or number for {', '.join(_ROLES)}"
)
_Values = NDArray[np.float64]


@dataclass(frozen=True)
class Layout:
    """What the choice `layout` describes. docs/quality.md explains each field."""

    style: str = "ssd"
    order: str = "yxyx"
    units: str = "fraction"
    labels: str = "id-1"
    #: Outputs, by name or number. In the other styles, `boxes` holds everything.
    boxes: str = "0"
    classes: str = ""
    scores: str = ""
    count: str = ""

    def __str__(self) -> str:
        return "+".join(f"{key}:{value}" for key, value in dataclasses.asdict(self).items() if value)


def parse_layout(text: str) -> dict[str, str]:
    """The fields that the choice `layout` gives."""
    given: dict[str, str] = {}
    for part in [] if text == "auto" else text.split("+"):
        key, _, value = part.partition(":")
        is_known = value in _VALUES.get(key, ()) or (key in _ROLES and value)
        if not is_known or key in given:
            raise InputError(f"cannot read '{part}' in layout.", f"{_HOW_TO_DESCRIBE}.")
        given[key] = value
    return given


class BoxReader:
    """Reads one model's detections. `first` are its outputs for one image, and `given` is from `parse_layout`."""

    def __init__(self, model: Model, first: Arrays, given: dict[str, str], categories: Sequence[int]) -> None:
        self._model, self._first, self._categories = model, first, np.array(categories)
        self.layout = dataclasses.replace(self._usual_layout(given), **given)
        if self.layout.style.startswith("yolo") and "units" not in given:
            # Raw candidates cover the whole image, whatever it shows.
            centres = self._candidates(self._output(first, self.layout.boxes))[:, :2]
            self.layout = dataclasses.replace(self.layout, units="pixels" if centres.max() > 2 else "fraction")

    def read(self, outputs: Arrays, width: int, height: int) -> _Values:
        """A row for each box: left, top, right and bottom in the input's pixels, its score and its category's id."""
        layout = self.layout
        if layout.style == "ssd":
            boxes, scores, classes = self._read_ssd(outputs)
        elif layout.style == "rows":
            boxes, scores, classes = self._read_rows(self._output(outputs, layout.boxes))
        else:
            boxes, scores, classes = self._read_yolo(self._output(outputs, layout.boxes))
        if not all(np.isfinite(values).all() for values in (boxes, scores, classes)):
            raise WrongResult("some boxes, scores or classes are not finite")
        if np.any(classes != classes.round()) or np.any(classes < 0):
            raise self._unknown("its classes are not whole numbers from 0")
        if np.any((scores < 0) | (scores > 1.01)):
            raise self._unknown("its scores do not lie from 0 to 1")
        corners = _corners(boxes, layout.order)
        if layout.units == "fraction":
            if corners.size and np.median(corners[:, 2:]) > 4:
                raise self._unknown("its boxes are not fractions of the image")
            corners = corners * [width, height, width, height]
        rows = np.column_stack([corners, scores, self._category_ids(classes.astype(int))])
        return _without_overlaps(rows) if layout.style.startswith("yolo") else rows

    def _usual_layout(self, given: dict[str, str]) -> Layout:
        style = given.get("style", "")
        shapes = [output.shape[1:] for output in self._first]
        if not style and len(shapes) == 1 and len(shapes[0]) == 2:
            widths = {len(self._categories) + 4: "yolov8", len(self._categories) + 5: "yolov5"}
            style = widths.get(shapes[0][0]) or widths.get(shapes[0][1], "")
        if style.startswith("yolo"):
            return Layout(style, "cxcywh", "pixels", "index")
        if style == "rows":
            return Layout(style, "xyxy", "pixels", "index")
        # TensorFlow's Object Detection API.
        named = ("detection_boxes", "detection_classes", "detection_scores", "num_detections")
        names = {tensor.name.removesuffix(":0"): tensor.name for tensor in self._model.outputs}
        if set(named) <= set(names):
            return Layout("ssd", "yxyx", "fraction", "id", *(names[name] for name in named))
        # TFLite's detection operator, whose outputs TensorFlow 1 and 2 list in different orders.
        ranks = [len(shape) for shape in shapes]
        if self._model.format == "tflite" and ranks == [2, 1, 1, 0]:
            return Layout(boxes="0", classes="1", scores="2", count="3")
        if self._model.format == "tflite" and ranks == [1, 2, 0, 1]:
            return Layout(boxes="1", classes="3", scores="0", count="2")
        # A wrong guess at any of these would give a low score, and no error.
        missing = [key for key in ("boxes", "classes", "scores", "order", "units", "labels") if key not in given]
        if missing:
            raise self._unknown(f"layout lacks {', '.join(missing)}" if given else "it is none that ckflow knows")
        return Layout()

    def _output(self, outputs: Arrays, name: str) -> _Values:
        names = [tensor.name for tensor in self._model.outputs]
        if name in names:
            return outputs[names.index(name)]
        if name.isdecimal() and int(name) < len(outputs):
            return outputs[int(name)]
        raise self._unknown(f"it has no output {name}")

    def _read_ssd(self, outputs: Arrays) -> tuple[_Values, _Values, _Values]:
        layout = self.layout
        boxes = self._output(outputs, layout.boxes)
        scores = self._output(outputs, layout.scores).ravel()
        classes = self._output(outputs, layout.classes).ravel()
        if boxes.shape[-1:] != (4,) or not boxes.size / 4 == len(scores) == len(classes):
            raise self._unknown("it does not give four numbers, a score and a class for each box")
        count = len(scores)
        if layout.count:
            counted = self._output(outputs, layout.count)
            if counted.size != 1 or counted.item() not in range(count + 1):
                raise self._unknown("its count is not a number of boxes")
            count = int(counted.item())
        return boxes.reshape(-1, 4)[:count], scores[:count], classes[:count]

    def _read_rows(self, output: _Values) -> tuple[_Values, _Values, _Values]:
        if output.shape[-1:] != (6,):
            raise self._unknown("its rows do not have 6 numbers")
        rows = output.reshape(-1, 6)
        rows = rows[rows[:, 4] != 0]  # padding
        return rows[:, :4], rows[:, 4], rows[:, 5]

    def _candidates(self, output: _Values) -> _Values:
        """A raw YOLO output with a row for each candidate."""
        width = len(self._categories) + (5 if self.layout.style == "yolov5" else 4)
        if output.ndim != 3 or width not in output.shape[1:]:
            raise self._unknown(f"{self.layout.style} has {width} numbers for each box, with this set's categories")
        if not np.isfinite(output).all():
            raise WrongResult("some boxes or scores are not finite")
        rows: _Values = output[0] if output.shape[2] == width else output[0].T
        return rows

    def _read_yolo(self, output: _Values) -> tuple[_Values, _Values, _Values]:
        rows = self._candidates(output)
        scores = rows[:, 4:]
        if scores.min() < -0.01:
            raise self._unknown("its scores do not lie from 0 to 1")
        if self.layout.style == "yolov5":
            scores = rows[:, 5:] * rows[:, 4:5]
        places, classes = np.nonzero(scores > LEAST_SCORE)
        return rows[places, :4], scores[places, classes], classes.astype(np.float64)

    def _category_ids(self, classes: NDArray[np.int_]) -> NDArray[np.int_]:
        if self.layout.labels == "id":
            return classes
        if self.layout.labels == "id-1":
            return classes + 1
        if np.any(classes >= len(self._categories)):
            raise self._unknown(f"it gives class {classes.max()}, and the set has {len(self._categories)} categories")
        ids: NDArray[np.int_] = self._categories[classes]
        return ids

    def _unknown(self, reason: str) -> Unsupported:
        outputs = []
        for number, (tensor, values) in enumerate(zip(self._model.outputs, self._first, strict=True)):
            outputs.append(f"{number} {tensor.name} {list(values.shape)}")
        return Unsupported(
            f"task=detect cannot read the layout of {self._model.path.name}: {reason}. "
            f"Its outputs are: {', '.join(outputs)}. {_HOW_TO_DESCRIBE}"
        )


def _corners(boxes: _Values, order: str) -> _Values:
    """Boxes as left, top, right and bottom."""
    first, second = boxes[:, :2], boxes[:, 2:]
    if order == "yxyx":
        return boxes[:, [1, 0, 3, 2]]
    if order == "xywh":
        return np.hstack([first, first + second])
    if order == "cxcywh":
        return np.hstack([first - second / 2, first + second / 2])
    return boxes


def _without_overlaps(rows: _Values) -> _Values:
    """Non-maximum suppression: the best boxes, less those that mostly cover a better one of their category."""
    rows = rows[np.argsort(-rows[:, 4], kind="stable")[:MOST_CANDIDATES]]
    kept: list[_Values] = []
    while len(rows) and len(kept) < MOST_BOXES:
        best, rows = rows[0].copy(), rows[1:]
        kept.append(best)
        sides = np.minimum(rows[:, 2:4], best[2:4]) - np.maximum(rows[:, :2], best[:2])
        shared = sides.clip(0).prod(axis=1)
        union = (rows[:, 2:4] - rows[:, :2]).prod(axis=1) + (best[2:4] - best[:2]).prod() - shared
        rows = rows[(rows[:, 5] != best[5]) | (shared <= MOST_OVERLAP * union)]
    return np.array(kept).reshape(-1, 6)

"""The task `classify`: how an ImageNet classifier takes images, and where its scores are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Trial, Unsupported
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.graph.layers import Floats, Pixels

from .base import Infer, Scores, Task
from .images import images_to_score, read_images, to_floats
from .inputs import to_real, to_stored
from .scoring import score

#: Any trained classifier has a better top-5 accuracy than this, over this many images.
LOW_TOP5, ENOUGH_IMAGES = 0.3, 20
_CLASS_COUNTS = (1000, 1001)
#: ImageNet's mean and standard deviation of red, green and blue, and Caffe's mean of blue, green and red.
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_CAFFE_MEAN = np.array([103.939, 116.779, 123.68], np.float32)


def normalise(pixels: Pixels, preprocess: str) -> Floats:
    """RGB pixels, with the channels last, scaled as the choice `preprocess` says."""
    if preprocess == "mobilenets":
        return to_floats(pixels)
    values = pixels.astype(np.float32)
    if preprocess == "torchvision":
        return np.asarray((values / 255 - _MEAN) / _DEVIATION, np.float32)
    if preprocess == "caffe":
        return np.asarray(values[..., ::-1] - _CAFFE_MEAN, np.float32)
    if preprocess == "unit":
        return np.asarray(values / 255, np.float32)
    return values


def image_input(model: Model) -> Tensor | None:
    """A model's only input, if that is a batch of colour images in NHWC or NCHW order."""
    if len(model.inputs) != 1:
        return None
    (tensor,) = model.inputs
    if len(tensor.shape) == 4 and 3 in (tensor.shape[1], tensor.shape[3]):
        return tensor
    return None


@dataclass(frozen=True)
class Classifier:
    """A model that takes a batch of images and scores ImageNet's classes."""

    model: Model
    preprocess: str
    batch: int
    height: int
    width: int
    channels_first: bool

    def encode(self, pixels: Pixels) -> NDArray[Any]:
        """The model's input for up to one batch of images. A short batch is filled with repeats."""
        (tensor,) = self.model.inputs
        pixels = np.resize(pixels, (self.batch, *pixels.shape[1:]))
        if tensor.dtype.kind == "f" or tensor.scale:
            values = to_stored(normalise(pixels, self.preprocess), tensor)
        elif tensor.dtype == np.int8:
            values = (pixels.astype(np.int16) - 128).astype(np.int8)
        else:
            # Integers with no scale are pixels, which the model normalises itself.
            values = pixels.astype(tensor.dtype)
        if self.channels_first:
            values = values.transpose(0, 3, 1, 2)
        return np.ascontiguousarray(values)

    def first_batch(self, labelled: Sequence[tuple[str, int]]) -> NDArray[Any]:
        """The model's input for the first of the labelled images."""
        paths = [path for path, _ in labelled[: self.batch]]
        return self.encode(read_images(paths, self.height, self.width))

    def scores(self, outputs: Sequence[NDArray[Any]]) -> Floats:
        """A row of class scores for each image of a batch, from the first output that has them."""
        for tensor, stored in zip(self.model.outputs, outputs, strict=True):
            if stored.size / self.batch in _CLASS_COUNTS:
                return to_real(stored, tensor).astype(np.float32).reshape(self.batch, -1)
        raise _no_scores(self.model)

    def accuracy(self, trial: Trial, labelled: Sequence[tuple[str, int]], infer: Infer) -> dict[str, float]:
        """The metrics top1, top5 and images. A score too low for any trained classifier gets a warning."""

        def classify(pixels: Pixels, _transient: bool) -> Floats:
            starts = range(0, len(pixels), self.batch)
            batches = [[self.encode(pixels[start : start + self.batch])] for start in starts]
            return np.concatenate([self.scores(outputs) for outputs in infer(batches)])

        scores = score(labelled, self.height, self.batch, classify, self.width)
        if scores["top5"] < LOW_TOP5 and scores["images"] >= ENOUGH_IMAGES:
            trial.warnings.append("low score: the model may expect another `preprocess`, or another order of classes.")
        return scores


class Classify(Task):
    """Top-1 and top-5 accuracy on labelled images of ImageNet's classes."""

    deps = {"images": {"tags": ["images", "imagenet"], "on_host": True, "decides_scores": True}}
    choices = {
        "preprocess": {
            "default": "mobilenets",
            "values": ["mobilenets", "torchvision", "caffe", "unit", "raw"],
            "only": True,
            "tune": False,
            "help": "how classify scales pixels",
        },
        "batch_count": {
            "default": "all",
            "values": ["all"],
            "pattern": r"all|[1-9]\d{0,8}",
            "tune": False,
            "help": "the batches that classify scores, as a number or all",
        },
        "skip_images": {
            "default": 0,
            "min": 0,
            "tune": False,
            "help": "left out from the start of the set, in which the classes take turns",
        },
    }
    metrics = {
        "top1": {
            "better": "higher",
            "exact": True,
            "out_of": "images",
            "help": "the share of images whose class scored highest",
        },
        "top5": {
            "better": "higher",
            "exact": True,
            "out_of": "images",
            "help": "the share whose class was among the five highest",
        },
        "images": {"exact": True, "help": "the number scored"},
    }

    def score(self, trial: Trial, model: Model, infer: Infer) -> Scores:
        """The accuracy, and the first batch of photographs."""
        classifier = classifier_of(model, trial.choices["preprocess"])
        labelled = images_to_score(trial, classifier.batch)
        metrics = classifier.accuracy(trial, labelled, infer)
        return Scores(metrics, [classifier.first_batch(labelled)], "photographs")


TASK = Classify()


def classifier_of(model: Model, preprocess: str) -> Classifier:
    """The model as a classifier. Raises `Unsupported` if it is not one."""
    tensor = image_input(model)
    if tensor is None:
        raise Unsupported(f"task=classify needs one input of colour images, which {model.path.name} does not have")
    if not any(_may_hold_scores(output) for output in model.outputs):
        raise _no_scores(model)
    channels_first = tensor.shape[3] != 3
    height, width = tensor.shape[2:] if channels_first else tensor.shape[1:3]
    return Classifier(model, preprocess, tensor.shape[0], height, width, channels_first)


def _may_hold_scores(output: Tensor) -> bool:
    return not output.shape or any(size in (-1, *_CLASS_COUNTS) for size in output.shape)


def _no_scores(model: Model) -> Unsupported:
    return Unsupported(f"task=classify needs an output of 1,000 or 1,001 scores, which {model.path.name} does not have")

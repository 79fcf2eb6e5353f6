"""The task `classify`: where an ImageNet classifier's scores are, and its accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Trial, Unsupported
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.graph.layers import Floats, Pixels

from .base import Infer, Scores, Task
from .image_input import (
    CROPPED_IMAGE_CHOICES,
    ImageModel,
    crop_of,
    image_model_of,
)
from .images import DEFAULT_CROP, Crop, images_to_score, read_images
from .inputs import to_real
from .scoring import score

#: Any trained classifier has a better top-5 accuracy than this, over this many images.
LOW_TOP5, ENOUGH_IMAGES = 0.3, 20
CLASS_COUNTS = (1000, 1001)


@dataclass(frozen=True)
class Classifier(ImageModel):
    """A model that takes a batch of images and scores ImageNet's classes."""

    crop: Crop = DEFAULT_CROP

    def first_batch(self, labelled: Sequence[tuple[str, int]]) -> NDArray[Any]:
        """The model's input for the first of the labelled images."""
        paths = [path for path, _ in labelled[: self.batch]]
        return self.encode(read_images(paths, self.height, self.width, self.crop))

    def scores(self, outputs: Sequence[NDArray[Any]]) -> Floats:
        """A row of class scores for each image of a batch, from the first output that has them."""
        for tensor, stored in zip(self.model.outputs, outputs, strict=True):
            if stored.size / self.batch in CLASS_COUNTS:
                return to_real(stored, tensor).astype(np.float32).reshape(self.batch, -1)
        raise _no_scores(self.model)

    def accuracy(self, trial: Trial, labelled: Sequence[tuple[str, int]], infer: Infer) -> dict[str, float]:
        """The metrics top1, top5 and images. A score too low for any trained classifier gets a warning."""

        def classify(pixels: Pixels, _transient: bool) -> Floats:
            starts = range(0, len(pixels), self.batch)
            batches = [[self.encode(pixels[start : start + self.batch])] for start in starts]
            return np.concatenate([self.scores(outputs) for outputs in infer(batches)])

        scores = score(labelled, self.height, self.batch, classify, self.width, self.crop)
        if scores["top5"] < LOW_TOP5 and scores["images"] >= ENOUGH_IMAGES:
            trial.warnings.append("low score: the model may expect another `preprocess`, or another order of classes.")
        return scores


class Classify(Task):
    """Top-1 and top-5 accuracy on labelled images of ImageNet's classes."""

    deps = {"images": {"tags": ["images", "imagenet"], "on_host": True, "decides_scores": True}}
    choices = CROPPED_IMAGE_CHOICES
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
        classifier = classifier_of(model, trial.choices["preprocess"], crop_of(trial.choices))
        labelled = images_to_score(trial, classifier.batch)
        metrics = classifier.accuracy(trial, labelled, infer)
        paths = [path for path, _ in labelled]
        return Scores(metrics, [classifier.first_batch(labelled)], "photographs", paths, classifier.crop)


TASK = Classify()


def classifier_of(model: Model, preprocess: str, crop: Crop = DEFAULT_CROP) -> Classifier:
    """The model as a classifier. Raises `Unsupported` if it is not one."""
    taker = image_model_of(model, preprocess, "task=classify")
    if not any(_may_hold_scores(output) for output in model.outputs):
        raise _no_scores(model)
    return Classifier(**vars(taker), crop=crop)


def _may_hold_scores(output: Tensor) -> bool:
    return not output.shape or any(size in (-1, *CLASS_COUNTS) for size in output.shape)


def _no_scores(model: Model) -> Unsupported:
    return Unsupported(f"task=classify needs an output of 1,000 or 1,001 scores, which {model.path.name} does not have")

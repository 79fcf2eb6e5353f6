"""Any ImageNet classifier: how it takes images, and where its scores are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Unsupported
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.graph.layers import Floats, Pixels

from .images import read_images, to_floats
from .inputs import to_real, to_stored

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

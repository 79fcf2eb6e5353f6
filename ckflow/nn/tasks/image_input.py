"""How a model takes images: their size, their layout and the scale of their pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Config, InputError, Unsupported
from ckflow.nn.formats.model import Model, Section, Tensor
from ckflow.nn.graph.layers import Floats, Pixels

from .images import CENTRAL_SHARE, Crop, to_floats
from .inputs import to_stored

_Image = TypeVar("_Image")
#: The choices that tasks on images share.
PREPROCESS = {
    "default": "mobilenets",
    "values": ["mobilenets", "torchvision", "caffe", "unit", "raw"],
    "only": True,
    "tune": False,
    "help": "how pixels are scaled",
}
CROP = {
    "default": "central",
    "values": ["central", "short_side"],
    "only": True,
    "tune": False,
    "help": "short_side keeps the aspect ratio, as most published scores do",
}
CROP_SHARE = {
    "default": CENTRAL_SHARE,
    "min": 0.1,
    "max": 1,
    "tune": False,
    "help": "the part of a side that the crop keeps, which timm calls crop_pct",
}
BATCH_COUNT = {
    "default": "all",
    "values": ["all"],
    "pattern": r"all|[1-9]\d{0,8}",
    "tune": False,
    "help": "the batches that are scored, as a number or all",
}
SKIP_IMAGES = {"default": 0, "min": 0, "tune": False, "help": "left out from the start of the set"}
#: Those of `classify` and `agree`. One point may have both, so they must declare them alike.
CROPPED_IMAGE_CHOICES: Section = {
    "preprocess": PREPROCESS,
    "crop": CROP,
    "crop_share": CROP_SHARE,
    "batch_count": BATCH_COUNT,
    "skip_images": SKIP_IMAGES,
}
#: ImageNet's mean and standard deviation of red, green and blue, and Caffe's mean of blue, green and red.
_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)
_CAFFE_MEAN = np.array([103.939, 116.779, 123.68], np.float32)


def crop_of(choices: Config) -> Crop:
    """What the choices `crop` and `crop_share` ask for."""
    return Crop(str(choices.get("crop", "central")), float(choices.get("crop_share", CENTRAL_SHARE)))


def chosen_images(images: Sequence[_Image], choices: Config, batch: int) -> Sequence[_Image]:
    """Those that the choices `skip_images` and `batch_count` select."""
    skip, count = int(choices.get("skip_images", 0)), choices.get("batch_count", "all")
    if skip >= len(images):
        raise InputError(f"skip_images is {skip}, but there are only {len(images)} images.")
    return images[skip:] if count == "all" else images[skip : skip + int(count) * batch]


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
class ImageModel:
    """A model whose only input is a batch of colour images."""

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


def image_model_of(model: Model, preprocess: str, user: str) -> ImageModel:
    """Raises `Unsupported` if the model takes something else. `user` names what needs images, for that message."""
    tensor = image_input(model)
    if tensor is None:
        raise Unsupported(f"{user} needs one input of colour images, which {model.path.name} does not have")
    channels_first = tensor.shape[3] != 3
    height, width = tensor.shape[2:] if channels_first else tensor.shape[1:3]
    return ImageModel(model, preprocess, tensor.shape[0], height, width, channels_first)

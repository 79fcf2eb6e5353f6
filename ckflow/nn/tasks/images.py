"""Photographs as the network takes them."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ckflow.hooks import Env, InputError, Setting, Trial
from ckflow.nn.graph.layers import Floats, Pixels

#: A width and a height.
Size = tuple[int, int]
CENTRAL_SHARE = 0.875
#: The grey that YOLO models are trained with.
_PADDING = (114, 114, 114)
#: ImageNet names a training image after its class, and a validation image ILSVRC2012_val_NUMBER.
_TRAINING_NAME = re.compile(r"n\d{8}_")


class Crop(NamedTuple):
    """How an image is brought to a model's size."""

    #: A value of the choice `crop` or `resize`.
    kind: str = "central"
    #: The part of a side that a crop keeps.
    share: float = CENTRAL_SHARE


DEFAULT_CROP = Crop()


def images_to_score(setting: Setting, batch: int) -> list[tuple[str, int]]:
    """The images that `batch_count` and `skip_images` select. Training images are counted, and warned of."""
    env, count = setting.deps["images"], setting.choices["batch_count"]
    limit = None if count == "all" else count * batch
    labelled = labelled_images(env, setting.choices["skip_images"], limit)
    seen = setting.details["seen_images"] = count_seen(env, labelled)
    if seen and isinstance(setting, Trial):
        setting.warnings.append(
            f"seen images: {seen:,} of the {len(labelled):,} images scored are ImageNet training images, "
            "so the accuracy is too high. Publish scores on ImageNet's validation set only."
        )
    return labelled


def labelled_images(env: Env, skip: int, limit: int | None) -> list[tuple[str, int]]:
    """The path and class of each image to score."""
    listed = json.loads(Path(env.variables["IMAGENET_LIST"]).read_bytes())
    if skip >= len(listed):
        raise InputError(f"skip_images is {skip}, but {env.name} has only {len(listed)} images.")
    return [(f"{env.path}/{name}", label) for name, label in across_classes(listed)[skip:][:limit]]


def across_classes(images: Sequence[tuple[str, int]]) -> list[tuple[str, int]]:
    """The first image of each class by name, then the second of each, and so on, so that any start is a fair sample.

    The classes take turns in a fixed, shuffled order, because ImageNet numbers its 398 animals first.
    """
    taken: Counter[int] = Counter()
    places = {}
    for name, label in sorted(images):
        places[name, label] = taken[label], hashlib.sha256(str(label).encode()).digest()
        taken[label] += 1
    return sorted(places, key=places.__getitem__)


def count_seen(env: Env, images: Sequence[tuple[str, int]]) -> int:
    """How many of the images come from a training set, going by their names and folders."""
    seen = 0
    for path, _ in images:
        inside = Path(path.removeprefix(env.path))
        if _TRAINING_NAME.match(inside.name) or "train" in (Path(env.path).name, *inside.parts):
            seen += 1
    return seen


def read_images(paths: Sequence[Path | str], resolution: int, width: int = 0, crop: Crop = DEFAULT_CROP) -> Pixels:
    """Image files as one array, each cropped and resized. They are square unless `width` is given."""
    return np.array([_fitted(_read_image(path), (width or resolution, resolution), crop) for path in paths])


def _fitted(image: Image.Image, size: Size, crop: Crop) -> Image.Image:
    if crop.kind == "stretch":
        return _stretched(image, size)
    if crop.kind == "letterbox":
        return _letterboxed(image, size)
    if crop.kind == "short_side":
        return _short_side(image, size, crop.share)
    return _central(image, size, crop.share)


def _read_image(path: Path | str) -> Image.Image:
    try:
        with Image.open(path) as file:
            # Converting 16-bit grey directly would clip it to white.
            return (file.point(lambda value: value / 257) if file.mode.startswith("I") else file).convert("RGB")
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the image {path}: {error}.", "Replace it, or take it out of the set.") from None


def _central(image: Image.Image, size: Size, share: float) -> Image.Image:
    width, height = (max(int(side * share), 1) for side in image.size)
    left, top = (image.width - width) // 2, (image.height - height) // 2
    return _stretched(image.crop((left, top, left + width, top + height)), size)


def _short_side(image: Image.Image, size: Size, share: float) -> Image.Image:
    """For 224 pixels and the usual share: resize the short side to 256, and take the centre."""
    width, height = size
    scale = max(int(width / share) / image.width, int(height / share) / image.height)
    # The margin keeps rounding from taking a pixel off the short side.
    whole = _stretched(image, (int(image.width * scale + 1e-6), int(image.height * scale + 1e-6)))
    left, top = round((whole.width - width) / 2), round((whole.height - height) / 2)
    return whole.crop((left, top, left + width, top + height))


def _stretched(image: Image.Image, size: Size) -> Image.Image:
    return image.resize(size, Image.Resampling.BILINEAR)


def _letterboxed(image: Image.Image, size: Size) -> Image.Image:
    left, top, width, height = letterbox(image.size, size)
    padded = Image.new("RGB", size, _PADDING)
    padded.paste(_stretched(image, (width, height)), (left, top))
    return padded


def letterbox(image: Size, frame: Size) -> tuple[int, int, int, int]:
    """The left, top, width and height of an image that is centred in a frame, as large as its aspect ratio allows."""
    scale = min(frame[0] / image[0], frame[1] / image[1])
    width, height = max(round(image[0] * scale), 1), max(round(image[1] * scale), 1)
    return (frame[0] - width) // 2, (frame[1] - height) // 2, width, height


def generated_images(count: int, resolution: int) -> Pixels:
    """Patches of colour with noise: unlike pure noise, they still differ after the network's pooling."""
    images = []
    for seed in range(count):
        random = np.random.default_rng(seed)
        patches = Image.fromarray(random.integers(32, 224, (4, 4, 3), np.uint8))
        smooth = np.asarray(patches.resize((resolution, resolution), Image.Resampling.BILINEAR))
        images.append(smooth - 32 + random.integers(0, 64, smooth.shape, np.uint8))
    return np.array(images, np.uint8)


def to_floats(pixels: Pixels) -> Floats:
    """Pixels scaled to the range -1 to 1."""
    return np.asarray(pixels / np.float32(127.5) - 1, np.float32)

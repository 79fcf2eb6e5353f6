"""Real inputs without labels, which can be given to two models: image files, or an .npz file of many samples."""

import contextlib
import itertools
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import InputError, Unsupported
from ckflow.nn.formats.model import Arrays, Model, Tensor

from .image_input import image_input, image_model_of
from .images import Crop
from .inputs import converted, keys_of_inputs, to_real
from .streaming import image_batches

_IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_MASK = re.compile("attention_mask|input_mask", re.IGNORECASE)


class Batches(NamedTuple):
    """Samples as one model takes them. The last batch may be filled with repeats."""

    size: int
    inputs: Iterator[Arrays]


class Samples(Protocol):
    """Real inputs, which are read as they are needed."""

    names: Sequence[str]
    #: What they are, in a word.
    origin: str

    def batches(self, model: Model, preprocess: str) -> Batches:
        """Raises `Unsupported` if the model cannot take them."""


def read_positions(model: Model, samples: Samples, preprocess: str) -> Iterator[NDArray[np.bool_] | None]:
    """For each sample, which positions its attention mask says are no padding. None if the model has no such input."""
    places = [place for place, tensor in enumerate(model.inputs) if _MASK.search(tensor.name)]
    if len(places) != 1:
        yield from itertools.repeat(None)
    batches = samples.batches(model, preprocess)
    for inputs in batches.inputs:
        yield from np.split(inputs[places[0]] != 0, batches.size)


def images_in(folder: Path) -> list[str]:
    """The paths of the images in a folder and below it, by name."""
    paths = []
    for parent, children, files in os.walk(folder):
        children[:] = [child for child in children if not child.startswith(".")]
        for name in files:
            if name.lower().endswith(_IMAGE_SUFFIXES) and not name.startswith("."):
                paths.append(f"{parent}/{name}")
    if not paths:
        raise InputError(f"{folder} holds no images.", "Give a folder of JPEG, PNG, BMP, WebP, TIFF, GIF or PPM files.")
    return sorted(paths)


class ImageSamples:
    """Image files, which each model gets in its own size, layout and scale."""

    origin = "photographs"

    def __init__(self, paths: Sequence[str], crop: Crop) -> None:
        self._paths, self._crop = paths, crop
        self.names: Sequence[str] = [Path(path).name for path in paths]

    def batches(self, model: Model, preprocess: str) -> Batches:
        """Raises `Unsupported` if the model takes no images."""
        try:
            taker = image_model_of(model, preprocess, "agreement on images")
        except Unsupported as error:
            raise Unsupported(f"{error.message}. Give samples of its inputs: -s inputs=FILE.npz") from None
        return Batches(taker.batch, image_batches(taker, self._paths, self._crop))


class _Stored(NamedTuple):
    """An array of an .npz file, open at its first value."""

    stream: IO[bytes]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def read(self, rows: int) -> NDArray[Any]:
        size = rows * math.prod(self.shape[1:]) * self.dtype.itemsize
        return np.frombuffer(self.stream.read(size), self.dtype).reshape(rows, *self.shape[1:])


class ArraySamples:
    """An .npz file written for one model. The first axis of each array counts the samples.

    It takes the place of the input's batch axis, or it comes before all the input's axes.
    """

    origin = "file"

    def __init__(self, path: Path, model: Model) -> None:
        self._path, self._model = path, model
        with self._opened() as arrays:
            shapes = [array.shape for array in arrays]
        wanted = [tensor.shape for tensor in model.inputs]
        #: Whether a sample is a whole set of inputs, and not one row of a batch.
        self.are_whole = [shape[1:] for shape in shapes] == wanted
        are_rows = [shape[1:] for shape in shapes] == [shape[1:] for shape in wanted]
        has_one_batch = all(wanted) and len({shape[0] for shape in wanted}) == 1
        has_one_count = all(shapes) and len({shape[0] for shape in shapes}) == 1 and shapes[0][0] > 0
        if not has_one_count or not (self.are_whole or (are_rows and has_one_batch)):
            raise InputError(
                f"{path} has arrays of the shapes {_listed(shapes)}, but {model.path.name} takes {_listed(wanted)}.",
                "Give each input the same number of samples, joined by numpy.stack or along the batch's axis.",
            )
        self.names: Sequence[str] = [f"{path.name} {number}" for number in range(shapes[0][0])]

    def batches(self, model: Model, preprocess: str) -> Batches:
        """The values are the model's own, so `preprocess` has no effect."""
        if len(model.inputs) != len(self._model.inputs):
            raise Unsupported(f"{model.path.name} and {self._model.path.name} take different numbers of inputs")
        size = 1 if self.are_whole or not model.inputs[0].shape else model.inputs[0].shape[0]
        return Batches(size, self._read(model, size))

    def _read(self, model: Model, size: int) -> Iterator[Arrays]:
        places = self._places(model)
        with self._opened() as arrays:
            for start in range(0, len(self.names), size):
                rows = [array.read(min(size, len(self.names) - start)) for array in arrays]
                inputs = []
                for tensor, place in zip(model.inputs, places, strict=True):
                    shape = arrays[place].shape[1:] if self.are_whole else (size, *arrays[place].shape[1:])
                    inputs.append(self._given_to(model, tensor, np.resize(rows[place], shape), place))
                yield inputs

    def _places(self, model: Model) -> list[int]:
        """For each input of a model, the number of the same one in the model that the file was written for."""
        names = [tensor.name for tensor in self._model.inputs]
        places = []
        for number, tensor in enumerate(model.inputs):
            # A converter wraps the names, as in serving_default_input_ids:0.
            alike = [name for name in names if name in tensor.name or tensor.name in name]
            if tensor.name in names:
                places.append(names.index(tensor.name))
            elif len(alike) == 1:
                places.append(names.index(alike[0]))
            elif len({other.shape[1:] for other in self._model.inputs}) == len(names):
                places.append(number)  # a wrong order shows in the shapes
        if sorted(places) != list(range(len(names))):
            raise Unsupported(
                f"cannot tell which input of {model.path.name} is which of {', '.join(names)}. Give them the same names"
            )
        return places

    def _given_to(self, model: Model, tensor: Tensor, values: NDArray[Any], place: int) -> NDArray[Any]:
        if model is self._model:
            return converted(values, tensor, self._path)
        written_for = self._model.inputs[place]
        if values.dtype.kind != "f" and written_for.scale:
            values = to_real(values, written_for)
        if image_input(model) and image_input(self._model) and values.shape != tensor.shape:
            values = np.moveaxis(values, 1, 3) if tensor.shape[3] == 3 else np.moveaxis(values, 3, 1)
        if values.shape != tensor.shape:
            raise Unsupported(
                f"{model.path.name} takes {list(tensor.shape)} for {tensor.name}, and the samples are for "
                f"{list(written_for.shape)}. Only a folder of images can be resized for each model"
            )
        return converted(np.ascontiguousarray(values).reshape(tensor.shape), tensor, self._path)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[list[_Stored]]:
        """The arrays in the order of the inputs. numpy.load would read each whole."""
        try:
            with zipfile.ZipFile(self._path) as archive, contextlib.ExitStack() as streams:
                names = [name.removesuffix(".npy") for name in archive.namelist()]
                arrays = []
                for key in keys_of_inputs(names, self._model, self._path):
                    arrays.append(self._header(streams.enter_context(archive.open(f"{key}.npy"))))
                yield arrays
        except (OSError, KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(
                f"{self._path} is damaged, or is not an .npz file of numbers.",
                "Write it with numpy.savez(FILE, NAME=ARRAY, ...).",
            ) from None

    def _header(self, stream: IO[bytes]) -> _Stored:
        major, _ = np.lib.format.read_magic(stream)
        read = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, is_fortran, dtype = read(stream)
        if is_fortran:
            raise InputError(
                f"{self._path} has an array in Fortran order, which cannot be read a sample at a time.",
                "Save numpy.ascontiguousarray(ARRAY).",
            )
        return _Stored(stream, shape, dtype)


def _listed(shapes: Sequence[tuple[int, ...]]) -> str:
    return ", ".join(str(list(shape)) for shape in shapes)

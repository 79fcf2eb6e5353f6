"""The arrays that a model is timed on: seeded ones that are valid for their type, or the user's own."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import InputError
from ckflow.nn.formats.axes import is_named_as_length
from ckflow.nn.formats.model import Model, Tensor

#: An input with no more values than this, on at most one axis, is more likely a setting than data.
_MOST_SETTINGS = 8


def seeded_inputs(model: Model) -> list[NDArray[Any]]:
    """An array for each input, which is the same every time."""
    arrays = []
    for seed, tensor in enumerate(model.inputs):
        values = _seeded(tensor, np.random.default_rng(seed))
        arrays.append(np.asarray(values, tensor.dtype, order="C"))
    return arrays


def guessed_inputs(model: Model) -> list[str]:
    """The inputs whose seeded values may decide how much work the model does, each as "NAME (VALUES)"."""
    guessed = []
    for seed, tensor in enumerate(model.inputs):
        if math.prod(tensor.shape) and _is_guess(tensor, model):
            values = _seeded(tensor, np.random.default_rng(seed))
            if values.min() == values.max():
                text = f"{float(values.min()):.3g}"
            else:
                text = " ".join(f"{float(value):.3g}" for value in values.flat)
            guessed.append(f"{tensor.name} ({text})")
    return guessed


def _is_guess(tensor: Tensor, model: Model) -> bool:
    if tensor.scale or tensor.table_rows or tensor.length:
        return False
    is_setting = len(tensor.shape) < 2 and math.prod(tensor.shape) <= _MOST_SETTINGS
    if tensor.dtype.kind == "f":
        # A float beside the data, such as a speed of speech, can change the work only by changing a size.
        has_data = any(len(other.shape) > 1 for other in model.inputs)
        return is_setting and has_data and any(-1 in output.shape[1:] for output in model.outputs)
    if is_setting or (is_named_as_length(tensor) and math.prod(tensor.shape[1:]) == 1):
        return True
    is_known = any(word in tensor.name.lower() for word in ("mask", "type_id", "segment", "position"))
    return tensor.dtype.itemsize > 1 and not is_known


def _seeded(tensor: Tensor, random: np.random.Generator) -> NDArray[Any]:
    name, shape = tensor.name.lower(), tensor.shape
    is_integer = tensor.dtype.kind in "iu"
    if tensor.length:
        return np.full(shape, tensor.length, tensor.dtype)
    if is_integer and (tensor.scale or (tensor.dtype.itemsize == 1 and "mask" not in name and not tensor.table_rows)):
        limits = np.iinfo(tensor.dtype)
        return random.integers(limits.min, limits.max, shape, tensor.dtype, endpoint=True)
    # A full mask hides nothing, so that no work is skipped.
    if "mask" in name or tensor.dtype.kind == "b":
        return np.ones(shape, tensor.dtype)
    if not is_integer:
        # Unlike negative values, these are safe for a logarithm or a root.
        return random.random(shape, np.float32)
    if "type_id" in name or "segment" in name:
        return np.zeros(shape, tensor.dtype)
    if "position" in name and shape:
        positions = np.arange(shape[-1]) % (tensor.table_rows or shape[-1] or 1)
        return np.broadcast_to(positions, shape)
    if tensor.table_rows:
        return random.integers(0, min(tensor.table_rows, np.iinfo(tensor.dtype).max), shape)
    # Whatever it counts or indexes, 1 is likely to be in range.
    return np.ones(shape, tensor.dtype)


def read_inputs(path: Path, model: Model) -> list[NDArray[Any]]:
    """An array for each input from an .npz file, by name or, if they were saved without names, in order."""
    stored = _read_npz(path)
    keys = keys_of_inputs(list(stored), model, path)
    return [converted(stored[key], tensor, path) for key, tensor in zip(keys, model.inputs, strict=True)]


def keys_of_inputs(stored: list[str], model: Model, path: Path) -> list[str]:
    """The names of an .npz file's arrays, in the order of a model's inputs."""
    names = [tensor.name for tensor in model.inputs]
    unnamed = [f"arr_{number}" for number in range(len(names))]
    if set(stored) == set(names):
        keys = names
    elif set(stored) == set(unnamed):
        keys = unnamed
    elif len(stored) == len(names) == 1:
        keys = list(stored)
    else:
        raise InputError(
            f"{path} holds {', '.join(stored) or 'nothing'}, but {model.path.name} takes {', '.join(names)}.",
            "Save one array under each input's name.",
        )
    return keys


def _read_npz(path: Path) -> dict[str, NDArray[Any]]:
    fix = "Write it with numpy.savez(FILE, NAME=ARRAY, ...)."
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is damaged, or is not an .npz file.", fix)
    try:
        with np.load(path) as file:
            return {name: np.asarray(file[name]) for name in file.files}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path} is damaged, or holds something other than arrays of numbers.", fix) from None


def converted(array: NDArray[Any], tensor: Tensor, path: Path) -> NDArray[Any]:
    """An array from the file `path` in an input's type. Raises `InputError` if it does not fit."""
    if array.shape != tensor.shape:
        raise InputError(
            f"{path}: {tensor.name} has the shape {list(array.shape)}, but the model takes {list(tensor.shape)}.",
            "Save it in that shape, or set the model's open axes to match with batch_size and dims.",
        )
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path}: {tensor.name} does not hold real numbers.")
    if tensor.scale and array.dtype.kind == "f":
        return to_stored(array, tensor)
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(tensor.dtype)
    is_kept = np.isfinite(cast) == np.isfinite(array) if tensor.dtype.kind == "f" else cast == array
    if not np.all(is_kept):
        raise InputError(f"{path}: {tensor.name} has values that do not fit its type, {tensor.dtype}.")
    return cast


def to_stored(real: NDArray[Any], tensor: Tensor) -> NDArray[Any]:
    """Real values in a tensor's type, quantised if it is."""
    if not tensor.scale:
        return real.astype(tensor.dtype)
    limits = np.iinfo(tensor.dtype)
    steps = np.round(real / tensor.scale + tensor.zero_point)
    return np.asarray(np.clip(steps, limits.min, limits.max), tensor.dtype)


def to_real(stored: NDArray[Any], tensor: Tensor) -> NDArray[np.float64]:
    """The real values that a tensor's stored ones stand for."""
    values = np.asarray(stored, np.float64)
    if tensor.scale:
        return (values - tensor.zero_point) * tensor.scale
    return values

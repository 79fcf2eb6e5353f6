"""Giving a size to each open axis of a model's inputs, and finding its batch and the lengths that follow an axis."""

import dataclasses
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from ckflow.hooks import InputError, Unsupported

from .model import Signature, Tensor

#: An input's name, and the axis's number.
Axis = tuple[str, int]
#: A name may itself hold a colon, a space or a plus, so it ends only at a size that a separator follows.
_SIZED_NAME = re.compile(r"\s*(.+?)\s*:\s*(\d{1,9})(?:\s*[+;,]|\s+|$)")
#: Some exporters write one of these for every open axis, which does not say that the axes are equally long.
_PLACEHOLDERS = ("", "?", "*", "-1", "none", "null", "unk", "unknown", "dynamic")
#: A first axis with such a name may be a length, as `time` is, or a batch, as `num_sequences` is.
_EXTENT = re.compile("seq|length|time|frame|token|height|width|^t$", re.IGNORECASE)
#: Short names that exporters give a batch, and seldom anything else.
_BATCH_INITIALS = ("b", "bs", "bsz")
_LENGTH_WORDS = {"len", "lens", "length", "lengths", "seqlen", "seqlens", "ilens"}
#: Such a length is not that of the input at hand.
_OTHER_LENGTH_WORDS = {"past", "cache", "cached", "total", "processed", "max", "min", "out", "output", "hop", "cu"}
#: Beside one of the words for a length, these say no more than "of the data", whatever the data's input is called.
_PLAIN_WORDS = {"input", "inputs", "seq", "sequence"}


def parse_dims(text: str) -> dict[str, int]:
    """The sizes in text such as "height:224+width:224", by the axis's name."""
    sizes: dict[str, int] = {}
    rest = text.strip()
    while rest:
        match = _SIZED_NAME.match(rest)
        if not match or match[1] in sizes:
            raise InputError(f"dims is '{text}'.", "Give each axis once, as NAME:SIZE or NAME:SIZE+NAME:SIZE.")
        sizes[match[1]] = int(match[2])
        rest = rest[match.end() :].strip()
    return sizes


def open_axes(signature: Signature) -> dict[Axis, str]:
    """The name of each open axis. One with no name of its own is INPUT.NUMBER."""
    names = {}
    for tensor in signature.inputs:
        for number, size in enumerate(tensor.shape):
            if size < 0:
                name = signature.axis_names.get((tensor.name, number), "")
                if name.strip().lower() in _PLACEHOLDERS:
                    name = f"{tensor.name}.{number}"
                names[tensor.name, number] = name
    return names


def open_batch_axes(signature: Signature, sizes: Mapping[str, int]) -> set[Axis]:
    """The open axes that are named as a batch, or else the open first axes and any that have the same name.

    A first axis that is named like a length is no batch if `sizes`, which are those of `dims`, has it.
    """
    names = open_axes(signature)
    named = {axis for axis, name in signature.axis_names.items() if "batch" in name.lower()}
    if named:
        return named
    first = set()
    for tensor in _stacked(signature.inputs):
        axis = (tensor.name, 0)
        if axis in names and not (names[axis] in sizes and _may_be_length(signature, axis)):
            first.add(names[axis])
    return {axis for axis, name in names.items() if name in first and axis[1] == 0}


def doubtful_batch_axes(signature: Signature, sizes: Mapping[str, int]) -> list[str]:
    """The names of the axes that `batch_size` sets although they may be lengths."""
    names = open_axes(signature)
    axes = _doubtful(signature, sizes)
    return sorted({names[axis] for axis in axes if not _is_in_dims(signature, axis, sizes)})


def _doubtful(signature: Signature, sizes: Mapping[str, int]) -> set[Axis]:
    """The batch axes that are not named as one, and are named like a length or have other open axes beside them."""
    names = open_axes(signature)
    found = set()
    for axis in open_batch_axes(signature, sizes) & set(names):
        has_others = any(other != axis and other[0] == axis[0] for other in names)
        is_named = "batch" in signature.axis_names.get(axis, "").lower()
        if not is_named and (has_others or _may_be_length(signature, axis)):
            found.add(axis)
    return found


def _is_in_dims(signature: Signature, axis: Axis, sizes: Mapping[str, int]) -> bool:
    return open_axes(signature)[axis] in sizes or signature.axis_names.get(axis) in sizes


def is_batch_unknown(signature: Signature, inputs: Sequence[Tensor], asked: int, sizes: Mapping[str, int]) -> bool:
    """Whether the batch may be another size than `batch_of` gives, as in an input of [time, batch, features]."""
    names = open_axes(signature)
    if not open_batch_axes(signature, sizes):
        if asked > 1 or not _stacked(inputs):
            return False
        first = _stacked(inputs)[0]
        if _may_be_length(signature, (first.name, 0)):
            return first.shape[1] > 1
        is_second = names.get((first.name, 1), "").lower() in _BATCH_INITIALS
        return first.shape[0] > 1 or (is_second and first.shape[1] > 1)
    for axis in _doubtful(signature, sizes):
        if _is_in_dims(signature, axis, sizes):
            return True
        second = (axis[0], 1)
        if second not in names or _may_be_length(signature, second):
            continue
        if _may_be_length(signature, axis) or names[second].lower() in _BATCH_INITIALS:
            return True
    return False


def _may_be_length(signature: Signature, axis: Axis) -> bool:
    name = signature.axis_names.get(axis, "")
    return bool(_EXTENT.search(name)) and "batch" not in name.lower()


def sized_tensors(
    file: str, signature: Signature, batch_size: int, sizes: Mapping[str, int]
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """The inputs with a size for each axis, and the outputs. `file` is the name for messages."""
    names = open_axes(signature)
    # A placeholder sets all the axes that have it, except those that are set apart.
    chosen = {axis: sizes[name] for axis, name in signature.axis_names.items() if name in sizes and axis in names}
    chosen |= {axis: sizes[name] for axis, name in names.items() if name in sizes}
    batch_axes = open_batch_axes(signature, sizes)
    outputs = signature.outputs
    if batch_size > 1 and not batch_axes and signature.can_resize_batch and first_size(signature.inputs) == 1:
        batch_axes = {(tensor.name, 0) for tensor in _stacked(signature.inputs) if tensor.shape[0] == 1}
        if batch_axes:
            outputs = tuple(_resized(tensor, {(tensor.name, 0): -1}) for tensor in outputs)
    unset = list(dict.fromkeys(name for axis, name in names.items() if axis not in {*batch_axes, *chosen}))
    if unset:
        example = "+".join(f"{name}:SIZE" for name in unset)
        raise InputError(f"{file} leaves the size of {' and '.join(unset)} open.", f"Set it: -s dims='{example}'")
    inputs = tuple(_resized(tensor, dict.fromkeys(batch_axes, batch_size) | chosen) for tensor in signature.inputs)
    if batch_size > 1 and batch_axes <= set(chosen) and batch_of(signature, inputs, batch_size, sizes) != batch_size:
        reason = "gets its batch from dims" if batch_axes else "has no open axis for a batch"
        raise Unsupported(f"{file} {reason}, so it cannot take batch_size={batch_size}")
    extents = set(names) - batch_axes
    return tuple(_with_length(tensor, inputs, extents) for tensor in inputs), outputs


def batch_of(signature: Signature, inputs: Sequence[Tensor], asked: int, sizes: Mapping[str, int]) -> int | None:
    """The size of the batch in a signature's sized inputs. None if its open batch axes do not agree on one.

    A fixed first axis may be anything, such as an image's height, so it is a batch only if that size was `asked` for.
    """
    shapes = {tensor.name: tensor.shape for tensor in inputs}
    found = {shapes[name][number] for name, number in open_batch_axes(signature, sizes)}
    if found:
        return found.pop() if len(found) == 1 else None
    return asked if first_size(inputs) == asked else 1


def _stacked(inputs: Sequence[Tensor]) -> list[Tensor]:
    """An input's only axis is more likely a length, as in a sound, than a batch."""
    return [tensor for tensor in inputs if len(tensor.shape) > 1]


def first_size(inputs: Sequence[Tensor]) -> int:
    """The size of the first axis of the first input that could hold a batch."""
    return next((tensor.shape[0] for tensor in _stacked(inputs) or inputs if tensor.shape), 1)


def _resized(tensor: Tensor, sizes: Mapping[Axis, int]) -> Tensor:
    shape = tuple(sizes.get((tensor.name, number), size) for number, size in enumerate(tensor.shape))
    return dataclasses.replace(tensor, shape=shape)


def _with_length(tensor: Tensor, inputs: Sequence[Tensor], extents: set[Axis]) -> Tensor:
    """An input such as input_lengths, with the size of the axis that it describes, if there is no doubt which."""
    words = _words(tensor.name)
    if tensor.dtype.kind not in "iu" or tensor.scale or tensor.table_rows or math.prod(tensor.shape[1:]) != 1:
        return tensor
    if not is_named_as_length(tensor) or words & _OTHER_LENGTH_WORDS:
        return tensor
    others = [other for other in inputs if not is_named_as_length(other)]
    namesakes = [other for other in others if _words(other.name) == words - _LENGTH_WORDS]
    # One such as beam_len is the length of something that is no input.
    if not namesakes and not words <= _LENGTH_WORDS | _PLAIN_WORDS:
        return tensor
    sizes = set()
    for other in namesakes or others:
        sizes |= {size for number, size in enumerate(other.shape) if (other.name, number) in extents}
    # In a batch of sequences of a fixed length, only one axis can be meant.
    if not sizes and len(namesakes) == 1 and len(namesakes[0].shape) == 2:
        sizes = {namesakes[0].shape[1]}
    if len(sizes) != 1 or max(sizes) > np.iinfo(tensor.dtype).max:
        return tensor
    return dataclasses.replace(tensor, length=sizes.pop())


def is_named_as_length(tensor: Tensor) -> bool:
    """Whether its name has a word such as `len` or `lengths`."""
    return bool(_words(tensor.name) & _LENGTH_WORDS)


def _words(name: str) -> set[str]:
    """The words of a name such as input_lengths or inputLengths, in lower case."""
    return {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", name)}

"""Reading a model file into a `Model`, with a size for each open axis."""

import contextlib
import dataclasses
import functools
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ckflow.hooks import InputError, Unsupported

from .model import FORMATS, Model, Signature, Tensor

MAX_INPUT_BYTES = 1 << 30
DEFAULT_SIGNATURE = "serving_default"
#: A name may itself hold a colon, a space or a plus, so it ends only at a size that a separator follows.
_AXIS = re.compile(r"\s*(.+?)\s*:\s*(\d{1,9})(?:\s*[+;,]|\s+|$)")


def read_model(path: Path, batch_size: int = 1, dims: Mapping[str, int] | str = "", signature: str = "") -> Model:
    """The model in a file. `dims` sizes open axes by name, and may be text such as "height:224+width:224".

    Raises `InputError` for a damaged file, an axis left open or a signature that must be named,
    and `Unsupported` for a batch that it cannot take.
    """
    name = chosen_signature(path, signature)
    declared = read_signature(path, name)
    inputs, outputs = _sized_tensors(path, declared, batch_size, dims)
    if len(signature_names(path)) == 1 and declared.subgraph == 0:
        name = ""  # every runtime runs that one
    return Model(
        path,
        format_of(path),
        inputs,
        outputs,
        declared.precision,
        declared.external_files,
        weight_type=declared.weight_type,
        signature=name,
        subgraph=declared.subgraph,
    )


def _sized_tensors(
    path: Path, signature: Signature, batch_size: int, dims: Mapping[str, int] | str
) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    sizes = parse_dims(dims) if isinstance(dims, str) else dict(dims)
    names = open_axes(signature)
    batch_axes = _batch_axes(signature, batch_size) - {axis for axis in names if names[axis] in sizes}
    if batch_size > 1 and not batch_axes and not _has_fixed_batch(signature, batch_size):
        raise Unsupported(f"{path.name} has no open axis for a batch, so it cannot take batch_size={batch_size}")
    unset = [name for axis, name in names.items() if axis not in batch_axes and name not in sizes]
    if unset:
        unset = list(dict.fromkeys(unset))
        example = "+".join(f"{name}:SIZE" for name in unset)
        raise InputError(f"{path.name} leaves the size of {' and '.join(unset)} open.", f"Set it: -s dims='{example}'")
    chosen = {axis: sizes[name] for axis, name in names.items() if name in sizes}
    chosen |= dict.fromkeys(batch_axes, batch_size)
    inputs = tuple(_resized(tensor, chosen) for tensor in signature.inputs)
    if sum(math.prod(tensor.shape) * tensor.dtype.itemsize for tensor in inputs) > MAX_INPUT_BYTES:
        raise InputError(f"the inputs of {path.name} would take over 1 GB.", "Lower batch_size or dims.")
    outputs = signature.outputs
    if batch_axes - set(names):
        outputs = tuple(_resized(tensor, {(tensor.name, 0): -1}) for tensor in outputs)
    return inputs, outputs


def format_of(path: Path) -> str:
    """The format that a file's name stands for."""
    name = path.suffix.lower().removeprefix(".")
    if name not in FORMATS.names():
        raise InputError(f"{path} is not a {known_suffixes()} file.", "Export the model to one of these formats.")
    return name


def known_suffixes() -> str:
    """Those of all formats, in words."""
    return " or ".join(f".{name}" for name in FORMATS.names())


def parse_dims(text: str) -> dict[str, int]:
    """The sizes in text such as "height:224+width:224", by the axis's name."""
    sizes: dict[str, int] = {}
    rest = text.strip()
    while rest:
        match = _AXIS.match(rest)
        if not match or match[1] in sizes:
            raise InputError(f"dims is '{text}'.", "Give each axis once, as NAME:SIZE or NAME:SIZE+NAME:SIZE.")
        sizes[match[1]] = int(match[2])
        rest = rest[match.end() :].strip()
    return sizes


def open_axes(signature: Signature) -> dict[tuple[str, int], str]:
    """The name of each open axis, by its input and number. One that the file does not name is INPUT.NUMBER."""
    names = {}
    for tensor in signature.inputs:
        for number, size in enumerate(tensor.shape):
            if size < 0:
                names[tensor.name, number] = signature.axis_names.get((tensor.name, number), f"{tensor.name}.{number}")
    return names


def chosen_signature(path: Path, asked: str = "") -> str:
    """The name of the signature to run: the one asked for, or else the default. Empty if the file names none."""
    names = signature_names(path)
    if asked and not names:
        raise InputError(f"{path.name} has no named signatures, so it cannot run '{asked}'.", "Leave signature out.")
    if asked and asked not in names:
        raise InputError(f"{path.name} has no signature '{asked}'.", f"Choose from: {', '.join(names)}")
    name = asked or default_signature(path)
    if names and not name:
        raise InputError(
            f"{path.name} has several signatures: {', '.join(names)}.", "Say which one to run: -s signature=NAME"
        )
    return name


def default_signature(path: Path) -> str:
    """The name serving_default, or that of a file's only signature. Empty if it has neither."""
    names = signature_names(path)
    if DEFAULT_SIGNATURE in names:
        return DEFAULT_SIGNATURE
    return names[0] if len(names) == 1 else ""


def signature_names(path: Path) -> tuple[str, ...]:
    """The names of a model file's signatures. They are read again only if the file changes."""
    with _version_of(path) as version:
        return _signature_names(path.absolute(), version)


def read_signature(path: Path, name: str = "") -> Signature:
    """A signature's inputs and outputs with their axes still open. It is read again only if the file changes."""
    name = chosen_signature(path, name)
    with _version_of(path) as version:
        return _read_signature(path.absolute(), name, version)


@contextlib.contextmanager
def _version_of(path: Path) -> Iterator[tuple[int, int]]:
    """A file's time and size, for as long as it is being read."""
    try:
        status = path.stat()
        yield status.st_mtime_ns, status.st_size
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}.") from None


@functools.lru_cache(maxsize=64)
def _signature_names(path: Path, _version: tuple[int, int]) -> tuple[str, ...]:
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is a Git LFS pointer, not a model.", "Fetch the model with: git lfs pull")
    return tuple(FORMATS.get(format_of(path)).signature_names(path))


@functools.lru_cache(maxsize=64)
def _read_signature(path: Path, name: str, _version: tuple[int, int]) -> Signature:
    kind = format_of(path)
    reader = FORMATS.get(kind)
    signature = reader.named_signature(path, name) if name else reader.signature(path)
    if not isinstance(signature, Signature):
        raise InputError(f"the format '{kind}' gave a {type(signature).__name__} for {path}, and not a Signature.")
    return signature


def _batch_axes(signature: Signature, batch_size: int) -> set[tuple[str, int]]:
    """The axes that `batch_size` sets: those named as a batch, or else the open first axes."""
    names = open_axes(signature)
    named = {axis for axis, name in signature.axis_names.items() if "batch" in name.lower()}
    if named:
        return named
    # An input's only axis is more likely a length, as in a sound, than a batch.
    stacked = [tensor for tensor in signature.inputs if len(tensor.shape) > 1]
    first = {(tensor.name, 0) for tensor in stacked if (tensor.name, 0) in names}
    if first or batch_size == 1 or not signature.can_resize_batch:
        return first
    return {(tensor.name, 0) for tensor in stacked if tensor.shape[0] == 1}


def _has_fixed_batch(signature: Signature, batch_size: int) -> bool:
    return any(tensor.shape[:1] == (batch_size,) for tensor in signature.inputs)


def _resized(tensor: Tensor, sizes: Mapping[tuple[str, int], int]) -> Tensor:
    shape = tuple(sizes.get((tensor.name, number), size) for number, size in enumerate(tensor.shape))
    return dataclasses.replace(tensor, shape=shape)

"""Reading a model file into a `Model`, with a size for each open axis."""

import contextlib
import functools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from ckflow.hooks import InputError

from .axes import parse_dims, sized_tensors
from .model import FORMATS, Model, Signature

MAX_INPUT_BYTES = 1 << 30
DEFAULT_SIGNATURE = "serving_default"


def read_model(path: Path, batch_size: int = 1, dims: Mapping[str, int] | str = "", signature: str = "") -> Model:
    """The model in a file. `dims` sizes open axes by name, and may be text such as "height:224+width:224".

    Raises `InputError` for a damaged file, an axis left open or a signature that must be named,
    and `Unsupported` for a batch that it cannot take.
    """
    name = chosen_signature(path, signature)
    declared = read_signature(path, name)
    sizes = parse_dims(dims) if isinstance(dims, str) else dims
    inputs, outputs = sized_tensors(path.name, declared, batch_size, sizes)
    if sum(math.prod(tensor.shape) * tensor.dtype.itemsize for tensor in inputs) > MAX_INPUT_BYTES:
        raise InputError(f"the inputs of {path.name} would take over 1 GB.", "Lower batch_size or dims.")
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
        activation_type=declared.activation_type,
        signature=name,
        subgraph=declared.subgraph,
    )


def format_of(path: Path) -> str:
    """The format that a file's name stands for."""
    name = path.suffix.lower().removeprefix(".")
    if name not in FORMATS.names():
        raise InputError(f"{path} is not a {known_suffixes()} file.", "Export the model to one of these formats.")
    return name


def known_suffixes() -> str:
    """Those of all formats, in words."""
    return " or ".join(f".{name}" for name in FORMATS.names())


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

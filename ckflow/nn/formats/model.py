"""What every runtime needs to know about a model file, and the protocol of the formats that tell it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import InputError, Trial, Unsupported, WrongResult
from ckflow.plugins import PluginGroup

#: An array for each of a model's inputs, or for each of its outputs, in the model's order and with its types.
Arrays = Sequence[NDArray[Any]]
#: A section of program.yaml, such as `deps`, as Python values.
Section = Mapping[str, Mapping[str, Any]]
_Member = TypeVar("_Member")


@dataclass(frozen=True)
class Tensor:
    """One input or output of a model."""

    name: str
    dtype: np.dtype[Any]
    #: An input's sizes are all known. An output has -1 where only running the model will tell.
    shape: tuple[int, ...]
    #: A quantised tensor holds real = scale * (stored - zero_point). The scale of any other is 0.
    scale: float = 0
    zero_point: float = 0
    #: For an input that indexes a table, as token ids do, the number of rows. 0 for any other.
    table_rows: int = 0
    #: For an input that holds the length of another, as input_lengths does, the size of that axis. 0 for any other.
    length: int = 0

    @property
    def holds_labels(self) -> bool:
        """Whether its values name things, as integers with no scale do, so that they are only equal or not."""
        return self.dtype.kind != "f" and not self.scale


@dataclass(frozen=True)
class Model:
    """A model file on the host, with its open axes set."""

    path: Path
    #: The name of its format, which is its suffix without the dot.
    format: str
    #: In the order in which the file lists them.
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    #: The type that the file's layers compute in, such as fp32, fp16, int8 or uint8.
    precision: str
    #: Further files that it needs, by their paths from its own folder: ONNX's external data.
    external_files: tuple[str, ...] = ()
    #: The type that its weights are stored in, such as int4. Empty if it has none, or if the format does not say.
    weight_type: str = ""
    #: The name of the signature to run, and the number of its graph. Empty if the file can be run in only one way.
    signature: str = ""
    subgraph: int = 0
    #: The types of what its weighted layers are given, where its format tells. Floats, in a dynamic-range model.
    activation_type: str = ""


@dataclass(frozen=True)
class Signature:
    """What a reader finds in a model file. An open axis has the size -1."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    precision: str
    #: The names that the file gives to open axes, by the input's name and the axis's number.
    axis_names: dict[tuple[str, int], str]
    external_files: tuple[str, ...] = ()
    #: Whether runtimes can give another size to a batch that the file fixes at 1.
    can_resize_batch: bool = False
    weight_type: str = ""
    #: The number of its graph, in a file that has several.
    subgraph: int = 0
    #: The types of what its weighted layers are given, where its format tells. Floats, in a dynamic-range model.
    activation_type: str = ""


#: How the types of embedding tables begin. Wider integers and booleans are indices and masks, not weights.
TABLE_TYPES = ("float", "bfloat", "int2", "uint2", "int4", "uint4", "int8", "uint8", "int16", "uint16")


def precision_of(types: list[str]) -> str:
    """One name for the NumPy types that layers compute in, which is fp32 if there are none."""
    return type_names(types) or "fp32"


def type_names(types: list[str]) -> str:
    """One name for some NumPy types, such as fp32, or int8+fp32 with the commonest first."""
    names = [name.replace("bfloat", "bf").replace("float", "fp") for name, _ in Counter(types).most_common()]
    return "+".join(names)


def widened(weight_type: str) -> str:
    """The integers in which such weights are multiplied. Those of under 8 bits are only stored that way."""
    return "int8" if weight_type in ("int2", "uint2", "int4", "uint4") else weight_type


class NoReferenceError(Exception):
    """The reason why the host could not run the model. The point then says that its outputs were not checked."""


class Format(Protocol):
    """A kind of model file. Its entry point, in `ckflow.formats`, is named by the files' suffix without the dot."""

    #: The runtime that `runtime=auto` stands for.
    default_runtime: str
    #: What `reference` needs, by role, written as in program.yaml. Hooks find each in `trial.deps`.
    deps: Section = {}

    def signature(self, path: Path) -> Signature:
        """A file's inputs and outputs. Raises `InputError` if it is damaged."""

    def signature_names(self, path: Path) -> Sequence[str]:
        """The names of a file's signatures, for a format in which a file can be run in several ways."""
        return ()

    def named_signature(self, path: Path, name: str) -> Signature:
        """The inputs and outputs of one of those. `reference` must then run the one that its model names."""
        raise Unsupported(f"the format of {path.name} cannot read the signature {name}")

    def reference(self, trial: Trial, model: Model, inputs: Arrays) -> Arrays:
        """The right outputs, computed on the host, which every runtime is checked against.

        Raises `NoReferenceError` if they cannot be had.
        """

    def reference_again(self, trial: Trial, model: Model, inputs: Arrays) -> Arrays:
        """The reference computed anew, which shows random outputs. A format that caches its reference overrides it."""
        return self.reference(trial, model, inputs)


def following(protocol: type[_Member] | Any) -> Callable[[object], _Member]:
    """The check of a group of plug-ins: that an object has each of a protocol's members."""

    def check(given: object) -> _Member:
        if isinstance(given, type):
            raise TypeError(f"it names the class {given.__name__}, and must name an object of it")
        for name in [*protocol.__annotations__, *vars(protocol)]:
            if not name.startswith("_") and not hasattr(given, name):
                raise TypeError(f"it lacks `{name}`, which a {protocol.__name__} has")
        return cast(_Member, given)

    return check


def recorded(group: PluginGroup[_Member], name: str, trial: Trial) -> _Member:
    """A plug-in to measure with. One from outside ckflow is refused unless its code counts in the point's identity."""
    plugin = group.plugin(name)
    if not plugin.is_bundled and all(used.distribution != plugin.distribution for used in trial.plugins):
        raise InputError(
            f"this program cannot use the {group.noun} '{name}' of {plugin.distribution}: its points would not say so.",
            f"In its program.yaml, add `plugins: {group.group}` to the choice that picks it.",
        )
    return group.load(plugin)


def check_arrays(arrays: object, tensors: Sequence[Tensor], who: str) -> None:
    """Raise `WrongResult` unless a plug-in, `who`, gave an array of the right type for each tensor."""
    if not isinstance(arrays, list | tuple) or len(arrays) != len(tensors):
        raise WrongResult(f"{who} did not give a list with an array for each of: {', '.join(t.name for t in tensors)}")
    for array, tensor in zip(arrays, tensors, strict=True):
        if not isinstance(array, np.ndarray):
            raise WrongResult(f"{who} gave a {type(array).__name__} for {tensor.name}, and not a NumPy array")
        if array.dtype != tensor.dtype:
            raise WrongResult(f"{who} gave {array.dtype} for {tensor.name}, which holds {tensor.dtype}")


FORMATS: PluginGroup[Format] = PluginGroup("ckflow.formats", "format", following(Format))

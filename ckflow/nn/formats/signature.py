"""A model's inputs and outputs as its file declares them, before the open axes are set."""

from collections import Counter
from dataclasses import dataclass

from .model import Tensor


@dataclass(frozen=True)
class Signature:
    """What a reader finds in a model file. An open axis has the size -1."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    precision: str
    #: The names that the file gives to open axes, by the input's name and the axis's number.
    axis_names: dict[tuple[str, int], str]
    external_files: tuple[str, ...] = ()


def precision_of(types: list[str]) -> str:
    """One name for the NumPy types that layers compute in, such as fp32, or int8+fp32 with the commonest first."""
    names = [name.replace("bfloat", "bf").replace("float", "fp") for name, _ in Counter(types).most_common()]
    return "+".join(names) or "fp32"

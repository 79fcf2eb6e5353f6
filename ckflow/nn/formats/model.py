"""What every runtime needs to know about a model file, whatever its format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Tensor:
    """One input or output of a model."""

    name: str
    dtype: np.dtype[Any]
    #: An input's sizes are all known. An output has -1 where only running the model will tell.
    shape: tuple[int, ...]
    #: A quantised tensor holds real = scale * (stored - zero_point). The scale of any other is 0.
    scale: float = 0
    zero_point: int = 0
    #: For an input that indexes a table, as token ids do, the number of rows. 0 for any other.
    table_rows: int = 0


@dataclass(frozen=True)
class Model:
    """A model file on the host, with its open axes set."""

    path: Path
    format: Literal["tflite", "onnx"]
    #: In the order in which the file lists them.
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    #: The type that the file's layers compute in, such as fp32, fp16, int8 or uint8.
    precision: str
    #: Further files that it needs, by their paths from its own folder: ONNX's external data.
    external_files: tuple[str, ...] = ()

"""A network as a list of layers over NHWC tensors. Tensor 0 is the image, and layer i writes tensor i + 1."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
#: Images as bytes, before they are scaled to floats.
Pixels = NDArray[np.uint8]
#: Height, width and channels.
Size = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Layer:
    kind: Literal["conv", "depthwise", "pool"]
    source: int
    input: Size
    output: Size
    window: int = 1
    stride: int = 1
    #: [window, window, input channels, output channels], or [window, window, channels] for depthwise.
    weights: Floats | None = None
    bias: Floats | None = None
    #: The tensor that is added before the activation, if any.
    residual: int | None = None
    low: float = -math.inf
    high: float = math.inf

    def padding(self, axis: int) -> int:
        """Before the first row or column. TensorFlow puts the odd one after the last."""
        return max((self.output[axis] - 1) * self.stride + self.window - self.input[axis], 0) // 2

    @property
    def multiply_adds(self) -> int:
        return 0 if self.weights is None else self.output[0] * self.output[1] * self.weights.size

    @property
    def name(self) -> str:
        window = f" {self.window}x{self.window}" * (self.kind != "pool") + f"/{self.stride}" * (self.stride > 1)
        return f"{self.kind}{window}{' + residual' * (self.residual is not None)}"


@dataclass(frozen=True, eq=False)
class Graph:
    """The last layer gives the logits."""

    layers: list[Layer]
    #: Where the weights came from, as the point says it.
    origin: str

    @property
    def resolution(self) -> int:
        return self.layers[0].input[0]

    @property
    def classes(self) -> int:
        return self.layers[-1].output[2]

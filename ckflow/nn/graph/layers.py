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
    """A convolution or a global average, with its weights and the range that its output is clamped to."""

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
    #: The zeros above and to the left, where they are not those that the sizes imply.
    explicit_padding: tuple[int, int] | None = None
    #: A name for the profile, where the kind would mislead.
    label: str = ""

    def padding(self, axis: int) -> int:
        """The zeros before the first row or column. TensorFlow puts the odd one after the last."""
        if self.explicit_padding:
            return self.explicit_padding[axis]
        return max((self.output[axis] - 1) * self.stride + self.window - self.input[axis], 0) // 2

    def margins(self, axis: int) -> tuple[int, int]:
        """The zeros that the windows reach before and after the rows or columns."""
        reach = (self.output[axis] - 1) * self.stride + self.window
        return self.padding(axis), max(reach - self.padding(axis) - self.input[axis], 0)

    @property
    def multiply_adds(self) -> int:
        """The layer's work on one image."""
        return 0 if self.weights is None else self.output[0] * self.output[1] * self.weights.size

    @property
    def name(self) -> str:
        """The layer's name in a profile, such as `depthwise 3x3/2`."""
        if self.label:
            return self.label
        text: str = self.kind
        if self.kind != "pool":
            text += f" {self.window}x{self.window}"
        if self.stride > 1:
            text += f"/{self.stride}"
        if self.residual is not None:
            text += " + residual"
        return text


@dataclass(frozen=True, eq=False)
class Graph:
    """A network, as its layers in order. The last layer gives the logits."""

    layers: list[Layer]
    #: Where the weights came from, as the point says it.
    origin: str

    @property
    def resolution(self) -> int:
        """The side of the input image, in pixels."""
        return self.layers[0].input[0]

    @property
    def is_classifier(self) -> bool:
        """Whether the last layer is a convolution that gives one row of logits."""
        last = self.layers[-1]
        return last.kind == "conv" and last.output[:2] == (1, 1) and last.residual is None

    @property
    def classes(self) -> int:
        """The number of logits."""
        return self.layers[-1].output[2]

"""Small .tflite files, built an operator at a time."""

import numpy as np
import tflite

from ckflow.nn.formats.tflite_export import _Writer

RELU6, VALID = tflite.ActivationFunctionType.RELU6, tflite.Padding.VALID


class Builder(_Writer):
    """Tensor 0 is the input. `stored` is a tensor's (dtype, scale, zero point), or None for floats."""

    def __init__(self, shape, stored=None):
        super().__init__()
        self.random, self.stored, self.next_stored = np.random.default_rng(5), {}, None
        self.typed(shape, stored)

    def typed(self, shape, stored, axis=0, **fields):
        if stored:
            dtype, scale, zero_point = stored
            fields["Type"] = getattr(tflite.TensorType, np.dtype(dtype).name.upper())
            if scale is not None:
                scales = self.builder.CreateNumpyVector(np.array(scale, np.float32, ndmin=1))
                zero_points = self.builder.CreateNumpyVector(np.full(np.size(scale), zero_point, np.int64))
                fields["Quantization"] = self._table(
                    "QuantizationParameters", Scale=scales, ZeroPoint=zero_points, QuantizedDimension=axis
                )
        self.stored[len(self.tensors)] = stored
        return super().tensor(shape, **fields)

    def tensor(self, shape, **fields):
        return self.typed(shape, None if fields else self.next_stored, **fields)

    def op(self, kind, inputs, shape, options, stored=None, **fields):
        self.next_stored = stored
        return self.operator(kind, inputs, shape, options, **fields)

    def ints(self, values):
        return self.constant(np.array(values, np.int32))

    def raw(self, values, scale=None, axis=0):
        self.builder.Prep(16, values.nbytes)
        self.buffers.append(self._table("Buffer", Data=self.builder.CreateByteVector(values.tobytes())))
        return self.typed(values.shape, (values.dtype, scale, 0), axis, Buffer=len(self.buffers) - 1)

    def parameters(self, source, shape, axis=0):
        """Weights and a bias. For a quantised source they are int8, with a scale for each channel."""
        channels = shape[axis]
        spread = (channels / np.prod(shape)) ** 0.5
        bias = self.random.normal(0, 0.2, channels)
        if not self.stored[source]:
            return [self.raw(values.astype(np.float32)) for values in (self.random.normal(0, spread, shape), bias)]
        scales = self.random.uniform(0.5, 1.5, channels) * spread / 70
        bias_scales = scales * self.stored[source][1]
        weights = self.raw(self.random.integers(-127, 128, shape, np.int8), scales, axis)
        return [weights, self.raw((bias / bias_scales).astype(np.int32), bias_scales)]

    def conv(self, source, channels, window=1, stride=1, stored=None, **fields):
        """Depthwise if `channels` is None."""
        batch, *sides, depth = self.shapes[source]
        reach = window if fields.get("Padding") == VALID else 1
        shape = [batch, *((side - reach) // stride + 1 for side in sides), channels or depth]
        fields |= {"StrideH": stride, "StrideW": stride}
        if channels:
            inputs = [source, *self.parameters(source, (channels, window, window, depth))]
            return self.op("CONV_2D", inputs, shape, "Conv2D", stored, **fields)
        inputs = [source, *self.parameters(source, (1, window, window, depth), 3)]
        return self.op("DEPTHWISE_CONV_2D", inputs, shape, "DepthwiseConv2D", stored, DepthMultiplier=1, **fields)

    def pad(self, source, rows, columns, channels=(0, 0)):
        amounts = np.array([(0, 0), rows, columns, channels])
        shape = (amounts.sum(axis=1) + self.shapes[source]).tolist()
        return self.op("PAD", [source, self.ints(amounts)], shape, "Pad", self.stored[source])

    def mean(self, source, axes=(1, 2), stored=None):
        shape = [size for axis, size in enumerate(self.shapes[source]) if axis not in axes]
        return self.op("MEAN", [source, self.ints(axes)], shape, "Reducer", stored)

    def dense(self, source, channels, stored=None):
        batch, *rest = self.shapes[source]
        inputs = [source, *self.parameters(source, (channels, int(np.prod(rest))))]
        return self.op("FULLY_CONNECTED", inputs, [batch, channels], "FullyConnected", stored)

    def same(self, kind, inputs, stored=None, **fields):
        """An operator whose output has the shape of its first input."""
        options = "Pad" if kind.startswith("RELU") else kind.title()  # ReLU has none, and ignores any
        return self.op(kind, inputs, self.shapes[inputs[0]], options, stored, **fields)

    def save(self, path, output):
        path.write_bytes(self.finish(output))
        return path

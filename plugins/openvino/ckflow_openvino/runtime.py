"""The runtime `openvino`. Its harness, openvino.c, does the work on the target."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

from ckflow.hooks import Output, Trial, Unsupported
from ckflow.nn.plugins import COMMON_SOURCES, Arrays, Model, NativeSession, Option, Options, Runtime

#: As its readers of .onnx and of .tflite say it.
_MISSING_OPERATOR = re.compile(r"No (?:conversion rule found for operations:|translator found for) ([^\s,]+)")
#: The places in OpenVINO's source that come before a message's reason.
_PLACE = re.compile(r"(?:Exception from|Check '.*?' failed at) \S+:\d+: *")
#: The types of the nodes that do most of a network's arithmetic.
_WEIGHTED = re.compile("Convolution|FullyConnected|MatMul|Attention|LSTM|GRU|RNN")
#: By the last word of a kernel's name, such as brgconv_avx512_bf16. I8 is for unsigned inputs.
_PRECISIONS = {"f32": "fp32", "f16": "fp16", "bf16": "bf16", "i8": "int8", "I8": "int8"}
#: These stand in the profile for the model's inputs and outputs.
_ENDS = ("Parameter", "Result")
#: These change a type or a layout, and compute nothing.
_COPIES = ("Convert", "Reorder")


class OpenVinoSession(NativeSession):
    """One model in OpenVINO."""

    name = "openvino"

    def build(self) -> str:
        """The path of the harness on the target."""
        return self.trial.build_tool("openvino-harness", [*COMMON_SOURCES, Path(__file__).with_name("openvino.c")])

    def explain(self, message: str, log: str) -> str:
        """The message of `Unsupported`, which names a missing operator."""
        if missing := _MISSING_OPERATOR.search(message):
            return f"openvino has no operator {missing[1]}"
        return super().explain(_PLACE.sub("", message), log)

    def inspect(self, inputs: Arrays) -> None:
        """Set the precision from the kernels that ran, since the one that was asked for is only a hint."""
        layers = [row["layer"] for row in self.profile(inputs)]
        self.precision = precision_of(layers) or self.model.precision
        asked = self.options.own.get("inference_precision")
        if asked in _PRECISIONS and (warning := unfollowed(asked, layers, self.precision)):
            self.warn(warning)

    def layers(self, output: Output, profile_name: str) -> list[dict[str, Any]]:
        """A row named "NODE TYPE KERNEL" for each node that has a kernel. One that was fused into another has none."""
        rows = []
        for row in super().layers(output, profile_name):
            _, node_type, kernel = row["layer"].rsplit(" ", 2)
            if kernel != "undef" and node_type not in _ENDS:
                rows.append({**row, "type": node_type})
        return rows


def precision_of(layers: list[str]) -> str:
    """The types of the weighted layers, the commonest first, then any 16-bit floats that only other layers use.

    Without weighted layers, the types of floats.
    """
    weighted, others = _types_of(layers)
    halves = [name for name in others if name != "fp32" and name not in weighted]
    return "+".join(weighted + halves if weighted else others)


def unfollowed(asked: str, layers: list[str], precision: str) -> str:
    """The warning for an `inference_precision` that was not followed, or only in part. Empty if it was."""
    wanted = _PRECISIONS[asked]
    if wanted not in precision.split("+"):
        return f"option ignored: inference_precision is {asked}, but openvino computed in {precision}."
    weighted, _ = _types_of(layers)
    if rest := [name for name in weighted if name not in (wanted, "int8")]:
        return (
            f"option followed in part: inference_precision is {asked}, "
            f"but openvino ran convolutions or matrix products in {' and '.join(rest)}."
        )
    return ""


def _types_of(layers: list[str]) -> tuple[list[str], list[str]]:
    """The types of the weighted layers, and the floats of the others, each with the commonest first."""
    weighted: Counter[str] = Counter()
    others: Counter[str] = Counter()
    for layer in layers:
        _, node_type, kernel = layer.rsplit(" ", 2)
        precision = _PRECISIONS.get(kernel.rpartition("_")[2])
        if precision and _WEIGHTED.search(node_type):
            weighted[precision] += 1
        elif precision and precision != "int8" and node_type not in _COPIES:
            others[precision] += 1
    return [name for name, _ in weighted.most_common()], [name for name, _ in others.most_common()]


class OpenVino(Runtime):
    """OpenVINO on the target's CPU."""

    formats = ("onnx", "tflite")
    has_threads = True
    deps = {"openvino": {"tags": ["runtime", "openvino"]}}
    options = {
        "inference_precision": Option(
            "the type of the arithmetic on floats: f32 unless given, and OpenVINO's own choice with auto",
            values=("f32", "bf16", "f16", "auto"),
        ),
        "pinning": Option("whether each thread is kept on one CPU", values=("on", "off")),
    }

    def open(self, trial: Trial, model: Model, options: Options) -> OpenVinoSession:
        """A session for the trial."""
        for tensors in (model.inputs, model.outputs):
            if len({tensor.name for tensor in tensors}) < len(tensors):
                raise Unsupported("openvino finds inputs and outputs by name, and two of this model's share one")
        return OpenVinoSession(trial, model, options)


RUNTIME = OpenVino()

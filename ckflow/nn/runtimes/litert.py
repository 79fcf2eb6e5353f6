"""LiteRT, formerly TensorFlow Lite, on the CPU."""

import re

from ckflow.hooks import Trial
from ckflow.nn.formats.model import Arrays, Model
from ckflow.nn.runtimes.base import Options, Runtime
from ckflow.nn.runtimes.native import NativeSession

_MISSING_CUSTOM = re.compile(r"unresolved custom op: (\S+?)\.?$", re.M)
_MISSING_BUILT_IN = re.compile(r"find op for builtin opcode '(\w+)' version '(\d+)'")
#: The end of each line that gives a reason, without the place in LiteRT's source.
_REASON = re.compile(r"^ERROR: (?:\[[^\]]*\] *)?(\S.*)$", re.M)


class LiteRtSession(NativeSession):
    """One model in LiteRT."""

    name = "litert"

    def inspect(self, inputs: Arrays) -> None:
        """Find whether half precision was used: on a CPU that lacks it, LiteRT computes in fp32."""
        if "fp16" not in self.model.precision:
            return
        layers = [row["layer"] for row in self.profile(inputs)]
        # XNNPACK names each kernel's types, as in "Convolution (NHWC, F16) IGEMM".
        if not any("F16" in layer for layer in layers) and any("F32" in layer for layer in layers):
            kinds = self.model.precision.replace("fp16", "fp32").split("+")
            self.precision = "+".join(dict.fromkeys(kinds))

    def explain(self, message: str, log: str) -> str:
        """The message of `Unsupported`. LiteRT's calls give only a number, and print the reason."""
        log = log.partition("ckflow-started:")[2]
        if missing := _MISSING_CUSTOM.search(log):
            return f"litert has no operator {missing[1]}"
        if missing := _MISSING_BUILT_IN.search(log):
            return f"litert has no operator {missing[1]} of version {missing[2]}"
        if "custom allocation for output" in log:
            return "litert: the size of an output depends on the data, which LiteRT's C API does not allow"
        if "failed to reshape" in log or "num_input_elements != num_output_elements" in log:
            shapes = ", ".join(str(tensor.shape) for tensor in self.model.inputs)
            return f"litert: the model's layers do not fit inputs of {shapes}. Export it with those axes open."
        if reason := _REASON.search(log):
            return f"litert: {reason[1].strip()} ({message})"
        return super().explain(message, log)


class LiteRt(Runtime):
    """The runtime `litert`."""

    deps = {"litert": {"tags": ["runtime", "litert"]}}
    formats = ("tflite",)
    has_threads = True

    def runs_signature(self, model: Model) -> bool:
        """The harness finds any signature by its name."""
        return True

    def open(self, trial: Trial, model: Model, options: Options) -> LiteRtSession:
        """A session for the trial."""
        return LiteRtSession(trial, model, options)


RUNTIME = LiteRt()

"""LiteRT, formerly TensorFlow Lite, on the CPU or a GPU."""

import re
from pathlib import Path
from typing import Any

from ckflow.hooks import Output, Trial, Unsupported
from ckflow.nn.formats.model import Arrays, Model
from ckflow.nn.runtimes.base import IN_HALVES, ON_OFF, Option, Options, Runtime
from ckflow.nn.runtimes.native import NativeSession, reports

_MISSING_CUSTOM = re.compile(r"unresolved custom op: (\S+?)\.?$", re.M)
_MISSING_BUILT_IN = re.compile(r"find op for builtin opcode '(\w+)' version '(\d+)'")
#: The end of each line that gives a reason, without the place in LiteRT's source.
_REASON = re.compile(r"^ERROR: (?:\[[^\]]*\] *)?(\S.*)$", re.M)
_SHARED_WITH_CPU = re.compile(r"(\d+) operations will run on the GPU, and the remaining (\d+)")
_REFUSED_OPERATOR = re.compile(r"^([A-Z][A-Z0-9_]+)\b.*?: ", re.M)
#: The number and the brackets of a layer such as "3 Convolution (NHWC, F16) IGEMM".
_NOT_OF_TYPE = re.compile(r"^\d+ | \([^)]*\)")
_ADAPTER = re.compile(r"Selected adapter: (.*?), arch=.*adapterType=(.*)")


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

    def layers(self, output: Output, profile_name: str) -> list[dict[str, Any]]:
        """A row for each kernel. Its type leaves out the layout and the precision, so it is the same in each."""
        return [{**row, "type": _NOT_OF_TYPE.sub("", row["layer"])} for row in super().layers(output, profile_name)]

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


class LiteRtGpuSession(LiteRtSession):
    """One model on LiteRT's GPU accelerator, which tells only in its log where the model really runs."""

    def inspect(self, inputs: Arrays) -> None:
        """Nothing is left to find: each process's log settles the precision."""

    def profile(self, inputs: Arrays) -> list[dict[str, Any]]:
        """None, since LiteRT's profiler has only the time to queue the GPU's work."""
        return []

    def explain(self, message: str, log: str) -> str:
        """The message of `Unsupported`, which names a missing driver."""
        if "No adapters found" in log:
            return "litert found no GPU with a Vulkan driver that WebGPU accepts"
        if "no fp16 support" in log:
            return "litert: this GPU has no fp16"
        return super().explain(message, log)

    def _further_files(self, library: Path) -> list[Path]:
        return sorted(library.parent.glob("libLiteRt*Accelerator.so"))

    def _read_log(self, log: str) -> None:
        super()._read_log(log)
        # The GPU computes in floats, even a quantised model.
        self.precision = "fp32"
        if self.options.own.get("fp16") == "on":
            self.precision, self.least_tolerances = "fp16", IN_HALVES
        if "all" not in reports(log, "on-gpu"):
            self._read_fall_back(log)
        elif self.options.threads > 1:
            self.warn("threads ignored: the whole model ran on the GPU.")
        self._read_adapter(log)

    def _read_fall_back(self, log: str) -> None:
        refused = log.partition("not supported by GPU delegate:")[2].partition("operations will run")[0]
        operators = ", ".join(dict.fromkeys(_REFUSED_OPERATOR.findall(refused)))
        shared = _SHARED_WITH_CPU.search(log)
        if not shared or not int(shared[1]):
            if operators:
                raise Unsupported(f"litert would run nothing of this model on the GPU, which lacks {operators}", log)
            raise Unsupported("litert would run on the CPU: no GPU accelerator beside libLiteRt.so took the model", log)
        on_gpu, on_cpu = int(shared[1]), int(shared[2])
        self.warn(f"fallback: {on_cpu} of {on_gpu + on_cpu} operators ran on the CPU and not on the GPU ({operators}).")
        kinds = [self.precision, *self.model.precision.split("+")]
        if on_cpu > on_gpu:
            kinds.reverse()
        self.precision = "+".join(dict.fromkeys(kinds))

    def _read_adapter(self, log: str) -> None:
        adapter = _ADAPTER.search(log)
        if not adapter:
            self.warn("unknown GPU: this accelerator does not name its device, which may be a software one.")
            return
        self.trial.details["gpu"] = adapter[1]
        if "CPU" in adapter[2]:
            self.warn(f"software GPU: {adapter[1]} runs on the CPU, so these times are not those of a GPU.")


class LiteRt(Runtime):
    """The runtime `litert`."""

    deps = {"litert": {"tags": ["runtime", "litert"]}}
    formats = ("tflite",)
    has_threads = True
    backends = ("CPU", "GPU")
    omits_default_backend = True
    options = {"fp16": Option("whether the GPU computes in fp16", ON_OFF, backends=("GPU",))}

    def runs_signature(self, model: Model) -> bool:
        """The harness finds any signature by its name."""
        return True

    def open(self, trial: Trial, model: Model, options: Options) -> LiteRtSession:
        """A session for the trial."""
        if options.backend == "GPU":
            return LiteRtGpuSession(trial, model, options)
        return LiteRtSession(trial, model, options)


RUNTIME = LiteRt()

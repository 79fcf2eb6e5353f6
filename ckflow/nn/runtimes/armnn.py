"""Arm NN, whose back ends CpuAcc and GpuAcc are the Arm Compute Library."""

import functools
import re
import statistics
from collections import Counter
from typing import Any

import tflite

from ckflow.hooks import Output, Trial
from ckflow.nn.formats.model import Arrays, Model
from ckflow.nn.formats.tflite_signature import mapped_model
from ckflow.nn.runtimes.base import HALF, IN_HALVES, ON_OFF, Option, Options, Runtime
from ckflow.nn.runtimes.native import COMMON_SOURCES, HARNESS, NativeSession, reports

_UNPARSED_OPERATOR = re.compile(r"Operator not supported.*?opcode_index: ?(\d+).*? / (\w*)")
_UNPLACED_LAYER = re.compile(r"Layer of type (\w+) is not supported on any")
_PLACE_IN_SOURCE = re.compile(r" ?at function \S+ \[[^\]]*\]")
#: One layer in the profiler's JSON, which some releases write with faults: its name, its times and their unit.
_LAYER_EVENT = re.compile(
    r'"([^"]*?)(?:Workload)?_Execute(?:_#\d+)?": \{.*?"Wall clock time(?:_#\d+)?": \{[^{}]*?'
    r'"raw": \[([^\]]*)\],\s*"unit": "(\w+)"',
    re.DOTALL,
)
_MS_PER_UNIT = {"ms": 1, "us": 1e-3, "ns": 1e-6}
_TO_HALVES, _FROM_HALVES = "ConvertFp32ToFp16", "ConvertFp16ToFp32"
#: Layers whose inputs and outputs differ in type.
_CONVERTS = {_TO_HALVES, _FROM_HALVES, "Quantize", "Dequantize", "Cast"}
_NO_ARITHMETIC = {"Input", "Output", "Constant", "MemCopy", "MemImport", "Reshape", *_CONVERTS}


class ArmNnSession(NativeSession):
    """One model in Arm NN."""

    name = "armnn"

    def __init__(self, trial: Trial, model: Model, options: Options) -> None:
        super().__init__(trial, model, options)
        if options.threads > 1 and options.backend in ("CpuRef", "GpuAcc"):
            self.warn(f"threads ignored: {options.backend} has no number of threads to set.")
        if options.own.get("fast_math") == "on" and "fp" not in (model.activation_type or model.precision):
            self.warn("option ignored: fast_math has no effect on a quantised model.")

    def inspect(self, inputs: Arrays) -> None:
        """Take the profile, whose process tells what the options did to the precision."""
        if "on" in self.options.own.values():
            self.profile(inputs)

    def _settle_precision(self, log: str) -> None:
        """Arm NN leaves in fp32 each layer that the back end has no fp16 kernel for."""
        # Arm NN has no dynamic-range kernels: a layer computes in the type that it is given.
        precision = self.model.activation_type or self.model.precision
        if self.options.own.get("fp16") == "on":
            types = _float_types(log)
            if not types["fp16"]:
                backend = self.options.backend
                self.warn(f"option ignored: {backend} ran no layer in fp16, though fp32 weights were rounded to it.")
                self.least_tolerances = HALF
            else:
                kinds = precision.replace("fp32", "+".join(kind for kind, _ in types.most_common())).split("+")
                precision = "+".join(dict.fromkeys(kinds))
                self.least_tolerances = IN_HALVES
        if "bf16" in reports(log, "allows"):
            # The Compute Library does not say which kernels it took.
            precision = precision.replace("fp32", "fp32-or-bf16")
        self.precision = precision

    @functools.cached_property
    def library(self) -> str:
        """The path on the target of libarmnn.so, in the folder where the harness looks for its back ends."""
        name = self.trial.deps[self.name].data["linked"][0]
        return f"{self.trial.library_folder(self.name)}/{name}"

    def build(self) -> str:
        """The path on the target of a harness that is linked against this copy of Arm NN."""
        flags = ["-std=c++17", "-Wno-deprecated-declarations"]
        sources = [*COMMON_SOURCES, HARNESS / "armnn.cpp"]
        return self.trial.build_harness(self.name, "armnn-harness", sources, flags).words[0]

    def explain(self, message: str, log: str) -> str:
        """The message of `Unsupported`, with the name of any operator that Arm NN lacks."""
        if unparsed := _UNPARSED_OPERATOR.search(message):
            return f"armnn has no operator {self._operator_name(int(unparsed[1]), unparsed[2])}"
        if self.options.backend == "GpuAcc" and re.match(r"cl[A-Z]", message):
            return f"armnn: GpuAcc found no OpenCL driver that works ({message} failed)"
        if unplaced := _UNPLACED_LAYER.search(message):
            return f"armnn has no back end that runs this model's {unplaced[1]}"
        return super().explain(_PLACE_IN_SOURCE.sub("", message), log)

    def _operator_name(self, index: int, known_as: str) -> str:
        """Arm NN calls every custom operator CUSTOM, and misnames those that are newer than itself."""
        code = mapped_model(self.model.path).OperatorCodes(index)
        if custom := code.CustomCode():
            return str(custom.decode(errors="replace"))
        return str(tflite.BUILTIN_OPCODE2NAME.get(code.BuiltinCode(), known_as))

    def profile(self, inputs: Arrays) -> list[dict[str, Any]]:
        """A row for each layer. There are none for GpuAcc, whose layers' times would be only those of queueing them."""
        if self.options.backend == "GpuAcc" and not self.options.own:
            return []
        return super().profile(inputs)

    def layers(self, output: Output, profile_name: str) -> list[dict[str, Any]]:
        """The rows of a profile, from the file that Arm NN's profiler wrote."""
        self._settle_precision(output.log)
        if self.options.backend == "GpuAcc":
            return []
        rows = []
        events = self.trial.fetch(profile_name).decode(errors="replace")
        for number, (name, times, unit) in enumerate(_LAYER_EVENT.findall(events)):
            median = statistics.median(map(float, times.split(",")))
            rows.append({"layer": f"{number} {name}", "type": name, "ms": median * _MS_PER_UNIT[unit]})
        return rows


def _float_types(log: str) -> Counter[str]:
    """How many layers compute in fp16, and how many do not, from the optimised graph's nodes and edges."""
    kinds = {}
    for line in reports(log, "node"):
        node, _, kind = line.partition(" ")
        kinds[node] = kind
    edges = [line.split() for line in reports(log, "edge")]
    # Halves start at the conversions, and spread along the edges up to the next layer that converts.
    halves = {reader for writer, reader in edges if kinds[writer] == _TO_HALVES}
    halves |= {writer for writer, reader in edges if kinds[reader] == _FROM_HALVES}
    plain = [set(edge) for edge in edges if not any(kinds[node] in _CONVERTS for node in edge)]
    while reached := [edge for edge in plain if len(edge & halves) == 1]:
        halves.update(*reached)
    return Counter("fp16" if node in halves else "fp32" for node, kind in kinds.items() if kind not in _NO_ARITHMETIC)


class ArmNn(Runtime):
    """The runtime `armnn`."""

    deps = {"armnn": {"tags": ["runtime", "armnn"]}}
    formats = ("tflite",)
    has_threads = True
    backends = ("CpuAcc", "GpuAcc", "CpuRef")
    options = {
        "fp16": Option("whether fp32 layers are computed in fp16", ON_OFF),
        "fast_math": Option("whether less exact kernels may be used", ON_OFF, backends=("CpuAcc", "GpuAcc")),
    }

    def open(self, trial: Trial, model: Model, options: Options) -> ArmNnSession:
        """A session for the trial."""
        return ArmNnSession(trial, model, options)


RUNTIME = ArmNn()

"""Arm NN, whose back ends CpuAcc and GpuAcc are the Arm Compute Library."""

import re
import statistics
from pathlib import Path, PurePosixPath
from typing import Any

import tflite

from ckflow.hooks import Output, Trial
from ckflow.nn.formats.model import Arrays, Model
from ckflow.nn.runtimes.base import Options, Runtime
from ckflow.nn.runtimes.native import COMMON_SOURCES, HARNESS, NativeSession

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


class ArmNnSession(NativeSession):
    """One model in Arm NN."""

    name = "armnn"

    def __init__(self, trial: Trial, model: Model, options: Options) -> None:
        super().__init__(trial, model, options)
        if options.threads > 1 and options.backend in ("CpuRef", "GpuAcc"):
            self.warn(f"threads ignored: {options.backend} has no number of threads to set.")

    def build(self) -> str:
        """The path on the target of a harness that is linked against this copy of Arm NN."""
        env = self.trial.deps[self.name]
        folder = str(PurePosixPath(self.library).parent)
        # The compiler may be on the host or on the target. It passes over the folders of the other machine.
        flags = ["-std=c++17", "-Wno-deprecated-declarations", f"-DARMNN_FINGERPRINT={env.fingerprint}"]
        flags += [f"-I{env.data['include']}", f"-L{PurePosixPath(env.data['library']).parent}"]
        if env.target != self.trial.target_name:
            flags += [f"-I{self._send_headers(Path(env.data['include']))}", f"-L{folder}"]
        names = [PurePosixPath(path).name for path in env.data["files"]]
        flags += ["-Wl,--no-as-needed", "-Wl,--allow-shlib-undefined"]
        flags += [f"-l:{name}" for name in names if not name.endswith("_backend.so")]
        flags += ["-Xlinker", f"-rpath={folder}"]
        if "android" not in env.tags:
            # The older kind of library path wins over $LD_LIBRARY_PATH, which could hold another Arm NN.
            flags.append("-Wl,--disable-new-dtags")
        return self.trial.build_tool("armnn-harness", [*COMMON_SOURCES, HARNESS / "armnn.cpp"], flags)

    def _send_headers(self, include: Path) -> str:
        headers = [path for path in include.glob("armnn*/**/*") if path.is_file()]
        return self.trial.send_together({str(path.relative_to(include)): path for path in headers})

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
        code = tflite.Model.GetRootAs(self.model.path.read_bytes()).OperatorCodes(index)
        if custom := code.CustomCode():
            return str(custom.decode(errors="replace"))
        return str(tflite.BUILTIN_OPCODE2NAME.get(code.BuiltinCode(), known_as))

    def profile(self, inputs: Arrays) -> list[dict[str, Any]]:
        """A row for each layer. There are none for GpuAcc, whose layers' times would be only those of queueing them."""
        if self.options.backend == "GpuAcc":
            return []
        return super().profile(inputs)

    def layers(self, output: Output, profile_name: str) -> list[dict[str, Any]]:
        """The rows of a profile, from the file that Arm NN's profiler wrote."""
        rows = []
        events = self.trial.fetch(profile_name).decode(errors="replace")
        for number, (name, times, unit) in enumerate(_LAYER_EVENT.findall(events)):
            median = statistics.median(map(float, times.split(",")))
            rows.append({"layer": f"{number} {name}", "ms": median * _MS_PER_UNIT[unit]})
        return rows


class ArmNn(Runtime):
    """The runtime `armnn`."""

    deps = {"armnn": {"tags": ["runtime", "armnn"]}}
    formats = ("tflite",)
    has_threads = True
    backends = ("CpuAcc", "GpuAcc", "CpuRef")

    def open(self, trial: Trial, model: Model, options: Options) -> ArmNnSession:
        """A session for the trial."""
        return ArmNnSession(trial, model, options)


RUNTIME = ArmNn()

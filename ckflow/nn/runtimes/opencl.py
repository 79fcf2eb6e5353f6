"""The `opencl` runtime: a .tflite file on ckflow's own kernels, in the precision that is chosen."""

import functools
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ckflow.hooks import Output, Setting, Trial, Unsupported
from ckflow.nn.formats.model import Model
from ckflow.nn.formats.tflite_import import WholeGraph, read_whole_graph
from ckflow.nn.network.merging import merged_launches
from ckflow.nn.network.precision import TOWARD_ZERO_WARNING, rounds_toward_zero
from ckflow.nn.network.problems import PROGRAM, LayerProblems
from ckflow.opencl import Plan, Timing

from .base import Arrays, Options, Session, TimedRun
from .opencl_model import METHOD, DeviceModel, device_layers

PROFILED_PASSES = 5
#: The warm-up is a timing of its own, so that its passes are counted for the energy of one inference.
_TIMINGS = {
    "warmup": Timing(samples=1000, budget_ms=30, warmup_ms=0),
    "inference": Timing(samples=1000, budget_ms=1000, warmup_ms=0),
}


class OpenClRuntime:
    """ckflow's own kernels, on the trial's OpenCL device."""

    name = "opencl"
    formats: tuple[str, ...] = ("tflite",)
    has_threads = False
    backends: tuple[str, ...] = ()

    def open(self, trial: Trial, model: Model, options: Options) -> Session:
        """A session for the trial. Raises `Unsupported` for a model that the kernels cannot compute."""
        return OpenClSession(trial, model)


def record_winners(setting: Setting, model: Model) -> None:
    """Record the settings that `tune` found for the model's layers, which a session then uses.

    Call it from the `complete` hook, so that they are part of the point's identity.
    """
    if not setting.has_winners(PROGRAM):
        return
    try:
        whole = _whole_graph(model)
    except Unsupported:
        return  # opening the session reports it
    precision = setting.choices.get("precision", "fp32")
    problems = LayerProblems(setting.device, whole.graph, model.inputs[0].shape[0], METHOD, precision)
    problems.record_winners(setting, device_layers(whole))


class OpenClSession:
    """One model on one device. The host reads the file, and each method has the target execute a plan."""

    def __init__(self, trial: Trial, model: Model) -> None:
        self._trial, self._model = trial, model
        self._whole = _whole_graph(model)
        self._outputs: Arrays = []
        self.precision: str = trial.choices.get("precision", "fp32")
        self.warnings: list[str] = []
        # Halves for an fp32 model are what the user asked for.
        if model.precision not in ("fp32", self.precision):
            self.warnings.append(
                f"precision: opencl computes this {model.precision} model in {self.precision}, "
                f"so its figures are not those of {model.precision} arithmetic"
            )
        if rounds_toward_zero(trial.device, self.precision):
            self.warnings.append(TOWARD_ZERO_WARNING)

    def _load(self, plan: Plan) -> DeviceModel:
        tuned = self._trial.details.get("tuned", {}).get("settings", {})
        return DeviceModel(plan, self._model, self._whole, tuned, self.precision)

    def infer(self, inputs: Sequence[Arrays]) -> list[Arrays]:
        """The outputs for each set of inputs."""
        if not inputs:
            return []
        plan = Plan(self._trial.device)
        loaded = self._load(plan)
        launches = merged_launches(plan, loaded.launches)
        for (values,) in inputs:
            loaded.feed(values)
            plan.run(launches)
            plan.save("outputs", loaded.output_buffer, loaded.output_buffer.size)
        saved = self._trial.execute(plan).saved["outputs"]
        outputs = np.frombuffer(saved, self._model.outputs[0].dtype).reshape(len(inputs), *loaded.output_shape)
        return [[output] for output in outputs]

    def profile(self, inputs: Arrays) -> list[dict[str, Any]]:
        """A row for each layer, from the device's own clock. The same process checks each layer's kernel."""
        plan = Plan(self._trial.device)
        loaded = self._load(plan)
        loaded.check_layers()
        loaded.feed(inputs[0])
        plan.run(loaded.launches)
        plan.profile(loaded.launches, PROFILED_PASSES)
        return loaded.profile_rows(self._trial.execute(plan).profile)

    def idle_energy_j(self) -> float | None:
        """The energy of a process that builds the kernels and loads the weights."""
        plan = Plan(self._trial.device)
        merged_launches(plan, self._load(plan).launches)
        trial, folder = self._trial, f"{self._trial.folder}/idle-{secrets.token_hex(4)}"
        run = trial.run_job(trial.plan_job(plan, folder, trial.timeout_s))
        trial.call(["rm", "-rf", folder], observe=False)
        if failure := run.failure():
            raise failure
        return trial.energy_of(run)

    def prepare(self, inputs: Arrays) -> Plan:
        """The plan of a timed run. It fails unless its last output equals that of an untimed run."""
        (self._outputs,) = self.infer([inputs])
        plan = Plan(self._trial.device)
        plan.mark("started")
        loaded = self._load(plan)
        launches = merged_launches(plan, loaded.launches)
        plan.mark("loaded")
        loaded.feed(inputs[0])
        plan.mark("fed")
        plan.run(launches)
        plan.mark("first")
        plan.poison(loaded.output_buffer)
        for label, timing in _TIMINGS.items():
            plan.time(label, launches, timing)
        expected = plan.data(self._outputs[0], "expected", transient=True)
        plan.expect("the timed output", loaded.output_buffer, expected, tolerance=0, dtype=self._outputs[0].dtype)
        return plan

    def read(self, output: Output) -> TimedRun:
        """The results of one timed run."""
        timings = output.outcome.timings
        # Besides the first inference, each timing begins with a pass that it does not record.
        inferences = 1 + sum(1 + len(timings[label]) for label in _TIMINGS)
        return TimedRun(
            latencies_ms=timings["inference"],
            load_ms=timings["loaded"][0] - timings["started"][0],
            first_ms=timings["first"][0] - timings["fed"][0],
            inferences=inferences,
            outputs=self._outputs,
        )


def _whole_graph(model: Model) -> WholeGraph:
    status = model.path.stat()
    return _read_once(model.path, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=2)
def _read_once(path: Path, _changed_ns: int, _size: int) -> WholeGraph:
    return read_whole_graph(path)

"""The `opencl` runtime: a .tflite file on ckflow's own kernels, in the precision that is chosen."""

import functools
import secrets
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Config, Output, Setting, Trial, Unsupported
from ckflow.nn.formats.model import Arrays, Model
from ckflow.nn.formats.tflite_import import WholeGraph, read_whole_graph
from ckflow.nn.graph.layers import Floats
from ckflow.nn.network.precision import TOWARD_ZERO_WARNING, rounds_toward_zero
from ckflow.nn.network.problems import PROGRAM, LayerProblems
from ckflow.opencl import Plan, Timing

from .base import IN_HALVES, Options, Runtime, Session, TimedRun, Tolerances
from .opencl_model import DeviceModel, device_layers

PROFILED_PASSES = 5
#: A round of --profile has as many passes as fill this time, up to a limit, after a warm-up.
ROUND_MS, MAX_ROUND_PASSES = 200, 100
WARM_UP = Timing(samples=1, warmup_ms=100)
#: For an fp32 model that is held in halves, where sums are rounded toward zero. An output of zeros is off by 1.
IN_HALVES_TOWARD_ZERO = Tolerances(0.8, 0.99, 0.5)
TIMING = Timing(samples=1000, budget_ms=1000, warmup_ms=30)


class OpenClRuntime(Runtime):
    """ckflow's own kernels, on the trial's OpenCL device."""

    formats = ("tflite",)
    deps = {"opencl": {"tags": ["opencl"]}}
    choices = {
        "precision": {
            "default": "fp32",
            "values": ["fp32", "fp16", "mixed"],
            "only": True,
            "tune": False,
            "help": "for opencl; mixed stores halves and computes in fp32",
        }
    }

    def complete(self, setting: Setting, model: Model | None) -> None:
        """Record the tuned settings."""
        if model:
            record_winners(setting, model)

    def open(self, trial: Trial, model: Model, options: Options) -> Session:
        """A session for the trial. Raises `Unsupported` for a model that the kernels cannot compute."""
        return OpenClSession(trial, model, _whole_graph(model))


RUNTIME = OpenClRuntime()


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
    problems_of(setting, whole, model.inputs[0].shape[0]).record_winners(setting, device_layers(whole))


def problems_of(setting: Setting, whole: WholeGraph, batch: int) -> LayerProblems:
    """A network's layers as `tune` tunes them, for the choices that a session would be given."""
    return LayerProblems(setting.device, whole.graph, batch, *_method_and_precision(setting.choices))


def _method_and_precision(choices: Config) -> tuple[str, str]:
    return str(choices.get("conv_method", "direct")), str(choices.get("precision", "fp32"))


class OpenClSession(Session):
    """One network on one device. The host holds its layers, and each method has the target execute a plan."""

    def __init__(
        self,
        trial: Trial,
        model: Model,
        whole: WholeGraph,
        *,
        times_input: bool = True,
        kept_bytes: int = 0,
        logits_of: Callable[[NDArray[Any]], Floats] | None = None,
    ) -> None:
        """`times_input` says whether converting the input to the layers' type is part of an inference.

        The first `kept_bytes` of inputs stay on the target, so that a sweep's other points need not send them again.
        `logits_of` gives the right logits for an input. With it, every process checks those of its last inference.
        """
        self._trial, self._model, self._whole = trial, model, whole
        self._times_input, self._logits_of = times_input, logits_of
        self._kept_bytes = kept_bytes
        self._outputs: Arrays = []
        self._rates: Mapping[str, float] = {}
        self._pass_ms = 0.0
        self._method, self.precision = _method_and_precision(trial.choices)
        self.warnings = []
        if self.precision != "fp32":
            self.least_tolerances = IN_HALVES
        # Halves for an fp32 model are what the user asked for.
        if model.precision not in ("fp32", self.precision):
            self.warnings.append(
                f"precision: opencl computes this {model.precision} model in {self.precision}, "
                f"so its figures are not those of {model.precision} arithmetic"
            )
        if rounds_toward_zero(trial.device, self.precision):
            self.warnings.append(TOWARD_ZERO_WARNING)
            self.least_tolerances = IN_HALVES_TOWARD_ZERO

    def _load(self, plan: Plan) -> DeviceModel:
        tuned = self._trial.details.get("tuned", {}).get("settings", {})
        return DeviceModel(
            plan, self._model, self._whole, tuned, self.precision, self._method, times_input=self._times_input
        )

    def _feed(self, loaded: DeviceModel, inputs: Arrays) -> None:
        (values,) = inputs
        self._kept_bytes -= values.nbytes
        loaded.feed(values, transient=self._kept_bytes < 0)

    def _expect_logits(self, loaded: DeviceModel, inputs: Arrays) -> None:
        if self._logits_of:
            loaded.expect_logits(self._logits_of(inputs[0]))

    def infer(self, inputs: Sequence[Arrays]) -> list[Arrays]:
        """The outputs for each set of inputs."""
        if not inputs:
            return []
        plan = Plan(self._trial.device)
        loaded = self._load(plan)
        launches = loaded.merged()
        for arrays in inputs:
            self._feed(loaded, arrays)
            plan.run(launches)
            plan.save("outputs", loaded.output_buffer, loaded.output_buffer.size)
        self._expect_logits(loaded, inputs[-1])
        saved = self._trial.execute(plan).saved["outputs"]
        outputs = np.frombuffer(saved, self._model.outputs[0].dtype).reshape(len(inputs), *loaded.output_shape)
        return [[output] for output in outputs]

    def profile(self, inputs: Arrays) -> list[dict[str, Any]]:
        """A row for each layer, from the device's own clock. The same process checks each layer's kernel."""
        plan = Plan(self._trial.device)
        loaded = self._load(plan)
        loaded.check_layers()
        self._feed(loaded, inputs)
        if loaded.has_stages:
            loaded.save_both_ways()
        plan.run(loaded.launches)
        plan.profile(loaded.launches, PROFILED_PASSES)
        self._expect_logits(loaded, inputs)
        outcome = self._trial.execute(plan)
        if loaded.has_stages:
            loaded.check_both_ways(outcome.saved)
        passes = outcome.profile
        self._pass_ms = min(map(sum, passes))
        return loaded.profile_rows(passes)

    def profile_again(self, inputs: Arrays) -> list[dict[str, Any]]:
        """The same from a new process, which checks nothing, warms up and has more passes."""
        plan = Plan(self._trial.device)
        loaded = self._load(plan)
        self._feed(loaded, inputs)
        plan.time("warm-up", loaded.launches, WARM_UP, restore={})
        fitting = int(ROUND_MS / max(self._pass_ms, ROUND_MS / MAX_ROUND_PASSES))
        plan.profile(loaded.launches, max(fitting, PROFILED_PASSES))
        return loaded.profile_rows(self._trial.execute(plan).profile)

    def idle_energy_j(self) -> float | None:
        """The energy of a process that builds the kernels and loads the weights."""
        plan = Plan(self._trial.device)
        self._load(plan).merged()
        trial, folder = self._trial, f"{self._trial.folder}/idle-{secrets.token_hex(4)}"
        run = trial.run_job(trial.plan_job(plan, folder, trial.timeout_s))
        trial.call(["rm", "-rf", folder], observe=False)
        if failure := run.failure():
            raise failure
        return trial.energy_of(run)

    def name_rates(self, rates: Mapping[str, float]) -> None:
        """Have the runner write these rates beside `latency_ms`, if it keeps going."""
        self._rates = rates

    def prepare(self, inputs: Arrays) -> Plan:
        """The plan of a timed run. It fails unless its last output equals that of an untimed run."""
        (self._outputs,) = self.infer([inputs])
        plan = Plan(self._trial.device)
        plan.mark("started")
        loaded = self._load(plan)
        launches = loaded.merged()
        plan.mark("loaded")
        self._feed(loaded, inputs)
        plan.mark("fed")
        plan.run(launches)
        plan.mark("first")
        loaded.poison()
        plan.time("inference", launches, TIMING, metric="latency_ms", rates=self._rates, restore={})
        self._expect_logits(loaded, inputs)
        expected = plan.data(self._outputs[0], "expected", transient=True)
        plan.expect("the timed output", loaded.output_buffer, expected, tolerance=0, dtype=self._outputs[0].dtype)
        return plan

    def read(self, output: Output) -> TimedRun:
        """The results of one timed run."""
        timings = output.outcome.timings
        return TimedRun(
            latencies_ms=timings["inference"],
            load_ms=timings["loaded"][0] - timings["started"][0],
            first_ms=timings["first"][0] - timings["fed"][0],
            inferences=1 + output.outcome.passes["inference"],
            outputs=self._outputs,
        )


def _whole_graph(model: Model) -> WholeGraph:
    status = model.path.stat()
    return _read_once(model.path, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=2)
def _read_once(path: Path, _changed_ns: int, _size: int) -> WholeGraph:
    return read_whole_graph(path)

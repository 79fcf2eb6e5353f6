"""The tests that a runtime, a model format or a task must pass. Inherit from them as from `ckflow.contracts`."""

import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pytest

from ckflow.contracts import PluginContract
from ckflow.hooks import InputError
from ckflow.nn.plugins import FORMATS, RUNTIMES, TASKS, Arrays, read_model

_ONCE = "-e contract --repetitions 1 --warmup 0"
_PROGRAM = {
    "choices": {
        "model": {"default": "", "plugins": "ckflow.formats", "by_suffix": True},
        "runtime": {"default": "", "plugins": "ckflow.runtimes"},
        "threads": 1,
        "backend": "",
        "options": "",
    },
    "hooks": "hooks.py",
    "metrics": {"latency_ms": {"unit": "ms", "better": "lower"}},
}
#: It runs three inputs, of which the sample's is the second, so that outputs in a wrong order are seen.
_HOOKS = """
from pathlib import Path

import numpy as np

from ckflow.nn.inference.choices import drop_ignored_options
from ckflow.nn.inference.model_trial import ModelTrial
from ckflow.nn.plugins import read_model

HERE = Path(__file__).parent


def files(trial):
    return trial.call(["find", "."], observe=False).log


def complete(setting):
    drop_ignored_options(setting)


def prepare(trial):
    inputs = list(np.load(HERE / "inputs.npz").values())
    zeros = [np.zeros_like(array) for array in inputs]
    trial.state = ModelTrial(trial, read_model(Path(trial.choices["model"])))
    before = files(trial)
    outputs = trial.state.infer([zeros, inputs, zeros])
    trial.details["leaves_files"] = files(trial) != before
    trial.details["outputs"] = [array.tolist() for array in outputs[1]]
    return trial.state.prepare(inputs)


def check(trial, output):
    return trial.state.metrics(output)
"""


@dataclass(frozen=True)
class ModelSample:
    """A small fp32 model file with no open axes, some inputs, and the outputs for them as worked out in another way."""

    path: Path
    inputs: Arrays
    outputs: Arrays


class _ModelContract(PluginContract):
    def session_point(self, workspace: Any, folder: Path, sample: ModelSample, settings: str) -> Any:
        """The point of a program that uses each method of a session, with what `infer` gave in its details."""
        program = folder / "session"
        program.mkdir()
        (program / "program.yaml").write_text(json.dumps(_PROGRAM))
        (program / "hooks.py").write_text(_HOOKS)
        np.savez(program / "inputs.npz", *sample.inputs)
        model = shlex.quote(f"model={sample.path}")
        (point,) = self.ckflow(workspace, f"run {shlex.quote(str(program))} -s {model} {settings} {_ONCE}")
        for actual, expected in zip(point["details"]["outputs"], sample.outputs, strict=True):
            np.testing.assert_allclose(np.array(actual), expected, atol=1e-4, rtol=1e-4)
        assert "output_error" in point["details"], f"the timed outputs were not checked: {point['warnings']}"
        return point


class RuntimeContract(_ModelContract):
    """For an entry point in ckflow.runtimes.

    The subclass has two fixtures: `sample` gives a `ModelSample`, and `unsupported` gives the path of a model
    that uses an operator named Frobnicate. For a runtime of several formats, give them a parameter for each.
    """

    group = RUNTIMES
    #: Further flags for `ckflow run`, such as "-s backend=CPU".
    settings: ClassVar[str] = ""

    def test_its_formats_exist(self) -> None:
        formats = RUNTIMES.get(self.name).formats
        assert formats
        assert set(formats) <= set(FORMATS.names())

    def test_a_session_computes_and_times_a_model(self, workspace: Any, tmp_path: Path, sample: ModelSample) -> None:
        point = self.session_point(workspace, tmp_path, sample, f"-s runtime={self.name} {self.settings}")
        assert not point["details"]["leaves_files"]
        assert point["details"]["precision"] == "fp32"
        figures = point["characteristics"]
        assert min(figures[name]["median"] for name in ("load_ms", "first_ms", "latency_ms")) > 0
        # Runtimes are compared, so all take their latencies in the same way.
        (latencies,) = figures["latency_ms"]["launches"]
        assert len(latencies) == 1000 or sum(latencies) > 500, "time inferences for a second, and at most 1,000"

    def test_a_file_is_run_by_name_and_not_measured_twice(self, workspace: Any, sample: ModelSample) -> None:
        path = shutil.copy(sample.path, sample.path.with_stem("it's a model"))
        line = f"run {shlex.quote(str(path))} -s runtime={self.name} {self.settings} {_ONCE}"
        (point,) = self.ckflow(workspace, line)
        assert point["details"]["output_error"] <= point["details"]["output_tolerance"]
        assert [again["uid"] for again in self.ckflow(workspace, line)] == [point["uid"]]

    def test_a_missing_operator_is_unsupported_and_named(self, workspace: Any, unsupported: Path) -> None:
        line = f"run {shlex.quote(str(unsupported))} -s runtime={self.name} {self.settings} {_ONCE}"
        (point,) = self.ckflow(workspace, line, code=1)
        assert point["status"] == "unsupported"
        assert "Frobnicate" in point["message"]


class FormatContract(_ModelContract):
    """For an entry point in ckflow.formats. The subclass has a fixture `sample` that gives a `ModelSample`."""

    group = FORMATS

    def test_the_signature_is_that_of_the_sample(self, sample: ModelSample) -> None:
        model = read_model(sample.path)
        assert (model.format, model.precision) == (self.name, "fp32")
        for tensor, array in zip([*model.inputs, *model.outputs], [*sample.inputs, *sample.outputs], strict=True):
            assert (tensor.dtype, tensor.shape) == (array.dtype, array.shape)

    def test_a_damaged_file_is_an_input_error(self, tmp_path: Path, sample: ModelSample) -> None:
        for number, content in enumerate([b"", b"<!DOCTYPE html>", sample.path.read_bytes()[:20]]):
            path = tmp_path / f"damaged{number}.{self.name}"
            path.write_bytes(content)
            with pytest.raises(InputError):
                read_model(path)

    def test_the_reference_and_the_default_runtime_are_right(
        self, workspace: Any, tmp_path: Path, sample: ModelSample
    ) -> None:
        runtime = FORMATS.get(self.name).default_runtime
        assert self.name in RUNTIMES.get(runtime).formats
        self.session_point(workspace, tmp_path, sample, f"-s runtime={runtime}")


@dataclass(frozen=True)
class TaskSample:
    """What follows `ckflow run`, such as "model.onnx -s limit=10", and the scores as worked out in another way."""

    run: str
    scores: dict[str, float]


class TaskContract(PluginContract):
    """For an entry point in ckflow.tasks. The subclass has a fixture `sample` that gives a `TaskSample`."""

    group = TASKS

    def test_the_sample_gets_its_scores_and_is_not_scored_twice(self, workspace: Any, sample: TaskSample) -> None:
        assert sample.scores, "give at least one score"
        line = f"run {sample.run} -s task={self.name} {_ONCE}"
        (point,) = self.ckflow(workspace, line)
        for name, expected in sample.scores.items():
            assert point["characteristics"][name]["median"] == pytest.approx(expected)
        assert [again["uid"] for again in self.ckflow(workspace, line)] == [point["uid"]]

    def test_other_points_have_nothing_of_it(self, workspace: Any, sample: TaskSample) -> None:
        task = TASKS.get(self.name)
        (point,) = self.ckflow(workspace, f"run {sample.run} -s task=none {_ONCE}")
        assert not {*task.metrics} & {*point["characteristics"]}
        assert not {*task.choices} & {*point["choices"]}

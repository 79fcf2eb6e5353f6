"""inference: a user's model file on one of the runtimes. The work is done in ckflow.nn.inference."""

import contextlib
from typing import Any

from ckflow.hooks import Config, Output, Setting, Trial, Unsupported
from ckflow.nn.formats.model import Arrays, Model
from ckflow.nn.inference.choices import (
    blaming_a_fixed_batch,
    complete_from_model,
    drop_ignored_options,
    file_of,
    model_of,
    noting_once,
    warnings_of_axes,
    with_effective_options,
    with_runtime,
    without,
)
from ckflow.nn.inference.model_trial import ModelTrial
from ckflow.nn.inference.reference_model import Agree, complete_reference, with_reference
from ckflow.nn.inference.scenario import ScenarioTrial, complete_scenario, with_scenario
from ckflow.nn.runtimes.base import RUNTIMES
from ckflow.nn.tasks.inputs import guessed_inputs, read_inputs, seeded_inputs
from ckflow.opencl import Plan

_note = noting_once()


def select(choices: Config) -> Config:
    """The configuration with its runtime named, and without the choices that have no effect."""
    if not choices.get("inputs"):
        choices = without(choices, "inputs")
    if not choices.get("signature"):
        choices = without(choices, "signature")
    choices = with_scenario(with_reference(choices), _note)
    if choices.get("check"):
        choices = without(choices, "check")
    return with_effective_options(with_runtime(choices), _note)


def complete(setting: Setting) -> None:
    """Make the choices say what the model will really be given, and let the runtime record what it will use."""
    drop_ignored_options(setting)
    complete_reference(setting)
    complete_scenario(setting)
    # `prepare` meets the same error, and stores it as a point.
    with contextlib.suppress(Unsupported):
        complete_from_model(setting)
        RUNTIMES.get(setting.choices["runtime"]).complete(setting, model_of(setting))


def prepare(trial: Trial) -> Plan | None:
    """Score the model if asked to, and set up the timing of one batch."""
    model = model_of(trial)
    with blaming_a_fixed_batch(model):
        return _prepare(trial, model)


def check(trial: Trial, output: Output) -> dict[str, Any]:
    """The metrics of one run, if its outputs match the host's reference."""
    measured: ModelTrial | ScenarioTrial = trial.state
    return measured.metrics(output)


def _prepare(trial: Trial, model: Model) -> Plan | None:
    inputs: Arrays = seeded_inputs(model)
    origin = "seeded"
    # With a reference model, `inputs` holds many samples, and the first are timed.
    if trial.choices.get("inputs") and not trial.choices.get("reference"):
        inputs, origin = read_inputs(file_of(trial, "inputs"), model), "file"
    measured = trial.state = ModelTrial(trial, model)
    if trial.choices.get("scenario"):
        trial.state = ScenarioTrial(trial, measured)
    if trial.choices["task"] != "none":
        scores = measured.run_task(trial.choices["task"])
        if trial.choices.get("reference") and trial.choices["task"] != "agree":
            scores = measured.run_task("agree", Agree(scores))
        if origin == "seeded" and scores.inputs is not None:
            inputs, origin = scores.inputs, scores.origin
    trial.details["input_values"] = origin
    trial.warnings += warnings_of_axes(trial, model)
    if origin == "seeded":
        _record_guesses(trial, model)
    plan: Plan | None = trial.state.prepare(inputs)
    return plan


def _record_guesses(trial: Trial, model: Model) -> None:
    if lengths := {tensor.name: tensor.length for tensor in model.inputs if tensor.length}:
        trial.details["input_lengths"] = lengths
    if guessed := guessed_inputs(model):
        trial.warnings.append(
            f"guessed inputs: the model's work may depend on {', '.join(guessed)}. Give real values: -s inputs=FILE.npz"
        )

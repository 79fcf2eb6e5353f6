"""The task `agree`: a model beside the one that the choice `reference` names, on the same real inputs."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

from ckflow.hooks import Config, InputError, Setting, Trial, Unsupported, hash_of, step
from ckflow.nn.formats.axes import first_size, open_batch_axes, parse_dims
from ckflow.nn.formats.model import Arrays, Model
from ckflow.nn.formats.reading import read_model, read_signature, signature_names
from ckflow.nn.runtimes.base import RUNTIMES
from ckflow.nn.tasks.base import Infer, Scores, Task
from ckflow.nn.tasks.image_input import (
    CROPPED_IMAGE_CHOICES,
    chosen_images,
    crop_of,
)
from ckflow.nn.tasks.likeness import Likeness
from ckflow.nn.tasks.samples import ArraySamples, ImageSamples, Samples, images_in, read_positions
from ckflow.nn.tasks.streaming import outputs_by_sample

from .choices import file_of, with_effective_options, with_runtime, without
from .model_trial import ModelTrial

#: Even a poor copy of a model is nearer to it than this.
LOW_COSINE = 0.5
#: The choices that say how the model itself is run, and not its reference.
_OWN_CHOICES = ("backend", "options", "signature")


class Agree(Task):
    """How near a model's outputs are to those of another, which runs on the same target."""

    deps = {
        "photographs": {
            "tags": ["images"],
            "on_host": True,
            "optional": True,
            "decides_scores": True,
            "when": "inputs == ''",
        }
    }
    choices = CROPPED_IMAGE_CHOICES
    metrics = {
        "cosine": {
            "better": "higher",
            "exact": True,
            "out_of": "samples",
            "help": "the mean cosine between an output and the reference model's, for the worst output",
        },
        "same_top1": {
            "better": "higher",
            "exact": True,
            "out_of": "samples",
            "help": "the share of samples for which both models score the same class highest",
        },
        "same_labels": {
            "better": "higher",
            "exact": True,
            "out_of": "samples",
            "help": "the share of an output's labels that equal the reference model's, for the worst output",
        },
        "relative_error": {
            "better": "lower",
            "exact": True,
            "out_of": "samples",
            "help": "the length of the difference over that of the reference model's output, for the worst output",
        },
        "samples": {"exact": True, "help": "the number that both models ran"},
    }

    def __init__(self, scored: Scores | None = None) -> None:
        """`scored` is what the point's own task found. Its images are used, unless `inputs` is set."""
        self._scored = scored

    def score(self, trial: Trial, model: Model, infer: Infer) -> Scores:
        """The agreement, and the first batch of samples."""
        samples = self._samples(trial, model)
        # A file may allow no other batch than its own, so the reference gets a larger one only if it must.
        is_whole = isinstance(samples, ArraySamples) and samples.are_whole
        batch_size = _whole_batch(trial.choices, model) if is_whole else 1
        reference = _reference_of(trial, batch_size)
        preprocess = trial.choices.get("preprocess", "")
        ours = samples.batches(model, preprocess)
        theirs = samples.batches(reference, trial.choices.get("reference_preprocess", preprocess))
        outputs = outputs_by_sample(model, infer, ours.inputs, ours.size)
        expected = outputs_by_sample(reference, _infer_of(trial, reference), theirs.inputs, theirs.size)
        read = read_positions(model, samples, preprocess)
        likeness = Likeness(model, reference)
        with step("comparing with the reference", len(samples.names), "samples") as comparing:
            for _ in samples.names:
                likeness.add(next(outputs), next(expected), next(read))
                comparing.advance(1)
        trial.details["agreement"] = likeness.by_output(samples.names)
        trial.warnings.extend(likeness.warnings)
        first = next(samples.batches(model, preprocess).inputs)
        metrics = likeness.metrics(samples.names)
        if metrics.get("cosine", 1) < LOW_COSINE:
            trial.warnings.append(
                "low agreement: the models may expect other inputs, or differ in the layout or order of their outputs."
            )
        return Scores(metrics, first, samples.origin)

    def _samples(self, trial: Trial, model: Model) -> Samples:
        folder = _folder_of_inputs(trial)
        if trial.choices.get("inputs") and not folder:
            return ArraySamples(file_of(trial, "inputs"), model)
        crop = crop_of(trial.choices)
        paths: Sequence[str] = ()
        if self._scored and self._scored.images:
            paths, crop = self._scored.images, self._scored.crop
        if folder:
            paths = images_in(folder)
        elif "photographs" in trial.deps:
            paths = images_in(Path(trial.deps["photographs"].path))
        if not paths:
            raise InputError("agreement needs real inputs.", "Give -s inputs=FOLDER of images, or -s inputs=FILE.npz")
        if not self._scored:
            paths = chosen_images(paths, trial.choices, model.inputs[0].shape[0] if model.inputs[0].shape else 1)
        if "preprocess" not in trial.choices:
            raise InputError(f"task={trial.choices['task']} does not scale images.", "Give -s inputs=FILE.npz")
        return ImageSamples(paths, crop)


TASK = Agree()


def with_reference(choices: Config) -> Config:
    """The choices with the reference's runtime named, or without those of a reference if there is none."""
    if not choices.get("reference"):
        if choices["task"] == "agree":
            raise InputError("task=agree needs a model to agree with.", "Give it: -s reference=FILE")
        return without(choices, "reference", "reference_runtime", "reference_preprocess")
    named = with_runtime({"model": choices["reference"], "runtime": choices["reference_runtime"]})
    choices = {**choices, "reference_runtime": named["runtime"]}
    if choices["task"] == "none":
        choices = {**choices, "task": "agree"}
    if choices["reference_preprocess"] == "same":
        choices = without(choices, "reference_preprocess")
    return choices


def complete_reference(setting: Setting) -> None:
    """Make the list of a folder's images part of the point's identity. Their contents count as they are read."""
    if not setting.choices.get("reference"):
        return
    file_of(setting, "reference")
    if folder := _folder_of_inputs(setting):
        names = [path.removeprefix(str(folder)) for path in images_in(folder)]
        setting.details["input_files"] = hash_of(ascii(names))
    elif setting.choices.get("inputs"):
        # An .npz file holds the values themselves.
        setting.choices.pop("reference_preprocess", None)
        if setting.choices["task"] == "agree":
            for name, declared in Agree.choices.items():
                if setting.choices.pop(name) != declared["default"]:
                    setting.note(f"{name} is ignored: it is for images, and all of an .npz file's samples are used.")


def _folder_of_inputs(setting: Setting) -> Path | None:
    name = str(setting.choices.get("inputs", ""))
    return Path(name) if name and Path(name).is_dir() else None


def _whole_batch(choices: Config, model: Model) -> int:
    """The `batch_size` at which a reference takes the same arrays as the model."""
    signature = read_signature(model.path, model.signature)
    # An open batch need not be the first axis.
    if open_batch_axes(signature, parse_dims(str(choices.get("dims", "")))):
        return int(choices.get("batch_size", 1))
    return first_size(model.inputs)


def _reference_of(trial: Trial, batch_size: int) -> Model:
    """It shares `dims` with the model, and `signature` if it has several."""
    path = file_of(trial, "reference")
    signature = trial.choices.get("signature", "") if len(signature_names(path)) > 1 else ""
    with _blaming_the_reference(trial):
        return read_model(path, batch_size, str(trial.choices.get("dims", "")), str(signature))


def _infer_of(trial: Trial, reference: Model) -> Infer:
    """The reference in its own runtime, with that runtime's default settings."""
    runtime = trial.choices["reference_runtime"]
    defaults = {name: declared["default"] for name, declared in RUNTIMES.get(runtime).choices.items()}
    choices = without(trial.choices, *_OWN_CHOICES) | defaults | {"runtime": runtime}
    own = dataclasses.replace(trial, choices=dict(with_effective_options(choices)), details={}, metrics={})
    with _blaming_the_reference(trial):
        running = ModelTrial(own, reference)

    def infer(inputs: Sequence[Arrays]) -> list[Arrays]:
        with _blaming_the_reference(trial):
            return running.infer(inputs)

    return infer


@contextlib.contextmanager
def _blaming_the_reference(trial: Trial) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        raise Unsupported(f"the reference {trial.choices['reference']}: {error.message}", error.log) from None

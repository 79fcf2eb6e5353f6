"""mobilenets: a network that the choices stand for, scored and timed in a runtime's session as any model is."""

import functools
from typing import Any

from ckflow.hooks import Config, InputError, Output, Setting, Trial, Unsupported
from ckflow.nn.formats.reading import read_model
from ckflow.nn.graph.reference import softmax
from ckflow.nn.inference.choices import drop_ignored_options, noting_once, with_effective_options, without
from ckflow.nn.inference.model_trial import ModelTrial
from ckflow.nn.mobilenets.workload import (
    expected_logits,
    graph_for,
    model_file,
    pixels_to_probabilities,
    with_softmax,
    workload_for,
)
from ckflow.nn.network.problems import PROGRAM
from ckflow.nn.runtimes.base import RUNTIMES
from ckflow.nn.runtimes.opencl import OpenClSession, problems_of
from ckflow.nn.runtimes.opencl_model import device_layers
from ckflow.nn.tasks.classifier import classifier_of
from ckflow.nn.tasks.scoring import CHUNK_BYTES, KEPT_CHUNKS
from ckflow.opencl import Plan

_note = noting_once()


def select(choices: Config) -> Config:
    """The configuration without the choices that have no effect on its runtime."""
    name = str(choices["runtime"])
    if "tflite" not in RUNTIMES.get(name).formats:
        raise Unsupported(f"{name} cannot read .tflite files")
    if name != "opencl":
        choices = without(choices, "conv_method")
    return with_effective_options(choices, _note)


def parts(setting: Setting) -> tuple[str, list[Config]]:
    """The layers that `tune` tunes, as problems of the convolution program."""
    if setting.choices["runtime"] != "opencl":
        raise InputError("only the runtime opencl has layers to tune.", "For the others, run with -s threads=1,2,4")
    whole = with_softmax(graph_for(setting))
    return PROGRAM, problems_of(setting, whole, setting.choices["batch_size"]).of(device_layers(whole))


def complete(setting: Setting) -> None:
    """Record the tuned settings of each layer that has some, and whatever else the runtime will use."""
    name, batch = setting.choices["runtime"], setting.choices["batch_size"]
    drop_ignored_options(setting)
    RUNTIMES.get(name).complete(setting, None)
    if name == "opencl" and setting.has_winners(PROGRAM):
        whole = with_softmax(graph_for(setting))
        problems_of(setting, whole, batch).record_winners(setting, device_layers(whole))


def prepare(trial: Trial) -> Plan | None:
    """Profile and score the network, and set up the timing of one batch."""
    work, batch = workload_for(trial), trial.choices["batch_size"]
    session = expected = None
    if trial.choices["runtime"] == "opencl":
        model = pixels_to_probabilities(work.graph, batch)
        logits_of = functools.partial(expected_logits, work.graph)
        session = OpenClSession(
            trial,
            model,
            with_softmax(work.graph),
            times_input=False,
            kept_bytes=KEPT_CHUNKS * CHUNK_BYTES,
            logits_of=logits_of,
        )
        expected = [softmax(logits_of(work.pixels))]
    else:
        model = read_model(model_file(trial, work.graph), batch)
        # A library runs the file as it is, so nothing is dequantised.
        trial.details["weights"] = work.graph.origin.partition(", dequantised")[0]
    classifier = classifier_of(model, "mobilenets")
    measured = trial.state = ModelTrial(trial, model, session)
    if work.labelled:
        measured.score(classifier, work.labelled)
    return measured.prepare([classifier.encode(work.pixels)], expected)


def check(trial: Trial, output: Output) -> dict[str, Any]:
    """The metrics of one run."""
    metrics = trial.state.metrics(output)
    if trial.choices["runtime"] == "opencl":
        setup_ms = output.outcome.timings["first"][0]  # counted from the start of the process
    else:
        setup_ms = metrics["load_ms"] + metrics["first_ms"]
    return {**metrics, "setup_s": setup_ms / 1000}

"""mobilenets: one pass scores the images, one takes the profile, and then the timed runs repeat one batch."""

from typing import Any

import numpy as np

from ckflow.hooks import Config, InputError, Output, Setting, Trial, describe
from ckflow.nn.formats.reading import read_model
from ckflow.nn.graph.layers import Floats, Graph, Layer, Pixels
from ckflow.nn.inference.choices import with_effective_options, without
from ckflow.nn.inference.model_trial import ModelTrial
from ckflow.nn.mobilenets.workload import Workload, expected_logits, graph_for, model_file, workload_for
from ckflow.nn.network.device_network import Network, fused_layers, images_at_once, padded_layers
from ckflow.nn.network.knobs import Knobs, knobs_with, problem_of
from ckflow.nn.tasks.classifier import classifier_of
from ckflow.nn.tasks.scoring import score
from ckflow.opencl import Plan, Timing

PROFILED_PASSES = 5


def select(choices: Config) -> Config:
    """The configuration without the choices that have no effect on its runtime."""
    if choices["runtime"] == "opencl":
        return without(choices, "threads", "backend")
    return with_effective_options(without(choices, "conv_method", "precision"))


def parts(setting: Setting) -> tuple[str, list[Config]]:
    """The layers that `tune` tunes, as problems of the convolution program."""
    if setting.choices["runtime"] != "opencl":
        raise InputError("only the runtime opencl has layers to tune.", "For the others, run with -s threads=1,2,4")
    graph, method = graph_for(setting), setting.choices["conv_method"]
    precision = setting.choices["precision"]
    images = images_at_once(setting.device, graph, setting.choices["batch_size"], precision)
    fused = fused_layers(setting.device, graph, method)
    own = [layer for number, layer in enumerate(padded_layers(graph)) if layer.kind != "pool" and number not in fused]
    return "convolution", [problem_of(layer, images, method, precision) for layer in own]


def complete(setting: Setting) -> None:
    """Record the tuned settings of each layer that has some."""
    if setting.choices["runtime"] == "opencl" and setting.has_winners("convolution"):
        program, problems = parts(setting)
        for problem in problems:
            if settings := setting.winner(program, problem):
                setting.details["tuned"].setdefault("settings", {})[describe(problem)] = settings


def prepare(trial: Trial) -> Plan | None:
    """Profile and score the network, and set up the timing of one batch."""
    work = workload_for(trial)
    if trial.choices["runtime"] != "opencl":
        return _prepare_library(trial, work)
    trial.details["precision"] = trial.choices["precision"]
    trial.details["profile"] = _profile(trial, work)
    if work.labelled:
        trial.metrics |= score(
            work.labelled, work.graph.resolution, trial.choices["batch_size"],
            lambda pixels, transient: _classify(trial, work.graph, pixels, transient),
        )  # fmt: skip
    network = _network(trial, work.graph)
    network.feed(work.pixels)
    network.plan.run(network.launches)
    network.plan.mark("setup")
    network.poison()
    network.plan.time("batch", network.launches, Timing())
    network.expect(expected_logits(work.graph, work.pixels))
    return network.plan


def check(trial: Trial, output: Output) -> dict[str, Any]:
    """The metrics of one run."""
    if trial.choices["runtime"] != "opencl":
        metrics = trial.state.metrics(output)
        return {**metrics, "setup_s": (metrics["load_ms"] + metrics["first_ms"]) / 1000}
    timings = output.outcome.timings
    return {
        "latency_ms": timings["batch"],
        "images_per_s": 1000 * trial.choices["batch_size"] / float(np.median(timings["batch"])),
        "setup_s": timings["setup"][0] / 1000,
    }


def _prepare_library(trial: Trial, work: Workload) -> Plan | None:
    model = read_model(model_file(trial, work.graph), trial.choices["batch_size"])
    classifier = classifier_of(model, "mobilenets")
    # The library runs the file as it is, so nothing is dequantised.
    trial.details["weights"] = work.graph.origin.partition(", dequantised")[0]
    measured = trial.state = ModelTrial(trial, model)
    if work.labelled:
        measured.score(classifier, work.labelled)
    return measured.prepare([classifier.encode(work.pixels)])


def _network(trial: Trial, graph: Graph) -> Network:
    method, tuned = trial.choices["conv_method"], trial.details.get("tuned", {}).get("settings", {})
    precision = trial.choices["precision"]

    def knobs(layer: Layer, images: int) -> Knobs:
        asked = tuned.get(describe(problem_of(layer, images, method, precision)), {})
        return knobs_with(trial.device, layer, images, method, asked, precision)

    return Network(Plan(trial.device), graph, trial.choices["batch_size"], method, knobs, precision)


def _profile(trial: Trial, work: Workload) -> list[dict[str, Any]]:
    network = _network(trial, work.graph)
    network.feed(work.pixels)
    network.plan.run(network.launches)
    network.plan.profile(network.launches, PROFILED_PASSES)
    network.expect(expected_logits(work.graph, work.pixels))
    return network.profile_rows(trial.execute(network.plan).profile)


def _classify(trial: Trial, graph: Graph, pixels: Pixels, transient: bool) -> Floats:
    network = _network(trial, graph)
    for start in range(0, len(pixels), network.batch):
        batch = pixels[start : start + network.batch]
        network.feed(batch, transient=transient)
        network.plan.run(network.launches)
        network.save("logits")
    network.expect(expected_logits(graph, batch))
    saved = trial.execute(network.plan).saved["logits"]
    return np.frombuffer(saved, network.dtype).astype(np.float32).reshape(-1, network.row)[:, : graph.classes]

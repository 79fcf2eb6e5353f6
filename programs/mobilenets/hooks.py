"""mobilenets: one pass scores the images, one takes the profile, and then the timed runs repeat one batch."""

import functools
from typing import Any

import numpy as np

from ckflow.hooks import Config, InputError, Output, Setting, Trial
from ckflow.nn.formats.reading import read_model
from ckflow.nn.graph.layers import Floats, Graph, Pixels
from ckflow.nn.inference.choices import with_effective_options, without
from ckflow.nn.inference.model_trial import ModelTrial
from ckflow.nn.mobilenets.workload import Workload, expected_logits, graph_for, model_file, workload_for
from ckflow.nn.network.checking import check_layers
from ckflow.nn.network.device_network import Network, padded_layers
from ckflow.nn.network.merging import merged_launches
from ckflow.nn.network.precision import TOWARD_ZERO_WARNING, rounds_toward_zero
from ckflow.nn.network.problems import PROGRAM, LayerProblems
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
    graph = graph_for(setting)
    return PROGRAM, _problems(setting, graph).of(padded_layers(graph))


def complete(setting: Setting) -> None:
    """Record the tuned settings of each layer that has some."""
    if setting.choices["runtime"] == "opencl" and setting.has_winners(PROGRAM):
        graph = graph_for(setting)
        _problems(setting, graph).record_winners(setting, padded_layers(graph))


def prepare(trial: Trial) -> Plan | None:
    """Profile and score the network, and set up the timing of one batch."""
    work = workload_for(trial)
    if trial.choices["runtime"] != "opencl":
        return _prepare_library(trial, work)
    trial.details["precision"] = trial.choices["precision"]
    if rounds_toward_zero(trial.device, trial.choices["precision"]):
        trial.warnings.append(TOWARD_ZERO_WARNING)
    trial.details["profile"] = _profile(trial, work)
    if work.labelled:
        trial.metrics |= score(
            work.labelled, work.graph.resolution, trial.choices["batch_size"],
            lambda pixels, transient: _classify(trial, work.graph, pixels, transient),
        )  # fmt: skip
    network = _network(trial, work.graph)
    launches = merged_launches(network.plan, network.launches)
    network.feed(work.pixels)
    network.plan.run(launches)
    network.plan.mark("setup")
    network.poison()
    network.plan.time("batch", launches, Timing())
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


def _problems(setting: Setting, graph: Graph) -> LayerProblems:
    choices = setting.choices
    return LayerProblems(setting.device, graph, choices["batch_size"], choices["conv_method"], choices["precision"])


def _network(trial: Trial, graph: Graph) -> Network:
    choices, tuned = trial.choices, trial.details.get("tuned", {}).get("settings", {})
    knobs = functools.partial(_problems(trial, graph).knobs, tuned)
    return Network(
        Plan(trial.device), graph, choices["batch_size"], choices["conv_method"], knobs, choices["precision"]
    )


def _profile(trial: Trial, work: Workload) -> list[dict[str, Any]]:
    network = _network(trial, work.graph)
    if network.precision != "fp32":
        check_layers(network)
        network.check_softmax()
    network.feed(work.pixels)
    network.plan.run(network.launches)
    network.plan.profile(network.launches, PROFILED_PASSES)
    network.expect(expected_logits(work.graph, work.pixels))
    return network.profile_rows(trial.execute(network.plan).profile)


def _classify(trial: Trial, graph: Graph, pixels: Pixels, transient: bool) -> Floats:
    network = _network(trial, graph)
    launches = merged_launches(network.plan, network.launches)
    for start in range(0, len(pixels), network.batch):
        batch = pixels[start : start + network.batch]
        network.feed(batch, transient=transient)
        network.plan.run(launches)
        network.save("logits")
    network.expect(expected_logits(graph, batch))
    saved = trial.execute(network.plan).saved["logits"]
    return np.frombuffer(saved, network.dtype).astype(np.float32).reshape(-1, network.row)[:, : graph.classes]

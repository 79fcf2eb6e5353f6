"""The graph and the images that a configuration stands for."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ckflow.hooks import Setting, Trial, write_atomically
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.formats.tflite_import import Softmax, WholeGraph, read_graph
from ckflow.nn.graph.layers import Floats, Graph, Pixels
from ckflow.nn.graph.reference import logits_of
from ckflow.nn.tasks.images import generated_images, images_to_score, read_images, to_floats

from .batches import with_batch
from .generated import generate_graph


@dataclass(frozen=True)
class Workload:
    """The network and the images of one configuration."""

    graph: Graph
    #: The images to score. None without both trained weights and labels.
    labelled: list[tuple[str, int]]
    #: The batch that is timed.
    pixels: Pixels


def graph_for(setting: Setting) -> Graph:
    """The trained network that a configuration asks for, or a generated one where there is none."""
    choices, weights = setting.choices, setting.deps.get("weights")
    if weights:
        return _trained(weights.path, weights.fingerprint)
    return _generated(choices["version"], choices["multiplier"], choices["resolution"])


def workload_for(setting: Setting) -> Workload:
    """A configuration's workload. Records in `details` where its weights and images came from."""
    choices, graph = setting.choices, graph_for(setting)
    batch, labelled = choices["batch_size"], []
    if "weights" not in setting.deps:
        setting.note(
            "Where there are no trained weights, latency is real but accuracy is absent. To get them: "
            "ckflow install mobilenet-v1 -s multiplier=M -s resolution=R, or ckflow detect --path DIR"
        )
    elif "images" not in setting.deps:
        setting.note("Accuracy needs labelled images: ckflow detect --path DIR, or ckflow install imagenette")
    else:
        labelled = images_to_score(setting, batch)
        if choices["batch_count"] == 1:
            setting.note("Only one batch is scored. For an accuracy that means something: -s batch_count=all")
    paths = [path for path, _ in labelled[:batch]]
    pixels = read_images(paths, graph.resolution) if paths else generated_images(batch, graph.resolution)
    setting.details |= {"weights": graph.origin, "images": "photographs" if paths else "generated"}
    return Workload(graph, labelled, np.resize(pixels, (batch, *pixels.shape[1:])))


def model_file(trial: Trial, graph: Graph) -> Path:
    """The .tflite file of a configuration: the trained one, or else one made from the generated graph."""
    batch, weights = trial.choices["batch_size"], trial.deps.get("weights")
    if weights and batch == 1:
        return Path(weights.path)
    content = with_batch(Path(weights.path).read_bytes(), batch) if weights else tflite_bytes(graph, batch)
    path = trial.cache / f"{hashlib.sha256(content).hexdigest()[:16]}.tflite"
    if not path.exists():
        write_atomically(path, content)
    return path


def with_softmax(graph: Graph) -> WholeGraph:
    """A classifier, from its images to its probabilities."""
    return WholeGraph(graph, Softmax(graph.classes, beta=1.0), graph.layers[0].input, (graph.classes,))


def pixels_to_probabilities(graph: Graph, batch: int) -> Model:
    """The ends of a graph, which needs no file. Images go to the device as bytes, which stand for -1 to 1."""
    shape = (batch, *graph.layers[0].input)
    pixels = Tensor("pixels", np.dtype(np.uint8), shape, scale=1 / 127.5, zero_point=127.5)
    probabilities = Tensor("probabilities", np.dtype(np.float32), (batch, graph.classes))
    return Model(Path("mobilenet.tflite"), "tflite", (pixels,), (probabilities,), "fp32")


def expected_logits(graph: Graph, pixels: Pixels) -> Floats:
    """The reference's logits for some images, which are kept for the sweep's other points."""
    return np.concatenate([_logits_of_image(graph, image.tobytes()) for image in pixels])


@functools.lru_cache(maxsize=128)
def _logits_of_image(graph: Graph, pixels: bytes) -> Floats:
    image = np.frombuffer(pixels, np.uint8).reshape(1, graph.resolution, graph.resolution, 3)
    return logits_of(graph, to_floats(image))


@functools.lru_cache(maxsize=4)
def _trained(path: str, _fingerprint: str) -> Graph:
    return read_graph(Path(path))


_generated = functools.lru_cache(maxsize=4)(generate_graph)

"""mobilenets-litert: the same fp32 weights, images and reference as mobilenets, handed to a script."""

import hashlib
import io
import tempfile
from pathlib import Path

import numpy as np

from ckflow.hooks import Output, Trial, WrongResult, hash_of, write_atomically
from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.graph.layers import Floats, Pixels
from ckflow.nn.graph.reference import softmax
from ckflow.nn.mobilenets.workload import expected_logits, workload_for
from ckflow.nn.tasks.scoring import score

TOLERANCE = 2e-4


def prepare(trial: Trial) -> None:
    """Send the model and one batch to the target, and score the labelled images."""
    work, choices = workload_for(trial), trial.choices
    content = tflite_bytes(work.graph)
    model = trial.cache / f"{hashlib.sha256(content).hexdigest()[:16]}.tflite"
    write_atomically(model, content)
    trial.variables |= {
        "python": trial.deps["library"].variables["LITERT_PYTHON"],
        "model": trial.send(model),
        "pixels": _put(trial, work.pixels, f"{hash_of(choices)}.npy"),
    }
    trial.state = softmax(expected_logits(work.graph, work.pixels))
    if work.labelled:
        trial.metrics |= score(
            work.labelled, work.graph.resolution, choices["batch_size"], lambda pixels, _: _classify(trial, pixels)
        )


def check(trial: Trial, _output: Output) -> None:
    """Compare the run's probabilities with the host's reference."""
    if not (error := np.abs(_scores(trial) - trial.state).max()) <= TOLERANCE:
        raise WrongResult(f"the probabilities are off the host's reference by {error:.3g}")


def _put(trial: Trial, pixels: Pixels, name: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, name), pixels)
        trial.put(Path(folder, name), name)
    return name


def _scores(trial: Trial) -> Floats:
    return np.asarray(np.load(io.BytesIO(trial.fetch("scores.npy"))), np.float32)


def _classify(trial: Trial, pixels: Pixels) -> Floats:
    words = [trial.variables["python"], "classify.py", trial.variables["model"], _put(trial, pixels, "chunk.npy")]
    trial.call([*words, trial.choices["batch_size"], trial.choices["threads"]])
    return _scores(trial)

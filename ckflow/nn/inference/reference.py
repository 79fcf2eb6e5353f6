"""The outputs that a model should give, from a run on the host. They are kept in the cache."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from ckflow.hooks import Env, Trial, hash_of, write_atomically
from ckflow.nn.formats.model import Model
from ckflow.nn.runtimes.base import Arrays

SCRIPT = Path(__file__).with_name("reference_script.py")
#: The dependency that holds the Python API for each format.
ROLES = {"tflite": "litert_reference", "onnx": "onnxruntime_reference"}


class NoReferenceError(Exception):
    """The reason why the host could not run the model."""


def reference_outputs(trial: Trial, model: Model, inputs: Arrays) -> Arrays:
    """The host's outputs for these inputs. Raises `NoReferenceError`."""
    # Opening the model's external data also makes it count among the files that the point has read.
    files = [model.path, *(model.path.parent / name for name in model.external_files)]
    digests = [_hash_file(path) for path in (*files, SCRIPT)]
    role = ROLES[model.format]
    env = trial.deps.get(role)
    if env is None:
        library = role.removesuffix("_reference")
        raise NoReferenceError(f"this machine has no Python API of {library}; run again with --yes to install it")
    for array in inputs:
        digests += [f"{array.dtype}{array.shape}", hashlib.sha256(array.tobytes()).hexdigest()]
    kept = trial.cache / f"reference-{hash_of(env.fingerprint, digests)}.npz"
    if not kept.exists():
        write_atomically(kept, _run_on_host(env, model, inputs, trial.timeout_s))
    with np.load(kept) as file:
        return [file[name] for name in file.files]


def _hash_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _run_on_host(env: Env, model: Model, inputs: Arrays, timeout_s: float) -> bytes:
    """The content of an .npz file of the outputs."""
    variables = dict(os.environ)
    if env.data.get("python_path"):
        variables["PYTHONPATH"] = env.data["python_path"]
    with tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(given, *inputs)
        words = [sys.executable, str(SCRIPT), model.format, str(model.path), str(given), str(made)]
        try:
            run = subprocess.run(
                words, env=variables, capture_output=True, errors="replace", timeout=timeout_s, check=False
            )
        except subprocess.TimeoutExpired:
            raise NoReferenceError(f"{env.name} took over {timeout_s:g} s on the host; raise --timeout") from None
        if run.returncode:
            last_line = run.stderr.strip().rpartition("\n")[2] or f"exit code {run.returncode}"
            raise NoReferenceError(f"{env.name} cannot run the model on the host: {last_line[:200]}")
        return made.read_bytes()

"""The formats .tflite and .onnx. The reference of each is a run through its own runtime's Python API."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from ckflow.hooks import Env, InputError, Trial, hash_file, hash_of

from .model import Arrays, Format, Model, NoReferenceError, Signature

SCRIPT = Path(__file__).with_name("reference_script.py")


class Tflite(Format):
    """The format `tflite`."""

    default_runtime = "litert"
    deps = {"litert_reference": {"tags": ["reference", "litert"], "on_host": True, "recommended": True}}

    def signature(self, path: Path) -> Signature:
        """A file's inputs and outputs."""
        return self.named_signature(path, "")

    def signature_names(self, path: Path) -> list[str]:
        """The names of a file's signatures."""
        from .tflite_signature import signature_names

        _check_is_tflite(path)
        return signature_names(path)

    def named_signature(self, path: Path, name: str) -> Signature:
        """The inputs and outputs of one signature."""
        from .tflite_signature import tflite_signature

        _check_is_tflite(path)
        return tflite_signature(path, name)

    def reference(self, trial: Trial, model: Model, inputs: Arrays) -> Arrays:
        """LiteRT's outputs."""
        return _reference(trial, model, inputs, "litert_reference")

    def reference_again(self, trial: Trial, model: Model, inputs: Arrays) -> Arrays:
        """The same, from a new process."""
        return _reference_again(trial, model, inputs, "litert_reference")


class Onnx(Format):
    """The format `onnx`."""

    default_runtime = "onnxruntime"
    deps = {"onnxruntime_reference": {"tags": ["reference", "onnxruntime"], "on_host": True, "recommended": True}}

    def signature(self, path: Path) -> Signature:
        """A file's inputs and outputs."""
        # onnx is slow to import, and most programs never need it.
        from .onnx_signature import onnx_signature

        if _start_of(path)[4:] == b"TFL3":
            raise InputError(f"{path} is a TensorFlow Lite model, not an ONNX one.", "Rename it to end in .tflite.")
        return onnx_signature(path)

    def reference(self, trial: Trial, model: Model, inputs: Arrays) -> Arrays:
        """ONNX Runtime's outputs, on the CPU."""
        return _reference(trial, model, inputs, "onnxruntime_reference")

    def reference_again(self, trial: Trial, model: Model, inputs: Arrays) -> Arrays:
        """The same, from a new process."""
        return _reference_again(trial, model, inputs, "onnxruntime_reference")


TFLITE, ONNX = Tflite(), Onnx()


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(8)


def _check_is_tflite(path: Path) -> None:
    start = _start_of(path)
    if start[4:] == b"TFL3":
        return
    # An ONNX file opens with its field 1, the version of the format.
    if start.startswith(b"\x08"):
        raise InputError(f"{path} looks like an ONNX model, not a TensorFlow Lite one.", "Rename it to end in .onnx.")
    raise InputError(f"{path} is damaged, or is not a TensorFlow Lite model.", "Download or export it again.")


def _reference(trial: Trial, model: Model, inputs: Arrays, role: str) -> Arrays:
    """The outputs from the Python API that the dependency `role` holds. They are kept in the cache."""
    files = [model.path, *(model.path.parent / name for name in model.external_files)]
    digests = [hash_file(path) for path in (*files, SCRIPT)]
    env = trial.deps.get(role)
    if env is None:
        library = role.removesuffix("_reference")
        raise NoReferenceError(
            f"this machine has no Python API of {library}; get it with: ckflow install {library}-reference"
        )
    for array in inputs:
        digests += [f"{array.dtype}{array.shape}", hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()]
    kept = trial.cache / f"reference-{hash_of(env.fingerprint, digests, model.signature)}.npz"
    if not kept.exists():
        _run_on_host(env, model, inputs, trial.timeout_s, kept)
    return _read_arrays(kept)


def _reference_again(trial: Trial, model: Model, inputs: Arrays, role: str) -> Arrays:
    with tempfile.TemporaryDirectory() as folder:
        made = Path(folder, "again.npz")
        _run_on_host(trial.deps[role], model, inputs, trial.timeout_s, made)
        return _read_arrays(made)


def _read_arrays(path: Path) -> Arrays:
    with np.load(path) as file:
        return [file[name] for name in file.files]


def _run_on_host(env: Env, model: Model, inputs: Arrays, timeout_s: float, kept: Path) -> None:
    """Write the outputs to the .npz file `kept`, whole or not at all."""
    signature: list[object] = []
    if model.signature:
        from .tflite_signature import tensor_aliases

        signature = [model.signature, *tensor_aliases(model.path, model.signature)]
    variables = dict(os.environ)
    if env.data.get("python_path"):
        variables["PYTHONPATH"] = env.data["python_path"]
    kept.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
        given, made = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(given, *inputs)
        words = [
            sys.executable,
            str(SCRIPT),
            model.format,
            str(model.path),
            str(given),
            str(made),
            json.dumps(signature),
        ]
        try:
            run = subprocess.run(
                words, env=variables, capture_output=True, errors="replace", timeout=timeout_s, check=False
            )
        except subprocess.TimeoutExpired:
            raise NoReferenceError(f"{env.name} took over {timeout_s:g} s on the host; raise --timeout") from None
        if run.returncode:
            last_line = run.stderr.strip().rpartition("\n")[2] or f"exit code {run.returncode}"
            raise NoReferenceError(f"{env.name} cannot run the model on the host: {last_line[:200]}")
        made.replace(kept)

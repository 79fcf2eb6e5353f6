"""Runs a model once through a runtime's own Python API.

    reference_script.py FORMAT MODEL INPUTS.npz OUTPUTS.npz SIGNATURE

SIGNATURE is a JSON list: empty, or a signature's name, the names of its inputs, and those of its outputs.
It has a process of its own, so that a library which crashes, or which brings its own NumPy, cannot harm ckflow.
"""

import importlib
import json
import sys
from typing import Any

import numpy as np


def run_tflite(path: str, inputs: list[Any]) -> list[Any]:
    """The outputs of a .tflite file, from LiteRT."""
    interpreter = importlib.import_module("ai_edge_litert.interpreter").Interpreter(model_path=path)
    described = interpreter.get_input_details()
    for tensor, array in zip(described, inputs, strict=True):
        if tuple(tensor["shape"]) != array.shape:
            interpreter.resize_tensor_input(tensor["index"], array.shape)
    interpreter.allocate_tensors()
    for tensor, array in zip(described, inputs, strict=True):
        interpreter.set_tensor(tensor["index"], array)
    interpreter.invoke()
    return [interpreter.get_tensor(tensor["index"]) for tensor in interpreter.get_output_details()]


def run_signature(path: str, inputs: list[Any], name: str, takes: list[str], gives: list[str]) -> list[Any]:
    """The outputs of one signature of a .tflite file, from LiteRT."""
    interpreter = importlib.import_module("ai_edge_litert.interpreter").Interpreter(model_path=path)
    outputs = interpreter.get_signature_runner(name)(**dict(zip(takes, inputs, strict=True)))
    return [outputs[alias] for alias in gives]


def run_onnx(path: str, inputs: list[Any]) -> list[Any]:
    """The outputs of an .onnx file, from ONNX Runtime on the CPU."""
    session = importlib.import_module("onnxruntime").InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [tensor.name for tensor in session.get_inputs()]
    return list(session.run(None, dict(zip(names, inputs, strict=True))))


def main(model_format: str, model: str, inputs_file: str, outputs_file: str, signature: str) -> None:
    """Read the inputs, run the model and save its outputs, all in the model's order."""
    with np.load(inputs_file) as file:
        inputs = [file[name] for name in file.files]
    if model_format == "onnx":
        outputs = run_onnx(model, inputs)
    elif named := json.loads(signature):
        outputs = run_signature(model, inputs, *named)
    else:
        outputs = run_tflite(model, inputs)
    np.savez(outputs_file, *outputs)


if __name__ == "__main__":
    main(*sys.argv[1:])

import os
import statistics
import time

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.harness import in_turn, print_rows, scratch_workspace
from benchmarks.ours import contender
from ckflow.measure.machine import open_machine
from ckflow.model.target import Target
from programs.mobilenets.generated import generate_graph
from programs.mobilenets.images import generated_images, to_floats
from programs.mobilenets.reference import logits_of, softmax
from programs.mobilenets.writing import tflite_bytes


def litert_ms() -> float:
    graph, image = generate_graph(1, 1.0, 224), to_floats(generated_images(1, 224))
    expected = softmax(logits_of(graph, image))
    interpreter = Interpreter(model_content=tflite_bytes(graph), num_threads=len(os.sched_getaffinity(0)))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    times = []
    for _ in range(60):
        start = time.perf_counter()
        interpreter.invoke()
        times.append(1000 * (time.perf_counter() - start))
    assert np.abs(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]) - expected).max() < 1e-4
    return statistics.median(times[30:])


with scratch_workspace() as workspace, open_machine(workspace, Target()) as machine:
    ms = in_turn({"ckflow": contender(machine, "mobilenets", "latency_ms"), "LiteRT": litert_ms}, 7)
print_rows([{**ms, "ratio": ms["ckflow"] / ms["LiteRT"]}])

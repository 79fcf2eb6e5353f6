"""Runs on the target: classify.py MODEL PIXELS.npy BATCH THREADS [time]. The scores go to scores.npy."""

from __future__ import annotations

import json
import os
import statistics
import sys
import time
from pathlib import Path
from typing import Callable  # noqa: UP035 - a board's Python may be old

import numpy as np
from ai_edge_litert.interpreter import Interpreter

#: As ckflow's OpenCL runner times a batch.
WARMUP_S, BUDGET_S, SAMPLES = 0.03, 0.25, 30


def sample_ms(invoke: Callable[[], None], seconds: float, most: int) -> list[float]:
    """The times of calls, until `seconds` have passed or there are `most`."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while not samples or (len(samples) < most and time.perf_counter() < end):
        start = time.perf_counter()
        invoke()
        samples.append(round(1000 * (time.perf_counter() - start), 5))
    return samples


def main(model: str, pixels_file: str, batch: int, threads: int, is_timed: bool) -> None:
    """Classify the images in batches, save the scores, and time the last batch if asked to."""
    pixels, started = np.load(pixels_file), time.perf_counter()
    interpreter = Interpreter(model_path=model, num_threads=threads or len(os.sched_getaffinity(0)))
    first, last = interpreter.get_input_details()[0]["index"], interpreter.get_output_details()[0]["index"]
    shape, scores = (batch, *pixels.shape[1:]), []
    interpreter.resize_tensor_input(first, shape)
    interpreter.allocate_tensors()
    for start in range(0, len(pixels), batch):
        interpreter.set_tensor(first, np.resize(pixels[start : start + batch], shape) / np.float32(127.5) - 1)
        interpreter.invoke()
        scores.append(interpreter.get_tensor(last))
    setup_s = time.perf_counter() - started
    np.save("scores.npy", np.concatenate(scores))
    if is_timed:
        sample_ms(interpreter.invoke, WARMUP_S, sys.maxsize)
        times = sample_ms(interpreter.invoke, BUDGET_S, SAMPLES)
        result = {"latency_ms": times, "images_per_s": 1000 * batch / statistics.median(times), "setup_s": setup_s}
        Path(os.environ["CKFLOW_RESULT"]).write_text(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]), "time" in sys.argv[5:])

"""The harnesses' latency against each runtime's own Python API: python -m benchmarks.runtimes [MODEL...]"""

import functools
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import click
import onnxruntime
from ai_edge_litert.interpreter import Interpreter
from huggingface_hub import hf_hub_download

from benchmarks.harness import CKFLOW, print_rows, scratch_workspace
from ckflow.nn.formats.model import Model
from ckflow.nn.formats.reading import read_model
from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.tasks.inputs import seeded_inputs


def harness_ms(model: Model, dims: str, threads: int) -> float:
    """The median latency of one timed process, as `ckflow run` reports it."""
    choices = ["-s", f"threads={threads}", "-s", f"dims={dims}"]
    options = ["--repetitions", "1", "--warmup", "0", "--format", "json"]
    done = subprocess.run([*CKFLOW, "run", str(model.path), *choices, *options], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-2000:])
    (point,) = json.loads(done.stdout)
    return float(point["characteristics"]["latency_ms"]["median"])


def litert(model: Model, threads: int) -> Callable[[], object]:
    """One inference in LiteRT's interpreter, with its input in place."""
    interpreter = Interpreter(str(model.path), num_threads=threads)
    indices = [details["index"] for details in interpreter.get_input_details()]
    for index, tensor in zip(indices, model.inputs, strict=True):
        interpreter.resize_tensor_input(index, tensor.shape)
    interpreter.allocate_tensors()
    for index, array in zip(indices, seeded_inputs(model), strict=True):
        interpreter.set_tensor(index, array)
    return functools.partial(interpreter.invoke)


def onnx_runtime(model: Model, threads: int) -> Callable[[], object]:
    """One inference in an ONNX Runtime session."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(str(model.path), options, ["CPUExecutionProvider"])
    feed = {tensor.name: array for tensor, array in zip(model.inputs, seeded_inputs(model), strict=True)}
    return functools.partial(session.run, None, feed)


def python_ms(model: Model, threads: int) -> float:
    """The median latency through the Python API, timed as the harness times it."""
    infer = litert(model, threads) if model.format == "tflite" else onnx_runtime(model, threads)
    latencies_ms(infer, 0.1)
    return statistics.median(latencies_ms(infer, 1))


def latencies_ms(infer: Callable[[], object], seconds: float) -> list[float]:
    """The time of each inference that starts within some seconds."""
    values = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        infer()
        values.append(1000 * (time.perf_counter() - start))
    return values


def row(model: Model, dims: str, threads: int, rounds: int) -> dict[str, object]:
    """The ratio is the median of each round's own, since the machine's speed changes between rounds."""
    pairs = [(harness_ms(model, dims, threads), python_ms(model, threads)) for _ in range(rounds)]
    ratios = [peer / ours for ours, peer in pairs]
    return {
        "model": model.path.name,
        "threads": threads,
        "ckflow ms": statistics.median(ours for ours, _ in pairs),
        "Python API ms": statistics.median(peer for _, peer in pairs),
        "speed ratio": statistics.median(ratios),
        "least": min(ratios),
        "most": max(ratios),
    }


def default_models(folder: Path) -> dict[Path, str]:
    """MobileNet v1 1.0-224 with generated weights, and a transformer, each with its `dims`."""
    mobilenet = folder / "mobilenet_v1.tflite"
    mobilenet.write_bytes(tflite_bytes(generate_graph(1, 1.0, 224)))
    transformer = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    return {mobilenet: "", transformer: "sequence_length:64"}


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--dims", default="", help="The sizes of the given models' open axes.")
@click.option("--rounds", default=9, show_default=True)
def main(paths: tuple[Path, ...], dims: str, rounds: int) -> None:
    """Time each model through ckflow and through the Python API in turn, on one thread and on all."""
    rows = []
    with scratch_workspace() as workspace:
        models = dict.fromkeys(paths, dims) or default_models(workspace.root)
        for path, its_dims in models.items():
            model = read_model(path, dims=its_dims)
            for threads in sorted({1, len(os.sched_getaffinity(0))}):
                rows.append(row(model, its_dims, threads, rounds))
    print_rows(rows)


if __name__ == "__main__":
    main()

"""What the build of llama.cpp really used, and whether that is what the choices say."""

from typing import NamedTuple

from ckflow.hooks import Output, Trial, Unsupported

from .model import Model
from .runs import reports
from .work import Work

#: ggml's names for the flags of /proc/cpuinfo that its matrix products gain most from.
_FAST_FEATURES = {"avx2": "AVX2", "avx512bw": "AVX512", "asimddp": "DOTPROD", "i8mm": "MATMUL_INT8"}


class _Operation(NamedTuple):
    kind: str
    backend: str
    place: str
    device: str
    #: That of its weights. Empty if it has none.
    buffer: str


def record_survey(trial: Trial, model: Model, work: Work, output: Output) -> None:
    """Label the point from the harness's survey. Raises `Unsupported` if a choice was not honoured."""
    operations = []
    for line in reports(output, "operation"):
        kind, backend, place, rest = line.split("|", 3)
        device, _, buffer = rest.rpartition("|")
        operations.append(_Operation(kind, backend, place, device, buffer))
    details = trial.details
    details["backends"] = "+".join(sorted({operation.backend for operation in operations}))
    details["buffers"] = "+".join(sorted({operation.buffer for operation in operations} - {""}))
    features = reports(output, "feature")
    details["cpu_features"] = "+".join(features) or "unknown"
    details["shown"] = ["quantisation", "backends", "buffers", "cpu_features"]
    _check_features(trial, features)
    _check_gpu(trial, model, work, operations)
    _check_attention(trial, model, work, operations)
    _check_threads(trial, work, output)


def _check_features(trial: Trial, features: list[str]) -> None:
    offered = [feature for flag, feature in _FAST_FEATURES.items() if flag in trial.cpu_flags]
    unused = " or ".join(feature for feature in offered if feature not in features)
    if not unused:
        return
    verb = "is not built for" if features else "does not say whether it uses"
    trial.warnings.append(
        f"unused CPU features: this llama.cpp {verb} {unused}, which the CPU has, so it may be slower than need be. "
        "Build it from source: ckflow detect llama-cpp --path SRC, and run with --dep llama_cpp=llama-cpp-source --yes"
    )


def _check_gpu(trial: Trial, model: Model, work: Work, operations: list[_Operation]) -> None:
    gpus = sorted({operation.device for operation in operations if operation.place == "gpu"})
    if work.gpu_layers and not gpus:
        raise Unsupported("llama.cpp computed nothing on the GPU, whose back end may lack the model's types")
    if gpus:
        trial.details["gpu"] = "+".join(gpus)
        trial.details["shown"].append("gpu")
    # llama.cpp counts the output as a layer.
    is_on_cpu = any(operation.place == "cpu" and operation.buffer for operation in operations)
    if work.gpu_layers > model.layers and is_on_cpu:
        trial.warnings.append("fell back: all layers were given to the GPU, but the CPU multiplied by some weights.")


def _check_attention(trial: Trial, model: Model, work: Work, operations: list[_Operation]) -> None:
    places = {operation.place for operation in operations if operation.kind == "flash"}
    if work.flash_attention and not places:
        raise Unsupported(f"llama.cpp uses no flash attention for {model.name}. Measure with -s flash_attention=off")
    if places and not work.flash_attention:
        raise Unsupported(f"llama.cpp uses flash attention for {model.name} even if it is turned off")
    if work.gpu_layers > model.layers and "cpu" in places:
        trial.warnings.append("fell back: the GPU lacks this flash attention, so it ran on the CPU.")


def _check_threads(trial: Trial, work: Work, output: Output) -> None:
    cpus = int(reports(output, "cpus")[0])
    threads = work.threads or cpus
    trial.details["threads_used"] = str(threads)  # tables show only texts
    if not work.threads:
        trial.details["shown"].append("threads_used")
    # With layers on a GPU, the CPU may have too little work to start them all.
    for live in map(int, reports(output, "live-threads")):
        if live < threads and not work.gpu_layers:
            raise Unsupported(f"llama.cpp ran {live} of {threads} threads. OMP_THREAD_LIMIT or OMP_DYNAMIC may be set")
    if threads > cpus:
        trial.warnings.append(f"too many threads: {threads} threads wait for each other on {cpus} CPUs.")

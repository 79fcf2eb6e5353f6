"""NVIDIA's peers through PyTorch. Each runs in a CUDA graph, and fp32 is without TF32."""

import functools
from collections.abc import Callable

import numpy as np
import torch
from torch._inductor import config as inductor_config
from torch.nn import functional

from benchmarks.peers.timing import NETWORK, Contender, timed
from ckflow.nn.graph.layers import Floats, Graph
from ckflow.nn.kernels.operands import Operands

torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch._dynamo.config.recompile_limit = 64  # each network is the same function to it
torch.backends.cudnn.benchmark = True
# Networks are compiled ahead, several at once. Launch sizes that were chosen on that busy GPU must not be kept.
inductor_config.autotune_local_cache = False
#: Products to a graph, so that launching the graph costs each of them next to nothing.
REPEATS = 50


def _captured(work: Callable[[], torch.Tensor], repeats: int = 1) -> tuple[Callable[[], object], np.ndarray]:
    with torch.no_grad():
        for _ in range(3):
            work()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            results = [work() for _ in range(repeats)]
    graph.replay()
    return lambda _alive=(work, results): graph.replay(), results[-1].float().cpu().numpy()


def cublas(operands: Operands) -> Contender:
    """In the operands' own type. Halves are summed in fp32, as in ckflow's `mixed`."""
    a, b = (torch.tensor(host[0]).cuda() for host in (operands.a, operands.b))
    c = torch.zeros(operands.expected.shape[1:], dtype=a.dtype, device="cuda")
    replay, result = _captured(lambda: torch.mm(a, b, out=c), REPEATS)
    assert np.abs(result - operands.expected).max() <= operands.tolerance
    measure = timed(replay, torch.cuda.synchronize)
    return lambda: measure() / REPEATS


def _network(
    graph: Graph, images: Floats, probabilities: Floats, layout: torch.memory_format, dtype: torch.dtype, compiles: bool
) -> Contender:
    def on_device(array: Floats) -> torch.Tensor:
        return torch.tensor(array).to("cuda", dtype).contiguous(memory_format=layout)

    first, steps = on_device(images.transpose(0, 3, 1, 2)), []
    for layer in graph.layers:
        if layer.kind == "pool":
            steps.append((layer, None, None))
        else:
            weights = layer.weights[:, :, np.newaxis] if layer.kind == "depthwise" else layer.weights
            steps.append((layer, on_device(weights.transpose(3, 2, 0, 1)), torch.tensor(layer.bias).to("cuda", dtype)))

    residuals = {layer.residual for layer in graph.layers if layer.residual is not None}

    def forward(strided_padding: int = 0) -> torch.Tensor:
        tensor, kept = first, {}
        for number, (layer, weights, bias) in enumerate(steps):
            if number in residuals:
                kept[number] = tensor
            if weights is None:
                tensor = tensor.mean((2, 3), keepdim=True)
                continue
            if layer.stride > 1 and not strided_padding:
                tensor = functional.pad(tensor, (0, 1, 0, 1))
            padding = strided_padding if layer.stride > 1 else layer.window // 2
            tensor = functional.conv2d(
                tensor, weights, bias, layer.stride, padding, 1, tensor.shape[1] // weights.shape[1]
            )
            if layer.residual is not None:
                tensor = tensor.add_(kept.pop(layer.residual))
            tensor = tensor.clamp_(0, 6) if layer.high == 6 else tensor
        return tensor.flatten(1).softmax(1)

    tolerance = 1e-4 if dtype == torch.float32 else 0.1 * probabilities.max()
    assert np.abs(_captured(forward)[1] - probabilities).max() < tolerance
    # TensorFlow's uneven padding costs PyTorch a copy. Even padding is the same arithmetic, so that is timed.
    evenly = functools.partial(forward, strided_padding=1)
    replay, result = _captured(torch.compile(lambda: evenly(), dynamic=False, fullgraph=True) if compiles else evenly)
    assert np.abs(result - _captured(evenly)[1]).max() < tolerance
    return timed(replay, torch.cuda.synchronize, timing=NETWORK)


def eager(graph: Graph, images: Floats, probabilities: Floats) -> Contender:
    """PyTorch's operators one by one, with nothing fused, in the faster of its two layouts."""
    layouts = (torch.contiguous_format, torch.channels_last)
    both = [_network(graph, images, probabilities, layout, torch.float32, compiles=False) for layout in layouts]
    return min(both, key=lambda measure: measure())


def compiled(dtype: torch.dtype, graph: Graph, images: Floats, probabilities: Floats) -> Contender:
    """torch.compile in its default mode, with the channels last."""
    return _network(graph, images, probabilities, torch.channels_last, dtype, compiles=True)


#: By ckflow's precision, the peers that it is set against.
PRODUCTS = {"fp32": {"cuBLAS fp32": cublas}, "mixed": {"cuBLAS fp16": cublas}}
NETWORKS = {
    "fp32": {"PyTorch eager fp32": eager, "torch.compile fp32": functools.partial(compiled, torch.float32)},
    "fp16": {"torch.compile fp16": functools.partial(compiled, torch.float16)},
}

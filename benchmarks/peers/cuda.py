"""cuBLAS and cuDNN through PyTorch: in fp32 without TF32, and in a CUDA graph."""

from collections.abc import Callable

import numpy as np
import torch
from torch.nn import functional

from benchmarks.peers.timing import Contender, timed
from ckflow.nn.graph.layers import Floats, Graph
from ckflow.nn.kernels.operands import Operands

torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True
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
    return lambda _alive=(work, results): graph.replay(), results[-1].cpu().numpy()


def cublas(operands: Operands) -> Contender:
    a, b, c = (torch.tensor(host[0]).cuda() for host in (operands.a, operands.b, np.zeros_like(operands.expected)))
    replay, result = _captured(lambda: torch.mm(a, b, out=c), REPEATS)
    assert np.abs(result - operands.expected).max() <= operands.tolerance
    measure = timed(replay, torch.cuda.synchronize)
    return lambda: measure() / REPEATS


def _cudnn(graph: Graph, images: Floats, probabilities: Floats, layout: torch.memory_format) -> Contender:
    def on_device(array: Floats) -> torch.Tensor:
        return torch.tensor(array).cuda().contiguous(memory_format=layout)

    first, steps = on_device(images.transpose(0, 3, 1, 2)), []
    for layer in graph.layers:
        if layer.kind == "pool":
            steps.append((layer, None, None))
        else:
            weights = layer.weights[:, :, np.newaxis] if layer.kind == "depthwise" else layer.weights
            steps.append((layer, on_device(weights.transpose(3, 2, 0, 1)), torch.tensor(layer.bias).cuda()))

    def forward(strided_padding: int = 0) -> torch.Tensor:
        tensor = first
        for layer, weights, bias in steps:
            if weights is None:
                tensor = tensor.mean((2, 3), keepdim=True)
                continue
            if layer.stride > 1 and not strided_padding:
                tensor = functional.pad(tensor, (0, 1, 0, 1))
            padding = strided_padding if layer.stride > 1 else layer.window // 2
            tensor = functional.conv2d(
                tensor, weights, bias, layer.stride, padding, 1, tensor.shape[1] // weights.shape[1]
            )
            tensor = tensor.clamp_(0, 6) if layer.high == 6 else tensor
        return tensor.flatten(1).softmax(1)

    assert np.abs(_captured(forward)[1] - probabilities).max() < 1e-4
    # TensorFlow's uneven padding costs PyTorch a copy. Even padding is the same arithmetic, so that is timed.
    return timed(_captured(lambda: forward(strided_padding=1))[0], torch.cuda.synchronize, bursts=False)


def cudnn(graph: Graph, images: Floats, probabilities: Floats) -> Contender:
    """In the faster of its two layouts."""
    both = [_cudnn(graph, images, probabilities, layout) for layout in (torch.contiguous_format, torch.channels_last)]
    return min(both, key=lambda measure: measure())


PRODUCTS = {"cuBLAS": cublas}
NETWORKS = {"cuDNN": cudnn}

"""The peers, in a process of their own, so that one's crash, hang or broken CUDA context costs only one case."""

import functools
import importlib
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.peers.timing import Contender
from benchmarks.ratios.cases import Activation, Case, Network, Product
from ckflow.nn.graph.reference import logits_of, softmax
from ckflow.nn.kernels.operands import operands_for
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.tasks.images import generated_images, to_floats
from ckflow.schema.device import Device

#: Shown beside the others, but never the peer of a ratio, so that a record means the same with or without it.
CLBLAST = "CLBlast"

#: In the peers' process: those of the case in hand.
_prepared: dict[str, Contender] = {}


@dataclass(frozen=True)
class Peers:
    """Which peers there are. Libraries are imported late, because pyopencl reads the driver's variables as it loads."""

    device: Device
    with_clblast: bool = False
    clblast_tuning: Path | None = None

    def native(self) -> ModuleType:
        return importlib.import_module(f"benchmarks.peers.{'cpu' if self.device.type == 'cpu' else 'cuda'}")

    def of(self, case: Case) -> dict[str, Contender]:
        """Each is built, and its output checked."""
        if isinstance(case, Network):
            graph = generate_graph(case.version, case.multiplier, case.resolution)
            images = to_floats(generated_images(case.batch_size, case.resolution))
            expected = softmax(logits_of(graph, images))
            makers = self.native().NETWORKS[case.precision]
            return {name: make(graph, images, expected) for name, make in makers.items()}
        if isinstance(case, Activation):
            opencl, queue = self._opencl()
            return {"the driver's copy": opencl.device_copy(queue, case.elements)}
        return self._of_product(case)

    def _of_product(self, case: Product) -> dict[str, Contender]:
        operands = operands_for(case.shape, case.precision, 1, 0)
        peers = {name: make(operands) for name, make in self.native().PRODUCTS[case.precision].items()}
        if self.with_clblast and case.precision == "fp32":
            opencl, queue = self._opencl()
            if self.clblast_tuning:
                opencl.use_clblast_tuning(queue, [*self.clblast_tuning.glob("clblast_xgemm*.json")])
            peers[CLBLAST] = opencl.clblast(queue, operands)
        return peers

    def _opencl(self) -> tuple[ModuleType, Any]:
        opencl = importlib.import_module("benchmarks.peers.opencl")
        return opencl, opencl.queue_on(self.device.name)


def _load(peers: Peers) -> None:
    # With more, torch.compile would start processes that are still loading when the timing begins.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    peers.native()


def _prepare(peers: Peers, case: Case) -> list[str]:
    _prepared.clear()
    _prepared.update(peers.of(case))
    return list(_prepared)


def _measure(name: str) -> float:
    return _prepared[name]()


class PeerProcess:
    """It starts loading its libraries at once, and is idle between calls."""

    def __init__(self, peers: Peers, limit_s: float) -> None:
        self._peers, self._limit_s = peers, limit_s
        self._start()

    def _start(self) -> None:
        self._executor = futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self._pid = self._executor.submit(os.getpid)
        self._executor.submit(_load, self._peers)

    def contenders(self, case: Case) -> dict[str, Contender]:
        """They serve until the next call."""
        names = self._call(_prepare, self._peers, case)
        return {name: functools.partial(self._call, _measure, name) for name in names}

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        try:
            future = self._executor.submit(function, *arguments)
            try:
                return future.result(self._limit_s)
            except futures.TimeoutError:
                os.kill(self._pid.result(), signal.SIGKILL)
                raise TimeoutError(f"the peer took over {self._limit_s:g} s; raise --limit") from None
        except Exception:
            self.close()
            self._start()
            raise

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

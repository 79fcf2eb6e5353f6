"""Timing ckflow and the peers in turn on one case."""

import math
import statistics
from dataclasses import dataclass

from benchmarks.harness import take_turns
from benchmarks.ours import contender
from benchmarks.ratios.cases import Case, Network, Product, largest_activation
from benchmarks.ratios.peer_process import CLBLAST, PeerProcess
from ckflow.measure.locked_target import LockedTarget
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.schema.device import Device

OURS, TUNED = "ckflow", "tuned"


@dataclass(frozen=True)
class Result:
    #: Each contender's time in each round.
    rounds_ms: dict[str, list[float]]

    @property
    def ms(self) -> dict[str, float]:
        return {name: statistics.median(times) for name, times in self.rounds_ms.items()}

    @property
    def peer(self) -> str:
        """The fastest."""
        return min((name for name in self.rounds_ms if name not in (OURS, TUNED, CLBLAST)), key=self.ms.__getitem__)

    @property
    def ratios(self) -> list[float]:
        """The speed of ckflow's defaults over the peer's, in each round."""
        return [theirs / ours for theirs, ours in zip(self.rounds_ms[self.peer], self.rounds_ms[OURS], strict=True)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


@dataclass(frozen=True)
class Contest:
    locked: LockedTarget
    peers: PeerProcess
    limit_s: float

    def run(self, case: Case, rounds: int) -> Result:
        """With the defaults and, where `tune` has found winners, with those too."""
        contenders = {}
        for name in (OURS, TUNED):
            # Every run warms up by itself, as every turn of a peer does.
            method = {"warmup": 0, "timeout": self.limit_s}
            if measure := contender(self.locked, case.program, case.metric, name == TUNED, case.choices, **method):
                contenders[name] = measure
        return Result(take_turns(contenders | self.peers.contenders(case), rounds))


@dataclass(frozen=True)
class Ceilings:
    """What the device reaches on the work that suits it best."""

    operations_per_ms: float
    bytes_per_ms: float

    @classmethod
    def measure(cls, contest: Contest, device: Device, rounds: int) -> "Ceilings":
        large = Product("2048x2048x2048" if device.type == "cpu" else "4096x4096x4096", "fp32")
        stream = largest_activation(device)
        product_ms = min(min(times) for times in contest.run(large, rounds).rounds_ms.values())
        stream_ms = min(contest.run(stream, rounds).ms.values())
        return cls(large.shape.operations / product_ms, 8 * stream.elements / stream_ms)

    def floor_ms(self, case: Case) -> float:
        """The least time that a case could take in fp32."""
        if isinstance(case, Product):
            shape = case.shape
            operations, numbers = shape.operations, shape.m * shape.k + shape.k * shape.n + shape.m * shape.n
        elif isinstance(case, Network):
            layers = generate_graph(case.version, case.multiplier, case.resolution).layers
            operations = 2 * case.batch_size * sum(layer.multiply_adds for layer in layers)
            numbers = sum(layer.weights.size for layer in layers if layer.weights is not None)
            numbers += case.batch_size * math.prod(layers[0].input)
        else:
            operations, numbers = 0, 2 * case.elements
        return max(operations / self.operations_per_ms, 4 * numbers / self.bytes_per_ms)

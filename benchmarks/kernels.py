"""The bundled kernels against their peers, in turn on one device: python -m benchmarks.kernels --help"""

import importlib
import itertools
import math
import os
import statistics
from pathlib import Path
from types import ModuleType

import click
import numpy as np

from benchmarks.harness import in_turn, print_rows
from benchmarks.ours import contender
from ckflow.measure.locked_target import LockedTarget, lock_target
from ckflow.nn.graph.reference import logits_of, softmax
from ckflow.nn.kernels.operands import operands_for
from ckflow.nn.kernels.tiling import Shape
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.tasks.images import generated_images, to_floats
from ckflow.opencl.selection import OPENCL
from ckflow.schema.device import Device
from ckflow.schema.program_file import find_program
from ckflow.schema.target import Target
from ckflow.util.workspace import Workspace

#: 1 GB in and 1 GB out, or what the device allows.
STREAMED_BYTES = 1 << 30
#: Shapes that no rule was fitted on: two squares, a vector, three layers of transformers, a convolution, a classifier.
OTHER_SHAPES = ["1000x1000x1000", "2048x2048x2048", "1x4096x4096", "128x3072x768", "512x768x3072", "197x768x768",
                "3136x64x576", "32x1000x2048"]  # fmt: skip


class Contest:
    def __init__(self, locked: LockedTarget, device: Device, rounds: int) -> None:
        self.locked, self.device, self.rounds = locked, device, rounds
        # Imported only now, because pyopencl reads the driver's variables when it loads.
        self.opencl: ModuleType = importlib.import_module("benchmarks.peers.opencl")
        self.native = importlib.import_module(f"benchmarks.peers.{'cpu' if device.type == 'cpu' else 'cuda'}")
        self.queue = self.opencl.queue_on(device.name)

    def ours(self, program: str, metric: str, **choices: object) -> dict[str, object]:
        """With the defaults and, where `tune` has found winners, with those too."""
        both = {
            name: contender(self.locked, program, metric, name != "ckflow", choices) for name in ("ckflow", "tuned")
        }
        return {name: measure for name, measure in both.items() if measure}

    def ceilings(self) -> None:
        """What the device reaches on work that suits it best. The floors follow from these."""
        self.elements = min(STREAMED_BYTES, self.device.max_buffer_bytes // 2) // 4
        shape = Shape(*[2048 if self.device.type == "cpu" else 4096] * 3)
        (product,) = self.native.PRODUCTS["fp32"].values()
        contenders = {
            "copy": self.opencl.device_copy(self.queue, self.elements),
            **self.ours("activation", "time_ms", shape=str(self.elements)),
        }
        ms = in_turn(contenders, self.rounds)
        large = product(operands_for(shape, "fp32", 1, 0))
        self.operations_per_ms = shape.operations / min(large() for _ in range(3 * self.rounds))
        self.bytes_per_ms = 8 * self.elements / min(ms.values())
        rates = {f"{name} GB/s": 8e-6 * self.elements / time for name, time in ms.items()}
        print_rows([{**rates, "ckflow / copy": ms["copy"] / ms["ckflow"]}], f"activation on {self.elements >> 18} MB")
        print(f"A large product reaches {self.operations_per_ms / 1e6:.0f} GFLOP/s.\n")

    def floor_ms(self, operations: int, numbers: int) -> float:
        return max(operations / self.operations_per_ms, 4 * numbers / self.bytes_per_ms)

    def products(self, shapes: list[str], precision: str, title: str) -> None:
        rows = []
        for text in shapes:
            shape = Shape(*map(int, text.split("x")))
            operands = operands_for(shape, precision, 1, 0)
            peers = {name: make(operands) for name, make in self.native.PRODUCTS[precision].items()}
            if precision == "fp32":
                peers["CLBlast"] = self.opencl.clblast(self.queue, operands)
            ms = in_turn({**self.ours("gemm", "time_ms", shape=text, precision=precision), **peers}, self.rounds)
            if precision == "fp32":
                numbers = operands.a.size + operands.b.size + operands.expected.size
                ms["floor"] = self.floor_ms(shape.operations, numbers)
            rows.append({name: 1e-6 * shape.operations / time for name, time in ms.items()})
        names = dict.fromkeys(name for row in rows for name in row)
        means = {name: statistics.geometric_mean(row.get(name, row["ckflow"]) for row in rows) for name in names}
        print_rows(
            [
                *({"shape": text, **row} for text, row in zip(shapes, rows, strict=True)),
                {"shape": "geometric mean", **means},
                {"shape": "ckflow over this", **{name: means["ckflow"] / mean for name, mean in means.items()}},
            ],
            f"gemm in {precision}, {title}, in GFLOP/s",
        )

    def networks(self, precision: str, batches: tuple[int, ...]) -> None:
        rows, peers = [], self.native.NETWORKS[precision]
        for (multiplier, resolution), batch in itertools.product(((1.0, 224), (0.5, 160)), batches):
            graph = generate_graph(1, multiplier, resolution)
            images = to_floats(generated_images(batch, resolution))
            expected = np.concatenate([softmax(logits_of(graph, image[np.newaxis])) for image in images])
            choices = {"multiplier": multiplier, "resolution": resolution, "batch_size": batch, "precision": precision}
            contenders = self.ours("mobilenets", "latency_ms", **choices)
            contenders |= {name: make(graph, images, expected) for name, make in peers.items()}
            ms = in_turn(contenders, self.rounds)
            row = {"network": f"{multiplier}-{resolution}", "batch": batch, **ms}
            row["speed over the fastest peer"] = min(ms[name] for name in peers) / ms["ckflow"]
            if precision == "fp32":
                weights = sum(layer.weights.size for layer in graph.layers if layer.weights is not None)
                operations = 2 * batch * sum(layer.multiply_adds for layer in graph.layers)
                row["floor"] = self.floor_ms(operations, weights + batch * math.prod(graph.layers[0].input))
            rows.append(row)
        print_rows(rows, f"MobileNet v1 in {precision}, in ms")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(["gemm", "mobilenets", "activation"]))
@click.option("--rounds", default=5)
@click.option("--shape", "shapes", multiple=True, metavar="MxNxK", help="In place of gemm's 15 and the 8 others.")
@click.option("--batch", "batches", multiple=True, type=int, default=(1, 64))
@click.option("--precision", "precisions", multiple=True, type=click.Choice(["fp32", "mixed", "fp16"]))
@click.option("--clblast-tuning", type=click.Path(exists=True, path_type=Path), help="A folder of its tuners' JSON.")
def main(
    parts: tuple[str, ...],
    rounds: int,
    shapes: tuple[str, ...],
    batches: tuple[int, ...],
    precisions: tuple[str, ...],
    clblast_tuning: Path | None,
) -> None:
    """Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE, so that OpenBLAS picks its own kernel."""
    if os.environ.keys() & {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}:
        raise click.UsageError("unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE.")
    workspace = Workspace.find()
    with lock_target(workspace, Target()) as locked:
        available = locked.device(locked.resolver.matches(OPENCL), "")
        os.environ |= {"POCL_AFFINITY": "1", **available.env.variables}
        print(f"{available.device.name}, driver {available.device.driver}\n")
        contest = Contest(locked, available.device, rounds)
        if clblast_tuning:
            contest.opencl.use_clblast_tuning(contest.queue, [*clblast_tuning.glob("clblast_xgemm*.json")])
        wanted = precisions or ("fp32", "mixed", "fp16")
        if "fp32" in wanted:
            contest.ceilings()
        own = [*map(str, find_program(workspace, "gemm").choices["shape"].values)]
        groups = {"fp32": {"its 15 shapes": own, "shapes that its rules were not fitted on": OTHER_SHAPES}}
        groups["mixed"] = {**groups["fp32"], "one large shape": ["4096x4096x4096"]}
        for precision in wanted:
            if precision in contest.native.PRODUCTS and ("gemm" in parts or not parts):
                for title, group in ({"the given shapes": list(shapes)} if shapes else groups[precision]).items():
                    contest.products(group, precision, title)
            if precision in contest.native.NETWORKS and ("mobilenets" in parts or not parts):
                contest.networks(precision, batches)


if __name__ == "__main__":
    main()

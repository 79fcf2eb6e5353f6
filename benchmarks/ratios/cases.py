"""The work on which the bundled kernels meet their peers, in groups."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ckflow.nn.kernels.tiling import Shape
from ckflow.schema.device import Device

#: A language model's layers, for one sequence or a few: attention, the two halves of an MLP, and a smaller model's.
FEW_ROWS = ["1x4096x4096", "1x11008x4096", "2x4096x11008", "4x8192x2048", "8x4096x4096"]
#: Shapes that no rule was fitted on: two squares, three layers of transformers, a convolution, a classifier.
OTHER_SHAPES = ["1000x1000x1000", "2048x2048x2048", "128x3072x768", "512x768x3072", "197x768x768", "3136x64x576",
                "32x1000x2048"]  # fmt: skip
#: Version, width multiplier and resolution.
NETWORKS = [(1, 1.0, 224), (1, 0.5, 160), (2, 1.0, 224)]
#: 1 GB in and 1 GB out, or what the device allows.
STREAMED_BYTES = 1 << 30

USUAL_PARTS = ("few-rows", "untuned", "large", "mobilenets")
PARTS = (*USUAL_PARTS, "gemm", "activation")


@dataclass(frozen=True)
class Product:
    sizes: str
    precision: str

    program, metric = "gemm", "time_ms"

    def __str__(self) -> str:
        return f"gemm {self.precision} {self.sizes}"

    @property
    def shape(self) -> Shape:
        m, n, k = map(int, self.sizes.split("x"))
        return Shape(m, n, k, 1, self.precision)

    @property
    def choices(self) -> dict[str, object]:
        return {"shape": self.sizes, "precision": self.precision}


@dataclass(frozen=True)
class Network:
    version: int
    multiplier: float
    resolution: int
    batch_size: int
    precision: str

    program, metric = "mobilenets", "latency_ms"

    def __str__(self) -> str:
        return (
            f"mobilenets {self.precision} v{self.version} {self.multiplier}-{self.resolution} batch {self.batch_size}"
        )

    @property
    def choices(self) -> dict[str, object]:
        return dict(vars(self))


@dataclass(frozen=True)
class Activation:
    elements: int

    program, metric, precision = "activation", "time_ms", "fp32"

    def __str__(self) -> str:
        return f"activation fp32 {self.elements >> 18} MB"

    @property
    def choices(self) -> dict[str, object]:
        return {"shape": str(self.elements)}


Case = Product | Network | Activation


def largest_activation(device: Device) -> Activation:
    return Activation(min(STREAMED_BYTES, device.max_buffer_bytes // 2) // 4)


@dataclass(frozen=True)
class Selection:
    """What was asked for. Empty precisions or batches mean each part's usual ones."""

    parts: Sequence[str]
    gemm_shapes: Sequence[str]
    precisions: Sequence[str] = ()
    batches: Sequence[int] = ()

    def groups(self, device: Device) -> dict[str, list[Case]]:
        """The cases by the title of their geometric mean. A case may be in several groups."""
        return dict(group for part in self.parts for group in self._groups_of(part, device))

    def _groups_of(self, part: str, device: Device) -> Iterator[tuple[str, list[Case]]]:
        is_cpu = device.type == "cpu"
        # The CPU's peers have no halves.
        for_products, for_networks = (["fp32"], ["fp32"]) if is_cpu else (["fp32", "mixed"], ["fp32", "fp16"])
        if part == "activation":
            yield "activation", [largest_activation(device)]
        elif part == "mobilenets":
            for precision in self._precisions(for_networks, usual=for_networks[-1:]):
                for batch in self.batches or ([1, 64] if is_cpu else [1]):
                    networks: list[Case] = [Network(*network, batch, precision) for network in NETWORKS]
                    yield f"mobilenets {precision}, batch {batch}", networks
        else:
            untuned = {"7 shapes not tuned for": OTHER_SHAPES, "those and 1x4096x4096": [*OTHER_SHAPES, FEW_ROWS[0]]}
            usual, titled = {
                "few-rows": (["fp32"], {"1 to 8 rows": FEW_ROWS}),
                "untuned": (for_products, untuned),
                "large": (["mixed"], {"one large shape": ["4096x4096x4096"]}),
                "gemm": (for_products, {f"{len(self.gemm_shapes)} shapes": self.gemm_shapes}),
            }[part]
            for precision in self._precisions(for_products, usual):
                for title, shapes in titled.items():
                    yield f"gemm {precision}, {title}", [Product(sizes, precision) for sizes in shapes]

    def _precisions(self, possible: Sequence[str], usual: Sequence[str]) -> list[str]:
        return [precision for precision in self.precisions or usual if precision in possible]

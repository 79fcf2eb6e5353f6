"""Kernel sources, and what all the bundled kernels have in common."""

from pathlib import Path

from ckflow.opencl import Device, family_of

HERE = Path(__file__).parent


def source(*files: Path) -> str:
    """The text of the types and then of some .cl files. It is not cached, because a file may be edited at any time."""
    texts = []
    for file in (HERE / "types.cl", HERE / "nvidia_halves.cl", *files):
        texts.append(f'#line 1 "{file.name}"\n{file.read_text("utf-8")}')
    return "".join(texts)


def blocks(size: int, block: int) -> int:
    """The number of blocks that cover a size."""
    return -(-size // block)


def dividing_width(size: int, widest: int) -> int:
    """The widest vector, up to `widest`, that divides a size."""
    return next(width for width in (16, 8, 4, 2, 1) if width <= widest and size % width == 0)


def device_defines(device: Device) -> dict[str, object]:
    """The macros that tell the kernels what a device has been found to do."""
    return {"TENSOR_CORES": 1} if device.tensor_cores else {}


def size_defines(device: Device, **sizes: int) -> dict[str, object]:
    """The macros for a kernel's sizes.

    Constants make a GPU's indexing cheap. A CPU's driver is slow to build, so there one build takes arguments.
    """
    is_cpu = family_of(device).form == "cpu"
    return {name: f"{name.lower()}_size" if is_cpu else size for name, size in sizes.items()}

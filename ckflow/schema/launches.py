"""What a plan launched, in enough detail for another host program to launch the same."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

Size = Annotated[int, Meta(ge=0)]


class BufferUsed(Struct, frozen=True, forbid_unknown_fields=True):
    """A buffer that some launch takes."""

    size: Size
    #: What it held before the first launch. It had nothing if it is an output, or for the kernels' own use.
    holds: Literal["data", "zeros", "nothing"]
    #: Its role, if the plan named it.
    name: str = ""


class ArgumentUsed(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One argument of a launch."""

    kind: Literal["buffer", "local", "value"]
    #: For a buffer: its position in `Launches.buffers`.
    buffer: Size | None = None
    #: For local memory and a value, in bytes.
    size: Size | None = None
    #: For a value: the bytes that the kernel was given, in hexadecimal, and the number that they stand for, if any.
    bytes: Annotated[str, Meta(pattern=r"^([0-9a-f]{2})*$(?!\n)")] = ""
    number: str = ""


class LaunchUsed(Struct, frozen=True, forbid_unknown_fields=True):
    """One kernel, as it was built and launched."""

    kernel: str
    source: str
    build_options: str
    global_size: tuple[Size, Size, Size]
    local_size: tuple[Size, Size, Size]
    arguments: list[ArgumentUsed]
    #: Whether it ran before the timing, as the packing of a layer's weights does.
    is_setup: bool


class Launches(Struct, frozen=True):
    """The launches of one configuration, in order, and their buffers in the order that they were made."""

    launches: list[LaunchUsed] = []
    buffers: list[BufferUsed] = []
    #: Whether the plan compared or fetched any output.
    has_check: bool = False
    #: Whether the driver read files that the sources do not hold.
    includes_files: bool = False

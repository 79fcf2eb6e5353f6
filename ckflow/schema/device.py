"""An OpenCL device, as its driver describes it."""

from typing import ClassVar, Literal

import msgspec


class Family(msgspec.Struct, frozen=True):
    """What suits a line of devices: the starting point for kernels that are not tuned."""

    architecture: str
    #: cpu: few wide threads; mobile: registers and caches only; desktop: fast local memory too.
    form: Literal["cpu", "mobile", "desktop"]
    vector_width: int
    work_group: tuple[int, int]


class Device(msgspec.Struct, frozen=True):
    """What an OpenCL driver says of one device, such as its name and limits."""

    name: str
    vendor: str
    type: Literal["gpu", "cpu", "accelerator", "simulator"]
    platform: str
    version: str
    driver: str
    c_version: str
    compute_units: int
    #: The driver's own figure. Some Mali drivers say 5.
    reported_mhz: int
    address_bits: int
    unified_memory: bool
    global_memory_bytes: int
    max_buffer_bytes: int
    cache_bytes: int
    local_memory_bytes: int
    max_work_group_size: int
    max_work_item_sizes: tuple[int, ...]
    float_vector_width: int
    #: Whether it builds and runs arithmetic on halves.
    fp16: bool
    #: Platform and device index within the driver's library.
    index: tuple[int, int]
    #: Whether it builds and runs NVIDIA's matrix instructions.
    tensor_cores: bool = False
    #: Whether its arithmetic on halves rounds to the nearest. cl_khr_fp16 also permits rounding toward zero.
    fp16_to_nearest: bool = False
    #: Whether it has built-in functions of halves, such as exp.
    fp16_functions: bool = False
    #: The fields that were decided by running a probe.
    probed: tuple[str, ...] = ()
    #: Whether it builds and runs the matrix instructions of NVIDIA's Hopper GPUs, with their larger local memory.
    wgmma: bool = False
    #: Whether it builds and runs NVIDIA's load that bypasses the first-level cache.
    uncached_loads: bool = False

    #: The local memory that a work-group has where `wgmma` is true, whatever the driver reports.
    WGMMA_LOCAL_BYTES: ClassVar[int] = 225 << 10

    @property
    def key(self) -> tuple[object, ...]:
        """What tells one device and driver from another."""
        return self.name, self.version, self.driver, self.compute_units, self.index

"""A plan: the buffers, kernels and launches that the runner executes, in order, on a device."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ckflow.opencl.accesses import is_declared_writable, may_read
from ckflow.opencl.scalars import TYPES, Number, element_type, encodings, pointer_types, type_name
from ckflow.opencl.source_text import reads_files
from ckflow.opencl.sustained import Followed, Timed
from ckflow.schema.device import Device
from ckflow.util.errors import InputError, Unsupported

#: The runner addresses data files with 31 bits, so that it also works on 32-bit boards.
MAX_PACK_BYTES = 2**31 - 1

PAST_THE_END = "the kernel wrote past its end"
#: A guard zone is as long as its buffer, within these limits.
_MIN_GUARD_BYTES, _MAX_GUARD_BYTES = 64 << 10, 1 << 20

#: What the runner does about a program's binary. programs.c has the same numbers.
_NO_BINARY, _LOAD_BINARY, _KEEP_BINARY = range(3)
#: A directive that reads a file, in any spelling: a comment may follow the #, and %: and ??= stand for it.


@dataclass(frozen=True)
class Buffer:
    """A buffer on the device, with its size in bytes."""

    id: int
    size: int
    #: Its role, for the file that ships a winner.
    name: str = field(default="", compare=False)


@dataclass(frozen=True)
class LocalMemory:
    """The argument for a `local` pointer: this many bytes for each work-group."""

    size: int


@dataclass(frozen=True)
class Launch:
    """A kernel with its arguments and sizes, ready to run."""

    id: int
    #: What `Plan.kernel` was given.
    source: str = field(default="", compare=False, repr=False)
    name: str = field(default="", compare=False)
    arguments: Sequence[Buffer | LocalMemory | Number | bytes] = field(default=(), compare=False)
    items: Sequence[int] = field(default=(), compare=False)
    work_group: Sequence[int] = field(default=(), compare=False)
    defines: Mapping[str, object] = field(default_factory=dict, compare=False)
    #: All that the compiler is given.
    options: str = field(default="", compare=False)


@dataclass(frozen=True)
class Data:
    """An array's place in one of the plan's data files."""

    file: int
    offset: int
    size: int
    #: The type of its numbers, by kind and bytes.
    element: str = "f4"

    def __str__(self) -> str:
        return f"{self.file} {self.offset} {self.size}"


@dataclass(frozen=True)
class Timing:
    """How a sequence of launches is timed: by the target's clock, from the first enqueue to the wait."""

    samples: int = 30
    #: Sampling stops after this long, with at least one sample.
    budget_ms: float = 250
    warmup_ms: float = 30
    #: Each sample is the mean of as many passes as fill this time and end in one wait. 0: single passes.
    burst_ms: float = 0
    #: Two samples are enough if both are slower than this. 0: never give up.
    give_up_ms: float = 0

    def briefer(self) -> "Timing":
        """A shorter timing, for a device that is already warm."""
        return replace(self, budget_ms=self.budget_ms / 2, warmup_ms=self.warmup_ms / 4)


class Plan:
    """A list of steps for the runner to execute on one device.

    Steps before the first `case` are shared. A failure within a case ends that case alone.
    """

    def __init__(self, device: Device, *, keeps_binaries: bool = True) -> None:
        self.device = device
        #: False for kernels that will probably never run again. Binaries that the target has are still used.
        self.keeps_binaries = keeps_binaries
        #: Data files by name. Each is sent to a board once, by content.
        self.packs: dict[str, list[NDArray[Any]]] = {}
        #: Packs that are not worth keeping on a board.
        self.transient: set[str] = set()
        self.cases: list[str] = []
        self.checks: list[tuple[str, float]] = []
        self.saved: set[str] = set()
        self.timed: list[Timed] = []
        #: The launches of each `run` and `time`, and whether they are timed.
        self.sequences: list[tuple[Sequence[Launch], bool]] = []
        #: What each buffer is first loaded with, by its id.
        self.loaded: dict[int, Data] = {}
        #: The runner's number for each text that it compiles.
        self.sources: dict[str, int] = {}
        self._header = b"ckflow-plan 1\n"
        self._steps: list[bytes] = []
        self._placed: dict[tuple[str, int], Data] = {}
        self._programs: dict[tuple[int, str], int] = {}
        self._buffers = self._launches = 0
        self._shared_bytes = self._case_bytes = 0
        #: For each buffer that has been given no data, the step that `expect` may turn into its poisoning.
        self._poison_steps: dict[int, int] = {}
        #: The shared buffers that no shared step fills or uses. Each case starts with them unwritten.
        self._shared_outputs: set[int] = set()
        #: The type that the latest kernel to take each buffer declares for it, where that is known.
        self._declared: dict[int, str] = {}
        self._launch_buffers: dict[int, set[int]] = {}
        #: The launches of the latest `run`, until a `load` or a `time` hides what they changed.
        self._latest_run: list[int] = []
        #: By buffer id, the data of its latest `load`, and how many of `sequences` came before that.
        self._latest_loads: dict[int, tuple[Data, int]] = {}

    def case(self, label: str, timeout_s: float = 0) -> None:
        """Begin an independent part. Its buffers are freed when the next begins."""
        self.cases.append(label)
        self._case_bytes = 0
        self._step("case", label, math.ceil(timeout_s))
        for buffer_id in sorted(self._shared_outputs):
            self._reserve_poisoning(buffer_id)

    def buffer(self, size: int, *, guarded: bool = False, name: str = "") -> Buffer:
        """A new buffer of `size` bytes. Raises `Unsupported` if it does not fit the device.

        With `guarded`, a guard zone for `check_guard` follows it, as far as the device has room.
        `name` tells its role to whoever ships the winner.
        """
        needed = self._shared_bytes + self._case_bytes + size
        if size > self.device.max_buffer_bytes or needed > self.device.global_memory_bytes:
            raise Unsupported(
                f"a buffer of {size >> 20} MB ({needed >> 20} MB in all) does not fit {self.device.name}, "
                f"which allows {self.device.max_buffer_bytes >> 20} MB a buffer and "
                f"{self.device.global_memory_bytes >> 20} MB in all"
            )
        room = min(self.device.max_buffer_bytes - size, self.device.global_memory_bytes - needed)
        guard = min(max(size, _MIN_GUARD_BYTES), _MAX_GUARD_BYTES, room) if guarded else 0
        if self.cases:
            self._case_bytes += size + guard
        else:
            self._shared_bytes += size + guard
        self._buffers += 1
        self._step("buffer", self._buffers, size, *([guard] if guard else []))
        self._reserve_poisoning(self._buffers)
        if not self.cases:
            self._shared_outputs.add(self._buffers)
        return Buffer(self._buffers, size, name)

    def data(self, array: NDArray[Any] | bytes, pack: str = "data", *, transient: bool = False) -> Data:
        """Add an array to a data file. Keep what stays the same over a sweep in a pack of its own.

        Cases that are given the same array object share it.
        """
        if isinstance(array, bytes | bytearray) or (isinstance(array, memoryview) and array.format == "B"):
            array = np.frombuffer(array, "V1")
        array = np.asanyarray(array)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        arrays = self.packs.setdefault(pack, [])
        if (pack, id(array)) in self._placed:
            return self._placed[pack, id(array)]
        offset = sum(earlier.nbytes for earlier in arrays)
        if offset + array.nbytes > MAX_PACK_BYTES:
            raise Unsupported(f"the {pack} of this configuration exceeds the limit of 2 GB")
        arrays.append(array)
        if transient:
            self.transient.add(pack)
        file = list(self.packs).index(pack)
        self._placed[pack, id(array)] = Data(file, offset, array.nbytes, element_type(array.dtype))
        return self._placed[pack, id(array)]

    def load(self, buffer: Buffer, data: Data) -> None:
        """Fill a buffer, repeating the data if it is shorter."""
        self._step("load", buffer.id, data)
        self.loaded.setdefault(buffer.id, data)
        self._latest_loads[buffer.id] = (data, len(self.sequences))
        self._latest_run = []
        self._poison_steps.pop(buffer.id, None)
        if not self.cases:
            self._shared_outputs.discard(buffer.id)

    def upload(self, array: NDArray[Any], pack: str = "data", *, name: str = "") -> Buffer:
        """A new buffer that holds an array."""
        buffer = self.buffer(array.nbytes, name=name)
        self.load(buffer, self.data(array, pack))
        return buffer

    def poison(self, buffer: Buffer, values: Data | None = None) -> None:
        """Fill a buffer so that an element that no kernel writes fails its check.

        `expect` does this for a new buffer. Call it before one that holds data or results is written again.
        `values` are the wrong values to use, for a buffer that is checked on the host.
        """
        if values:
            self._poison_steps.pop(buffer.id, None)
            self._step("load", buffer.id, values)
        else:
            self._poison_steps[buffer.id] = len(self._steps)
            self._step("poison", buffer.id)
        self._latest_loads.pop(buffer.id, None)

    def check_guard(self, what: str, buffer: Buffer) -> None:
        """Fail with `wrong_result`, and skip the rest of the case, if a guarded buffer's guard zone has changed."""
        self._step("guard", buffer.id, " ".join(f"{what}: {PAST_THE_END}".split()))

    @property
    def includes_files(self) -> bool:
        """Whether the driver will read files that ckflow does not see."""
        options = " ".join(options for _, options in self._programs)
        return any(reads_files(source, options) for source in self.sources)

    def kernel(
        self,
        source: str,
        name: str,
        arguments: Sequence[Buffer | LocalMemory | Number | bytes],
        items: Sequence[int],
        work_group: Sequence[int],
        defines: Mapping[str, object] | None = None,
        *,
        may_shrink: bool = False,
        options: Sequence[str] = (),
    ) -> Launch:
        """Prepare a launch. `items` is rounded up to whole work-groups, so the kernel must check its ids.

        A work-group beyond the built kernel's limit is `unsupported`, unless `may_shrink` lets it be halved.
        A number, of Python or NumPy, is converted to its parameter's type. A fraction for an integer is refused.
        A vector or a struct is given as its bytes. `options` are further ones for the compiler.
        """
        if sum(one.size for one in arguments if isinstance(one, LocalMemory)) > self.device.local_memory_bytes:
            raise Unsupported("the kernel needs more local memory than the device has")
        if source not in self.sources:
            self.sources[source] = len(self.sources)
            self._step("source", self.sources[source], len(source.encode()))
            self._steps.append(source.encode())
        macros = [f"-D{key}={value}" for key, value in (defines or {}).items()]
        all_options = build_options(self.device.version, self.device.c_version, options, macros)
        program = (self.sources[source], all_options)
        if program not in self._programs:
            self._programs[program] = len(self._programs)
            source_id = self.sources[source]
            self._step(
                "program", self._programs[program], source_id, self._binary_use(source, all_options), all_options
            )
        sizes = [size for pair in zip(_three(items), _three(work_group), strict=True) for size in pair]
        self._launches += 1
        words = [self._launches, self._programs[program], name, int(may_shrink), *sizes]
        self._step("kernel", *words, *map(_argument, arguments))
        declared = pointer_types(source, name)
        for position, argument in enumerate(arguments):
            if isinstance(argument, Buffer):
                self._declared[argument.id] = declared.get(position, "")
                self._launch_buffers.setdefault(self._launches, set()).add(argument.id)
        given = (tuple(arguments), tuple(items), tuple(work_group), dict(defines or {}))
        return Launch(self._launches, source, name, *given, options=program[1])

    def run(self, launches: Sequence[Launch]) -> None:
        """Run launches once, untimed."""
        self.sequences.append((tuple(launches), False))
        self._latest_run = self._launched(launches)
        self._step("run", *self._latest_run)

    def mark(self, label: str) -> None:
        """Record the time since the runner started, as a timing of one sample.

        It leaves out the first build of a program whose binary is kept, so it means the same in every run.
        """
        self._step("mark", label)

    def time(
        self,
        label: str,
        launches: Sequence[Launch],
        timing: Timing,
        *,
        metric: str = "",
        rates: Mapping[str, float] | None = None,
        restore: Mapping[Buffer, Data] | None = None,
    ) -> None:
        """Time passes of the launches. The samples come back in `Outcome.timings[label]`.

        `restore` gives the data that buffers start with. Each one that a pass is seen to change gets its data back
        before every pass, outside the timing, and is left with the result of one pass. Without it, passes that
        change data which they also read give the point a warning.

        The others say what a timeline holds under --duration. `metric` names the time of a pass, and `rates` gives
        the work of a pass for each metric that is work in each second, as in {"gflops": operations / 1e9}.
        """
        if restore and self._latest_run != [launch.id for launch in launches]:
            self.run(launches)
        for buffer, data in (restore or {}).items():
            if data.size > buffer.size:
                raise InputError(f"{label}: cannot restore a buffer of {buffer.size:,} bytes from {data.size:,} bytes.")
            self._step("restore", buffer.id, data)
        self._latest_run = []
        self.timed.append(Timed(label, metric, dict(rates or {}), [launch.name for launch in launches]))
        self.sequences.append((tuple(launches), True))
        durations = (timing.warmup_ms, timing.burst_ms, timing.budget_ms, timing.give_up_ms)
        self._step("time", label, timing.samples, *(round(ms * 1000) for ms in durations), *self._launched(launches))
        if restore is None:
            for buffer_id, data in self._inputs_at_risk(launches).items():
                self._step("watch", label, buffer_id, data)

    def _inputs_at_risk(self, launches: Sequence[Launch]) -> dict[int, Data]:
        """The data of the buffers that these launches may both read and write, and that no others have had since."""
        at_risk = {}
        for launch in launches:
            for position, buffer in enumerate(launch.arguments):
                if not isinstance(buffer, Buffer) or buffer.id not in self._latest_loads:
                    continue
                if not is_declared_writable(launch.source, launch.name, position):
                    continue
                data, since = self._latest_loads[buffer.id]
                others = [one for sequence, _ in self.sequences[since:] for one in sequence if one not in launches]
                is_as_loaded = not any(buffer.id in self._launch_buffers.get(one.id, ()) for one in others)
                if is_as_loaded and may_read(launch.source, [launch.options], launch.name, position):
                    at_risk[buffer.id] = data
        return at_risk

    def follow(self, metrics: Sequence[Followed]) -> None:
        """Have the plan's one `time` step keep going for a run's duration, and write these metrics as it goes."""
        for metric in metrics:
            self._header += f"follow {metric.name} {int(metric.is_rate)} {metric.factor!r}\n".encode()

    def profile(self, launches: Sequence[Launch], passes: int) -> None:
        """Record each launch's own time, from the device's events."""
        self._step("profile", passes, *self._launched(launches))

    def expect(
        self,
        what: str,
        buffer: Buffer,
        reference: Data | NDArray[Any] | bytes,
        tolerance: float,
        count: int = 0,
        *,
        half: bool = False,
        dtype: DTypeLike | None = None,
        relative: float = 0,
    ) -> None:
        """Fail with `wrong_result` if an element is unwritten, not finite or further than `tolerance` from a reference.

        The buffer holds the reference's type, unless `dtype` (or `half`) gives another, or the reference has NumPy's
        default 64 bits and the kernel declares less. A reference of plain bytes holds float32.
        `count` elements are compared, by default as many as the reference has; a shorter one repeats.
        A float may also be off by the share `relative` of its reference.
        """
        if not isinstance(reference, Data):
            reference = self.data(reference)
        held, wanted = self._types(buffer, reference, np.float16 if half else dtype)
        if held not in TYPES.values() or wanted not in TYPES.values():
            odd = held if wanted in TYPES.values() else wanted
            raise InputError(f"{what}: cannot compare {odd}.", "Give an array of integers or floats.")
        if held[0] != "f" and wanted[0] == "f":
            raise InputError(f"{what}: the buffer holds integers, and the reference floats.", "Round the reference.")
        elements = count or reference.size // int(wanted[1])
        if not elements or reference.size % int(wanted[1]):
            raise InputError(f"{what}: a reference of {reference.size} bytes is no list of {type_name(wanted)}.")
        if elements * int(held[1]) > buffer.size:
            raise InputError(
                f"{what}: {elements:,} elements of type {type_name(held)} exceed the buffer's {buffer.size:,} bytes.",
                "If the buffer holds another type than the reference, name it, as in dtype=np.float32.",
            )
        check = f"{held} {elements} {wanted} {reference}"
        if buffer.id in self._poison_steps:
            poisoning = f"poison {buffer.id}" if held[0] == "f" else f"poison {buffer.id} {check}"
            self._steps[self._poison_steps.pop(buffer.id)] = f"{poisoning}\n".encode()
        self._step("compare", len(self.checks), buffer.id, check, *([round(relative * 1e9)] if relative else []))
        self.checks.append((what, tolerance))

    def _types(self, buffer: Buffer, reference: Data, dtype: DTypeLike | None) -> tuple[str, str]:
        """The type that a buffer holds, and that of its reference."""
        stated = "" if dtype is None else element_type(np.dtype(dtype))
        declared = self._declared.get(buffer.id, "")
        wanted = reference.element
        if wanted == "u1" and (stated or declared).startswith("f"):
            wanted = "f4"  # the bytes of floats, as np.frombuffer and np.fromfile give them
        is_narrower = wanted.endswith("8") and declared and (wanted[0] != "f" or declared[0] == "f")
        return stated or (declared if is_narrower else wanted), wanted

    def save(self, name: str, buffer: Buffer, size: int) -> None:
        """Append the start of a buffer to a file that comes back to the host."""
        self.saved.add(name)
        self._step("save", buffer.id, size, name)

    def write(self, folder: Path) -> list[Path]:
        """Write the plan and then its data files, in the order that the runner takes them."""
        paths = [folder / "plan"]
        paths[0].write_bytes(b"".join([self._header, *self._steps, b"end\n"]))
        for pack, arrays in self.packs.items():
            paths.append(folder / f"{pack}.data")
            with paths[-1].open("wb") as file:
                for array in arrays:
                    file.write(np.ascontiguousarray(array).data)
        return paths

    def _binary_use(self, source: str, options: str) -> int:
        if reads_files(source, options):
            return _NO_BINARY  # the files may have changed since a binary was made
        return _KEEP_BINARY if self.keeps_binaries else _LOAD_BINARY

    def _reserve_poisoning(self, buffer_id: int) -> None:
        self._poison_steps[buffer_id] = len(self._steps)
        self._steps.append(b"")

    def _launched(self, launches: Sequence[Launch]) -> list[int]:
        """The ids of launches that are about to run. What shared ones write is kept for the cases."""
        if not self.cases:
            for launch in launches:
                self._shared_outputs -= self._launch_buffers.get(launch.id, set())
        return [launch.id for launch in launches]

    def _step(self, *words: object) -> None:
        self._steps.append(" ".join(map(str, words)).encode() + b"\n")


def build_options(version: str, c_version: str, options: Sequence[str], macros: Sequence[str] = ()) -> str:
    """All that the compiler is given, on a device with these versions of OpenCL and of its language."""
    usual = _standard_options(version, c_version)
    if any(option.startswith("-cl-std=") for option in " ".join(options).split()):
        usual = [option for option in usual if not option.startswith("-cl-std=")]
    return " ".join([*usual, *macros, *options]).replace("\n", " ")


def _standard_options(version: str, c_version: str) -> list[str]:
    """Both options came with OpenCL 1.2. An older driver refuses them, and compiles for its own version."""
    if version.startswith(("OpenCL 1.0", "OpenCL 1.1")):
        return []
    if c_version.startswith(("OpenCL C 1.0", "OpenCL C 1.1")):
        return ["-cl-kernel-arg-info"]
    return ["-cl-std=CL1.2", "-cl-kernel-arg-info"]


def _three(sizes: Sequence[int]) -> list[int]:
    return [*sizes, 1, 1][:3]


def _argument(value: Buffer | LocalMemory | Number | bytes) -> str:
    """The words for one argument."""
    if isinstance(value, Buffer):
        return f"buffer {value.id}"
    if isinstance(value, LocalMemory):
        return f"local {value.size}"
    if isinstance(value, bytes):
        return " ".join(map(str, ["bytes", len(value), *value]))
    forms = encodings(value)
    words = ["number", len(forms)]
    for kind, form in forms:
        words += [kind, len(form), *form]
    return " ".join(map(str, words))

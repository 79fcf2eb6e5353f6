"""The file that the sampler writes on the target. Its records are set out in sampler/records.c."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ckflow.util.errors import CkflowError

_SAMPLE, _MAPPING, _FORK, _EXEC, _BINARY, _END_OF_RUN = range(1, 7)
_HEADER = struct.Struct("<II")
_SAMPLE_FIELDS = struct.Struct("<QQQiIIIHHHH")
_BLOCK_BYTES = 256
_ABI_32 = 1


class Sample(NamedTuple):
    """What a thread was doing at one moment."""

    time: int
    pid: int
    #: How many of the kernel's samples it stands for.
    weight: int
    is_kernel: bool
    #: Of the running instruction.
    address: int
    #: Those of the process, even if the kernel was running for it. Empty if the kernel gave none.
    registers: tuple[int, ...]
    is_32_bit: bool
    stack_bytes: bytes


class Mapped(NamedTuple):
    """A process got new executable memory."""

    time: int
    pid: int
    start: int
    size: int
    offset: int
    #: Its key in `SampledRun.binaries`, where it is absent unless it is a file that can still be read.
    binary: int
    path: str


class Started(NamedTuple):
    """A process began with the memory of `parent`, or without one, replaced its program."""

    time: int
    pid: int
    parent: int | None = None


class BinaryRecord(NamedTuple):
    """A file that ran, as it was then."""

    size: int
    modified_s: int
    modified_ns: int
    #: Its own path if it was still there when the run ended, and otherwise that of a copy.
    path: str


class Totals(NamedTuple):
    """What is known of a run when it has ended."""

    period_ns: int
    user_us: int
    system_us: int
    #: How many records the kernel dropped because a ring was full.
    lost: int
    is_throttled: bool
    sees_kernel: bool
    has_stacks: bool
    #: How many were started, besides the first of each process.
    threads: int = 0


@dataclass(frozen=True)
class SampledRun:
    """One run of a command."""

    totals: Totals
    #: In order of time.
    events: list[Sample | Mapped | Started] = field(default_factory=list)
    binaries: dict[int, BinaryRecord] = field(default_factory=dict)


def read_runs(data: bytes) -> Iterator[SampledRun]:
    """The runs in a file of the sampler's."""
    events: list[Sample | Mapped | Started] = []
    binaries: dict[int, BinaryRecord] = {}
    last_stacks: dict[int, bytes] = {}
    for kind, record in _records(data):
        if kind == _SAMPLE:
            events.append(_read_sample(record, last_stacks))
        elif kind == _MAPPING:
            events.append(Mapped._make(_numbers_and_path(record, 6)))
        elif kind in (_FORK, _EXEC):
            events.append(Started(*struct.unpack(f"<{len(record) // 8}Q", record)))
        elif kind == _BINARY:
            number, *fields = _numbers_and_path(record, 4)
            binaries[int(number)] = BinaryRecord._make(fields)
        elif kind == _END_OF_RUN:
            # Each CPU has a ring of its own, and the sampler reads them in turn.
            events.sort(key=lambda event: event.time)
            yield SampledRun(Totals(*struct.unpack("<8Q", record)), events, binaries)
            events, binaries, last_stacks = [], {}, {}


def _records(data: bytes) -> Iterator[tuple[int, bytes]]:
    end = 0
    while end < len(data):
        start = end + _HEADER.size
        kind, size = _HEADER.unpack_from(data, end) if start <= len(data) else (0, 0)
        end = start + size
        if end > len(data):
            raise CkflowError("the file of samples is cut short.", "Check that the target's disk has room.")
        yield kind, data[start:end]


def _numbers_and_path(record: bytes, count: int) -> list[int | str]:
    return [*struct.unpack_from(f"<{count}Q", record), record[8 * count :].decode(errors="surrogateescape")]


def _read_sample(record: bytes, last_stacks: dict[int, bytes]) -> Sample:
    time, address, same_blocks, shift, pid, weight, size, slot, is_kernel, abi, count = _SAMPLE_FIELDS.unpack_from(
        record
    )
    registers = struct.unpack_from(f"<{count}Q", record, _SAMPLE_FIELDS.size)
    stack = b""
    if abi:
        changed = record[_SAMPLE_FIELDS.size + 8 * count :]
        stack = last_stacks[slot] = _unpack_stack(changed, last_stacks.get(slot, b""), same_blocks, shift, size)
    return Sample(time, pid, weight, bool(is_kernel), address, registers, abi == _ABI_32, stack)


def _unpack_stack(changed: bytes, last: bytes, same_blocks: int, shift: int, size: int) -> bytes:
    blocks = []
    used = 0
    for place, start in enumerate(range(0, size, _BLOCK_BYTES)):
        length = min(_BLOCK_BYTES, size - start)
        if same_blocks >> place & 1:
            blocks.append(last[start + shift : start + shift + length])
        else:
            blocks.append(changed[used : used + length])
            used += length
    return b"".join(blocks)

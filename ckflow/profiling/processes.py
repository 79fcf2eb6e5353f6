"""Following the code of a run's processes as they fork, exec and load libraries, to give each sample its stack."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from ckflow.profiling.elf.names import DELETED
from ckflow.profiling.machines import read_registers, register_mask
from ckflow.profiling.sample_file import BinaryRecord, Mapped, Sample, SampledRun, Started
from ckflow.profiling.symbols import VDSO, AddressSpace, Binaries, Mapping
from ckflow.schema.profile import OS_KERNEL, UNKNOWN_CALLER, Stack


class _Process:
    """The code of a process at one time. It does not change, so a child shares its parent's."""

    def __init__(self, mappings: tuple[Mapping, ...], binaries: Binaries, machine: str) -> None:
        self.mappings = mappings
        self._binaries, self._machine = binaries, machine

    @cached_property
    def space(self) -> AddressSpace:
        return AddressSpace(self.mappings, self._binaries, self._machine)

    def with_mapping(self, new: Mapping) -> "_Process":
        # A JIT maps the same memory again and again.
        uncovered = (old for old in self.mappings if old.start < new.start or old.end > new.end)
        return _Process((*uncovered, new), self._binaries, self._machine)

    def has_code_at(self, address: int) -> bool:
        return any(mapping.start <= address < mapping.end for mapping in self.mappings)


class StackFinder:
    """Gives the stacks of the samples of one command's runs.

    `vdso_path` is a copy, on the target, of the vdso of processes whose words have `vdso_word_bytes`.
    """

    def __init__(self, machine: str, fetch: Callable[[str], Path | None], vdso_path: str, vdso_word_bytes: int) -> None:
        self._machine, self._fetch = machine, fetch
        self._vdso_path, self._vdso_word_bytes = vdso_path, vdso_word_bytes
        self._first_seen: dict[str, BinaryRecord] = {}
        self.binaries = Binaries(self._fetch_what_ran)
        cpu, places = read_registers(machine, range(register_mask(machine).bit_count()), is_32_bit=False)
        #: Where these two are among a sample's registers.
        self.stack_pointer_place = places[cpu.stack_pointer]
        self._counter_place = places[cpu.program_counter]

    def stacks(self, run: SampledRun) -> Iterator[tuple[Sample, Stack]]:
        """Each sample of a run, with its stack."""
        empty = _Process((), self.binaries, self._machine)
        processes: dict[int | None, _Process] = {}
        for event in run.events:
            process = processes.get(event.pid, empty)
            if isinstance(event, Sample):
                yield event, self._stack_of(event, process)
            elif isinstance(event, Started):
                processes[event.pid] = processes.get(event.parent, empty)
            else:
                path = self._path_of(event, run.binaries.get(event.binary))
                mapping = Mapping(event.start, event.start + event.size, event.offset, path)
                processes[event.pid] = process.with_mapping(mapping)

    def _stack_of(self, sample: Sample, process: _Process) -> Stack:
        if sample.is_kernel:
            # During an exec, the registers are still those of the program before.
            if not sample.registers or not process.has_code_at(sample.registers[self._counter_place]):
                return (OS_KERNEL,)
            return (*process.space.stack_of(sample.registers, sample.stack_bytes, sample.is_32_bit), OS_KERNEL)
        if sample.registers:
            return process.space.stack_of(sample.registers, sample.stack_bytes, sample.is_32_bit)
        return (UNKNOWN_CALLER, process.space.frame_at(sample.address))

    def _path_of(self, mapped: Mapped, binary: BinaryRecord | None) -> str:
        """Where to read a mapping's symbols. A file that may not be the one that ran is marked as deleted."""
        if mapped.path == VDSO:
            word_bytes = 4 if mapped.start < 1 << 32 else 8
            return VDSO if word_bytes == self._vdso_word_bytes else f"[vdso{8 * word_bytes}]"
        if binary and self._first_seen.setdefault(binary.path, binary) == binary:
            return binary.path
        is_file = mapped.path.startswith("/") and not mapped.path.startswith("//")
        return mapped.path.removesuffix(DELETED) + DELETED if is_file else mapped.path

    def _fetch_what_ran(self, path: str) -> Path | None:
        if path.endswith(DELETED):
            return None
        fetched = self._fetch(self._vdso_path if path == VDSO else path)
        ran = self._first_seen.get(path)
        return None if fetched and ran and fetched.stat().st_size != ran.size else fetched

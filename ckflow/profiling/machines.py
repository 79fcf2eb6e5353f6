"""The registers of each kind of CPU, as the kernel's samples and as unwinding tables number them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ckflow.util.errors import CkflowError

#: Values by their DWARF number. A register whose value is not known is absent.
Registers = dict[int, int]


@dataclass(frozen=True)
class Cpu:
    """An instruction set. Registers go by their DWARF numbers."""

    word_bytes: int
    stack_pointer: int
    program_counter: int
    #: None where compilers do not agree on a chain of frames.
    frame_pointer: int | None
    #: The register that a call leaves its return address in. None where it goes on the stack.
    link: int | None
    #: The register at each bit of perf_event_open's `sample_regs_user`, in rising order of bits.
    by_bit: Mapping[int, int]


_X86_BITS = {0: 0, 1: 3, 2: 2, 3: 1, 4: 4, 5: 5, 6: 6, 7: 7, 8: 16} | {bit: bit - 8 for bit in range(16, 24)}
X86_64 = Cpu(8, stack_pointer=7, program_counter=16, frame_pointer=6, link=None, by_bit=_X86_BITS)
AARCH64 = Cpu(8, stack_pointer=31, program_counter=32, frame_pointer=29, link=30, by_bit={n: n for n in range(33)})
ARM = Cpu(4, stack_pointer=13, program_counter=15, frame_pointer=None, link=14, by_bit={n: n for n in range(16)})
#: Only as a 32-bit process under a 64-bit kernel.
I386 = Cpu(4, stack_pointer=4, program_counter=8, frame_pointer=5, link=None, by_bit={})


def register_mask(machine: str) -> int:
    """The `sample_regs_user` to ask of a kernel whose `uname -m` is `machine`."""
    return sum(1 << bit for bit in _cpu_of(machine).by_bit)


def read_registers(machine: str, values: Sequence[int], is_32_bit: bool) -> tuple[Cpu, Registers]:
    """The instruction set that a sample's process ran, and its registers."""
    cpu = _cpu_of(machine)
    registers = dict(zip(cpu.by_bit.values(), values, strict=True))
    if is_32_bit and cpu is AARCH64:
        cpu, registers = ARM, dict(enumerate([*values[:15], values[32]]))
    elif is_32_bit and cpu is X86_64:
        cpu, registers = I386, dict(zip((0, 3, 1, 2, 6, 7, 5, 4, 8), values, strict=False))
    if cpu.word_bytes == 4:
        registers = {number: value & 0xFFFF_FFFF for number, value in registers.items()}
    return cpu, registers


def _cpu_of(machine: str) -> Cpu:
    for pattern, cpu in (("x86_64", X86_64), ("aarch64|arm64", AARCH64), (r"arm(v\w+l|hf)?", ARM)):
        if re.fullmatch(pattern, machine):
            return cpu
    raise CkflowError(f"Functions cannot be sampled on {machine}. Use an x86-64, AArch64 or 32-bit Arm target.")

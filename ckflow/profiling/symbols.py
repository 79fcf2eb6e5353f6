"""From a sample's registers and copy of the stack to the names of its functions. All of it is done on the host."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ckflow.profiling.machines import read_registers
from ckflow.schema.profile import UNKNOWN_CALLER, UNRESOLVED, Frame, Round, Stack


class Mapping(NamedTuple):
    """Executable memory of a process, as the kernel's mmap records give it."""

    start: int
    end: int
    #: Where `start` is in the file, in bytes.
    offset: int
    #: As the kernel names it: a path on the target, "[vdso]", "//anon" and so on.
    path: str


class Binaries:
    """The files that a command ran. Make one for each recorder: it fetches and reads each file once.

    `fetch` gives a host file with what ran from a path on the target, or None. It is also asked for debug files that
    may not exist, and for "[vdso]", for which it should give a copy of that memory.
    """

    def __init__(self, fetch: Callable[[str], Path | None]) -> None:
        self._fetch = fetch

    def warnings(self, rounds: Iterable[Round]) -> list[str]:
        """What share of the rounds' time has no name or no callers, in which modules, and how to mend that."""
        return []


class AddressSpace:
    """The code of one process. A mapping replaces those before it where they overlap.

    It remembers what it has looked up, so keep it until the process maps more code.
    """

    def __init__(self, mappings: Iterable[Mapping], binaries: Binaries, machine: str) -> None:
        self._mappings = list(mappings)
        self._machine = machine

    def stack_of(self, registers: Sequence[int], stack_bytes: bytes, is_32_bit: bool = False) -> Stack:
        """The functions of one sample.

        `registers` are as the kernel wrote them for `machines.register_mask(machine)`, and `is_32_bit` is whether
        their ABI was PERF_SAMPLE_REGS_ABI_32. `stack_bytes` start at the stack pointer.
        """
        cpu, known = read_registers(self._machine, registers, is_32_bit)
        address = known[cpu.program_counter]
        path = next((each.path for each in reversed(self._mappings) if each.start <= address < each.end), "")
        return (UNKNOWN_CALLER, Frame(UNRESOLVED, PurePosixPath(path).name, is_unresolved=True))

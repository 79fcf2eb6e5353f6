"""From a sample's registers and copy of the stack to the names of its functions. All of it is done on the host."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ckflow.profiling.elf.binary import Binary, Fetch, UnreadableBinary
from ckflow.profiling.elf.names import module_name
from ckflow.profiling.elf.rules import ROOT, Rule
from ckflow.profiling.gaps import Gaps, NoCaller, NoName
from ckflow.profiling.machines import read_registers
from ckflow.profiling.unwinding import PastTheCopy, Unwinder
from ckflow.schema.profile import UNKNOWN_CALLER, UNRESOLVED, Frame, Round, Stack

VDSO = "[vdso]"
#: The modules of code that is in no file, and of code that no mapping is known for.
ANONYMOUS, UNMAPPED = "[anonymous]", "[unmapped]"
#: Code that the kernel puts in each process. It has no names, and a user could add none.
_KERNEL_PAGES = re.compile(r"\[(vdso\d*|vsyscall|vectors|sigpage|uprobes)]")
_NO_FILE = re.compile(r"$|\[|//anon|/memfd:|/dev/zero|/dev/ashmem|/SYSV|/anon_hugepage")
_MOST_FRAMES = 4096


class Mapping(NamedTuple):
    """Executable memory of a process, as the kernel's mmap records give it."""

    start: int
    end: int
    #: Where `start` is in the file, in bytes.
    offset: int
    #: As the kernel names it: a path on the target, "[vdso]", "//anon" and so on.
    path: str


#: The function at an address, and how to find its caller there.
_Code = tuple[Frame, Rule | None]


class Binaries:
    """The files that a command ran. Make one for each recorder: it fetches and reads each file once.

    `fetch` gives a host file with what ran from a path on the target, or None. It is also asked for debug files that
    may not exist, and for "[vdso]", for which it should give a copy of that memory.
    """

    def __init__(self, fetch: Fetch) -> None:
        self._fetch = fetch
        self._binaries: dict[str, Binary | NoName] = {}
        self._code: dict[tuple[str, int], _Code] = {}
        self.gaps = Gaps()

    def warnings(self, rounds: Iterable[Round]) -> list[str]:
        """What share of the rounds' time has no name or no callers, in which modules, and how to mend that."""
        return self.gaps.warnings(rounds)

    def code_at(self, path: str, offset: int) -> _Code:
        """What is at an offset in a file."""
        if (path, offset) not in self._code:
            self._code[path, offset] = self._look_up(path, offset)
        return self._code[path, offset]

    def unresolved(self, module: str, cause: NoName) -> Frame:
        """The frame for a module's code that has no name."""
        self.gaps.no_name[module] = cause
        return Frame(UNRESOLVED, module, is_unresolved=True)

    def _look_up(self, path: str, offset: int) -> _Code:
        if _KERNEL_PAGES.fullmatch(path):
            binary = self._binary(path) if path == VDSO else None
            address = binary.address_of(offset) if isinstance(binary, Binary) else None
            return Frame(path), binary.rule_at(address) if isinstance(binary, Binary) and address else None
        if _NO_FILE.match(path):
            return self.unresolved(ANONYMOUS, NoName.GENERATED), None
        binary, module = self._binary(path), module_name(path)
        if isinstance(binary, NoName):
            return self.unresolved(module, binary), None
        address = binary.address_of(offset)
        if address is None:
            return self.unresolved(module, NoName.UNREADABLE), None
        rule = binary.rule_at(address)
        # No call leads to the code that returns from a signal, so the byte before it is not part of it.
        function = binary.function_at(address) or (binary.function_at(address + 1) if rule and rule.is_signal else None)
        if function is None:
            return self.unresolved(module, NoName.STRIPPED if binary.is_stripped else NoName.NO_SYMBOL), rule
        return Frame(function[0], module, file=function[1]), rule

    def _binary(self, path: str) -> Binary | NoName:
        if path not in self._binaries:
            file = self._fetch(path)
            try:
                self._binaries[path] = Binary(file, path, self._fetch) if file else NoName.GONE
            except UnreadableBinary:
                self._binaries[path] = NoName.UNREADABLE
        return self._binaries[path]


class AddressSpace:
    """The code of one process. A mapping replaces those before it where they overlap.

    It remembers what it has looked up, so keep it until the process maps more code.
    """

    def __init__(self, mappings: Iterable[Mapping], binaries: Binaries, machine: str) -> None:
        self._newest_first = list(mappings)[::-1]
        self._binaries = binaries
        self._machine = machine
        self._code: dict[int, _Code | None] = {}

    def stack_of(self, registers: Sequence[int], stack_bytes: bytes, is_32_bit: bool = False) -> Stack:
        """The functions of one sample.

        `registers` are as the kernel wrote them for `machines.register_mask(machine)`, and `is_32_bit` is whether
        their ABI was PERF_SAMPLE_REGS_ABI_32. `stack_bytes` start at the stack pointer.
        """
        unwinder = Unwinder(*read_registers(self._machine, registers, is_32_bit), stack_bytes)
        gaps = self._binaries.gaps
        code = self._code_at(unwinder.address)
        if code is None:
            return (UNKNOWN_CALLER, self._binaries.unresolved(UNMAPPED, NoName.UNMAPPED))
        frames: list[Frame] = []
        while code is not None and len(frames) < _MOST_FRAMES:
            frame, rule = code
            frames.append(frame)
            if rule is ROOT:
                return tuple(reversed(frames))
            cause = NoCaller.OTHER_STACK if rule and not rule.is_rough else NoCaller.NO_TABLE
            try:
                is_exact = _step(unwinder, rule)
            except LookupError as error:
                cause = NoCaller.DEEP if isinstance(error, PastTheCopy) else cause
                break
            # A call may be a function's last instruction, and its return address then lies in the next function.
            code = self._code_at(unwinder.address - (not unwinder.is_interrupted))
            if code is not None and not is_exact and len(frames) == 1:
                gaps.rough.add(frame)
        if stack_bytes:
            gaps.no_caller[frames[-1]] = cause
        else:
            gaps.no_caller.setdefault(frames[-1], NoCaller.NO_COPY)
        return (UNKNOWN_CALLER, *reversed(frames))

    def frame_at(self, address: int) -> Frame:
        """The function that was running in a sample that has no registers."""
        code = self._code_at(address)
        return code[0] if code else self._binaries.unresolved(UNMAPPED, NoName.UNMAPPED)

    def _code_at(self, address: int) -> _Code | None:
        if address not in self._code:
            self._code[address] = None
            for start, end, offset, path in self._newest_first:
                if start <= address < end:
                    # Some kernels give the vDSO's address as its offset.
                    self._code[address] = self._binaries.code_at(path, address - start + (path != VDSO) * offset)
                    break
        return self._code[address]


def _step(unwinder: Unwinder, rule: Rule | None) -> bool:
    """Move to the caller, and say whether the way taken holds at every instruction."""
    if rule is not None:
        try:
            unwinder.follow_rule(rule)
            return not rule.is_rough
        except KeyError:  # it needs a register that an earlier step by frame pointers lost
            pass
    unwinder.follow_frame_pointer()
    return False

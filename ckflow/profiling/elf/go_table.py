"""The table that Go's runtime keeps of its functions. It remains in the stripped binaries of `go test` and `go run`."""

import bisect
import struct
from typing import Any

from ckflow.profiling.elf.rules import CHANGES_STACK, ROOT, Rule
from ckflow.profiling.machines import Cpu

#: Where a function's record has its flags, by the first bytes of the table: from Go 1.18, and from Go 1.20.
_FLAGS_OFFSET = {b"\xf0\xff\xff\xff": 37, b"\xf1\xff\xff\xff": 41}
_WRITES_STACK_POINTER = 2
_ROOTS = {"runtime.goexit", "runtime.mstart", "runtime.rt0_go"}
#: These move from a goroutine's stack to the thread's own, which therefore starts with them.
_ROOTS |= {"runtime.systemstack", "runtime.mcall", "runtime.morestack", "runtime.asmcgocall", "gogo"}


class GoTable:
    """The names and frame sizes in a .gopclntab. A table of another version is taken as empty."""

    def __init__(self, elf: Any, section: Any, cpu: Cpu) -> None:
        self._data: bytes = section.data()
        self._cpu = cpu
        self._starts: tuple[int, ...] = ()
        if self._data[:4] not in _FLAGS_OFFSET:
            return
        header = struct.unpack_from("<8Q" if cpu.word_bytes == 8 else "<8I", self._data, 8)
        count, _, self._text, self._names, _, _, self._sizes, self._functions = header
        pairs = struct.unpack_from(f"<{2 * count + 1}I", self._data, self._functions)
        if not self._text:
            # It is left for the loader to fill in. If Go's code is all the code, it starts where the section does.
            text = elf.get_section_by_name(".text")
            if abs(text["sh_size"] - pairs[-1]) > 64:
                return
            self._text = text["sh_addr"]
        self._starts, self._records = pairs[::2], pairs[1::2]

    def function_at(self, address: int) -> tuple[str, str] | None:
        """The function's name, which holds its package and so needs no source."""
        record = self._record_at(address)
        if record is None:
            return None
        start = self._names + struct.unpack_from("<i", self._data, record + 4)[0]
        return self._data[start : self._data.find(b"\0", start)].decode(errors="replace"), ""

    def rule_at(self, address: int) -> Rule | None:
        """None outside Go's code."""
        record, function = self._record_at(address), self.function_at(address)
        if record is None or function is None:
            return None
        if function[0] in _ROOTS:
            return ROOT
        if self._data[record + _FLAGS_OFFSET[self._data[:4]]] & _WRITES_STACK_POINTER:
            return CHANGES_STACK
        size, cpu = self._frame_size(record, address), self._cpu
        if size is None:
            return None
        if cpu.link is None:
            return_address = (cpu.program_counter, -cpu.word_bytes)
            return Rule((cpu.stack_pointer, size + cpu.word_bytes), cpu.program_counter, (return_address,))
        return Rule((cpu.stack_pointer, size), cpu.link, ((cpu.link, -size),) if size else ())

    def _record_at(self, address: int) -> int | None:
        place = bisect.bisect_right(self._starts, address - self._text) if self._starts else 0
        return int(self._functions + self._records[place - 1]) if 0 < place < len(self._starts) else None

    def _frame_size(self, record: int, address: int) -> int | None:
        """The sizes are pairs of varints: the change in size, and the length of the code that has it."""
        start, offset = struct.unpack_from("<I12xI", self._data, record)
        if not offset:
            return None
        end, at, size = self._text + start, self._sizes + offset, -1
        while end <= address:
            change, at = self._varint(at)
            if not change:
                return None
            length, at = self._varint(at)
            size += ~(change >> 1) if change & 1 else change >> 1
            end += length * self._data[6]
        return size

    def _varint(self, at: int) -> tuple[int, int]:
        value = shift = 0
        while self._data[at] & 0x80:
            value |= (self._data[at] & 0x7F) << shift
            at, shift = at + 1, shift + 7
        return value | self._data[at] << shift, at + 1

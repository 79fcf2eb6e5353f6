"""The unwinding tables of 32-bit Arm, .ARM.exidx and .ARM.extab, as its Exception Handling ABI sets them out."""

import bisect
import struct
from collections.abc import Iterator
from typing import Any

from ckflow.profiling.elf.rules import Rule

_SP, _LR, _PC = 13, 14, 15
_CANNOT_UNWIND, _FINISH = 1, 0xB0


class ArmFrames:
    """pyelftools reads these tables by file offset, and gives no instructions for C++ functions."""

    def __init__(self, elf: Any, section: Any) -> None:
        self._index: bytes = section.data()
        self._address: int = section["sh_addr"]
        table = elf.get_section_by_name(".ARM.extab")
        self._table: bytes = table.data() if table else b""
        self._table_address: int = table["sh_addr"] if table else 0

    def rule_at(self, address: int) -> Rule | None:
        """None if the function was built without a table."""
        offsets = range(0, len(self._index), 8)
        place = bisect.bisect_right(offsets, address, key=self._target) - 1
        return _rule(self._instructions(offsets[place] + 4)) if place >= 0 else None

    def _target(self, offset: int) -> int:
        """Where a word of the index points, by a signed distance of 31 bits."""
        word: int = struct.unpack_from("<I", self._index, offset)[0]
        return self._address + offset + (word & 0x3FFF_FFFF) - (word & 0x4000_0000)

    def _instructions(self, offset: int) -> bytes:
        word = self._index[offset : offset + 4][::-1]
        if word[0] == 0x80:
            return word[1:]
        start = self._target(offset) - self._table_address
        if int.from_bytes(word, "big") == _CANNOT_UNWIND or not 0 <= start < len(self._table):
            return b""
        # The instructions are read from the highest byte of each word.
        data = b"".join(self._table[at : at + 4][::-1] for at in range(start, start + 64, 4))
        if data[0] == 0x80:
            return data[1:4]
        if data[0] > 0x80:
            return data[2 : 4 + 4 * data[1]]
        return data[5 : 8 + 4 * data[4]]  # after the address of a language's own routine


def _rule(instructions: bytes) -> Rule | None:
    if not instructions:
        return None
    base, offset = _SP, 0
    saved: dict[int, int] = {}
    codes = iter(instructions)
    for code in codes:
        if code == _FINISH:
            break
        if code & 0xF0 == 0x90 and not saved:
            base, offset = code & 0xF, 0
        elif (skipped := _skipped_bytes(code, codes)) is not None:
            offset += skipped
        elif (popped := _popped(code, codes)) and _SP not in popped:
            for register in popped:
                saved[register] = offset
                offset += 4
        else:
            return None
    from_cfa = tuple((register, at - offset) for register, at in saved.items())
    return Rule((base, offset), _PC if _PC in saved else _LR, from_cfa, is_rough=True)


def _skipped_bytes(code: int, codes: Iterator[int]) -> int | None:
    """How far an instruction moves the stack pointer, if it restores no integer register."""
    if code < 0x80:
        return (-4 if code & 0x40 else 4) * ((code & 0x3F) + 1)
    if code == 0xB2:
        words = 0
        for place, byte in enumerate(codes):
            words |= (byte & 0x7F) << 7 * place
            if byte < 0x80:
                break
        return 0x204 + 4 * words
    # The rest pop floating-point registers. The older forms have one word more.
    if code in (0xB3, 0xC8, 0xC9):
        return 8 * ((next(codes, 0) & 0xF) + 1) + (4 if code == 0xB3 else 0)
    if code & 0xF8 in (0xB8, 0xD0):
        return 8 * ((code & 7) + 1) + (4 if code < 0xC0 else 0)
    return None


def _popped(code: int, codes: Iterator[int]) -> list[int]:
    mask = 0
    if code & 0xF0 == 0x80:
        mask = ((code & 0xF) << 8 | next(codes, 0)) << 4
    elif code & 0xF0 == 0xA0:
        mask = ((2 << (code & 7)) - 1) << 4 | (1 << _LR if code & 8 else 0)
    elif code == 0xB1:
        mask = next(codes, 0) & 0xF
    return [register for register in range(16) if mask >> register & 1]

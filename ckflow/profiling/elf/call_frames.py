"""DWARF's unwinding tables, .eh_frame and .debug_frame. pyelftools decodes only the entries that samples fall in."""

import bisect
import functools
import io
import struct
from typing import Any

from elftools.dwarf.callframe import CallFrameInfo
from elftools.dwarf.constants import DW_CFA
from elftools.dwarf.dwarf_expr import DWARFExprParser
from elftools.dwarf.structs import DWARFStructs

from ckflow.profiling.elf.rules import ROOT, Rule

#: The struct format for the low half of a DW_EH_PE encoding. 0 is a word.
_ENCODINGS = {0x03: "I", 0x04: "Q", 0x0B: "i", 0x0C: "q"}
_PC_RELATIVE = 0x10


class CallFrames:
    """One section of call frame information."""

    def __init__(self, elf: Any, section: Any) -> None:
        self._data: bytes = section.data()
        self._address: int = section["sh_addr"]
        self._is_eh_frame = section.name == ".eh_frame"
        self._word = "Q" if elf.elfclass == 64 else "I"
        structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=elf.elfclass // 8)
        self._expressions = DWARFExprParser(structs)
        self._info = CallFrameInfo(io.BytesIO(self._data), len(self._data), self._address, structs, self._is_eh_frame)

    def rule_at(self, address: int) -> Rule | None:
        """None if no entry covers the address."""
        place = bisect.bisect_right(self._index, address, key=lambda each: each[0]) - 1
        if place < 0 or address >= self._index[place][1]:
            return None
        entry = self._entry_at(self._index[place][2])
        # It matters only to exceptions, and pyelftools refuses it.
        entry.instructions = [each for each in entry.instructions if each.opcode != DW_CFA.GNU_args_size]
        rows = [row for row in entry.get_decoded().table if row["pc"] <= address]
        return self._rule(rows[-1], entry.cie) if rows else None

    def _entry_at(self, offset: int) -> Any:
        """pyelftools' public way decodes every entry, which takes seconds for libc alone."""
        return self._info._parse_entry_at(offset)

    def _rule(self, row: dict[Any, Any], cie: Any) -> Rule:
        return_register = cie["return_address_register"]
        if return_register in row and row[return_register].type == "UNDEFINED":
            return ROOT
        saved, others = [], []
        for register, how in row.items():
            if register in ("pc", "cfa") or how.type == "SAME_VALUE":
                continue
            if how.type == "OFFSET":
                saved.append((register, how.arg))
            elif how.type.endswith("EXPRESSION"):
                others.append((register, how.type, tuple(self._expressions.parse_expr(how.arg))))
            else:
                others.append((register, how.type, how.arg))
        cfa = row["cfa"]
        return Rule(
            cfa=None if cfa.expr else (cfa.reg, cfa.offset),
            return_register=return_register,
            saved=tuple(saved),
            others=tuple(others),
            cfa_expression=tuple(self._expressions.parse_expr(cfa.expr or [])),
            is_signal=b"S" in cie["augmentation"],
        )

    @functools.cached_property
    def _index(self) -> list[tuple[int, int, int]]:
        """The start and end of each entry's code, and its offset. Static programs have no .eh_frame_hdr to give it."""
        index = []
        layouts: dict[int, tuple[str, bool]] = {}
        offset = 0
        while offset + 8 <= len(self._data):
            length, cie = struct.unpack_from("<II", self._data, offset)
            if length and cie != (0 if self._is_eh_frame else 0xFFFF_FFFF) and length != 0xFFFF_FFFF:
                cie_offset = offset + 4 - cie if self._is_eh_frame else cie
                if cie_offset not in layouts:
                    layouts[cie_offset] = self._layout(cie_offset)
                layout, is_relative = layouts[cie_offset]
                start, size = struct.unpack_from(layout, self._data, offset + 8)
                if start and size:  # a function that the linker dropped is left at 0
                    start += self._address + offset + 8 if is_relative else 0
                    index.append((start, start + size, offset))
            offset += 4 + length
        return sorted(index)

    def _layout(self, cie_offset: int) -> tuple[str, bool]:
        encoding = self._entry_at(cie_offset).augmentation_dict.get("FDE_encoding", 0)
        letter = _ENCODINGS[encoding & 0xF] if encoding & 0xF else self._word
        return f"<2{letter}", encoding & 0xF0 == _PC_RELATIVE

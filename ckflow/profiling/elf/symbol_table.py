"""The functions in a .symtab or a .dynsym. NumPy reads the table, as pyelftools takes seconds over a large one."""

import functools
from typing import Any

import numpy as np

from ckflow.profiling.elf.names import may_be_private, readable, source_name, whole_function

_HEAD = [("info", "u1"), ("other", "u1"), ("section", "<u2")]
_LAYOUTS = {
    32: np.dtype([("name", "<u4"), ("value", "<u4"), ("size", "<u4"), *_HEAD]),
    64: np.dtype([("name", "<u4"), *_HEAD, ("value", "<u8"), ("size", "<u8")]),
}
_NOTYPE, _FUNC, _FILE, _IFUNC = 0, 2, 4, 10
_SHF_EXECINSTR = 4


class SymbolTable:
    """Finds the function that holds an address. Code past a function's size is never given its name."""

    def __init__(self, elf: Any, section: Any) -> None:
        self._strings: bytes = section.stringtable.data()
        # Go's names have dots of their own, so that `main.cold` is no part of `main`.
        self._is_go = elf.has_section(".go.buildinfo")
        self._symbols = symbols = np.frombuffer(section.data(), _LAYOUTS[elf.elfclass])
        kinds, is_local = symbols["info"] & 0xF, symbols["info"] >> 4 == 0
        self._files = np.flatnonzero(kinds == _FILE)
        # Linkers make hidden symbols local too, and some then list them under the last file.
        self._is_static = is_local & (symbols["other"] & 3 == 0)

        section_ends = np.zeros(1 << 16, np.uint64)
        for number, each in enumerate(elf.iter_sections()):
            if each["sh_flags"] & _SHF_EXECINSTR and number < 0xFF00:
                section_ends[number] = each["sh_addr"] + each["sh_size"]
        is_function = (kinds == _FUNC) | (kinds == _IFUNC) | ((kinds == _NOTYPE) & ~is_local)
        places = np.flatnonzero(is_function & (symbols["value"] < section_ends[symbols["section"]]))
        starts = symbols["value"][places].astype(np.uint64)
        if elf["e_machine"] == "EM_ARM":
            starts &= ~np.uint64(1)  # the lowest bit marks Thumb code
        order = np.argsort(starts, kind="stable")
        self._places, self._starts = places[order], starts[order]

        functions = symbols[self._places]
        self._ends = self._starts + functions["size"]
        if section["sh_type"] == "SHT_SYMTAB":
            self._extend_unsized(section_ends[functions["section"]])
        self._reach = np.maximum.accumulate(self._ends)

    def _extend_unsized(self, section_ends: Any) -> None:
        """Assembly may give no size. In a table of all functions, such a one lasts until the next."""
        following = np.append(self._starts, np.uint64(2**64 - 1))[np.searchsorted(self._starts, self._starts, "right")]
        last_alias = np.searchsorted(self._starts, self._starts, "right") - 1
        is_in_no_other = np.maximum.accumulate(self._ends)[last_alias] <= self._starts
        self._ends = np.where(is_in_no_other, np.minimum(following, section_ends), self._ends)

    def function_at(self, address: int) -> tuple[str, str] | None:
        """The function's name, and its source's if the name is private to that."""
        key = np.uint64(address)
        first = int(np.searchsorted(self._reach, key, "right"))
        if first == len(self._starts) or self._starts[first] > key:
            return None
        last = int(np.searchsorted(self._starts, self._starts[first], "right"))
        aliases = [int(self._places[each]) for each in range(first, last) if self._ends[each] > key]
        place = min(aliases, key=self._preference)
        symbol = self._symbol(place)
        if self._is_go and not symbol.startswith("_Z"):
            return symbol.removesuffix(".abi0"), ""
        return readable(whole_function(symbol)), self._source(place)

    def _preference(self, place: int) -> tuple[bool, int, int, str]:
        """Of the names for one piece of code, callers use the public one with the fewest underscores."""
        name = whole_function(self._symbol(place))
        return bool(self._is_static[place]), len(name) - len(name.lstrip("_")), len(name), name

    def _symbol(self, place: int) -> str:
        start = int(self._symbols["name"][place])
        return self._strings[start : self._strings.find(b"\0", start)].decode(errors="replace")

    def _source(self, place: int) -> str:
        symbol = self._symbol(place)
        whole = whole_function(symbol)
        if not may_be_private(whole):
            return ""
        source = self._listed_source(place)
        if not source or whole == symbol:
            return source
        # A copy of a public function is local too, and must come out as the function itself does.
        sources = {self._listed_source(each) for each in self._by_name.get(whole, ())}
        return "" if "" in sources and source not in sources else source

    def _listed_source(self, place: int) -> str:
        """A file's local symbols follow its name in the table."""
        files_before = int(np.searchsorted(self._files, place))
        if not self._is_static[place] or not files_before:
            return ""
        return source_name(self._symbol(int(self._files[files_before - 1])))

    @functools.cached_property
    def _by_name(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for place in self._places.tolist():
            places.setdefault(self._symbol(place), []).append(place)
        return places

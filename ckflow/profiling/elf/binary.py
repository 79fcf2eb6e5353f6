"""A program or a library that ran, with the tables from it and from its separate debug file."""

import contextlib
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from elftools.elf.elffile import ELFFile

from ckflow.profiling.elf.arm_frames import ArmFrames
from ckflow.profiling.elf.call_frames import CallFrames
from ckflow.profiling.elf.go_table import GoTable
from ckflow.profiling.elf.rules import ROOT, Rule
from ckflow.profiling.elf.symbol_table import SymbolTable
from ckflow.profiling.machines import AARCH64, ARM, I386, X86_64

#: Gives a host file with what is at a path on the target, or None.
Fetch = Callable[[str], Path | None]
#: The name of all the stubs through which a module calls other modules.
PLT = "[plt]"
DEBUG_FOLDER = "/usr/lib/debug"
_CPUS = {"EM_X86_64": X86_64, "EM_AARCH64": AARCH64, "EM_ARM": ARM, "EM_386": I386}
_PLT_SECTIONS = (".plt", ".plt.got", ".plt.sec", ".iplt")
#: The code at an entry point, which may have neither a symbol nor a table, is no longer than this.
_ENTRY_BYTES = 96


class UnreadableBinary(Exception):
    """A file that is damaged, or is no ELF file for a CPU that can be sampled."""


class Binary:
    """It takes all that it needs from the file at once, as a later build may overwrite that."""

    def __init__(self, file: Path, path: str, fetch: Fetch) -> None:
        """`file` is on the host, and `path` is where it was on the target."""
        self._names: list[GoTable | SymbolTable] = []
        self._rules: list[GoTable | CallFrames | ArmFrames] = []
        try:
            with file.open("rb") as stream:
                self._read(ELFFile(stream), path, fetch)
        except Exception as error:  # pyelftools raises many kinds for a damaged file
            raise UnreadableBinary(str(error)) from error

    def _read(self, elf: Any, path: str, fetch: Fetch) -> None:
        self._cpu = _CPUS[elf["e_machine"]]
        self._entry: int = elf["e_entry"] & ~1
        self._segments = [
            (each["p_offset"], each["p_filesz"], each["p_vaddr"]) for each in elf.iter_segments("PT_LOAD")
        ]
        stubs = _sections(elf, *_PLT_SECTIONS)
        self._stubs = [range(each["sh_addr"], each["sh_addr"] + each["sh_size"]) for each in stubs]
        for section in _sections(elf, ".gopclntab", ".data.rel.ro.gopclntab"):
            table = GoTable(elf, section, self._cpu)
            self._names.append(table)
            self._rules.append(table)
        self._add_tables(elf)
        #: Whether only its exported functions have names.
        self.is_stripped = not elf.has_section(".symtab")
        if self.is_stripped and (debug_file := _debug_file(elf, path, fetch)):
            with debug_file.open("rb") as stream:
                debug = ELFFile(stream)
                self._add_tables(debug)
                self.is_stripped = not debug.has_section(".symtab")
        for section in _sections(elf, ".gnu_debugdata"):  # Fedora and Android keep the other names here
            self._add_tables(ELFFile(io.BytesIO(lzma.decompress(section.data()))))
        self._names += [SymbolTable(elf, section) for section in _sections(elf, ".dynsym")]
        self._rules += [ArmFrames(elf, section) for section in _sections(elf, ".ARM.exidx")]

    def _add_tables(self, elf: Any) -> None:
        self._names += [SymbolTable(elf, section) for section in _sections(elf, ".symtab")]
        # Go's own table says all that its .debug_frame does, and also where stacks end.
        is_go = any(isinstance(table, GoTable) for table in self._rules)
        names = [".eh_frame"] if is_go else [".eh_frame", ".debug_frame"]
        self._rules += [CallFrames(elf, section) for section in _sections(elf, *names)]

    def address_of(self, offset: int) -> int | None:
        """The address that the linker gave to the byte at an offset in the file."""
        found = (address + offset - start for start, size, address in self._segments if start <= offset < start + size)
        return next(found, None)

    def function_at(self, address: int) -> tuple[str, str] | None:
        """The function's name, and its source's if the name is private to that."""
        if self._is_stub(address):
            return PLT, ""
        for table in self._names:
            with contextlib.suppress(Exception):  # a damaged table leaves the code unresolved, which is reported
                if function := table.function_at(address):
                    return function
        return None

    def rule_at(self, address: int) -> Rule | None:
        """How to find the caller, if a table says."""
        for table in self._rules:
            with contextlib.suppress(Exception):  # a damaged table leaves the caller unknown, which is reported
                if rule := table.rule_at(address):
                    return rule
        if self._is_stub(address) and self._cpu.link is not None:
            return Rule((self._cpu.stack_pointer, 0), self._cpu.link)
        name, _ = self.function_at(address) or ("", "")
        is_at_entry = not name and self._entry <= address < self._entry + _ENTRY_BYTES
        return ROOT if is_at_entry or name in ("_start", "_dl_start_user") else None

    def _is_stub(self, address: int) -> bool:
        return any(address in stubs for stubs in self._stubs)


def _sections(elf: Any, *names: str) -> list[Any]:
    """Those of the sections that are there. A debug file lists the binary's sections too, with no content."""
    found = (elf.get_section_by_name(name) for name in names)
    return [section for section in found if section is not None and section["sh_type"] != "SHT_NOBITS"]


def _build_id(elf: Any) -> str:
    notes = (note for section in elf.iter_sections("SHT_NOTE") for note in section.iter_notes())
    return next(
        (note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID" and note["n_name"] == "GNU"), ""
    )


def _debug_file(elf: Any, path: str, fetch: Fetch) -> Path | None:
    """The debug file of this very build. That of another build would give wrong names."""
    build_id, link = _build_id(elf), elf.get_dwarf_link()
    for file in _debug_candidates(build_id, link.filename.decode(errors="replace") if link else "", path, fetch):
        with contextlib.suppress(Exception), file.open("rb") as stream:  # most do not exist
            if _build_id(ELFFile(stream)) == build_id if build_id else zlib.crc32(file.read_bytes()) == link.checksum:
                return file
    return None


def _debug_candidates(build_id: str, link: str, path: str, fetch: Fetch) -> Iterator[Path]:
    """The places where GDB looks. One by build id may be on the host, which spares a board the package."""
    places = []
    if build_id:
        places.append(f"{DEBUG_FOLDER}/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
        yield Path(places[0])
    if name := PurePosixPath(link).name:
        folder = PurePosixPath(path).parent
        places += [f"{folder}/{name}", f"{folder}/.debug/{name}", f"{DEBUG_FOLDER}{folder}/{name}"]
    yield from filter(None, (fetch(place) for place in places if place != path))

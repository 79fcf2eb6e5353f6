"""What the dynamic loader reads in an ELF file, and changing the paths there."""

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ckflow.deps.drivers import is_driver
from ckflow.deps.libraries import runpath_folders


@dataclass
class DynamicFile:
    """A dynamically linked program or a shared library."""

    path: Path
    #: Its word size in bits, and the low byte of its ELF machine number.
    machine: tuple[int, int]
    soname: str = ""
    #: The libraries that it loads, each with the symbol versions that it asks of it.
    needed: dict[str, list[str]] = field(default_factory=dict)
    #: Its RUNPATH or RPATH, as written.
    runpath: str = ""
    #: Whether that is an RPATH, which wins over $LD_LIBRARY_PATH.
    is_rpath: bool = False
    #: Where in the file each of those strings starts.
    offsets: dict[str, int] = field(default_factory=dict)

    @functools.cached_property
    def is_driver(self) -> bool:
        """Whether it belongs to a GPU's driver or to Android, so that a target's own comes first."""
        from elftools.common.exceptions import ELFError
        from elftools.elf.elffile import ELFFile

        with self.path.open("rb") as file, contextlib.suppress(ELFError):
            return is_driver(ELFFile(file))
        return False

    @property
    def search_folders(self) -> list[str]:
        """The folders of its RUNPATH, with $ORIGIN filled in."""
        return runpath_folders(self.runpath, str(self.path.parent))

    def shorten(self, replacements: Mapping[str, str]) -> None:
        """Overwrite strings with shorter ones. Their ends stay, because the linker may have shared those."""
        mode = self.path.stat().st_mode
        self.path.chmod(mode | 0o200)
        with self.path.open("r+b") as file:
            for old, new in replacements.items():
                file.seek(self.offsets[old])
                file.write(new.encode() + b"\0")
        self.path.chmod(mode)


def read_dynamic(path: Path) -> DynamicFile | None:
    """None for any other file, such as a script, an object file or a static program."""
    from elftools.common.exceptions import ELFError  # slow to import, and rarely needed
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as file:
            header = file.read(20)
            if not header.startswith(b"\x7fELF"):
                return None
            elf = ELFFile(file)
            return _read_sections(elf, DynamicFile(path, (elf.elfclass, header[18])))
    except (OSError, ELFError, UnicodeError):
        return None


def _read_sections(elf: Any, found: DynamicFile) -> DynamicFile | None:
    dynamic = next(elf.iter_sections("SHT_DYNAMIC"), None)
    if dynamic is None:
        return None
    strings = elf.get_section(dynamic["sh_link"])
    for tag in dynamic.iter_tags():
        kind = tag["d_tag"]
        if kind not in ("DT_NEEDED", "DT_SONAME", "DT_RPATH", "DT_RUNPATH"):
            continue
        text = strings.get_string(tag["d_val"])
        found.offsets[text] = strings["sh_offset"] + tag["d_val"]
        if kind == "DT_NEEDED":
            found.needed[text] = []
        elif kind == "DT_SONAME":
            found.soname = text
        elif kind == "DT_RUNPATH" or not found.runpath:
            found.runpath, found.is_rpath = text, kind == "DT_RPATH"
    for section in elf.iter_sections("SHT_GNU_verneed"):
        for library, versions in section.iter_versions():
            found.needed[library.name] = [version.name for version in versions]
    return found

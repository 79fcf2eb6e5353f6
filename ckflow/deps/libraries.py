"""Finding shared libraries on any machine, and telling whether a target can load one."""

import re
import sysconfig
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import Any

from ckflow.deps.drivers import is_driver
from ckflow.deps.env import Found
from ckflow.deps.search import TOOL_TIMEOUT_S, Search
from ckflow.schema.requirement import version_of
from ckflow.transport.link import Link
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.notices import log

#: These work only with a target's own loader, so they are never sent.
C_LIBRARY = re.compile(r"(ld-.*|ld64|lib(c|m|mvec|dl|rt|pthread|util|resolv|anl|c\.musl-.*))\.so[.\d]*")
_ABIS = {"EM_AARCH64": "aarch64", "EM_ARM": "armhf", "EM_X86_64": "x86_64", "EM_386": "x86"}
#: The values of Tag_CPU_arch that each can run. 8 is ARMv6T2, which the common ARM11 lacks.
_OLDER_ARM = {"armv6": (1, 2, 3, 4, 5, 6, 7, 9), "armv5": (1, 2, 3, 4, 5)}
# `under` covers an install prefix, an unpacked system, wheel or Android archive, and a Python environment.
_FUNCTIONS = """
show() { [ -f "$1" ] && printf 'library\\t%s\\n' "$(readlink -f "$1")"; }
look() {
  for folder in "$@"; do
    for sub in . $subfolders; do for file in "$folder/$sub"/$pattern; do show "$file"; done; done
  done
}
under() {
  case ${1##*/} in $pattern) show "$1";; esac
  look "$1" "$1"/*/ "$1"/lib*/*/ "$1"/*/lib*/ "$1"/jni/*/ "$1"/usr/lib/*/ "$1"/usr/local/lib
  look "$1/$in_wheel" "$1"/lib*/python3*/*-packages/"$in_wheel"
}
"""
_USUAL = """
(IFS=:; set -- $LD_LIBRARY_PATH; unset IFS; look "$@")
look /usr/lib /usr/lib64 /usr/local/lib /usr/lib/*-linux-gnu*
for prefix in /usr /usr/local "$HOME/.local"; do look "$prefix"/lib*/python3*/*-packages/"$in_wheel"; done
"""
# A small system has no getconf, but the C library itself prints its release when it is run.
_GLIBC = """
getconf GNU_LIBC_VERSION 2>/dev/null && exit
for file in /lib/*-linux-gnu*/libc.so.6 /lib64/libc.so.6 /lib/libc.so.6; do "$file" 2>/dev/null && exit; done
for file in /lib/ld-musl-*; do [ -e "$file" ] && echo musl; done
"""


@dataclass(frozen=True)
class SharedLibrary:
    """A shared library, as its ELF headers describe it."""

    #: On the machine that holds it.
    path: str
    fingerprint: str
    abi: str
    #: The name under which programs load it. Empty if it states none.
    soname: str
    #: The names of the libraries that it loads.
    needed: tuple[str, ...]
    #: The oldest glibc that can load it. Empty if it does not use glibc.
    glibc: str
    #: The names of the symbol versions that it defines.
    symbol_versions: tuple[str, ...]
    #: The architectures before `abi` that can run it too.
    older_abis: tuple[str, ...] = ()
    #: The folders of its RUNPATH or RPATH, with $ORIGIN filled in.
    search_folders: tuple[str, ...] = ()
    #: Whether that is an RPATH.
    is_rpath: bool = False
    #: Whether it belongs to a GPU's driver or to Android, so that a target's own comes first.
    is_driver: bool = False

    @property
    def is_android(self) -> bool:
        return "libc.so" in self.needed and not self.glibc

    def found(self, name: str, version: str, parts: Sequence["SharedLibrary"] = ()) -> Found:
        """The library as an env named NAME-VERSION-ARCHITECTURE, with the tags and data that choosing one needs.

        `parts` are the libraries that it loads and a target lacks. They go with it, and count in its fingerprint.
        """
        system = ["android"] if self.is_android else []
        files = [self, *parts]
        fingerprint = self.fingerprint
        if parts:
            fingerprint = hash_of(sorted(file.fingerprint for file in files))
        glibc = max((file.glibc for file in files if file.glibc), key=version_of, default="")
        return Found(
            name="-".join(filter(None, [name, version, self.abi, *system])),
            path=self.path,
            version=version,
            fingerprint=fingerprint,
            tags=(*(f"for-{abi}" for abi in (self.abi, *self.older_abis)), *system),
            watched=tuple(part.path for part in parts),
            data={"library": self.path, "files": [file.path for file in files], "glibc": glibc},
        )


def shared_libraries(
    search: Search, pattern: str, in_wheel: str = "", subfolders: Sequence[str] = ()
) -> Iterator[SharedLibrary]:
    """Each shared library in reach whose name matches a glob.

    `in_wheel` is its folder among Python's packages. `subfolders` are looked for in each place that is searched.
    """
    script = f"pattern={quote(pattern)} in_wheel={quote(in_wheel)} subfolders={quote(' '.join(subfolders))}{_FUNCTIONS}"
    script += "".join(f"under {quote(path)}\n" for path in search.paths)
    if search.everywhere:
        script += _USUAL
        if search.link.transport.is_local:
            script += f'look {quote(sysconfig.get_path("platlib"))}/"$in_wheel"\n'
    for path in dict.fromkeys(re.findall(r"^library\t(.+)$", search.output(script), re.MULTILINE)):
        if library := read_library(search, path):
            yield library


def read_library(search: Search, path: str) -> SharedLibrary | None:
    """The library at a path of the searched machine. None, with a warning, if the file is not one."""
    return library_on(search.link, path)


def library_on(link: Link, path: str) -> SharedLibrary | None:
    """As `read_library`, on any machine."""
    from elftools.common.exceptions import ELFError  # slow to import, and rarely needed

    with tempfile.TemporaryDirectory() as folder:
        copy = Path(path)
        if not link.transport.is_local:
            copy = Path(folder, "library")
            link.transport.get(path, copy)
        try:
            return _read_headers(copy, path)
        except ELFError as error:
            log.warning("%s is damaged, or is not a library for Linux or Android: %s", path, error)
            return None


def _read_headers(copy: Path, path: str) -> SharedLibrary:
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile
    from elftools.elf.gnuversions import GNUVerDefSection, GNUVerNeedSection

    soname = runpath = ""
    is_rpath = False
    needed: list[str] = []
    wanted_versions: list[str] = []
    own_versions: list[str] = []
    older_abis: tuple[str, ...] = ()
    with copy.open("rb") as file:
        elf = ELFFile(file)
        for section in elf.iter_sections():
            if isinstance(section, DynamicSection):
                needed += [vars(tag)["needed"] for tag in section.iter_tags("DT_NEEDED")]
                for tag in section.iter_tags("DT_SONAME"):
                    soname = vars(tag)["soname"]
                for kind in ("rpath", "runpath"):
                    for tag in section.iter_tags(f"DT_{kind.upper()}"):
                        runpath, is_rpath = vars(tag)[kind], kind == "rpath"
            elif isinstance(section, GNUVerNeedSection):
                for _, names in section.iter_versions():
                    wanted_versions += [entry.name for entry in names]
            elif isinstance(section, GNUVerDefSection):
                for _, names in section.iter_versions():
                    own_versions += [entry.name for entry in names]
            elif section["sh_type"] == "SHT_ARM_ATTRIBUTES":
                older_abis = _older_arm_abis(section)
        machine, is_of_driver = elf["e_machine"], is_driver(elf)
    releases = [name.removeprefix("GLIBC_") for name in wanted_versions if re.fullmatch(r"GLIBC_[\d.]+", name)]
    return SharedLibrary(
        path=path,
        fingerprint=hash_file(copy),
        abi=_ABIS.get(machine, str(machine).removeprefix("EM_").lower()),
        soname=soname,
        needed=tuple(needed),
        glibc=max(releases, key=version_of, default=""),
        symbol_versions=tuple(own_versions),
        older_abis=older_abis,
        search_folders=tuple(runpath_folders(runpath, str(Path(path).parent))),
        is_rpath=is_rpath,
        is_driver=is_of_driver,
    )


def runpath_folders(runpath: str, origin: str) -> list[str]:
    """The absolute folders of a RUNPATH or RPATH, for a file in the folder `origin`."""
    folders = [folder.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for folder in runpath.split(":")]
    return [folder for folder in folders if folder.startswith("/")]


def _older_arm_abis(attributes: Any) -> tuple[str, ...]:
    for vendor in attributes.iter_subsections("aeabi"):
        for scope in vendor.iter_subsubsections():
            for attribute in scope.iter_attributes("TAG_CPU_ARCH"):
                return tuple(abi for abi, codes in _OLDER_ARM.items() if attribute.value in codes)
    return ()


def c_library(link: Link) -> str:
    """The release of a target's glibc, or "musl". Empty if unknown, as when a launcher emulates another machine."""
    if link.abi != link.native_abi:
        return ""
    said = link.transport.run(_GLIBC, TOOL_TIMEOUT_S).stdout
    match = re.search(r"(?:glibc|release version) (\d+\.\d+)|^(musl)$", said, re.MULTILINE)
    return match[1] or match[2] if match else ""

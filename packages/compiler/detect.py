"""Finds gcc and clang on PATH, in $CC and $CXX, in an Android NDK, and in given folders."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePosixPath
from shlex import quote

from ckflow.detect import Found, Search, abi_of, hash_of

_NAME = re.compile(r"((\w+-){2,4})?(gcc|g\+\+|clang|clang\+\+|cc|c\+\+)(-[\d.]+)?")
# The NDK has a script for every API level. The lowest that will do runs on the most phones.
_ANDROID_LEVEL = re.compile(r"(?<=android)\d+|(?<=androideabi)\d+")
#: Android 5.0, whose C library is the first with the ppoll that the stopwatch calls.
_LOWEST_ANDROID_LEVEL = 21
_AT_ONCE = 4
_CLANG_OPENING = re.compile(r"(.+)\nTarget: (.+)\n")
_LIST = """
show() { [ -f "$1" ] && [ -x "$1" ] && printf '%s\\t%s\\t%s\\n' "$2" "$1" "$(readlink -f "$1")"; }
look() { for n in cc ++ clang; do for f in "$1"/*$n "$1"/*$n-[0-9]*; do show "$f"; done; done; }
under() { show "$1" named; for d in "$1" "$1/bin" "$1"/toolchains/llvm/prebuilt/*/bin; do look "$d"; done; }
"""
# PATH often leads to one folder twice, as /bin and /usr/bin.
_USUAL = """
is_first() { for e in $PATH; do case $e in /*ccache*) ;; /*) [ "$e" -ef "$1" ] && break;; esac; done; [ "$e" = "$1" ]; }
(IFS=:; for d in $PATH; do case $d in /*ccache*) ;; /*) is_first "$d" && look "$d";; esac; done)
for c in "$CC" "$CXX"; do [ -n "$c" ] && show "$(command -v "$c")" named; done
for d in "$ANDROID_NDK_HOME" "$ANDROID_NDK_ROOT" "$ANDROID_NDK"; do [ -n "$d" ] && under "$d"; done
"""


def detect(search: Search) -> Iterator[Found]:
    """Each C or C++ compiler that the search reaches."""
    script = _LIST
    if search.everywhere:
        script += _USUAL
    script += "".join(f"under {quote(path)}\n" for path in search.paths)
    rows = [line.split("\t") for line in search.output(script).splitlines() if line.count("\t") == 2]
    paths = [(path, real) for named, path, real in rows if named or _NAME.fullmatch(PurePosixPath(path).name)]
    paths = [(path, real) for path, real in paths if not _is_for_old_android(PurePosixPath(path).name)]
    distinct: dict[tuple[str, bool], tuple[str, str, bool]] = {}
    # Of several links to one compiler, keep the most telling name: gcc-12, not gcc or cc.
    for path, real in sorted(paths, key=lambda pair: _plainness(PurePosixPath(pair[0]).name)):
        is_cpp = "++" in PurePosixPath(path).name
        key = (_ANDROID_LEVEL.sub("", path if real.endswith("ccache") else real), is_cpp)
        distinct.setdefault(key, (path, real, is_cpp))
    # Each is slow to start. A board's transport may serve only one script at a time.
    with ThreadPoolExecutor(_AT_ONCE if search.link.transport.is_local else 1) as pool:
        described = list(pool.map(lambda compiler: _describe(search, *compiler), distinct.values()))
    copies = set()
    for found, (_, real, _) in zip(described, distinct.values(), strict=True):
        # gcc's c++ and g++ may be copies and not links.
        if found and (copy := (found.fingerprint, str(PurePosixPath(real).parent))) not in copies:
            copies.add(copy)
            yield found


def _is_for_old_android(name: str) -> bool:
    level = _ANDROID_LEVEL.search(name)
    return level is not None and int(level[0]) < _LOWEST_ANDROID_LEVEL


def _architectures(triple: str, macros: dict[str, str]) -> list[str]:
    """Where a compiler's programs run. One triple serves Debian's ARMv7 and Raspberry Pi OS's ARMv6."""
    if "__arm__" not in macros:
        return [abi_of(triple)]
    generation = int(macros.get("__ARM_ARCH", 7))
    return ["armhf", *(f"armv{older}" for older in (6, 5) if generation <= older)]


def _plainness(name: str) -> tuple[bool, bool, int, bool]:
    level = _ANDROID_LEVEL.search(name)
    return name.count("-") > 1, name in ("cc", "c++"), int(level[0]) if level else 0, "-" not in name


def _describe(search: Search, path: str, real: str, is_cpp: bool) -> Found | None:
    language = "c++" if is_cpp else "c"
    tool = quote(path)
    said = search.output(f"{tool} -v -dM -E -x {language} /dev/null 2>&1")
    macros = dict(re.findall(r"#define (\w+) (\d+)", said))
    family, parts = ("gcc", ["__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"])
    if "__clang__" in macros:
        family, parts = ("clang", ["__clang_major__", "__clang_minor__", "__clang_patchlevel__"])
    if parts[0] not in macros or "__linux__" not in macros:
        return None
    # clang, which is slow to start, has just said both. gcc words its banner otherwise under -v.
    if family == "clang" and (opening := _CLANG_OPENING.match(said)):
        banner, triple = opening.groups()
    elif len(lines := search.output(f"{tool} -dumpmachine && {tool} --version").splitlines()) >= 2:
        triple, banner = lines[:2]
    else:
        return None
    banner = banner[banner.find("(") :] if family == "gcc" else banner  # gcc starts with the name it was called by
    version, abis = ".".join(macros[part] for part in parts), _architectures(triple, macros)
    android = ["android"] if "android" in triple else []
    name = {"gcc": "g++", "clang": "clang++"}[family] if is_cpp else family
    foreign = android if search.link.native_abi in abis else [abis[-1], *android]
    return Found(
        name="-".join([name, version, *foreign]),
        path=path,
        watched=(real,),
        version=version,
        fingerprint=hash_of(name, banner, triple),
        tags=("lang-cpp" if is_cpp else "lang-c", family, *(f"for-{abi}" for abi in abis), *android),
        priority=2 if android else int(family == "gcc"),
        variables={"CXX" if is_cpp else "CC": path},
        facts={"name": name, "banner": banner, "triple": triple},
    )

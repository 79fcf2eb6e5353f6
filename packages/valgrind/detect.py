"""Finds Valgrind on PATH and in given folders. One for another architecture is found by its files, and never run."""

import posixpath
import re
from collections.abc import Iterator
from shlex import quote

from ckflow.detect import Found, Search, hash_of

#: ckflow's name for each architecture, by Valgrind's.
_ABIS = {"amd64": "x86_64", "x86": "x86", "arm64": "aarch64", "arm": "armhf"}
#: Where systems put its tools, under the folder that holds bin/.
_TOOL_FOLDERS = ("libexec/valgrind", "lib*/valgrind", "lib/*/valgrind")


def detect(search: Search) -> Iterator[Found]:
    """Each Valgrind that has Callgrind."""
    places = [f"{quote(path)}{end}" for path in search.paths for end in ("", "/valgrind", "/bin/valgrind")]
    if search.everywhere:
        places.append('"$(command -v valgrind)"')
    script = f'for file in {" ".join(places)}; do [ -f "$file" ] && readlink -f "$file"; done'
    for path in dict.fromkeys(search.output(script).splitlines()):
        # Debian's `valgrind` is a script that sets variables, and so changes what a program does.
        if found := _describe(search, next(iter(search.existing(quote(f"{path}.bin"))), path)):
            yield found


def _describe(search: Search, path: str) -> Found | None:
    prefix = quote(posixpath.dirname(posixpath.dirname(path)))
    tools = search.existing(" ".join(f"{prefix}/{folder}/callgrind-*-linux" for folder in _TOOL_FOLDERS))
    if not tools or not posixpath.basename(path).startswith("valgrind"):
        return None
    folder = posixpath.dirname(tools[0])
    said = search.output(
        f"VALGRIND_LIB={quote(folder)} {quote(path)} --command-line-only=yes --tool=callgrind --version"
        f" || cat {prefix}/lib*/pkgconfig/valgrind.pc {prefix}/lib/*/pkgconfig/valgrind.pc"
    )
    version = re.search(r"(?:valgrind-|Version: )(\d+(?:\.\d+)+)", said)
    platforms = sorted({posixpath.basename(tool).split("-")[1] for tool in tools} & _ABIS.keys())
    if not version or not platforms:
        return None
    abis = [_ABIS[platform] for platform in platforms]
    foreign = [] if search.link.native_abi in abis else abis[-1:]
    needed = [name for one in platforms for name in (f"callgrind-{one}-linux", f"vgpreload_core-{one}-linux.so")]
    return Found(
        name="-".join(["valgrind", version[1], *foreign]),
        path=path,
        version=version[1],
        fingerprint=hash_of("valgrind", version[1]),
        tags=(*(f"for-{abi}" for abi in abis), *(["android"] if search.link.is_android else [])),
        watched=(tools[0],),
        facts={"name": "valgrind"},
        data={"tools": folder, "needed": [*needed, "default.supp"]},
    )

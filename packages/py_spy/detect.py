"""Finds the program py-spy, for any architecture."""

import re
from collections.abc import Iterator
from shlex import quote

from ckflow.detect import Found, Search, read_library

#: Within a folder: the program itself, an installation, and an unpacked wheel.
_PLACES = ("py-spy", "bin/py-spy", "py_spy-*.data/scripts/py-spy")


def detect(search: Search) -> Iterator[Found]:
    """Each py-spy that the search reaches."""
    globs = [quote(path) for path in search.paths if path.endswith("/py-spy")]
    globs += [f"{quote(path)}/{place}" for path in search.paths for place in _PLACES]
    if search.everywhere:
        globs.append('"$(command -v py-spy)"')
    for path in dict.fromkeys(search.existing(" ".join(globs))):
        is_program = search.output(f"test -f {quote(path)} -a -x {quote(path)} && echo yes")
        # Its headers tell the architecture and the glibc that it needs, as a library's do.
        if is_program and (program := read_library(search, path)):
            yield program.found("py-spy", _version(search, path))


def _version(search: Search, path: str) -> str:
    """The release in its wheel's name, since one for a board does not run on the host, or else the one that it says."""
    said = re.search(r"py_spy-([\d.]+)\.data", path) or re.search(r"py-spy (\S+)", search.output(f"{quote(path)} -V"))
    return said[1] if said else ""

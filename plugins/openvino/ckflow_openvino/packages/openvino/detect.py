"""Finds OpenVINO's C library, for any architecture, with the libraries that it loads."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from shlex import quote

from ckflow.detect import Found, Search, log, read_library, shared_libraries

#: What a model needs on a CPU. The rest of the folder, such as the GPU's plug-in, is not sent to a board.
_PARTS = (
    "libopenvino.so*",
    "libopenvino_*_cpu_plugin.so",
    "libopenvino_onnx_frontend.so*",
    "libopenvino_tensorflow_lite_frontend.so*",
    "libtbb*.so*",
    "libhwloc.so*",
)


def detect(search: Search) -> Iterator[Found]:
    """Each libopenvino_c.so in reach that has a CPU plug-in beside it."""
    for library in shared_libraries(search, "libopenvino_c.so*", in_wheel="openvino/libs"):
        folder = quote(str(PurePosixPath(library.path).parent))
        paths = search.output("ls -1d " + " ".join(f"{folder}/{part}" for part in _PARTS)).splitlines()
        parts = [part for path in paths if (part := read_library(search, path))]
        if any(part.path.endswith("_cpu_plugin.so") for part in parts):
            yield library.found("openvino", _version(library.soname), parts)
        else:
            log.warning("%s is not usable: there is no CPU plug-in beside it", library.path)


def _version(soname: str) -> str:
    """The release in a name: libopenvino_c.so.2541 is of 2025.4.1."""
    if match := re.search(r"\.so\.(\d\d)(\d)(\d)$", soname):
        return f"20{match[1]}.{match[2]}.{match[3]}"
    return ""

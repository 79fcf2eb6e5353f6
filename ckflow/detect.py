"""The public names for a package's detect.py. docs/api.md describes each."""

from ckflow.build.tools import C_COMPILER, build_tool
from ckflow.deps.env import Found, shell_text
from ckflow.deps.libraries import SharedLibrary, read_library, shared_libraries
from ckflow.deps.library_sets import LibrarySet
from ckflow.deps.search import Search
from ckflow.deps.sources import source_files
from ckflow.opencl import execution
from ckflow.opencl.probing import Prober
from ckflow.util.abi import abi_of
from ckflow.util.errors import InputError
from ckflow.util.files import read_text
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.notices import log

__all__ = [
    "Found",
    "InputError",
    "LibrarySet",
    "Prober",
    "Search",
    "SharedLibrary",
    "abi_of",
    "hash_file",
    "hash_of",
    "log",
    "opencl_prober",
    "read_library",
    "read_text",
    "shared_libraries",
    "shell_text",
    "source_files",
]


def opencl_prober(search: Search, library: str, setup: str = "") -> Prober:
    """A `Prober` for an OpenCL library on the target. `setup` is shell text that sets the driver's environment."""
    compiler = search.resolve(C_COMPILER)
    runner = build_tool(execution.SOURCES, compiler, search.link, search.host, loads_libraries=True)
    return Prober(search.link, runner, library, setup)

"""Names of functions and modules, without what differs between two builds of the same code."""

import re
from pathlib import PurePosixPath

from pydemumble import demangle

#: The kernel's mark on the path of a file that is gone.
DELETED = " (deleted)"
#: What GCC, LLVM and BOLT add to the name of a copy or a part of a function.
_COPY = re.compile(
    r"(\.(constprop|isra|part|cold|lto_priv|localalias|clone|_omp_fn"
    r"|llvm|__uniq|__part|specialized|omp_outlined|warm|org|\d+))+$"
)
#: Mangled C++ names that are `static` or in an unnamed namespace.
_PRIVATE_CPP = re.compile(r"^_ZZ?(N\w*)?L\d|_GLOBAL__N_")
#: Some releases of pydemumble leave it on Rust's older names.
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")


def whole_function(symbol: str) -> str:
    """The symbol of the function that a symbol is a copy, a part or a version of."""
    return _COPY.sub("", symbol.partition("@")[0]) or symbol


def readable(symbol: str) -> str:
    """A C++ or Rust name as its source has it, with no hash. Any other name is left as it is."""
    return _RUST_HASH.sub("", demangle(symbol) or symbol) if symbol.startswith(("_Z", "_R")) else symbol


def may_be_private(symbol: str) -> bool:
    """Whether two source files can each have a function of this name."""
    return not symbol.startswith("_Z") or bool(_PRIVATE_CPP.search(symbol))


def source_name(file_symbol: str) -> str:
    """The file name of a source. Empty for the names that linkers, LTO and rustc make up, which hold hashes."""
    name = PurePosixPath(file_symbol).name
    return name if re.search(r"\.(c|cc|cpp|cxx|c\+\+|cu|m|mm|s|asm|f|f\d\d)$", name, re.IGNORECASE) else ""


def module_name(path: str) -> str:
    """A binary's file name, without a library's minor version or Cargo's hash."""
    name = PurePosixPath(path.removesuffix(DELETED)).name
    name = re.sub(r"(?<=\.so)(\.\d+)(\.\d+)+$", r"\1", name)
    return re.sub(r"(?<=.)-[0-9a-f]{16}(?=$|\.so$)", "", name)

"""Finds llama.cpp for any architecture: installed, in a conda environment, in a CMake build tree, or as source."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from shlex import join, quote

from ckflow.detect import Found, LibrarySet, Search, SharedLibrary, log, shared_libraries

from .source import find_sources

#: From libggml.so to the back ends that it opens. `cmake --install` puts them with the programs, and Debian elsewhere.
_BACKEND_FOLDERS = (".", "../bin", "ggml", "ggml/backends*", "backends*", "../../libexec/*/ggml")
#: What MKL opens for the BLAS calls of ggml: its interface, its threads, and its kernels for each CPU.
_MKL_PARTS = "core intel_lp64 intel_thread gnu_thread sequential def mc3 avx* vml_*".split()  # noqa: SIM905


def detect(search: Search) -> Iterator[Found]:
    """Each libllama.so in reach that has ggml and the headers, and each source folder."""
    yield from find_sources(search)
    # Debian keeps it in a folder of its own.
    for library in shared_libraries(search, "libllama.so*", subfolders=["llama", "bin"]):
        if found := _describe(search, library):
            yield found


def _describe(search: Search, library: SharedLibrary) -> Found | None:
    folder = PurePosixPath(library.path).parent
    build_tree = _build_tree(search, folder)
    headers = _source_headers(search, build_tree) if build_tree else _installed_headers(search, folder)
    if not {"llama.h", "ggml.h"} <= {PurePosixPath(path).name for path in headers}:
        log.warning("%s is not usable: there are no llama.h and ggml.h with it", library.path)
        return None
    # The headers lay out structs, so with those of another commit a harness would pass wrong settings.
    if build_tree and search.output(f"[ {quote(headers[0])} -nt {quote(library.path)} ] && echo newer"):
        log.warning("%s is not usable: %s is newer. Build it again.", library.path, headers[0])
        return None
    homes = [folder.parent, folder.parent / "ggml"] if folder.name == "llama" else []
    libraries = LibrarySet(search, [str(home) for home in [folder, *homes]])
    libraries.add([library.path])
    if not _add_opened(search, libraries):
        log.warning("%s is not usable: there are no libggml.so and libggml-cpu*.so with it", library.path)
        return None
    version = _build_number(search, library, build_tree)
    return libraries.found("llama-cpp", version, headers, own_prefixes=["libllama.", "libggml"])


def _build_tree(search: Search, folder: PurePosixPath) -> PurePosixPath | None:
    caches = search.existing(join(f"{parent}/CMakeCache.txt" for parent in [folder, folder.parent]))
    # A build tree may hold an install prefix, which has headers of its own.
    if not caches or search.existing(quote(f"{folder.parent}/include/llama.h")):
        return None
    return PurePosixPath(caches[0]).parent


def _source_headers(search: Search, build_tree: PurePosixPath) -> list[str]:
    cache = search.output(f"grep _SOURCE_DIR: {quote(str(build_tree))}/CMakeCache.txt")
    named = re.findall(r"^llama\.cpp_SOURCE_DIR:\w+=(.+)$", cache, re.MULTILINE)
    # The folder around it comes first, because the two may have been copied together.
    for source in [str(build_tree.parent), *named]:
        if search.existing(quote(f"{source}/include/llama.h")):
            return search.existing(f"{quote(source)}/include/llama.h {quote(source)}/ggml/include/*.h")
    return []


def _installed_headers(search: Search, folder: PurePosixPath) -> list[str]:
    for parent in [folder, *folder.parents[:3]]:
        include = quote(str(parent / "include"))
        if search.existing(f"{include}/llama.h"):
            return search.existing(f"{include}/llama.h {include}/ggml*.h {include}/gguf.h")
    return []


def _add_opened(search: Search, libraries: LibrarySet) -> bool:
    """Add what ggml and MKL open with dlopen. False if that leaves no back end for the CPU."""
    folders = {}
    for name, library in libraries.libraries.items():
        folders[name.partition(".so")[0]] = quote(str(PurePosixPath(library.path).parent))
    if "libggml" not in folders:
        return False
    if "libggml-cpu" not in folders:
        for place in _BACKEND_FOLDERS:
            backends = search.existing(f"{folders['libggml']}/{place}/libggml-*.so")
            backends = [path for path in backends if not path.endswith("/libggml-base.so")]
            if backends:
                libraries.add(backends, is_linked=False)
                break
    for name, library in list(libraries.libraries.items()):
        if name.startswith("libmkl_rt."):
            folder, suffix = quote(str(PurePosixPath(library.path).parent)), name.removeprefix("libmkl_rt")
            parts = " ".join(f"{folder}/libmkl_{part}{suffix}" for part in _MKL_PARTS)
            libraries.add(search.existing(f"{parts} {folder}/libiomp5.so"), is_linked=False)
    return any(name.startswith("libggml-cpu") for name in libraries.libraries)


def _build_number(search: Search, library: SharedLibrary, build_tree: PurePosixPath | None) -> str:
    """Empty if unknown. llama.cpp counts git's commits, so a build without their history calls itself 0 or 1."""
    folder = PurePosixPath(library.path).parent
    prefix = quote(str(folder.parent))
    configs = join(f"{parent}/cmake/llama/llama-config.cmake" for parent in [folder, folder.parent])
    if build_tree:
        configs = quote(f"{build_tree}/llama-config.cmake")
    said = search.output(f"ls {prefix}/conda-meta | grep ^llama; grep -h LLAMA_BUILD_NUMBER {configs}")
    numbers = re.findall(r"^llama\.cpp-(\d+)-", said, re.MULTILINE)
    numbers += re.findall(r"\.so\.0\.0\.(\d+)$", library.path)
    numbers += re.findall(r"LLAMA_BUILD_NUMBER +(\d+)", said)
    return next((number for number in numbers if int(number) > 1), "")

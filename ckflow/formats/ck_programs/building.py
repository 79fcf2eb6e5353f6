"""The `deps` and `build` sections of a CK program's translation."""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ckflow.formats.ck_programs.entries import CK, other_entry
from ckflow.formats.ck_programs.meta import COMPILERS, Dependency, Meta, is_for_linux
from ckflow.model.errors import InputError
from ckflow.model.templates import literal

#: What CK's description of gcc gives these variables. Any other is empty, as it is in CK's scripts.
_VARIABLES = {
    "CK_EXTRA_LIB_M": "-lm",
    "CK_EXTRA_LIB_DL": "-ldl",
    "CK_EXTRA_LIB_Z": "-lz",
    "CK_COMPILER_FLAG_PTHREAD_LIB": "-lpthread",
    "CK_COMPILER_FLAG_OPENMP": "-fopenmp",
    "CK_LINKER_FLAG_OPENMP": "-fopenmp",
    "CK_COMPILER_FLAG_STD90": "-std=c90",
    "CK_COMPILER_FLAG_STD99": "-std=c99",
    "CK_COMPILER_FLAG_CPP0X": "-std=c++0x",
    "CK_COMPILER_FLAG_CPP11": "-std=c++11",
    "CK_COMPILER_FLAG_CPP14": "-std=c++14",
    "CK_COMPILER_FLAG_CPP1Z": "-std=c++1z",
    "CK_OPT_SPEED": "-O3",
    "CK_OPT_SPEED_SAFE": "-O2",
    "CK_OPT_SIZE": "-Os",
    "CK_FLAG_PREFIX_INCLUDE": "-I",
    "CK_FLAG_PREFIX_LIB_DIR": "-L",
    "CK_FLAG_PREFIX_VAR": "-D",
}
#: The C of the compilers that these programs were written for. Newer ones refuse what those only warned of.
_OLD_C = ["-std=gnu11", "-fcommon", "-Wno-implicit", "-Wno-int-conversion", "-Wno-incompatible-pointer-types",
          "-Wno-return-mismatch"]  # fmt: skip
#: CK always defines these, and sources test them.
_SYSTEM_MACROS = ["-DCK_TARGET_OS_NAME_LINUX=1", "-DCK_TARGET_OS_NAME2_LINUX=1"]
_OTHER_ENTRY = re.compile(r"\$#ck_take_from_\{([^}]*)\}#\$/?")


@dataclass
class Building:
    """How a translated program is built."""

    deps: dict[str, dict[str, Any]] = field(default_factory=dict)
    section: dict[str, Any] = field(default_factory=dict)
    #: The other CK entries that it takes files from, by the folder that holds each one's copy.
    entries: dict[str, Path] = field(default_factory=dict)

    @property
    def uses_opencl(self) -> bool:
        return any("opencl" in dep["tags"] and CK not in dep["tags"] for dep in self.deps.values())

    def own_path(self, folder: Path, path: str) -> str:
        """A path within the translated folder, for one that may start in another entry."""
        if match := _OTHER_ENTRY.match(path.strip()):
            entry = other_entry(folder, match[1])
            self.entries[f"ck_entries/{entry.name}"] = entry
            return f"ck_entries/{entry.name}/{path.strip()[match.end() :]}"
        if "$<<" in path or "$#" in path or path.startswith(("/", "..")):
            raise InputError(f"it names {path}, which is outside its folder.")
        return path.strip()


def translate_build(folder: Path, meta: Meta) -> Building:
    """One compiler command that does what CK's commands for each source and for linking do."""
    building = Building()
    language = COMPILERS[meta.compiler_env]
    building.deps["compiler"] = {"tags": ["compiler", language]}
    flags = [*_OLD_C] if language == "lang-c" else []
    flags += _SYSTEM_MACROS
    if meta.skip_local_include != "yes":
        flags.append("-I.")
    flags += [literal(f"-I{building.own_path(folder, path)}") for path in meta.include_dirs]
    flags += _words(meta.compiler_flags_as_env)
    flags += ["{flags}", *_words(meta.extra_ld_vars_first)]
    for name, dependency in sorted(meta.compile_deps.items(), key=lambda item: item[1].sort):
        flags += _add_dependency(building, name, dependency, language)
    for name, dependency in meta.run_deps.items():
        if "opencl" in dependency.tag_list:
            building.deps.setdefault("opencl", {"tags": ["opencl"]})
        elif is_for_linux(dependency.only_for_target_os_tags):
            raise InputError(f"it needs CK's environment of {dependency.tags} as it runs (run_deps: {name}).")
    flags += _words(meta.extra_ld_vars)
    for variable in meta.linker_add_lib_as_env:
        flags += _words(f"$<<{variable}>>$")
    building.section = {
        "sources": [literal(building.own_path(folder, path)) for path in meta.source_files],
        "defines": list(meta.build_compiler_vars),
        "flags": flags,
    }
    if building.uses_opencl:
        building.section["static"] = False
    return building


def _add_dependency(building: Building, name: str, dependency: Dependency, language: str) -> list[str]:
    """Add a requirement to the program, and give the flags that use it."""
    tags = dependency.tag_list
    if not is_for_linux(dependency.only_for_target_os_tags):
        return []
    if any("cuda" in tag for tag in tags):
        raise InputError(f"it depends on CUDA ({name}).")
    if dependency.or_tags or dependency.no_tags:
        raise InputError(f"its dependency {name} is chosen by or_tags or no_tags.")
    if "compiler" in tags:
        families = ["clang" if tag == "llvm" else tag for tag in tags if tag in ("gcc", "clang", "llvm")]
        building.deps["compiler"] = _requirement(["compiler", language, *families], dependency)
        return []
    if set(tags) == {"lib", "opencl"}:
        building.deps["opencl"] = {"tags": ["opencl", "headers"]}
        return ["-lOpenCL"]
    role = re.sub(r"\W|^(?=\d)", "_", name, flags=re.ASCII)
    building.deps[role] = _requirement([CK, *map(literal, tags)], dependency)
    flags = [f"-I{{{role}}}/include"]
    if dependency.skip_linking != "yes":
        flags += [f"-L{{{role}}}/lib", f"@{{{role}}}/link-flags"]
    return flags + _words(dependency.extra_ld_vars)


def _requirement(tags: list[str], dependency: Dependency) -> dict[str, Any]:
    bounds = []
    for sign, numbers in ((">=", dependency.version_from), ("<=", dependency.version_to)):
        if numbers:
            bounds.append(sign + ".".join(map(str, numbers)))
    return {"tags": tags, "version": ",".join(bounds)} if bounds else {"tags": tags}


def _words(flags: str) -> list[str]:
    """Flags in which $<<NAME>>$ and $NAME are variables."""
    text = re.sub(r"\$<<(\w+)>>\$|\$\{?(\w+)\}?", lambda match: _VARIABLES.get(match[1] or match[2], ""), flags)
    try:
        return [literal(word) for word in shlex.split(text)]
    except ValueError as error:
        raise InputError(f"cannot read its flags {flags!r}: {str(error).lower()}.") from None

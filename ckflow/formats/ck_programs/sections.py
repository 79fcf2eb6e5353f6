"""The sections of a CK program's translation: `choices`, `deps`, `build` and `run`."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shlex import quote
from typing import Any

from ckflow.formats.ck_programs.entries import CK, other_entry
from ckflow.formats.ck_programs.meta import COMPILERS, Command, Dependency, Meta, is_for_linux
from ckflow.schema.templates import literal
from ckflow.schema.values import Scalar, as_text, read_scalar
from ckflow.util.errors import InputError

#: The default of a choice whose value follows from others. The hooks replace it.
AUTO = "auto"
REPEAT = "CT_REPEAT_MAIN"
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
_KEY = re.compile(r"\$#(.*?)#\$")
#: Keys that CK fills in the same way for every point. The run's folder is one below the program's.
_FIXED = {
    "BIN_FILE": "{binary}",
    "ONLY_BIN_FILE": "{binary}",
    "src_path": "../",
    "src_path_local": "../",
    "previous_dir": "../",
    "up_dir": "../",
    "dataset_path": "dataset/",
    "dir_sep": "/",
    "os_dir_separator": "/",
    "script_ext": ".sh",
    "env1": "${",
    "env2": "}",
}
# The program's messages go to files, so a failure would otherwise leave no log. A signal is passed on as one.
_START = """\
cd {run_folder} || exit
failed() {
  tail -c 1000 "$@" >&2
  [ $code -gt 128 ] && kill -$((code - 128)) $$
  exit $code
}
"""
_OPENCL = "export CK_COMPUTE_PLATFORM_ID=$CKFLOW_OPENCL_PLATFORM CK_COMPUTE_DEVICE_ID=$CKFLOW_OPENCL_DEVICE\n"


def run_variables(meta: Meta, command: Command) -> dict[str, Scalar]:
    """The environment variables of one command that are plain values, and so become choices."""
    variables = {}
    for name, value in {**meta.run_vars, **command.run_vars}.items():
        if "$<<" not in as_text(value):
            variables[name] = read_scalar(as_text(value).replace("$#src_path#$", shell_text("$#src_path#$")))
    return variables


def translate_choices(
    meta: Meta, commands: Mapping[str, Command], datasets: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, Any]]:
    """`datasets` holds the files of each data set that suits a command. Only the flags are there to be tuned."""
    choices: dict[str, dict[str, Any]] = {"cmd": {"values": list(commands), "only": True}}
    if any(command.dataset_tags for command in commands.values()):
        choices["dataset"] = _first_of(list(datasets), "a CK data set; auto is the first that suits the command")
    if any(len(files) > 1 for files in datasets.values()):
        names = [name for files in datasets.values() for name in files]
        choices["dataset_file"] = _first_of(names, "a file of the data set; auto is its first")
    for command in commands.values():
        for key in open_keys(command):
            if not key.startswith("dataset_filename"):
                choices[key] = {"default": AUTO, "help": "a word of the command; auto takes the data set's"}
    for name, value in meta.build_compiler_vars.items():
        # A macro without a value is either defined or not.
        _add(choices, name, {"default": True if value == "" else read_scalar(as_text(value)), "help": "a macro"})
    for name, choice in _variable_choices(meta, commands).items():
        if name not in meta.build_compiler_vars:
            _add(choices, name, choice)
    for choice in choices.values():
        choice["tune"] = False
    # CK, too, optimises only when it is asked to.
    _add(choices, "flags", {"default": "-O0", "help": "compiler flags"})
    return choices


def _variable_choices(meta: Meta, commands: Mapping[str, Command]) -> dict[str, dict[str, Any]]:
    by_command = [run_variables(meta, command) for command in commands.values()]
    choices: dict[str, dict[str, Any]] = {}
    for variables in by_command:
        for name, value in variables.items():
            if name == REPEAT:
                help_text = "how often a run repeats the work; auto makes it long enough to time"
                choices[name] = {"default": AUTO, "pattern": r"auto|[1-9]\d{0,8}", "help": help_text}
            elif all(others.get(name) == value for others in by_command):
                choices[name] = {"default": value, "help": "an environment variable"}
            else:
                choices[name] = {"default": AUTO, "help": "an environment variable; auto is the command's own value"}
    return choices


def _first_of(values: list[str], help_text: str) -> dict[str, Any]:
    choice: dict[str, Any] = {"default": AUTO, "help": help_text}
    if values:
        choice["values"] = list(dict.fromkeys(values))
    return choice


def _add(choices: dict[str, dict[str, Any]], name: str, choice: dict[str, Any]) -> None:
    if name in choices or not (name.isascii() and name.isidentifier()):
        raise InputError(f"its variable {name!r} cannot name a choice.")
    choices[name] = choice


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


def run_script(commands: Mapping[str, Command], variables: Mapping[str, str], *, uses_opencl: bool) -> str:
    """The script. `variables` are those whose values refer to others, so that a shell must fill them in."""
    lines = [f'export {name}="{shell_text(value)}"' for name, value in variables.items()]
    lines.append("case {cmd} in")
    for key, command in commands.items():
        lines.append(f"{literal(quote(key))})")
        lines += [f"  {line}" for line in _command_lines(command)]
        lines.append("  ;;")
    lines.append("esac\n")
    return _START + (_OPENCL if uses_opencl else "") + "\n".join(lines)


def open_keys(command: Command) -> list[str]:
    """The keys in a command that its data set or the user must fill in."""
    keys = [key for key in dict.fromkeys(_KEY.findall(command.run_time.run_cmd_main)) if key not in _FIXED]
    for key in keys:
        if not (key.isascii() and key.isidentifier()):
            raise InputError(f"its command uses $#{key}#$.")
    return keys


def shell_text(text: str) -> str:
    """Shell text with ckflow's placeholders in place of CK's keys."""
    text = literal(text).replace("./$#ONLY_BIN_FILE#$", "$#BIN_FILE#$").replace("$<<", "${").replace(">>$", "}")
    return _KEY.sub(lambda match: _FIXED.get(match[1], f"{{{match[1]}}}"), text)


def _command_lines(command: Command) -> list[str]:
    run = command.run_time
    lines = []
    for name, value in run.run_set_env2.items():
        lines.append(f'export {name}="{shell_text(str(value))}"')
    if command.dataset_tags:
        lines.append("export CK_DATASET_PATH=dataset/ CK_DATASET_FILENAME={dataset_filename}")
    line = shell_text(run.run_cmd_main.strip())
    logs = []
    for sign, name in ((">", run.run_cmd_out1), ("2>", run.run_cmd_out2)):
        if name:
            logs.append(literal(quote(name)))
            line += f" {sign} {logs[-1]}"
    highest_good_code = 128 if command.ignore_return_code == "yes" else 0
    return [*lines, line, f"code=$?; [ $code -le {highest_good_code} ] || failed {' '.join(logs) or '/dev/null'}"]

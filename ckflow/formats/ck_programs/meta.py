"""The keys of a CK program's .cm/meta.json, and the refusal of those that have no translation."""

from pathlib import Path
from typing import Any

import msgspec

from ckflow.formats.foreign import read_json
from ckflow.schema.values import Scalar
from ckflow.util.errors import InputError

COMPILERS = {"CK_CC": "lang-c", "CK_CXX": "lang-cpp"}
_OTHER_COMPILERS = {
    "CK_NVCC": "CUDA",
    "CK_F77": "Fortran",
    "CK_F90": "Fortran",
    "CK_F95": "Fortran",
    "CK_FC": "Fortran",
}
_OWN_BUILD_KEYS = ("no_compile", "use_compile_script", "compile_cmds", "link_cmds")
_HOOK_KEYS = ("pre_process_via_ck", "post_process_via_ck")
_HOST_COMMAND_KEYS = ("pre_process_cmd", "pre_process_cmds", "post_process_cmd", "post_process_cmds")


class Dependency(msgspec.Struct):
    """An item of `compile_deps` or `run_deps`."""

    tags: str = ""
    sort: int = 0
    or_tags: str = ""
    no_tags: str = ""
    version_from: list[int] = []
    version_to: list[int] = []
    only_for_target_os_tags: list[str] = []
    skip_linking: str = ""
    extra_ld_vars: str = ""

    @property
    def tag_list(self) -> list[str]:
        return [tag.strip() for tag in self.tags.split(",") if tag.strip()]


class RunTime(msgspec.Struct):
    """The `run_time` of a command."""

    run_cmd_main: str = ""
    run_cmd_out1: str = ""
    run_cmd_out2: str = ""
    fine_grain_timer_file: str = ""
    need_compute_device: str = ""
    run_input_files: list[str] = []
    run_output_files: list[str] = []
    run_correctness_output_files: list[str] = []
    run_set_env2: dict[str, Scalar] = {}
    pre_process_via_ck: Any = None
    post_process_via_ck: Any = None
    pre_process_cmd: Any = None
    pre_process_cmds: Any = None
    post_process_cmd: Any = None
    post_process_cmds: Any = None


class Command(msgspec.Struct):
    """An item of `run_cmds`."""

    run_time: RunTime = msgspec.field(default_factory=RunTime)
    dataset_tags: list[str] = []
    ignore_return_code: str = ""
    add_dataset_file_to_env: str = ""
    run_vars: dict[str, Scalar] = {}
    run_deps: dict[str, Dependency] = {}


class Meta(msgspec.Struct):
    """The keys that ckflow reads. CK's others describe the entry, or are for Windows."""

    run_cmds: dict[str, Command] = {}
    source_files: list[str] = []
    compiler_env: str = "CK_CC"
    process_in_tmp: str = ""
    only_for_target_os_tags: list[str] = []
    compile_deps: dict[str, Dependency] = {}
    run_deps: dict[str, Dependency] = {}
    build_compiler_vars: dict[str, Scalar] = {}
    run_vars: dict[str, Scalar] = {}
    include_dirs: list[str] = []
    skip_local_include: str = ""
    compiler_flags_as_env: str = ""
    extra_ld_vars: str = ""
    extra_ld_vars_first: str = ""
    linker_add_lib_as_env: list[str] = []
    no_compile: Any = None
    use_compile_script: Any = None
    compile_cmds: Any = None
    link_cmds: Any = None


def read_meta(folder: Path) -> Meta:
    """A program's description, if ckflow can build the program."""
    try:
        meta = msgspec.convert(read_json(folder / ".cm" / "meta.json"), Meta, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"its .cm/meta.json is not that of a program: {error}.") from None
    if not meta.run_cmds:
        raise InputError("it is no program: its .cm/meta.json has no run_cmds.")
    if meta.compiler_env not in COMPILERS:
        language = _OTHER_COMPILERS.get(meta.compiler_env, "another language")
        raise InputError(f"it is written in {language} (compiler_env is {meta.compiler_env}), and not in C or C++.")
    if not is_for_linux(meta.only_for_target_os_tags):
        raise InputError(f"it is only for {', '.join(meta.only_for_target_os_tags)}.")
    for key in _OWN_BUILD_KEYS:
        if _is_set(getattr(meta, key)):
            raise InputError(f"it is not built by plain compiler commands ({key}).")
    if not meta.source_files:
        raise InputError("it lists no source_files.")
    return meta


def is_for_linux(only_for_tags: list[str]) -> bool:
    """Whether `only_for_target_os_tags` allows Linux."""
    return not only_for_tags or "linux" in only_for_tags


def why_untranslatable(command: Command) -> str:
    """What a command needs that ckflow does not have. Empty if there is nothing."""
    run = command.run_time
    for key in _HOOK_KEYS:
        if _is_set(getattr(run, key)):
            return f"it uses CK's Python hooks ({key})"
    for key in _HOST_COMMAND_KEYS:
        if _is_set(getattr(run, key)):
            return f"it runs a script of CK's on the host ({key})"
    if run.need_compute_device not in ("", "opencl"):
        return f"it needs a {run.need_compute_device.upper()} device"
    if _is_set(command.add_dataset_file_to_env):
        return "it takes variables from its data set (add_dataset_file_to_env)"
    for name, dependency in command.run_deps.items():
        if is_for_linux(dependency.only_for_target_os_tags):
            return f"it has a dependency of its own (run_deps: {name})"
    return "" if run.run_cmd_main.strip() else "it has no run_cmd_main"


def _is_set(value: object) -> bool:
    return bool(value) and value != "no"

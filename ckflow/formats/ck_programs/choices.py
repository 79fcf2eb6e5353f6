"""The choices of a CK program's translation. Each has a default where CK would ask."""

from collections.abc import Mapping, Sequence
from typing import Any

from ckflow.formats.ck_programs.meta import Command, Meta
from ckflow.formats.ck_programs.running import open_keys, shell_text
from ckflow.model.errors import InputError
from ckflow.model.values import Scalar, as_text, read_scalar

#: The default of a choice whose value follows from others. The hooks replace it.
AUTO = "auto"
REPEAT = "CT_REPEAT_MAIN"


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

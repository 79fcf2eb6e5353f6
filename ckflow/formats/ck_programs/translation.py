"""A folder with a program.yaml that does what a CK program does. Nothing is written into the CK repository."""

import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import yaml

from ckflow.deps.env import Env
from ckflow.formats.ck_programs.entries import CK, detected_datasets
from ckflow.formats.ck_programs.meta import Command, Meta, read_meta, why_untranslatable
from ckflow.formats.ck_programs.sections import open_keys, run_script, run_variables, translate_build, translate_choices
from ckflow.reuse.listing import folder_files
from ckflow.schema.program import Program
from ckflow.schema.program_file import read_program
from ckflow.schema.values import as_text
from ckflow.util.errors import InputError
from ckflow.util.files import check_name, rename_unless_there, slug
from ckflow.util.hashing import hash_files, hash_of
from ckflow.util.notices import warn_once
from ckflow.util.workspace import BUNDLED, Workspace

#: The hooks that every translation gets a copy of, in a folder of this name.
_HOOKS = "ck_hooks"


@dataclass(frozen=True)
class Translation:
    """The files of a translated program, by relative name."""

    copied: dict[str, Path]
    written: dict[str, str]

    def write(self, folder: Path) -> None:
        """Make the folder, whole or not at all."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
            partial = Path(scratch, "program")
            for name, path in self.copied.items():
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, partial / name)
                if path.stat().st_mode & 0o100:
                    (partial / name).chmod(0o755)
            for name, text in self.written.items():
                (partial / name).write_text(text, "utf-8")
            rename_unless_there(partial, folder)


def translated_program(workspace: Workspace, entry: Path) -> Program:
    """The program of a CK entry. Its translation is kept in the cache, by content."""
    translation = translate(workspace, entry, check_name(entry.name, "a program"))
    digest = hash_of(hash_files(translation.copied), translation.written)
    folder = workspace.cache / "prepared" / "ck-programs" / digest / slug(entry.name)
    if not folder.is_dir():
        translation.write(folder)
    return msgspec.structs.replace(read_program(folder), home=entry)


def translate(workspace: Workspace, entry: Path, name: str) -> Translation:
    """Translate the CK program in the folder `entry`, and call it `name`."""
    try:
        return _translate(workspace, entry, name)
    except InputError as error:
        raise InputError(
            f"cannot translate the CK entry {entry}: {error.message}",
            error.fix or "Write a program.yaml for it: ckflow add program NAME",
        ) from None


def _translate(workspace: Workspace, entry: Path, name: str) -> Translation:
    meta = read_meta(entry)
    commands = _translatable_commands(entry, meta)
    building = translate_build(entry, meta)
    known = detected_datasets(workspace)
    suitable = {key: _datasets_for(command, known) for key, command in commands.items()}
    choices = translate_choices(
        meta, commands, {name: files for own in suitable.values() for name, files in own.items()}
    )
    deps = dict(building.deps)
    if "dataset" in choices:
        deps["data"] = {"tags": [CK, "dataset:{dataset}"], "when": "dataset != 'none'", "on_host": True}
    plain = [name for command in commands.values() for name in run_variables(meta, command)]
    referring = {name: as_text(value) for name, value in meta.run_vars.items() if name not in plain}
    document = {
        "name": name,
        "description": f"CK's program {entry.name}",
        "deps": deps,
        "choices": choices,
        "build": building.section,
        "run": {
            "command": run_script(commands, referring, uses_opencl=building.uses_opencl),
            "env": {name: f"{{{name}}}" for name in plain},
        },
        "hooks": f"{_HOOKS}/hooks.py",
        "metrics": {
            "execution_time": {"unit": "s", "better": "lower", "help": "of one repeat of the work"},
            "execution_time_kernel_0": {"unit": "s", "better": "lower", "optional": True},
        },
    }
    described = {key: _for_hooks(meta, command, suitable[key]) for key, command in commands.items()}
    written = {
        "program.yaml": yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=116),
        f"{_HOOKS}/commands.json": json.dumps(described, indent=2) + "\n",
    }
    return Translation(_files_to_copy(workspace, {"": entry, **building.entries}), written)


def _translatable_commands(entry: Path, meta: Meta) -> dict[str, Command]:
    reasons = {key: why_untranslatable(command) for key, command in sorted(meta.run_cmds.items())}
    if all(reasons.values()):
        raise InputError(f"{next(iter(reasons.values()))}.")
    commands = {}
    for key, reason in reasons.items():
        if reason:
            warn_once(f"the command {key} of {entry.name} is left out: {reason}")
        else:
            commands[key] = meta.run_cmds[key]
    return commands


def _datasets_for(command: Command, known: Sequence[Env]) -> dict[str, list[str]]:
    """The files of each data set that has all of a command's tags."""
    tags = set(filter(None, command.dataset_tags))
    return {env.data["dataset"]: env.data["files"] for env in known if tags and tags <= set(env.tags)}


def _for_hooks(meta: Meta, command: Command, datasets: Mapping[str, list[str]]) -> dict[str, Any]:
    """A command, as the hooks' class `Command` reads it."""
    run = command.run_time
    return {
        "dataset_tags": list(filter(None, command.dataset_tags)),
        "datasets": datasets,
        "keys": open_keys(command),
        "variables": run_variables(meta, command),
        "input_files": run.run_input_files,
        "output_files": list(filter(None, [*run.run_output_files, run.run_cmd_out1, run.run_cmd_out2])),
        "correctness_files": run.run_correctness_output_files,
        "timer_file": run.fine_grain_timer_file,
    }


def _files_to_copy(workspace: Workspace, entries: Mapping[str, Path]) -> dict[str, Path]:
    files = {}
    for place, entry in entries.items():
        for name, path in folder_files(entry, workspace).items():
            first, slash, _ = name.partition("/")
            if not (slash and first.partition("-")[0] == "tmp"):  # CK builds and runs in these
                files[str(Path(place, name))] = path
    for path in sorted((BUNDLED / "programs" / _HOOKS).glob("*.py")):
        files[f"{_HOOKS}/{path.name}"] = path
    return files


class _Dumper(yaml.SafeDumper):
    """Writes a script as a block of lines."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)

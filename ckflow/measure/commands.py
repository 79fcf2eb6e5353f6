"""A program's run command, filled in and given its dependencies' variables."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from shlex import quote

from ckflow.board.timing import Job
from ckflow.build.programs import Built
from ckflow.deps.env import shell_text
from ckflow.measure.trial import Trial
from ckflow.model.errors import InputError
from ckflow.model.program import Command, Program
from ckflow.model.templates import fill, fill_command, placeholders


def command_job(program: Program, trial: Trial, built: Built | None, moved: Mapping[str, str]) -> Job:
    """`moved` gives the target's path for each input that is not where its name says."""
    link = trial.locked.link
    used = set().union(*map(placeholders, program.templates()))
    values: dict[str, object] = {**trial.choices, "program_dir": trial.folder, "binary": built and built.binary}
    for name, value in trial.choices.items():
        if isinstance(value, str) and moved:
            values[name] = _moved_path(value, moved)
    setup = ""
    for role in program.deps:
        env = trial.deps.get(role)
        values[role] = env.path if env else ""
        if env and (link.transport.is_local or env.target == link.target.name):
            setup += shell_text([env])
        elif env and "compiler" not in env.tags and (role in used or not program.hooks):
            values[role] = sent = trial.send(Path(env.path))
            setup += "".join(
                f"export {name}={quote(text.replace(env.path, sent))}\n" for name, text in env.variables.items()
            )
    values |= trial.variables
    for name in sorted(used - values.keys()):
        raise InputError(f"{program.name} uses {{{name}}}, which is not a choice and which its hooks do not set.")
    values |= {f"ckflow_input_{number}": path for number, path in enumerate(moved.values())}
    variables = {name: fill(_with_input_placeholders(text, moved), values) for name, text in program.env.items()}
    if trial.available:
        platform, device = trial.device.index
        variables |= {"CKFLOW_OPENCL_PLATFORM": str(platform), "CKFLOW_OPENCL_DEVICE": str(device)}
    setup += "".join(f"export {name}={quote(text)}\n" for name, text in variables.items())
    command: Command
    if isinstance(program.command, str):
        command = _with_input_placeholders(program.command, moved)
    else:
        command = [_with_input_placeholders(word, moved) for word in program.command]
    return Job([*link.target.launcher, *fill_command(command, values)], trial.folder, trial.timeout_s, setup)


def _moved_path(value: str, moved: Mapping[str, str]) -> str:
    """A choice's value, with the target's path in place of an input's name at its start."""
    normal = os.path.normpath(value)
    for name, path in moved.items():
        if f"{normal}/".startswith(f"{name}/"):
            return path + normal.removeprefix(name)
    return value


def _with_input_placeholders(template: str, moved: Mapping[str, str]) -> str:
    """Placeholders stand in for the inputs' names, so that their paths are quoted as any value is."""
    for number, name in enumerate(moved):
        template = re.sub(rf"(?<![\w./-]){re.escape(name)}(?![\w.-])", f"{{ckflow_input_{number}}}", template)
    return template

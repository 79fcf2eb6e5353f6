"""A program's run command, filled in and given its dependencies' variables."""

from pathlib import Path
from shlex import quote

from ckflow.board.timing import Job
from ckflow.build.programs import Built
from ckflow.deps.env import shell_text
from ckflow.measure.trial import Trial
from ckflow.model.errors import InputError
from ckflow.model.program import Program
from ckflow.model.templates import fill, fill_command, placeholders


def command_job(program: Program, trial: Trial, built: Built | None) -> Job:
    link = trial.machine.link
    used = set().union(*map(placeholders, program.templates()))
    values: dict[str, object] = {**trial.choices, "program_dir": trial.folder, "binary": built and built.binary}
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
    variables = {name: fill(text, values) for name, text in program.env.items()}
    if trial.offer:
        platform, device = trial.device.index
        variables |= {"CKFLOW_OPENCL_PLATFORM": str(platform), "CKFLOW_OPENCL_DEVICE": str(device)}
    setup += "".join(f"export {name}={quote(text)}\n" for name, text in variables.items())
    return Job([*link.target.launcher, *fill_command(program.command, values)], trial.folder, trial.timeout_s, setup)

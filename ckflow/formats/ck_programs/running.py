"""The run command of a CK program's translation: one shell script, with a case for each of CK's commands."""

import re
from collections.abc import Mapping
from shlex import quote

from ckflow.formats.ck_programs.meta import Command
from ckflow.model.errors import InputError
from ckflow.model.templates import literal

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

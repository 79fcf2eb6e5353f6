import os
import re
import shlex
import subprocess

import click
import pytest

from ckflow.cli.main import cli
from tests.support import COMMAND, write


def every_command(command=cli, path=()):
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from every_command(inner, (*path, name))


def parse(words):
    """Raises if a command or an option does not exist. Values are not checked."""
    command = cli
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command, words = command.commands[words[0]], words[1:]
    command.make_parser(click.Context(command)).parse_args(words)


def test_every_help_has_an_example_that_parses(ckflow):
    for path, command in every_command():
        assert "Example: ckflow" in ckflow("", *path, "--help").out
        parse(shlex.split(command.epilog)[2:])
    assert re.fullmatch(r"ckflow \d+\.\d+\.\d+\n", ckflow("--version").out)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("run mobilenets-l", ["mobilenets-litert"]),
        ("run sum-", ["sum-flags.yaml"]),
        ("run mobilenets -s res", ["resolution="]),
        ("tune mobilenets -s resolution=128,1", ["resolution=128,128", "resolution=128,160", "resolution=128,192"]),
        ("run sum -t hi", ["hikey"]),
        ("show experiment points fi", ["first"]),
        ("run broken -s a", []),
    ],
)
def test_completion(workspace, program, typed, offered):
    program("[", name="broken")
    write(workspace.root / "targets/hikey.yaml", "ssh: hikey")
    (workspace.root / "experiments/first").mkdir(parents=True)
    asking = {
        "_CKFLOW_COMPLETE": "bash_complete",
        "COMP_WORDS": f"ckflow {typed}",
        "COMP_CWORD": str(len(typed.split())),
    }
    output = subprocess.check_output(COMMAND, env={**os.environ, **asking}, text=True)
    assert [line.removeprefix("plain,") for line in output.split()] == offered

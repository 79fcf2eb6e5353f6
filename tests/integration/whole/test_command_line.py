import os
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest

from ckflow.cli.main import cli
from tests.support import COMMAND, ROOT, median, tool, write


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


PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_documented_examples_run(ckflow, page, tmp_path):
    """Those after a $ run, as do Python blocks. Others need a board or a download, and are only parsed."""
    text = page.read_text()
    if "cmake" in text:
        tool("cmake"), tool("clang++")
    for name, content in re.findall(r"```\w+\n(?:#|//) file: (\S+)\n(.*?)```", text, re.DOTALL):
        write(tmp_path / name, content)
    for line in "".join(text.split("```")[1::2]).splitlines():
        if match := re.fullmatch(r" *(\$ )?ckflow ((?:[a-z]+ |--).*)", line):
            words = shlex.split(match[2], comments=True)
            parse(words)
            if match[1]:
                ckflow("", *words)
        elif line.startswith("$ "):
            subprocess.run(line[2:], shell=True, check=True)
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code, {})
    links = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", text)
    assert [link for link in links if not Path(page.parent, link).exists()] == []


def test_a_cmake_program_is_swept_under_two_compilers_over_ssh(ckflow, points, sshd, tmp_path):
    tool("cmake"), tool("clang++")
    for name, content in re.findall(
        r"(?:#|//) file: (\S+)\n(.*?)```", (ROOT / "docs/programs.md").read_text(), re.DOTALL
    ):
        write(tmp_path / name, content)
    gcc, clang = points("sorter -s cc=gcc,clang -s size=1000 -t board")
    assert [point["deps"]["compiler"]["name"][:3] for point in (gcc, clang)] == ["g++", "cla"]
    assert median(gcc, "sort_ms") > 0 and median(gcc, "binary_bytes") != median(clang, "binary_bytes")
    assert len(ckflow("compare cc=gcc cc=clang --format json").json["pairs"]) == 1

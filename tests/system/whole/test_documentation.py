"""The examples in the README and the manual."""

import re
import shlex
import subprocess

import pytest

from tests.integration.whole.test_command_line import parse
from tests.support import ROOT, median, tool, write

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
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


def test_the_documented_kernel_is_tuned_over_ssh(opencl_board, workspace):
    (code,) = re.findall(r"```python\n(import ckflow.*?)```", (ROOT / "docs/opencl.md").read_text(), re.DOTALL)
    names = {}
    exec(code.replace("    answer=", "    target='board', answer="), names)
    result = names["result"]
    assert result.checked and list(result.points.status) == ["ok"] * 4
    assert set(result.points.target) == {"board"}

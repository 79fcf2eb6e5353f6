"""The tutorial, typed from top to bottom, with a real sshd as the board."""

import re
import shlex
import subprocess

from tests.support import ROOT, median, write


def typed_lines(page):
    """Each line after a $, and each ckflow command that needs a board."""
    blocks = "".join(page.split("```")[1::2])
    for line in blocks.splitlines():
        if line.startswith(("$ ", "ckflow ")):
            yield line.removeprefix("$ ")


def test_the_tutorial_can_be_followed_onto_a_board(ckflow, workspace, make_sshd, tmp_path, monkeypatch):
    # As for a reader, the tutorial's ckflow.yaml is what makes the workspace.
    monkeypatch.delenv("CKFLOW_WORKSPACE")
    page = (ROOT / "docs/tutorial.md").read_text()
    for name, content in re.findall(r"(?:#|//) file: (\S+)\n(.*?)```", page, re.DOTALL):
        write(tmp_path / name, content)
    server = make_sshd()
    board = server.target()
    address = [board.ssh, "--port", str(board.port)]
    for option in board.ssh_options:
        address += ["--ssh-option", option]

    for line in typed_lines(page):
        if line.startswith("ckflow "):
            ckflow(line.removeprefix("ckflow ").replace("USER@HOST", shlex.join(address)))
        else:
            subprocess.run(line, shell=True, check=True)

    assert len(list(tmp_path.glob("experiments/gzip/*.json"))) == 3
    points = ckflow("show experiment points on-board --format json").json
    assert sorted(point["choices"]["order"] for point in points) == ["columns", "rows"]
    assert all(median(point, "walk_ms") > 0 for point in points)
    assert (server.folder / ".ckflow").is_dir()
    assert len(ckflow("compare laptop on-board --format json").json["pairs"]) == 2
    report = (tmp_path / "both.html").read_text()
    assert all(point["uid"][:8] in report for point in points)

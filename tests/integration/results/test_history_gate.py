"""`show history` as a gate, with a real repository and ckflow.yaml."""

import csv
import io

from ckflow.util.git import git
from tests.helpers.histories import point_at
from tests.helpers.made import store
from tests.helpers.repository import Repository


def test_a_step_fails_until_its_printed_line_or_its_own_commit_is_accepted(ckflow, workspace, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "repo")
    monkeypatch.chdir(repository.folder)
    commits = [repository.commit(f"day {number}", {"day": str(number)}) for number in range(10)]
    points = []
    for number in (0, 1, 2, 3, 7, 8, 9):
        points.append(point_at(number + 1, 10 if number < 5 else 12, "sort[*]"))
        points[-1].source.commit = commits[number]
    store(workspace, "x", points)
    assert "no limit" in ckflow("show history --gate", code=2).err
    assert "passes" in ckflow("show history --fail-if-worse 25").err
    said = ckflow("show history --fail-if-worse 5 --format json", code=1)
    assert said.json[0]["accepted"] == "" and f"a step at {commits[3][:8]}..{commits[7][:8]}" in said.err

    def write(entry):
        (repository.folder / "ckflow.yaml").write_text(f"gate:\n  limit: 5\n  accepted:\n    {entry}\n")

    printed = said.err.splitlines()[-1].strip().replace('reason: ""', "reason: =Stable now")
    for entry in (printed, printed.replace(commits[7][:12], commits[5][:7])):
        write(entry)
        assert "=Stable now (up to 25%)" in ckflow("show history --gate --format markdown").out.replace("\\", "")
    (row,) = csv.DictReader(io.StringIO(ckflow("show history --format csv").out))
    assert row["accepted"] == "'=Stable now (up to 25%)"
    write(printed.replace(commits[7][:12], commits[2]))
    ckflow("show history --gate", code=1)

    write(printed)
    assert f"judged at commit {commits[9][:8]}" in ckflow("show history --gate").err
    git(repository.folder, "checkout", "--quiet", commits[5])
    assert f"this checkout's commit, {commits[5][:8]}" in ckflow("show history --gate", code=2).err
    git(repository.folder, "checkout", "--quiet", commits[9])

    next((workspace.root / "experiments" / "x").glob(f"{points[-1].uid}*")).write_text("{")
    assert "cannot be read" in ckflow("show history --gate", code=2).err

"""The release 6e145ca itself measures programs with links and executable files, which are now hashed otherwise."""

import json
import os
import shlex
import subprocess
import sys
import tarfile

import pytest

from ckflow.util.workspace import Workspace
from tests.helpers.release import copy_from_git, copy_stored
from tests.helpers.repository import Repository
from tests.support import median, write

SCRIPT = """#!/bin/sh\necho "{\\"v\\": $(cat current/n)}" > "$CKFLOW_RESULT\""""
KINDS = {
    "program": ".",
    "command": "--command ./run.sh",
    # The release's copy of a checkout lacked links to folders.
    "build": "--build true --command '[ -e current ] || ln -s v1 current; ./run.sh'",
}


@pytest.fixture
def release(workspace, tmp_path, monkeypatch):
    """Runs a command line of the release, in the test's workspace, and gives what it printed."""
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "release"))
    code = Workspace.find()
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(workspace.root))
    copy_from_git(code, "6e145ca", "ckflow", "programs", "packages")
    variables = {**os.environ, "PYTHONPATH": str(code.root), "CKFLOW_CACHE": str(tmp_path / "old cache")}

    def call(line):
        command = [sys.executable, "-m", "ckflow", *shlex.split(line)]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        assert not done.returncode, done.stderr
        return done.stdout

    return call


@pytest.fixture
def project(workspace, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "project")
    write(repository.folder / "real.sh", SCRIPT, 0o755)
    (repository.folder / "run.sh").symlink_to("real.sh")
    (repository.folder / "current").symlink_to("v1")
    repository.commit("one", {"program.yaml": "run: {command: [./run.sh]}", "v1/n": "1", "v2/n": "2"})
    monkeypatch.chdir(repository.folder)
    return repository.folder


def measured(release, words):
    (point,) = json.loads(release(f"run {words} -e old --repetitions 2 --format json"))
    assert "ckflow" not in point["source"]
    return point


def differences(ckflow, line):
    return set(ckflow(f"{line} --minimize v --format json").json["differences"]) - {"clock", "throttled"}


@pytest.mark.parametrize("kind", KINDS)
def test_an_untouched_point_is_exported_and_an_edited_one_is_not(ckflow, release, project, tmp_path, monkeypatch, kind):
    point = measured(release, KINDS[kind])
    ckflow("export old --with-programs -o", tmp_path / "a.tar")
    write(project / "added", "")
    ckflow("export old --with-programs -o", tmp_path / "b.tar")
    write(project / "real.sh", "edited")
    subprocess.run(["mv", ".git", tmp_path / "away"], check=True)
    assert "changed after" in ckflow("export old --with-programs -o", tmp_path / "c.tar", code=1).err
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "receiver"))
    ckflow("import", tmp_path / "a.tar")
    ckflow("replay --yes -e again", point["uid"])
    assert median(ckflow("show experiment points again --format json").json[0], "v") == 1


def test_a_program_with_too_many_files_to_list_is_exported_too(ckflow, release, project, tmp_path):
    for number in range(101):
        write(project / f"many/{number}", "")
    point = measured(release, ".")
    ckflow("export old --with-programs -o", tmp_path / "a.tar")
    shown = ckflow("replay --minimize v --format json", point["uid"]).json["differences"]
    assert "hashed in another way" in shown["source"]["b"][0]


@pytest.mark.parametrize("kind", ["program", "command"])
def test_an_unchanged_program_has_the_same_source_and_reads(ckflow, release, project, kind):
    point = measured(release, KINDS[kind])
    assert differences(ckflow, f"replay {point['uid']} -e new") == {"ckflow release"}
    assert differences(ckflow, "compare old new") == {"ckflow release"}
    if kind == "program":
        (project / "current").unlink()
        (project / "current").symlink_to("v2")
        assert "source" in differences(ckflow, f"replay {point['uid']}")


@pytest.mark.parametrize("words", [".", "--command ./run.sh"])
def test_what_it_may_only_have_looked_at_is_listed_and_stays(ckflow, release, project, tmp_path, words):
    write(project / "secret.json", "JUNK")
    write(project / "real.sh", f"{SCRIPT}\ntest -f secret.json # or *.json", 0o755)
    measured(release, words)
    assert "may need these, which are not included: secret.json" in ckflow("export old --with-programs -o ../a.tar").err
    with tarfile.open(tmp_path / "a.tar") as tar:
        assert all(tar.extractfile(member).read() != b"JUNK" for member in tar if member.isfile())


def test_its_tuned_flags_apply_to_a_program_with_a_link(points, release, workspace):
    copy_stored(workspace, "programs")
    (workspace.root / "programs/small/alias.c").symlink_to("small.c")
    release("tune small --budget 5 -e flags")
    (path,) = workspace.root.glob("tuned/*/*.json")
    assert points("small")[0]["details"]["tuned_flags"] == json.loads(path.read_bytes())["uid"]

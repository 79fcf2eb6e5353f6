"""`ckflow push` loses nothing when many run at once, and harms nothing when it is killed."""

import os
import signal
import subprocess
import sys

import pytest

from ckflow.store.experiments import Store
from ckflow.util.workspace import Workspace
from tests.helpers.made import made_point, store
from tests.helpers.remotes import in_repository
from tests.support import start, wait_until, write


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shared").mkdir()
    return tmp_path / "shared"


@pytest.fixture
def pulled(ckflow, tmp_path_factory, monkeypatch):
    """The ids of the points that a pull brings into an empty workspace."""

    def pull(remote):
        with monkeypatch.context() as job:
            job.setenv("CKFLOW_WORKSPACE", str(tmp_path_factory.mktemp("puller")))
            ckflow("pull", remote)
            return {point.uid for point in Store(Workspace.find()).create("nightly").points()}

    return pull


def measured(workspace, commits):
    points = [made_point(1, source={"commit": f"{number:040x}"}) for number in commits]
    return {point.uid for point in store(workspace, "nightly", points)}


# Each client of S3 takes a third of a second to start, so there are fewer of those.
@pytest.mark.parametrize(("kind", "count"), [("server", 20), ("folder", 20), ("bucket", 4)])
def test_first_pushes_at_once_lose_nothing(kind, count, request, tmp_path, pulled):
    remote = str(request.getfixturevalue(kind))
    jobs = [Workspace(tmp_path / f"job-{number}", tmp_path / "cache") for number in range(count)]
    uids = set().union(*(measured(job, [1]) for job in jobs))
    command = [sys.executable, "-m", "tests.helpers.push_at_once", remote, *(job.root for job in jobs)]
    environment = {**os.environ, "PYTHONPATH": str(request.config.rootpath)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert pulled(remote) == uids
    if kind == "server":
        changes = in_repository(remote, "log", "--format=", "--name-status", "ckflow-results").splitlines()
        assert {line[0] for line in changes if line} == {"A"}


def test_a_push_that_is_killed_with_its_server_leaves_the_branch_as_it_was(server, workspace, ckflow, pulled, tmp_path):
    earlier = measured(workspace, [1])
    ckflow("push", server)
    later = measured(workspace, [2, 3])
    # The hook runs once the files have arrived, and before the branch moves.
    hook = write(server / "hooks/pre-receive", f"#!/bin/sh\necho $$ >{tmp_path}/hook\nexec sleep 300", 0o755)
    with start("push", server) as push:
        hook_id = int(wait_until(lambda: (tmp_path / "hook").exists() and (tmp_path / "hook").read_text()))
        push.kill()
        assert os.getpgid(hook_id) != os.getpgrp()
        os.killpg(os.getpgid(hook_id), signal.SIGKILL)
    hook.unlink()
    assert pulled(server) == earlier
    ckflow("push", server)
    assert pulled(server) == earlier | later
    in_repository(server, "fsck", "--strict")


def test_a_push_that_is_killed_while_it_writes_to_a_folder_leaves_only_whole_files(folder, workspace, ckflow, pulled):
    uids = measured(workspace, range(1, 6))
    # The fourth file is written, but has no name yet.
    script = """
import os
from ckflow.cli.main import main
from ckflow.share.remotes import folder
rename, left = folder._rename_unless_taken, [True] * 3
folder._rename_unless_taken = lambda *paths: rename(*paths) if left and left.pop() else os.kill(os.getpid(), 9)
main()
"""
    assert subprocess.run([sys.executable, "-c", script, "push", folder]).returncode == -signal.SIGKILL
    assert list(folder.rglob("*.partial"))
    assert set() < pulled(folder) < uids
    ckflow("push", folder)
    assert pulled(folder) == uids

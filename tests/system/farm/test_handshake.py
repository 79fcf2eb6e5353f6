"""A farm never measures with another ckflow or another plug-in than the user's. Release 0.1.0 comes from git."""

import os
from types import SimpleNamespace

import pytest

from ckflow.schema.target import Target
from ckflow.util.version import VERSION
from tests.helpers.lab import Lab
from tests.helpers.release import copy_from_git
from tests.support import start, write


@pytest.fixture
def start_lab(tmp_path, workspace):
    labs = []

    def call(**variables):
        labs.append(Lab(tmp_path, **variables))
        return labs[-1]

    yield call
    for lab in labs:
        lab.stop()


@pytest.fixture
def old(tmp_path):
    """The variables with which a process is release 0.1.0."""
    root = tmp_path / "release"
    copy_from_git(SimpleNamespace(root=root), "6e145ca", "ckflow", "programs", "packages")
    write(root / "ckflow-0.1.0.dist-info/METADATA", "Name: ckflow\nVersion: 0.1.0\n")
    return {"PYTHONPATH": str(root)}


def offer(lab, name, variables):
    lab.offer(Target(name, lock=str(lab.folder / f"{name}.lock")), **variables)


def run_on(lab, target, variables, code):
    line = ["run", "--command", "true", "--repetitions", 1, "--scheduler", lab.address, "-t", target]
    process = start(*line, env={**os.environ, **variables})
    try:
        errors = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert process.returncode == code and "Traceback" not in errors, errors
    return errors


@pytest.mark.parametrize("is_scheduler_old", [False, True])
def test_releases_refuse_each_other_and_name_both_versions(start_lab, old, is_scheduler_old):
    lab = start_lab(**(old if is_scheduler_old else {}))
    offer(lab, "old", old)
    offer(lab, "new", {})
    assert f"its worker has ckflow {VERSION}, and this command has 0.1.0" in run_on(lab, "new", old, 1)
    if is_scheduler_old:
        assert f"the scheduler has ckflow 0.1.0, and this command has {VERSION}" in run_on(lab, "new", {}, 1)
    else:
        assert f"the worker of old has ckflow 0.1.0, and this command has {VERSION}" in run_on(lab, "old", {}, 1)
        assert f"not {VERSION}, which the scheduler has" in run_on(lab, "old", old, 1)
        run_on(lab, "new", {}, 0)


def install_plugin(folder):
    write(folder / "extra-1.0.dist-info/METADATA", "Name: extra\nVersion: 1.0\n")
    write(folder / "extra-1.0.dist-info/entry_points.txt", "[ckflow.programs]\nextra = extra\n")
    write(folder / "extra/__init__.py", "SCALE = 1\n")
    return {"PYTHONPATH": str(folder)}


def test_a_worker_with_other_plugins_does_not_measure_in_silence(start_lab, tmp_path):
    users, workers = install_plugin(tmp_path / "users"), install_plugin(tmp_path / "workers")
    lab = start_lab()
    offer(lab, "far", workers)
    assert "plug-in" not in run_on(lab, "far", users, 0)
    assert "which this machine lacks" in run_on(lab, "far", {}, 0)
    write(tmp_path / "users/extra/__init__.py", "SCALE = 2\n")
    assert "has the plug-in extra 1.0" in run_on(lab, "far", users, 1)
    write(tmp_path / "workers/extra/__init__.py", "SCALE = 2\n")
    assert "the plug-in extra has changed since it started" in run_on(lab, "far", users, 1)

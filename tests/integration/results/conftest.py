"""Fixtures that several of these files use."""

import shutil

import pytest


@pytest.fixture
def sender(workspace, tmp_path, monkeypatch):
    """The folder in which the first user works."""
    folder = tmp_path / "sender"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def send(ckflow, workspace, sender, tmp_path, monkeypatch):
    """Exports experiments, deletes all that the first user had, and imports them. Gives what export said."""

    def call(names="x", code=0):
        said = ckflow(f"export {names} --with-programs -o", tmp_path / "a.tar.gz", code=code).err
        receiver = tmp_path / "receiver"
        shutil.copytree(workspace.root / "env", receiver / "env")
        monkeypatch.chdir(receiver)
        monkeypatch.setenv("CKFLOW_WORKSPACE", str(receiver))
        shutil.rmtree(workspace.root)
        shutil.rmtree(sender)
        ckflow("import", tmp_path / "a.tar.gz")
        return said

    return call

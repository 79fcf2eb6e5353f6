import os

import pytest

from tests.helpers.remotes import Minio, bare_repository


@pytest.fixture(autouse=True)
def bare_job(tmp_path, monkeypatch):
    """As in a CI job, git knows no user and has no settings."""
    monkeypatch.setenv("CKFLOW_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", os.devnull)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("GIT_ASKPASS", "SSH_ASKPASS", "GIT_SSH_COMMAND", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL", "EMAIL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(tmp_path):
    return bare_repository(tmp_path / "server.git")


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    started = Minio(tmp_path_factory.mktemp("minio"))
    yield started
    started.stop()


@pytest.fixture
def bucket(minio, monkeypatch):
    minio.use(monkeypatch)
    return minio.new_bucket()

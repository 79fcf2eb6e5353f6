"""Fixtures that several of these files use."""

import pytest

from tests.helpers.repository import Repository


@pytest.fixture
def three_commits(tmp_path, monkeypatch):
    """Commits whose file v holds 1, 2 and 3, and whose Makefile copies that to a folder that they share."""
    repository = Repository(tmp_path / "r")
    for number in "123":
        repository.commit(number, {"v": number, "Makefile": f"{tmp_path}/made: v\n\t@cp v $@\n"})
    monkeypatch.chdir(repository.folder)
    return repository

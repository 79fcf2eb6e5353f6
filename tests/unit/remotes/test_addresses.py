"""What a remote's text names, and that no mistake passes for an empty remote."""

import sys

import pytest

from ckflow.share.remotes import open_remote
from ckflow.share.remotes.address import GitAddress, StoreAddress, read_address, without_login
from ckflow.util.errors import CkflowError
from tests.helpers.remotes import bare_repository
from tests.helpers.repository import Repository


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    repository = Repository(tmp_path_factory.mktemp("checkout"))
    for name in ("origin", "both"):
        repository.git("remote", "add", name, "../nowhere.git")
    for name in ("both", "results", "run#1"):
        (repository.folder / name).mkdir()
    (repository.folder / "file.zip").touch()
    bare_repository(repository.folder / "bare")
    return repository.folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CKFLOW_CACHE", str(tmp_path))


def test_each_form_names_what_it_should(checkout):
    expected = {
        "origin": GitAddress("origin", "ckflow-results", is_name=True),
        "both#perf/arm": GitAddress("both", "perf/arm", is_name=True),
        "git@example.org:team/code.git": GitAddress("git@example.org:team/code.git", "ckflow-results"),
        "https://example.org:8443/code#b@2": GitAddress("https://example.org:8443/code", "b@2"),
        "bare": GitAddress(f"{checkout}/bare", "ckflow-results"),
        f"file://{checkout}/bare#b": GitAddress(f"{checkout}/bare", "b"),
        ".#b": GitAddress(str(checkout), "b"),
        "s3://bucket/folder": StoreAddress("s3://bucket/folder"),
        "results": checkout / "results",
        "./both": checkout / "both",
        "run#1": checkout / "run#1",
        f"file://{checkout}/a%20b": checkout / "a b",
    }
    assert {text: read_address(text, checkout) for text in expected} == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("orign", "Did you mean 'origin'"),
        ("orign#ckflow-results", "no such git remote"),
        ("./reslts", "Did you mean 'results'"),
        ("both", "both a git remote and a folder"),
        ("origin#", "names no branch"),
        ("bare#a..b", "cannot name a git branch"),
        (".", "is a git checkout"),
        ("results#b", "no git repository"),
        ("./missing.git", "no git repository"),
        ("file.zip", "is a file"),
        ("file.zip/results", "cannot reach"),
        ("s3:/bucket", "lacks the //"),
        ("s3//bucket", "there is no folder"),
        ("s3://", "s3://BUCKET/FOLDER"),
        ("s3://bucket//a", "s3://BUCKET/FOLDER"),
        ("s3://bucket#b", "only a git repository"),
        ("s33://bucket", "Did you mean 's3'"),
        ("simplecache::memory://a", "cannot name a remote"),
        ("memory://no/such/folder", "there is no folder"),
        ("--help", "cannot name a remote"),
        ("", "cannot name a remote"),
        ("s3://key:hunter22@bucket", "cannot hold a login"),
        ("https://me:hunter22#x@127.0.0.1/code", "%23"),
        ("https://me:x/hunter22@127.0.0.1/code", "%2F"),
    ],
)
def test_a_mistake_is_an_error(checkout, text, words):
    with pytest.raises(CkflowError) as raised, open_remote(text, folder=checkout):
        pass
    assert words in str(raised.value)
    assert "hunter22" not in str(raised.value)
    assert raised.value.exit_code == 2


def test_s3_without_its_extra_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(CkflowError, match=r"ckflow\[s3\]"), open_remote("s3://bucket"):
        pass


def test_a_message_keeps_the_address_and_loses_the_login():
    shown = {
        "https://me:pw@example.org/a": "https://example.org/a",
        "https://token@example.org/a@b": "https://example.org/a@b",
        "https://example.org/a?token=pw#b": "https://example.org/a#b",
        "ssh://git@example.org:22/a": "ssh://git@example.org:22/a",
        "sftp://me:p@w@example.org/a": "sftp://example.org/a",
    }
    assert {url: without_login(url) for url in shown} == shown
    assert without_login("p w or p%20w is wrong", "https://me:p%20w@example.org") == "[password] or [password] is wrong"

"""A branch as a remote, with real git on this machine, over HTTP and over ssh."""

import getpass
import logging
import os
import shlex

import pytest

from ckflow.share.remotes import RemoteError, git_branch, open_remote
from ckflow.util.errors import InputError
from tests.helpers.remotes import GitOverHttp, add_files, all_files, bare_repository, in_repository
from tests.helpers.repository import Repository
from tests.support import write


@pytest.fixture
def checkout(tmp_path, server, monkeypatch):
    repository = Repository(tmp_path / "checkout")
    repository.commit("Start", {"src/main.c": "code"})
    repository.git("remote", "add", "origin", "../server.git")
    repository.git("push", "-q", "origin", "main")
    monkeypatch.chdir(repository.folder / "src")
    return repository


@pytest.fixture
def over_http(tmp_path):
    started = GitOverHttp(tmp_path)
    yield f"{started.url}/server.git"
    started.stop()


def test_the_checkout_is_never_written_even_from_one_of_its_hooks(checkout, server, tmp_path, monkeypatch):
    for hook in ("pre-push", "reference-transaction"):
        write(tmp_path / "hooks" / hook, "#!/bin/sh\nexit 1", 0o755)
    write(tmp_path / "gitconfig", f"[core]\nhooksPath={tmp_path}/hooks\nautocrlf\n[push]\ngpgSign\n[fetch]\nprune")
    in_repository(server, "config", "core.hooksPath", "hooks")
    before = checkout.state()
    with monkeypatch.context() as hook:
        for name, path in {"DIR": "", "INDEX_FILE": "index", "OBJECT_DIRECTORY": "objects", "COMMON_DIR": ""}.items():
            hook.setenv(f"GIT_{name}", str(checkout.folder / ".git" / path))
        add_files("origin", {"a": b"1\r\n"})
        add_files("origin", {"b": b"2"})
        assert all_files("origin") == {"a": b"1\r\n", "b": b"2"}
    assert checkout.state() == before
    assert in_repository(server, "log", "--format=%cn", "ckflow-results").split() == ["ckflow", "ckflow"]
    in_repository(server, "fsck", "--strict")


def test_a_commit_is_by_the_checkouts_user_and_goes_to_its_push_url(checkout, tmp_path):
    other = bare_repository(tmp_path / "other.git")
    for key, value in {"user.name": "A B", "user.email": "a@example.org", "remote.origin.pushurl": other}.items():
        checkout.git("config", key, value)
    add_files("origin", {"a": b""})
    assert in_repository(other, "log", "--format=%an <%ae>", "ckflow-results") == "A B <a@example.org>"


def test_a_branch_of_code_is_refused_and_a_mistyped_one_is_named(checkout, server, caplog):
    with pytest.raises(InputError, match="something other than ckflow's results"):
        add_files("origin#main", {"a": b""})
    assert in_repository(server, "rev-parse", "main") == checkout.git("rev-parse", "HEAD")
    add_files("origin", {"a": b""})
    assert all_files("origin#ckflow-result") == {}
    assert "Did you mean 'ckflow-results'?" in caplog.text


@pytest.mark.parametrize("is_first_push", [True, False])
def test_a_push_that_loses_a_race_adds_to_the_winners_files(server, is_first_push):
    earlier = {} if is_first_push else {"old": b"0"}
    add_files(server, earlier)
    with open_remote(str(server)) as loser:
        add_files(server, {"both": b"winner", "winner": b"1"})
        assert loser.add([{"both": b"loser", "loser": b"2"}]) == ["loser"]
    assert all_files(server) == {**earlier, "both": b"winner", "winner": b"1", "loser": b"2"}


def test_a_refusal_and_a_stale_lock_are_errors_that_say_why(server, monkeypatch):
    monkeypatch.setattr(git_branch, "_LONGEST_PAUSE_S", 0)
    monkeypatch.setattr(git_branch, "_TRIES_WHILE_LOCKED", 2)
    add_files(server, {"a": b"1"})
    hook = write(server / "hooks/pre-receive", "#!/bin/sh\necho reviews are required; exit 1", 0o755)
    with pytest.raises(RemoteError, match="reviews are required"):
        add_files(server, {"b": b""})
    hook.unlink()
    (server / "refs/heads/ckflow-results.lock").touch()
    with pytest.raises(RemoteError, match="Delete it there"):
        add_files(server, {"b": b""})
    assert all_files(server) == {"a": b"1"}


def test_links_are_not_read_and_no_file_replaces_a_folder(checkout):
    (checkout.folder / "link").symlink_to("src/main.c")
    checkout.commit("Pass for results", {".ckflow-remote": ""})
    checkout.git("push", "-q", "origin", "main:ckflow-results")
    with open_remote("origin") as remote:
        assert remote.fetch(["link"]).refused == {"link": "is not a plain file"}
        for name in ("src", "link/a"):
            with pytest.raises(RemoteError, match="both a file and a folder"):
                remote.add([{name: b""}])


def test_a_repository_with_sha256_hashes(tmp_path):
    server = bare_repository(tmp_path / "long.git", "--object-format=sha256")
    tree = in_repository(server, "hash-object", "-w", "-t", "tree", os.devnull)
    commit = in_repository(server, "-c", "user.name=a", "-c", "user.email=a@example.org", "commit-tree", "-m.", tree)
    in_repository(server, "branch", "main", commit)
    add_files(server, {"a": b"1"})
    assert all_files(server) == {"a": b"1"}


def test_only_the_files_that_are_asked_for_move(server, tmp_path):
    add_files(server, {"large": os.urandom(500_000), "small": b"1"})
    with open_remote(str(server)) as remote:
        assert remote.fetch(["small"]).files["small"].read_bytes() == b"1"
        remote.add([{"new": b"2"}])
        assert sum(path.stat().st_size for path in (tmp_path / "cache").rglob("*") if path.is_file()) < 50_000


@pytest.mark.parametrize("login", ["header", "included header", "global header", "helper", "insteadOf", "URL"])
def test_the_login_comes_from_gits_settings_and_is_kept_nowhere(checkout, over_http, login, tmp_path, caplog):
    caplog.set_level(logging.INFO, "ckflow")
    with_password = over_http.replace("://", f"://{GitOverHttp.USER}:{GitOverHttp.PASSWORD}@")
    header = [f"http.{over_http}.extraheader", f"AUTHORIZATION: {GitOverHttp.HEADER}"]
    checkout.git("remote", "set-url", "origin", over_http)
    if login == "included header":
        checkout.git("config", "--file", tmp_path / "included", *header)
        checkout.git("config", f"includeIf.gitdir:{checkout.folder}/.git.path", tmp_path / "included")
    elif login == "helper":
        write(checkout.folder / ".git/logins", with_password)
        checkout.git("config", "credential.helper", "store --file=.git/logins")
    elif login == "insteadOf":
        checkout.git("config", f"url.{with_password}.insteadOf", over_http)
    elif login != "URL":
        checkout.git("config", "--global" if login == "global header" else "--local", *header)
    text = with_password if login == "URL" else "origin"

    add_files(text, {"a": b"1"})
    with open_remote(text) as remote:
        assert remote.fetch(["a"]).files["a"].read_bytes() == b"1"
        kept = b"".join(path.read_bytes() for path in (tmp_path / "cache").rglob("*") if path.is_file())
    for secret in (GitOverHttp.PASSWORD, GitOverHttp.HEADER):
        assert secret.encode() not in kept + caplog.text.encode()


@pytest.mark.parametrize("login", ["", "job:wrong-password@"])
def test_a_missing_or_wrong_login_is_an_error_and_no_question(over_http, login):
    with pytest.raises(RemoteError, match="Give git a login") as raised:
        all_files(over_http.replace("://", f"://{login}"))
    assert "wrong-password" not in str(raised.value)


def test_over_ssh_with_servers_that_cannot_send_single_files(checkout, server, make_sshd, caplog):
    caplog.set_level(logging.INFO, "ckflow")
    sshd = make_sshd(path=os.environ["PATH"])
    options = [f"-o{option}" for option in sshd.options()]
    checkout.git("config", "core.sshCommand", shlex.join(["ssh", "-F", os.devnull, *options]))
    url = f"ssh://{getpass.getuser()}@127.0.0.1:{sshd.port}{server}"
    add_files(url, {"a": b"1"})
    assert all_files(url) == {"a": b"1"}
    assert "does not send single files" in caplog.text

    # This one leaves the files out, and then refuses to send them alone.
    caplog.clear()
    in_repository(server, "config", "uploadpack.allowFilter", "true")
    checkout.git("remote", "set-url", "origin", url)
    assert all_files("origin") == {"a": b"1"}
    assert "does not send single files" in caplog.text

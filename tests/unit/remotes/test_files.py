"""What holds for every kind of remote, and what is particular to a folder."""

import errno
import os
import random
import stat
from pathlib import Path

import pytest

from ckflow.share.remotes import RemoteError, open_remote
from ckflow.util.errors import InputError
from tests.helpers.remotes import bare_repository, check_against_a_dictionary


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CKFLOW_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "remote").mkdir()
    return tmp_path / "remote"


@pytest.mark.parametrize("kind", ["folder", "git", "fsspec"])
def test_a_remote_is_a_dictionary_that_only_grows(kind, folder, tmp_path):
    if kind == "git":
        bare_repository(folder)
    text = f"memory://{tmp_path.name}" if kind == "fsspec" else str(folder)
    check_against_a_dictionary(text, tmp_path, random.Random(31))
    assert not list((tmp_path / "cache/remotes").iterdir())


@pytest.mark.parametrize("name", ["../a", "/a", "a//b", "a/", ".git/config", "a\nb", "a\\b", "", "a" * 256])
def test_a_name_that_is_no_safe_path_is_neither_read_nor_written(folder, name):
    with open_remote(str(folder)) as remote:
        assert "not safe" in remote.fetch([name]).refused[name]
        with pytest.raises(InputError):
            remote.add([{"first": b""}, {name: b""}])
    assert not list(folder.iterdir())


def test_links_and_pipes_in_a_folder_are_not_followed(folder, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("private")
    (folder / "link").symlink_to(tmp_path / "outside/file")
    (folder / "through").symlink_to(tmp_path / "outside")
    os.mkfifo(folder / "pipe")
    with open_remote(str(folder)) as remote:
        names = ["link", "through/file", "pipe"]
        assert remote.fetch(names).refused == dict.fromkeys(names, "is not a plain file")
        for attempt in (lambda: remote.add([{"through/new": b""}]), lambda: remote.names("through/")):
            with pytest.raises(RemoteError, match="is a link"):
                attempt()
    assert [path.name for path in (tmp_path / "outside").iterdir()] == ["file"]


@pytest.mark.parametrize(("top", "file"), [(0o2770, 0o640), (0o1777, 0o644), (0o755, 0o644), (0o700, 0o600)])
def test_new_files_are_shared_as_the_top_folder_is(folder, top, file):
    folder.chmod(top)
    before = os.umask(0o027)
    try:
        with open_remote(str(folder)) as remote:
            remote.add([{"a/b/c": b""}])
    finally:
        os.umask(before)
    assert [stat.S_IMODE((folder / name).stat().st_mode) for name in ("a", "a/b", "a/b/c")] == [top, top, file]


def test_a_full_disk_leaves_no_part_of_a_file_and_no_later_stage(folder, monkeypatch):
    def fill(source, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr("shutil.copyfileobj", fill)
    with open_remote(str(folder)) as remote, pytest.raises(RemoteError, match="No space left"):
        remote.add([{"a": b"1", "b": Path(__file__)}, {"c": b"3"}])
    assert [path.name for path in folder.iterdir()] == ["a"]


def test_a_share_without_hard_links_still_takes_files(folder, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EOPNOTSUPP, "no links")

    monkeypatch.setattr(Path, "hardlink_to", refuse)
    with open_remote(str(folder)) as remote:
        assert remote.add([{"a": b"1"}, {"a": b"2"}]) == ["a"]
    assert (folder / "a").read_bytes() == b"1"


def test_a_push_starts_only_the_last_folder_of_a_path(tmp_path, caplog):
    with open_remote("./new", may_create=True) as remote:
        remote.add([{"a": b""}])
    assert "starts a new remote" in caplog.text
    with pytest.raises(InputError, match="mkdir -p"), open_remote("./not/mounted", may_create=True):
        pass


def test_what_a_killed_command_left_in_the_cache_goes_after_a_day(folder, tmp_path):
    for name in ("old", "recent"):
        (tmp_path / "cache/remotes" / name).mkdir(parents=True)
    os.utime(tmp_path / "cache/remotes/old", (0, 0))
    with open_remote(str(folder)):
        pass
    assert [path.name for path in (tmp_path / "cache/remotes").iterdir()] == ["recent"]

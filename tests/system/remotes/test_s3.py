"""A bucket as a remote, with a real MinIO."""

import random

import pytest

from ckflow.share.remotes import RemoteError, open_remote, store
from tests.helpers.remotes import add_files, all_files, check_against_a_dictionary


def test_a_bucket_is_a_dictionary_that_only_grows(bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_PIECE_BYTES", 100)
    check_against_a_dictionary(bucket, tmp_path, random.Random(31))


def test_the_server_keeps_the_first_of_two_files_that_race_for_a_name(bucket, monkeypatch):
    upload = store.StoreRemote._upload

    def upload_second(remote, *arguments, **options):
        upload(remote, arguments[0], b"winner")
        upload(remote, *arguments, **options)

    monkeypatch.setattr(store.StoreRemote, "_upload", upload_second)
    assert add_files(bucket, {"a": b"loser"}) == []
    assert all_files(bucket) == {"a": b"winner"}


def test_a_mistyped_bucket_or_folder_does_not_pass_for_an_empty_one(bucket, caplog):
    with pytest.raises(RemoteError, match="there is no bucket"):
        all_files(f"{bucket}x/results")
    add_files(f"{bucket}/results", {"a": b""})
    assert all_files(f"{bucket}/result") == {}
    assert "Did you mean 'results'?" in caplog.text


@pytest.mark.parametrize("key", ["", "wrong-secret-key"])
def test_a_missing_or_wrong_login_names_the_variables(bucket, key, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", key)
    with pytest.raises(RemoteError, match="Set AWS_ACCESS_KEY_ID") as raised, open_remote(bucket):
        pass
    assert "wrong-secret-key" not in str(raised.value)

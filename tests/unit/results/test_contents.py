"""What must always hold of the store by content, against a dictionary."""

import hashlib
import random

import pytest

from ckflow.store.contents import ContentStore, DamagedError
from ckflow.store.manifests import Manifest, PackedFile
from ckflow.util.errors import InputError

LIMIT = 40


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def send_in_pieces(store, name, content, rng):
    cuts = sorted(rng.sample(range(1, len(content)), min(2, len(content) - 1))) if content else []
    for start, end in zip([0, *cuts], [*cuts, len(content)], strict=True):
        store.add_piece(name, start, content[start:end], end == len(content))


@pytest.mark.parametrize("seed", range(10))
def test_a_store_serves_exactly_what_it_has_whole(tmp_path, seed):
    rng = random.Random(seed)
    contents = {sha256(one): one for one in (rng.randbytes(size) for size in (0, 1, 7, 7, LIMIT, LIMIT + 1))}
    small, large = ContentStore(tmp_path / "small", LIMIT), ContentStore(tmp_path / "large")
    whole = {small: set(), large: set()}
    for _ in range(60):
        store, other = rng.sample([small, large], 2)
        fitting = {name for name, content in contents.items() if store is large or len(content) <= LIMIT}
        name, content = rng.choice([*contents.items()])
        step = rng.choice(["add", "send", "send another", "damage", "remove", "copy"])
        if step in ("add", "send") and name not in fitting:
            with pytest.raises(InputError, match="too large"):
                store.add(content) if step == "add" else send_in_pieces(store, name, content, rng)
        elif step == "add":
            assert store.add(content) == name
            whole[store].add(name)
        elif step == "send":
            send_in_pieces(store, name, content, rng)
            whole[store].add(name)
        elif step == "send another":
            with pytest.raises(DamagedError):
                send_in_pieces(store, name, b"another", rng)
        elif step == "damage" and store.has(name):
            (store.folder / name).write_bytes(rng.choice([content + b"\0", content[1:] or b"x"]))
            whole[store].discard(name)
        elif step == "remove":
            store.remove([name])
            whole[store].discard(name)
        elif step == "copy":
            whole[store] |= whole[other] & fitting
            assert set(store.copy_from(other, contents)) == contents.keys() - whole[store]
        for one, expected in whole.items():
            assert {name for name in contents if one.is_whole(name)} == expected
            assert all(one.path(name).read_bytes() == contents[name] for name in expected)
            for name in contents.keys() - expected:
                with pytest.raises(DamagedError):
                    one.path(name)


def test_further_folders_are_only_read_and_their_damage_is_made_good(tmp_path):
    old = ContentStore(tmp_path / "old")
    kept, damaged = old.add(b"kept"), old.add(b"damaged")
    (old.folder / damaged).write_bytes(b"edited")
    store = ContentStore(tmp_path / "new", also_in=[old.folder])
    assert not store.is_whole(damaged)
    store.add(b"damaged")
    store.remove([kept])
    assert (store.path(kept).read_bytes(), store.path(damaged).read_bytes()) == (b"kept", b"damaged")
    assert (old.folder / damaged).read_bytes() == b"edited"


def test_a_name_that_is_no_hash_reaches_no_file(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(DamagedError):
        ContentStore(tmp_path / "store").remove(["../mine"])
    assert (tmp_path / "mine").exists()


def test_a_temporary_store_goes_with_its_object(tmp_path):
    store = ContentStore.temporary(tmp_path / "all")
    store.add(b"a")
    del store
    assert not list((tmp_path / "all").iterdir())


@pytest.mark.parametrize("place", ["../out", "/out", "p/../../out", "p/.git/config", "p/a\0b"])
def test_a_manifest_with_an_unsafe_place_writes_nothing(tmp_path, place):
    store = ContentStore(tmp_path / "store")
    file = PackedFile(store.add(b"a"), 1)
    with pytest.raises(InputError, match="not safe to unpack"):
        Manifest("p", {"p/fine": file, place: file}).unpack(tmp_path / "root", store, {})
    assert not (tmp_path / "root").exists()

"""Unpacking, with Python's own tarfile and with the backport that older Pythons use."""

import io
import tarfile
import zipfile

import pytest
from backports import tarfile as backport

from ckflow.util import archives
from ckflow.util.errors import InputError


@pytest.fixture(params=[archives.tarfile, backport], ids=["usual", "backport"])
def unpack(request, monkeypatch, tmp_path):
    """Packs and unpacks members. Bytes make a file, text a link, and None a folder."""
    monkeypatch.setattr(archives, "tarfile", request.param)

    def call(members):
        with tarfile.open(tmp_path / "a.tgz", "w:gz") as tar:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                if isinstance(content, bytes):
                    member.size, member.mode = len(content), 0o755
                    tar.addfile(member, io.BytesIO(content))
                else:
                    member.type, member.linkname = (tarfile.SYMTYPE, content) if content else (tarfile.DIRTYPE, "")
                    tar.addfile(member)
        archives.unpack(tmp_path / "a.tgz", tmp_path / "out")
        return tmp_path / "out"

    return call


def test_files_links_and_modes_arrive(unpack):
    folder = unpack({"lib/a.so.1": b"one", "lib/a.so": "a.so.1"})
    assert (folder / "lib/a.so").read_bytes() == b"one" and (folder / "lib/a.so").stat().st_mode & 0o100


@pytest.mark.parametrize("members", [{"../outside": b"x"}, {"up": "..", "up/outside": b"x"}])
def test_nothing_lands_outside_the_folder(unpack, tmp_path, members):
    with pytest.raises(InputError, match="not safe"):
        unpack(members)
    assert not (tmp_path / "outside").exists()


def test_links_cannot_make_a_path_too_long_to_check(unpack):
    members = {}
    for depth in range(18):
        members["a/" * depth + "d" * 250] = None
        members["a/" * depth + "a"] = "d" * 250
    with pytest.raises(InputError, match="too long"):
        unpack(members)


def test_a_zip_with_a_password_is_explained(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("a", "text")
        zipped.filelist[0].flag_bits |= 1
    with pytest.raises(InputError, match="password"):
        archives.unpack(tmp_path / "a.zip", tmp_path / "out")

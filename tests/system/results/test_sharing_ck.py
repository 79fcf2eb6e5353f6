"""A CK program from a public repository replays where there is no CK repository."""

import shutil

from ckflow.util.archives import unpack
from tests.support import median, shared


def test_a_ck_program_replays_with_its_data_set_and_library(ckflow, points, workspace, tmp_path, monkeypatch):
    unpack(shared("../samples/ck-programs.tar.xz"), tmp_path / "repos")
    ckflow("detect ck --path repos")
    susan = next((tmp_path / "repos").rglob("program/cbench-automotive-susan"))
    (point,) = points("-e x --warmup 1 --yes -s CT_REPEAT_MAIN=1", susan)
    assert "About to run" not in ckflow("replay", point["uid"]).err
    assert "warning" not in ckflow("export x --with-programs -o a.zip").err
    shutil.rmtree(tmp_path / "repos")
    shutil.rmtree(workspace.root)
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "receiver"))
    monkeypatch.setenv("CKFLOW_CACHE", str(tmp_path / "cache"))
    ckflow("import a.zip")
    assert "lib-rtl-xopenme" in ckflow("replay", point["uid"], code=2).err
    assert "the measured one, less 2 files" in ckflow("replay --yes -e again", point["uid"]).out
    (new,) = ckflow("show experiment points again --format json").json
    assert median(new, "execution_time") > 0
    unread = ("Makefile", "susan.c.old")
    sources = {name: digest for name, digest in point["source"]["files"].items() if name not in unread}
    assert (new["source"]["files"], new["deps"]) == (sources, point["deps"])
    assert "xopenme" not in ckflow("show env").out

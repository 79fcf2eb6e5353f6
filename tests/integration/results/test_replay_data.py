"""A replay never measures other data in place of a point's."""

import hashlib
import shutil

import pytest

from tests.helpers.sharing import REPORT, VALUE, contents, replayed
from tests.support import median, write


def test_a_large_input_is_found_by_its_content(ckflow, points, program, sender, send, tmp_path, monkeypatch):
    monkeypatch.setattr("ckflow.share.archived_programs.MAX_INCLUDED_BYTES", 1000)
    program(VALUE + "choices: {file: x}\nrun: {command: [cat, '{file}']}")
    text = "v: 5\n" + "large " * 1000
    (point,) = points("p -e x -s", f"file={write(sender / 'big', text)}")
    assert "named by hash" in send() and b"large large" not in contents(tmp_path / "a.tar.gz")
    write(tmp_path / "receiver/big", text.replace("5", "6"))
    refused = ckflow("replay --yes", point["uid"], code=2).err
    assert hashlib.sha256(text.encode()).hexdigest() in refused and "big has other content" in refused
    write(tmp_path / "downloads/renamed", text)
    assert median(replayed(ckflow, point, "--find", tmp_path / "downloads"), "v") == 5


def test_other_data_never_stands_in(ckflow, points, program, workspace, sender, tmp_path):
    write(workspace.root / "packages/table/package.yaml", "tags: [table]\nfile: table.txt")
    download = "tags: [table]\ninstall: {url: 'http://127.0.0.1:9/t.txt', sha256: '%s', detected_by: table}" % (
        "0" * 64
    )
    write(workspace.root / "packages/public/package.yaml", download)
    table = write(sender / "data/table.txt", "v: 1")
    ckflow("detect table --path", table.parent)
    program(VALUE + "deps: {table: {tags: [table]}}\nrun: {command: [cat, '{table}']}")
    (point,) = points("p -e x")
    write(table, "v: 22")
    assert "--dep table=table" in ckflow("replay --yes", point["uid"], code=2).err
    assert median(replayed(ckflow, point, "--dep", "table=table"), "v") == 22
    table.unlink()
    said = ckflow("replay --yes", point["uid"], code=2).err
    assert "ckflow detect table --path DIR" in said and "127.0.0.1" not in said
    ckflow("detect table --path", write(tmp_path / "moved/table.txt", "v: 1").parent)
    assert median(replayed(ckflow, point), "v") == 1


def test_an_imported_point_does_not_take_a_namesake_of_its_input(ckflow, points, program, workspace, sender):
    program(VALUE + "choices: {file: x}\nrun: {command: [cat, '{file}']}")
    write(sender / "weights", "v: 1")
    (point,) = points("p -e x -s file=weights")
    ckflow("export x -o a.json")
    shutil.rmtree(workspace.root / "experiments")
    ckflow("import a.json")
    ckflow("replay --yes", point["uid"])
    write(sender / "weights", "v: 22")
    assert "weights has other content" in ckflow("replay --yes", point["uid"], code=2).err


@pytest.mark.parametrize("place", ["sender/data", "input"])
def test_a_replay_that_reads_other_data_by_an_absolute_path_has_no_verdict(
    ckflow, points, sender, send, tmp_path, place
):
    data = write(tmp_path / place, "3")
    write(sender / "b.sh", f"cat {data} | {REPORT}")
    (point,) = points("-e x --warmup 1 --command 'sh b.sh'", *(["--input", data] if place == "input" else []))
    send()
    write(data, "3")
    assert median(replayed(ckflow, point), "v") == 3
    write(data, "4")
    assert f"{data.name} in place of the archive's" in ckflow("replay --yes", point["uid"], code=2).err


def test_a_replay_that_a_variable_leads_to_other_data_has_no_verdict(
    ckflow, points, sender, send, tmp_path, monkeypatch
):
    write(sender / "b.sh", f'cat "$DATA" | {REPORT}')
    monkeypatch.setenv("DATA", str(write(tmp_path / "ours", "3")))
    (point,) = points("-e x --warmup 1 --command 'sh b.sh' --input", tmp_path / "ours")
    send()
    monkeypatch.setenv("DATA", str(write(tmp_path / "same", "3")))
    assert median(replayed(ckflow, point), "v") == 3
    monkeypatch.setenv("DATA", str(write(tmp_path / "theirs", "4")))
    assert "did not read the input" in ckflow("replay --yes", point["uid"], code=2).err

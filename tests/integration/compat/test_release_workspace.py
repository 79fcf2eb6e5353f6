"""A workspace and an archive that the release 6e145ca wrote open whole. Never make them again."""

import csv
import io
import json

import pytest

import ckflow as api
from tests.helpers.release import RELEASE, STORED, confirmed_winner, copy_stored, stored_points
from tests.support import median

EXPERIMENTS = sorted(path.stem for path in RELEASE.glob("tables/*.csv"))
#: What the release's own report said of plain tuning, `tune_kernel`, flag tuning and a program's own space.
VERDICTS = {
    "tune": "tune gained 11.7x (7.25 to 18.1)",
    "kernel": "tune kept the default",
    "flags": "tune gained 2x",
    "scale": "tune gained 4x",
}
RAW = b"\x00\xff\r\n"


def contents(folder):
    """Every file but the envs, which are this machine's."""
    paths = [path for path in folder.rglob("*") if path.is_file() and not path.is_relative_to(folder / "env")]
    return {path.relative_to(folder): (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def shown_points(ckflow, name):
    shown = ckflow("show experiment points --format json", name)
    assert not shown.err
    return {point["uid"]: point for point in shown.json}


def rows_by_uid(text):
    return {row["uid"]: row for row in csv.DictReader(io.StringIO(text))}


@pytest.fixture
def stored(workspace):
    copy_stored(workspace, "experiments", "programs", "targets", "tuned")


@pytest.fixture
def unchanged(workspace, stored):
    """The release's workspace, for a test that only reads it."""
    before = contents(workspace.root)
    yield
    after = contents(workspace.root)
    assert [path for path in before if after.get(path) != before[path]] == []


def test_every_experiment_is_listed(ckflow, unchanged):
    listed = ckflow("show experiments --format json").json
    assert sorted(row["name"] for row in listed) == EXPERIMENTS and len(EXPERIMENTS) == 20


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_point_reads_back_equal_to_its_file_and_is_shown(ckflow, unchanged, tmp_path, name):
    written = stored_points(name)
    assert written and shown_points(ckflow, name) == written

    uid = min(written)
    assert ckflow("show point --format json", uid).json == written[uid]
    assert uid[:8] in ckflow("show point", uid).out
    released = rows_by_uid((RELEASE / f"tables/{name}.csv").read_text())
    table = ckflow("show experiment points", name).out
    assert any(uid[:8] in table for uid in released)
    assert sorted(api.load(name)["uid"]) == sorted(released)

    ckflow("export -o table.csv", name)
    today = rows_by_uid((tmp_path / "table.csv").read_text())
    assert today.keys() == released.keys()
    for uid, row in released.items():
        assert {column: today[uid].get(column) for column in row} == row


def test_the_report_holds_every_experiment(ckflow, unchanged, tmp_path):
    ckflow("report -o report.html", *EXPERIMENTS)
    page = (tmp_path / "report.html").read_text()
    assert [name for name in EXPERIMENTS if not any(uid[:8] in page for uid in stored_points(name))] == []


def test_history_and_compare_find_the_commit_that_doubled_the_time(ckflow, unchanged):
    by_time = {1: [], 2: []}
    for point in sorted(stored_points("commits").values(), key=lambda point: point["created"]):
        by_time[median(point, "time_s")].append(point["source"]["commit"])
    assert by_time[2][0][:7] in ckflow("show history commits").out
    sides = f"commit={by_time[1][0]}", f"commit={by_time[2][0]}"
    assert "worse" in ckflow("compare -e commits --fail-if-worse 5", *sides, code=1).out
    assert api.compare(*sides, experiment="commits")["verdict"].item() == "worse"


@pytest.mark.parametrize("name", ["flags", "scale", "gemm", "convolution", "activation"])
def test_the_best_point_is_the_one_that_tune_confirmed(ckflow, unchanged, name):
    assert confirmed_winner(name)[1]["uid"][:8] in ckflow("show experiment best", name).out


@pytest.mark.parametrize(("name", "verdict"), VERDICTS.items())
def test_the_report_finds_the_verdict_of_tune(ckflow, unchanged, tmp_path, name, verdict):
    ckflow("report -o report.html", name)
    assert verdict in (tmp_path / "report.html").read_text()


def test_outputs_come_back_byte_for_byte(ckflow, unchanged, tmp_path):
    for uid, point in stored_points("outputs").items():
        ckflow("show outputs", uid, "-o", uid)
        lines = "".join(f"{number + 1}\n" for number in range(point["choices"]["n"]))
        files = {path.name: path.read_bytes() for path in (tmp_path / uid).iterdir()}
        assert files == {"trace.txt": lines.encode(), "raw.bin": RAW}


def test_its_target_and_envs_are_read(ckflow, unchanged, workspace):
    copy_stored(workspace, "env")
    board = {"name": "board", "ssh": "board", "port": 2222, "as_root": ["sudo", "-n"], "tags": ["rack"]}
    assert any(board.items() <= row.items() for row in ckflow("show targets --format json").json)
    for path in STORED.glob("env/*/meta.json"):
        assert json.loads(path.read_bytes()).items() <= ckflow("show env --format json", path.parent.name).json.items()


def test_a_stored_sweep_goes_on_and_loses_no_point(ckflow, stored, workspace):
    line = "run --command 'test {n} -gt 0' -s n=1,2,3 --repetitions 3 -e command --format json"
    first = ckflow(line).json
    assert [(point["choices"]["n"], point["status"]) for point in first] == [(1, "ok"), (2, "ok"), (3, "ok")]
    assert ckflow(line).json == first
    for uid, point in stored_points("command").items():
        (path,) = workspace.root.glob(f"experiments/command/**/{uid}.json")
        assert json.loads(path.read_bytes()) == point


@pytest.mark.parametrize("way", ["imported now", "imported by the release", "passed on"])
def test_an_archive_is_whole_and_replays(ckflow, workspace, tmp_path, way):
    names = ["shared-program", "shared-outputs"]
    if way == "imported now":
        ckflow("import", RELEASE / "archive.tar.gz")
    else:
        copy_stored(workspace, *(f"experiments/{name}" for name in names))
    if way == "passed on":
        ckflow("export --with-programs -o again.tar.gz", *names)
        for name in names:
            ckflow("remove experiment", name)
        ckflow("import again.tar.gz")
    for name in names:
        assert shown_points(ckflow, name) == stored_points(name)

    (with_outputs,) = stored_points("shared-outputs")
    ckflow("show outputs -o back", with_outputs)
    assert (tmp_path / "back/raw.bin").read_bytes() == b"seed\n" + RAW
    assert "the results agree" in ckflow("replay --yes -e again", with_outputs).out
    (compiled,) = stored_points("shared-program")
    assert "the results agree" in ckflow("replay --yes -e again", compiled).out

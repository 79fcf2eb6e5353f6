"""Push and pull between workspaces, over a folder. tests/system/remotes has the other kinds of remote."""

import gzip
import hashlib
import json
import random
from pathlib import Path

import pytest
from msgspec.structs import replace

from ckflow.schema.point import now
from ckflow.share import layout, pulling
from ckflow.share.remotes import Remote
from ckflow.share.remotes.folder import FolderRemote
from ckflow.store.experiments import Experiment
from tests.helpers.histories import commit, point_at, points_over
from tests.helpers.made import made_point, timing
from tests.helpers.repository import Repository
from tests.helpers.sharing import files_in
from tests.support import write


@pytest.fixture
def at(workspace, tmp_path, monkeypatch):
    """Moves to a user's workspace and cache, and gives their experiment n."""

    def move(user, *points):
        monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / user))
        monkeypatch.setenv("CKFLOW_CACHE", str(tmp_path / user / "cache"))
        experiment = Experiment(tmp_path / user / "experiments/n")
        for point in points:
            experiment.add(point)
        return experiment

    (tmp_path / "r").mkdir()
    return move


@pytest.fixture
def fetched(monkeypatch):
    names, fetch = [], Remote.fetch

    def noting(remote, asked, **options):
        names.extend(asked)
        return fetch(remote, asked, **options)

    monkeypatch.setattr(Remote, "fetch", noting)
    return names


def pack_of(number):
    (path,) = Path("r/experiments/n").glob(f"{commit(number)}-*")
    return path


def counts(result):
    (row,) = result.json
    return {key: value for key, value in row.items() if value and key != "experiment"}


def test_only_what_is_missing_moves(ckflow, at, fetched):
    own = at("a", *points_over([1, 2, 3]))
    own.set_columns(["ms"])
    assert counts(ckflow("push r --dry-run --format json")) == {"added": 3}
    assert not files_in(Path("r"))
    assert counts(ckflow("push r --format json")) == {"added": 3}
    before = files_in(Path("r"))
    at("b", point_at(3, 4, "b"))
    assert counts(ckflow("push r --format json")) == {"added": 1}
    assert not fetched
    assert counts(ckflow("pull r --format json")) == {"added": 3, "already there": 1}
    assert len(fetched) == 3
    assert counts(ckflow("pull r --format json")) == counts(ckflow("push r --format json")) == {"already there": 4}
    assert len(fetched) == 3
    assert len(files_in(Path("r")).items() - before.items()) == 1
    assert before.items() <= files_in(Path("r")).items()
    assert at("b").strangers() == {point.uid for point in own.points()}
    assert at("b").columns() == ["ms"]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.system) for seed in range(1, 6))])
def test_workspaces_come_to_agree_with_a_plain_record(ckflow, at, tmp_path, seed):
    generator, expected, measured_by = random.Random(seed), {}, {}
    for _ in range(25):
        user = generator.choice("abc")
        experiment = at(user)
        standing = experiment.points()
        own = [point for point in standing if measured_by[point.uid] == user and point.uid in expected]
        action = generator.choice(["measure", "again", "revise", "finish", "push", "push", "pull", "pull --last 1"])
        if action.startswith("pull"):
            ckflow(f"{action} r")
        elif action == "push" and standing:
            ckflow("push r")
            for path in (tmp_path / user / "cache/packs").glob("*/*") if generator.random() < 0.5 else ():
                path.unlink()
        elif action in ("revise", "finish") and own:
            point = replace(generator.choice(own), characteristics={"time_s": timing([generator.random()])})
            experiment.add(point := replace(point, created=now()) if action == "finish" else point)
            expected[point.uid] = point
        else:
            experiment.add(point := point_at(generator.randint(1, 3), generator.random()))
            expected[point.uid], measured_by[point.uid] = point, user
            if action == "again" and standing:
                experiment.supersede(old := generator.choice(standing).uid)
                expected.pop(old, None)
    for user in "abc":
        if at(user).files():
            ckflow("push r")
    for user in "abcd":
        experiment = at(user)
        ckflow("pull r")
        assert {point.uid: point for point in experiment.points()} == expected
        assert not (experiment.folder / ".not-pulled").exists()


def test_a_revision_replaces_a_pulled_point_and_keeps_its_file(ckflow, at):
    at("a", point := point_at(1, 1))
    ckflow("push r")
    at("b")
    ckflow("pull r")
    at("a", replace(point, status="wrong_result"))
    assert "kept this workspace's copy of 1 point" in ckflow("pull r").err
    assert counts(ckflow("push r --format json")) == {"updated": 1}
    pulled = at("b")
    assert counts(ckflow("push r --format json")) == {"already there": 1}
    assert counts(ckflow("pull r --format json")) == {"updated": 1}
    assert [one.status for one in pulled.points()] == ["wrong_result"]
    assert json.loads((pulled.folder / f"revised/{point.uid}.json.1").read_text())["status"] == "ok"


def test_a_partial_pull_takes_only_its_commits_and_says_so_everywhere(ckflow, at, fetched):
    at("a", *reversed(points_over([1, 1, 1, 1, 1])), point_at(1, 1, "late"), made_point(1))
    ckflow("push r")
    job = at("b")
    assert counts(ckflow("pull r n --last 2 --format json --commits", commit(2)[:7])) == {"added": 3, "not pulled": 4}
    assert {point.source.commit for point in job.points()} == {commit(2), commit(4), commit(5)}
    assert len(fetched) == 3
    note = "it lacks up to 4 points of 2 commits"
    assert note in ckflow("show experiment points n").err
    assert note in ckflow("show history n --format markdown").out
    ckflow("report n")
    assert note in Path("report.html").read_text()
    at("b", point_at(1, 1))
    said = ckflow(f"compare n:commit={commit(1)} n:commit={commit(2)} --format markdown").out
    assert "A: n was pulled only in part" in said
    assert "B: n was" not in said
    ckflow("pull ./r/../r")
    assert "in part" not in ckflow("show experiment points n").err


def test_commits_are_named_as_git_names_them(ckflow, at, tmp_path, monkeypatch):
    repository = Repository(tmp_path / "code")
    hashes = [repository.commit(str(number)) for number in range(3)]
    at("a", *(made_point(1, source={"commit": one}) for one in hashes))
    ckflow("push r")
    job = at("b")
    assert "is no hash" in ckflow("pull r --commits main", code=2).err
    monkeypatch.chdir(repository.folder)
    assert "no commit 'mian'" in ckflow("pull ../r --commits mian", code=2).err
    assert "names no commit" in ckflow("pull ../r --commits ''", code=2).err
    assert "no point is stored for --commits 00000000" in ckflow("pull ../r --commits", "0" * 40).err
    ckflow("pull ../r --commits HEAD~2..main")
    assert {point.source.commit for point in job.points()} == set(hashes[1:])


def with_content(path, text):
    """A pack that is wrong, under the hash of what it holds."""
    content = gzip.compress(text)
    path.unlink()
    path.with_name(f"{path.name.rpartition('-')[0]}-{hashlib.sha256(content).hexdigest()}.json.gz").write_bytes(content)


DAMAGE = {
    "does not match the hash": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "cannot be read": lambda path: with_content(path, b'{"superseded": ["../x"]}'),
    "does not hold the points": lambda path: with_content(path, b"{}"),
    "unpacks to more than": lambda path: with_content(path, b" " * 100_001),
    "Upgrade ckflow": lambda path: with_content(path, b'{"points": [{"format": 2}]}'),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_damaged_pack_keeps_out_only_itself_and_stops_a_gate(ckflow, at, monkeypatch, words):
    monkeypatch.setattr(layout, "MAX_PACK_BYTES", 100_000)
    own = at("a", *points_over([1, 1, 1]))
    ckflow("push r")
    DAMAGE[words](pack_of(2))
    job = at("b")
    said = ckflow("pull r", code=1).err
    assert words in said
    assert pack_of(2).name in said
    assert len(job.points()) == 2
    gate = f"compare n:commit={commit(1)} n:commit={commit(3)} --fail-if-worse 5"
    assert "the gate cannot pass" in ckflow(gate, code=2).err
    pack_of(2).unlink()
    at("a")
    assert counts(ckflow("push r --format json")) == {"added": 1, "already there": 2}
    at("b")
    ckflow("pull r")
    ckflow(gate)
    assert job.points() == own.points()


def test_a_push_does_not_take_a_damaged_file_for_its_own(ckflow, at):
    own = at("a", point_at(1, 1))
    ckflow("push r")
    pack_of(1).write_bytes(b"")
    at("b", *own.points())
    assert "nothing was pushed" in ckflow("push r", code=2).err


def test_a_stopped_pull_stops_a_gate(ckflow, at, monkeypatch):
    at("a", *points_over([1, 1, 1]))
    ckflow("push r")
    at("b")
    ckflow("pull r --last 2")

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(pulling, "store_finds", stop)
        ckflow("pull r", code=130)
    ckflow("pull r/../r --last 1")
    said = ckflow("show history n --fail-if-worse 5", code=2).err
    assert "cannot be read" in said and ".not-pulled and pull" in said
    assert (
        "the gate cannot pass"
        in ckflow(f"compare n:commit={commit(2)} n:commit={commit(3)} --fail-if-worse 5", code=2).err
    )


def test_a_point_is_superseded_only_after_its_successor_is_there(ckflow, at, monkeypatch):
    own = at("a", old := point_at(1, 1))
    ckflow("push r")
    sha256 = own.contents.add(b"out")
    at("a", made_point(2, source={"outputs": {"files": {"o": {"sha256": sha256, "bytes": 3}}}}))
    own.supersede(old.uid)
    stages = []
    monkeypatch.setattr(FolderRemote, "_add", lambda _remote, given, _message: stages.extend(given))
    ckflow("push r")
    (content,), (successor,), (mark,) = stages
    assert content == layout.content_name(sha256)
    assert (layout.parse_name(successor).points, layout.parse_name(mark).points) == (1, 0)


def test_a_secret_stays_masked_whichever_push_knows_it(ckflow, at, monkeypatch):
    own = at("a", made_point(1, {"flag": "hunter2-hunter2"}))
    write(own.folder / f"{'0' * 16}.json", "{")
    monkeypatch.setenv("API_TOKEN", "hunter2-hunter2")
    assert counts(ckflow("push r --format json", code=1)) == {"added": 1, "unreadable": 1}
    monkeypatch.delenv("API_TOKEN")
    ckflow("push r", code=1)
    (pack,) = Path("r").rglob("*.gz")
    assert b"[secret API_TOKEN" in gzip.decompress(pack.read_bytes())
    assert b"hunter2" not in gzip.decompress(pack.read_bytes())


@pytest.mark.system
def test_a_suite_travels_with_its_outputs_and_program_and_is_mended(ckflow, workspace, tmp_path, monkeypatch):
    write(
        tmp_path / "code/b.sh",
        """echo hi > o.txt; echo '[{"name":"a","time_s":1},{"name":"b","time_s":2}]' > $CKFLOW_RESULT""",
    )
    monkeypatch.chdir(tmp_path / "code")
    run = "run --command 'sh b.sh' --results json --output o.txt --repetitions 1 -e n"
    ckflow(run)
    ckflow("push ../r")
    ckflow(f"{run} --again")
    assert counts(ckflow("push ../r --format json")) == {"added": 2, "superseded": 2}
    assert counts(ckflow("push ../r --with-programs --format json")) == {"already there": 2, "programs": 2}
    assert counts(ckflow("push ../r --with-programs --format json")) == {"already there": 2}
    own, pulled = Experiment(workspace.root / "experiments/n"), Experiment(tmp_path / "b/experiments/n")
    sha256 = hashlib.sha256(b"hi\n").hexdigest()
    (tmp_path / "r" / layout.content_name(sha256)).write_bytes(b"ho\n")
    with monkeypatch.context() as patch:
        patch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "b"))
        assert "does not match the hash" in ckflow("pull ../r", code=1).err
    (tmp_path / "r" / layout.content_name(sha256)).unlink()
    ckflow("push ../r")
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "b"))
    Path(pulled.files()[0]).write_text("{")
    assert counts(ckflow("pull ../r --format json")) == {"already there": 3, "mended": 1}
    assert pulled.points() == own.points()
    assert all(point.source.reads for point in pulled.points())
    assert pulled.contents.is_whole(sha256)
    monkeypatch.chdir(tmp_path)
    assert "b.sh" in ckflow("replay", own.points()[0].uid, code=2).err
    ckflow("replay --yes", own.points()[0].uid)


def test_the_first_night_goes_on_and_a_mistake_is_named(ckflow, at):
    at("a", point_at(1, 1))
    assert "holds no results yet" in ckflow("pull r nightly --last 5").err
    assert "no ckflow.yaml names one" in ckflow("push", code=2).err
    assert "'n' is no git remote and no folder" in ckflow("push n", code=2).err
    assert "no experiment 'm'" in ckflow("push r m", code=2).err
    assert "sesame" not in ckflow("push r https://me:sesame@example.org/x.git", code=2).err
    ckflow("push r")
    assert "no experiment 'nightly' yet. It has: n" in ckflow("pull r nightly").err
    write(Path("r/experiments/n/notes.txt"), "")
    assert "notes.txt" in ckflow("pull r", code=1).err
    write(Path("r/ckflow-format-2"), "")
    assert "has format 2" in ckflow("pull r", code=2).err
    assert "has format 2" in ckflow("push r", code=2).err


def test_the_settings_name_the_remote_from_their_own_folder(ckflow, at, tmp_path, monkeypatch):
    write(tmp_path / "ckflow.yaml", "remote: r")
    (tmp_path / "deep/n").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "deep")
    at("a", point_at(1, 1))
    ckflow("push n")
    assert counts(ckflow("push ./other n --format json")) == {"added": 1}
    at("b")
    assert counts(ckflow("pull --format json")) == {"added": 1}


def test_a_part_is_never_passed_on_as_the_whole(ckflow, at):
    at("a", *points_over([1, 1, 2, 2]))
    ckflow("push r")
    job = at("b", point_at(5, 2))
    ckflow("pull r --last 2")
    Path("other").mkdir()
    for command in ("push other", "export n -o n.json", "export n -o n.csv"):
        assert "it would look whole" in ckflow(command, code=2).err
    assert not [*Path("other").iterdir(), *Path().glob("n.*")]
    assert counts(ckflow("push ./r/../r --format json"))["added"] == 1
    note = "it lacks up to 2 points of 2 commits"
    ckflow("export n -o n.md")
    assert note in Path("n.md").read_text()
    ckflow("export n -o n.zip")
    for user, source in (("c", "n.zip"), ("d", str(job.folder))):
        at(user)
        ckflow("import", source)
        assert note in ckflow("show history n").err
        ckflow("push other", code=2)
    ckflow("pull r")
    assert counts(ckflow("push other --format json")) == {"added": 5}

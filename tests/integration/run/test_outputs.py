"""Output files: whose they are, where they are kept, and where they may be written."""

import glob
import hashlib
import json
import os
import random
from pathlib import Path

import pytest

import ckflow as api
from ckflow.measure.outputs import find_files
from ckflow.store.contents import ContentStore
from tests.support import write


@pytest.fixture(autouse=True)
def here(workspace, tmp_path, monkeypatch):
    folder = tmp_path / "my folder"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def kept(ckflow, tmp_path_factory):
    """A point's files as `show outputs` writes them."""

    def call(point):
        folder = tmp_path_factory.mktemp("kept")
        ckflow(f"show outputs {point['uid']} -o", folder)
        return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}

    return call


def warnings(point):
    return "\n".join(point.get("warnings", []))


@pytest.mark.parametrize("order", ["", "--interleave"])
def test_each_point_gets_only_what_its_last_run_wrote(points, kept, here, order):
    write(here / "mine.txt", "the user's")
    command = "echo >> count{n}; echo {n} > run-$(wc -l < count{n}).txt; [ {n} = 2 ] || echo one > only.txt"
    one, two = points(f"-s n=1,2 --repetitions 2 --warmup 1 {order} --output *.txt --command", command)
    assert kept(one) == {"run-3.txt": "1\n", "only.txt": "one\n"}
    assert kept(two) == {"run-3.txt": "2\n"}
    assert (here / "mine.txt").read_text() == "the user's"


def test_globs_are_text_and_warn_when_they_give_nothing(ckflow, points, here):
    write(here / "old.txt", "old")
    (point,) = points("--command true --output old.txt --output", "$(touch ran);`touch ran`")
    assert "did not write any file that matches 'old.txt'" in warnings(point)
    assert "no file in the working folder matches '$(touch ran)" in warnings(point)
    assert not (here / "ran").exists()
    assert "has no output files" in ckflow(f"show outputs {point['uid']}", code=2).err


@pytest.mark.parametrize("text", ["/tmp/x", "../x", "a/../../x", "~/x", "", ".", "{typo}"])
def test_a_bad_glob_is_refused(ckflow, text):
    assert text in ckflow("run --command true --output", text, code=2).err


def test_a_failed_run_keeps_its_own_files_and_not_an_earlier_runs(points, kept):
    command = "[ -e done.txt ] && echo broke > log.txt && exit 1; echo > done.txt"
    (point,) = points("--repetitions 3 --output *.txt --command", command, code=1)
    assert (point["status"], kept(point)) == ("crashed", {"log.txt": "broke\n"})


def test_a_file_that_is_appended_to_says_so(points):
    one, two = points("-s n=1,2 --output log --command", "echo {n} >> log")
    assert "appended" not in warnings(one)
    assert "the first 2 bytes of log" in warnings(two)


def test_links_odd_names_and_files_past_the_limits_are_left_out(points, kept, here, monkeypatch):
    monkeypatch.setattr("ckflow.measure.outputs.MAX_OUTPUT_BYTES", 10)
    monkeypatch.setattr("ckflow.measure.outputs.MAX_OUTPUT_FILES", 3)
    write(here.parent / "private", "private")
    script = r"ln -s ../private link; seq 9 > a; seq 4 > b; seq 2 > c; seq 1 > d; touch $(printf 'x\377')"
    (point,) = points("--output * --command", script)
    assert kept(point) == {"b": "1\n2\n3\n4\n"}
    for text in ["'link': links are not", "'a', 'c': a point keeps", "'d': a point keeps at most 3", "printable"]:
        assert text in warnings(point).replace(" and ", ", ")


def test_a_program_an_experiment_file_and_a_choice_name_outputs(points, program, kept, here):
    program("choices: {k: x}\noutputs: ['{k}.out']\nrun: {command: 'mkdir d; touch {k}.out a.out d/e'}")
    write(here / "sweep.yaml", "program: p\noutputs: [./d/]\nchoices: {k: ['[ab]']}")
    assert kept(points("sweep.yaml")[0]) == {"[ab].out": "", "d/e": ""}


def test_a_suites_points_share_one_copy(points, kept, workspace):
    command = r"printf 'BenchmarkA 1 5 ns/op\nBenchmarkB 1 6 ns/op\n'; echo cpu > cpu.prof"
    assert [kept(point) for point in points("-e e --results go --output cpu.prof --command", command)] == [
        {"cpu.prof": "cpu\n"}
    ] * 2
    stored = [path.name for path in workspace.root.glob("experiments/e/contents/*")]
    assert stored == [hashlib.sha256(b"cpu\n").hexdigest()]


def test_resuming_and_replaying(ckflow, points, kept, workspace):
    line = "-e e --command 'echo hello > t'"
    (plain,) = points(line)
    assert "change to --output" in ckflow(f"run --repetitions 1 --warmup 0 {line} --output t").err
    (first,) = points(f"{line} --output t")
    assert first["identity"] != plain["identity"]
    assert "outputs" not in plain["source"]
    assert points(f"{line} --output ./t")[0]["uid"] == first["uid"]
    assert hashlib.sha256(b"hello\n").hexdigest() in ckflow(f"show point {first['uid']}").out
    next(workspace.root.glob("experiments/e/contents/*")).unlink()
    assert points(f"{line} --output t")[0]["uid"] != first["uid"]
    ckflow(f"replay {first['uid']} -e again")
    assert kept({"uid": api.load("again").uid[0]}) == {"t": "hello\n"}


def test_from_python(kept):
    frame = api.run(command="echo 1 > t", outputs=Path("t"), repetitions=1, warmup=0)
    assert kept({"uid": frame.uid[0]}) == {"t": "1\n"}


def test_archives_carry_outputs_and_damage_is_found(ckflow, points, kept, workspace, monkeypatch, here):
    (point,) = points("-e e --output t --command 'echo hello > t'")
    for name in ("e.tar.gz", "e.zip", "e.json"):
        ckflow(f"export e -o {name}")
    next(workspace.root.glob("experiments/e/contents/*")).write_text("edited")
    assert "missing or damaged" in ckflow(f"show outputs {point['uid']} -o out", code=1).err
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(here / "second"))
    assert "came without 1 output file" in ckflow("import e.json").err
    assert "does not match its hash" in ckflow("import", workspace.root / "experiments/e", code=1).err
    assert not list(here.glob("second/experiments/e/contents/*"))
    ckflow("import e.zip")
    assert kept(point) == {"t": "hello\n"}
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(workspace.root))
    ckflow("import e.tar.gz")
    assert kept(point) == {"t": "hello\n"}


def test_an_imported_point_cannot_write_or_read_outside_its_folders(ckflow, points, workspace, here):
    (point,) = points("-e e --output t --command 'echo hello > t'")
    file = point["source"]["outputs"]["files"]["t"]
    (here / "out").mkdir()
    (here / "out/link").symlink_to(here)
    for number, name in enumerate(["../escaped", str(here / "escaped"), "link/escaped", "a\0b"]):
        point["uid"], point["source"]["outputs"]["files"] = f"{number:016}", {"fine": file, name: file}
        ckflow("import -e e", write(here / "p.json", json.dumps(point)))
        assert "no safe place" in ckflow(f"show outputs {point['uid']} -o out", code=2).err
    assert not (here / "escaped").exists()
    assert not (here / "out/fine").exists()
    point["source"]["outputs"]["files"] = {"t": {**file, "sha256": "../../../env"}}
    (here / "p.json").write_text(json.dumps(point))
    assert "sha256" in ckflow("import p.json", code=2).err


def test_matching_agrees_with_pythons_glob(machine, here):
    chance = random.Random(1)
    for _ in range(40):
        folders = chance.choices(["a", "ab", ".h", "b c"], k=chance.randrange(4))
        write(here.joinpath(*folders, chance.choice(["x.txt", "y.json", ".z.txt"])), "")
    globs = set()
    for _ in range(80):
        folders = chance.choices(["a", "*", "**", "a?", ".*", "[ab]*"], k=chance.randrange(4))
        globs.add("/".join([*folders, chance.choice(["*.txt", "y.json", ".z*", "?.*"])]))
    found = find_files(machine, str(here), sorted(globs))
    assert sum(map(bool, found.values())) > 10
    for text in globs:
        assert set(found[text]) == set(filter(os.path.isfile, glob.glob(text, recursive=True))), text  # noqa: PTH207


def test_a_link_to_a_folder_above_does_not_loop(machine, here):
    write(here / "a/t", "")
    (here / "a/up").symlink_to(here)
    assert list(find_files(machine, str(here), ["**/t"])["**/t"]) == ["a/t"]


def test_binary_files_with_awkward_names_come_back_over_each_transport(ckflow, points, any_target, here):
    content = random.Random(0).randbytes(100_000)
    (here / "data").write_bytes(content)
    name = "d/-it's $a é*.bin"
    write(here / "job.sh", 'mkdir -p d; cp data "$1"')
    (point,) = points(
        "-t board --input data --output d/*.bin --output data --command", "sh job.sh {f}", "-s", f"f={name}"
    )
    ckflow(f"show outputs {point['uid']} -o out")
    assert (here / "out" / name).read_bytes() == content
    assert list(point["source"]["outputs"]["files"]) == [name]


def test_an_output_that_cannot_be_stored_is_said(ckflow, monkeypatch):
    copy_from = ContentStore.copy_from

    def damaging(store, other, hashes):
        write(other.folder / hashlib.sha256(b"one\n").hexdigest(), "damaged")
        return copy_from(store, other, hashes)

    monkeypatch.setattr(ContentStore, "copy_from", damaging)
    done = ckflow("run -e x --repetitions 1 --output *.txt --command", "echo one > a.txt; echo two > b.txt")
    assert "output lost" in done.out + done.err
    (point,) = ckflow("show experiment points x --format json").json
    assert "output lost: 'a.txt'" in warnings(point) and "b.txt" not in warnings(point)

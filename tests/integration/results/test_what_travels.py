"""An archive holds what git tracks, what was opened and what was declared, and no other file."""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from ckflow.reuse.inputs import installed_in
from ckflow.store.experiments import Store
from ckflow.util.workspace import Workspace
from tests.helpers.repository import Repository
from tests.helpers.sharing import REPORT, VALUE, commit_all, contents, replayed
from tests.support import median, write


def test_a_command_takes_along_what_it_read(ckflow, points, sender, send, tmp_path):
    write(sender / "run.sh", '#!/bin/sh\necho $(($(cat part) + $(cat data/n) + $(cat "$1")))', 0o755)
    for name, text in {"part": "100", "data/n": "20", "far": "3", "diary": "JUNK"}.items():
        write(sender / name, text)
    command = f"./run.sh {sender}/far | {REPORT}"
    (point,) = points("-e x --warmup 1 --input data --command", command)
    assert "warning" not in send() and b"JUNK" not in contents(tmp_path / "a.tar.gz")
    assert median(replayed(ckflow, point), "v") == 123


def packed(said):
    return {line.strip() for line in said.splitlines() if line.startswith("  ")}


@pytest.mark.parametrize("kind", ["command", "build", "program", "hooks"])
@pytest.mark.parametrize("in_git", [True, False])
def test_what_was_read_travels_and_nothing_else_untracked(ckflow, points, sender, send, tmp_path, kind, in_git):
    write(sender / "tracked", "TRACKED")
    if in_git:
        commit_all()
    files = {"env/n": "100", "v2/token.key": "20", "client_secret.json": "JUNK", "out/old": "JUNK", ".s3cfg": "JUNK"}
    for name, text in files.items():
        write(sender / name, text)
    (sender / "current").symlink_to("v2")
    write(sender / "run.sh", f"touch out/new && echo $(($(cat env/n) + $(cat current/*.key))) | {REPORT}")
    words = {"command": "--command 'sh run.sh'", "build": "--build 'cp run.sh made' --command 'sh made'"}.get(kind, ".")
    if kind == "command":
        write(sender / "run.sh", (sender / "run.sh").read_text().removeprefix("touch out/new &&"))
    if kind == "program":
        write(sender / "program.yaml", "run: {command: [sh, run.sh]}")
    if kind == "hooks":
        write(sender / "program.yaml", "hooks: hooks.py\nrun: {command: ['true']}")
        hooks = """
            from pathlib import Path
            def prepare(trial):
                here = Path(__file__).parent
                trial.metrics["v"] = sum(int(path.read_text()) for path in [*here.glob("e*/*"), *here.glob("c*/*")])
            """
        write(sender / "hooks.py", hooks)
    (point,) = points(f"-e x --warmup 1 {words}")
    assert median(point, "v") == 120
    said, archive = send(), contents(tmp_path / "a.tar.gz")
    assert {"env/n", "v2/token.key"} <= packed(said) and "tracked" not in packed(said)
    assert b"JUNK" not in archive and (b"TRACKED" in archive) == (in_git and kind != "command")
    verdict = ckflow("replay --yes -e again", point["uid"]).out
    assert median(ckflow("show experiment points again --format json").json[0], "v") == 120
    assert ("source is the measured one, less" in verdict) == (kind != "command") and "not the same" not in verdict


def test_only_a_relative_path_brings_a_file_from_outside(ckflow, points, sender, send, tmp_path, monkeypatch):
    for name, text in {"near/n": "1", "private": "JUNK", "w/tools/pyvenv.cfg": "", "w/tools/lib/m": "JUNK"}.items():
        write(sender / name, text)
    write(sender / "w/run.sh", f"cat {sender}/private tools/lib/m; cat ../near/n | {REPORT}")
    monkeypatch.chdir(sender / "w")
    (point,) = points("-e x --warmup 1 --command 'sh run.sh'")
    said = send()
    assert "private, which is not included" in said and f"1 file in {sender}/w/tools" in said
    assert b"JUNK" not in contents(tmp_path / "a.tar.gz") and median(replayed(ckflow, point), "v") == 1


def test_a_part_of_a_suite_keeps_what_the_suite_read(ckflow, points, sender, send):
    write(sender / "results", '[{"name": "a", "v": 1}, {"name": "b", "v": 2}, {"name": "c", "v": 3}]')
    found = points("-e x --warmup 1 --results json --command 'cat results'")
    send("x --where 'v > 1'")
    home = Store(Workspace.find()).open("x")
    assert [list(point.source.reads.regular_files()).count("./results") for point in home.points()] == [1, 1]
    ckflow("replay --yes --minimize v", found[2]["uid"])


def test_a_build_that_leaves_its_folder_brings_only_what_it_read(ckflow, points, sender, send, tmp_path):
    write(sender / "p/program.yaml", VALUE + "build: {command: 'cp ../lib/n made'}\nrun: {command: [cat, made]}")
    commit_all()
    write(sender / "lib/n", "v: 4")
    write(sender / "lib/private", "JUNK")
    (point,) = points("./p -e x --warmup 1")
    assert packed(send()) == {"lib/n"} and b"JUNK" not in contents(tmp_path / "a.tar.gz")
    assert median(replayed(ckflow, point), "v") == 4


def words_for(kind, sender, command):
    """The words that run a command as it is, in a copy, or as a program."""
    if kind == "program":
        write(sender / "program.yaml", f"run: {{command: {json.dumps(command)}}}")
        return ["."]
    return ["--command", command, *(["--build", "true"] if kind == "build" else [])]


def members(archive):
    """The names of the files and links in an archive's programs."""
    with tarfile.open(archive) as tar:
        texts = {member.name.rpartition("/")[2]: tar.extractfile(member).read() for member in tar if member.isfile()}
        keys = [texts[member.name.rpartition("/")[2]].decode() for member in tar if "/manifests/" in member.name]
    manifests = [json.loads(texts[key]) for key in keys]
    return {place.rpartition("/")[2] for one in manifests for place in [*one["files"], *one.get("links", {})]}


@pytest.mark.parametrize("kind", ["command", "build", "program"])
def test_what_was_only_looked_at_stays_unless_tracked_or_declared(points, sender, send, tmp_path, kind):
    write(sender / "tracked", "")
    commit_all()
    for name in (".vault-token", "client_secret.json", "../private", "n", "declared"):
        write(sender / name, "1" if name in ("n", "declared") else "JUNK")
    for name, text in {"followed": "n", "unfollowed": "client_secret.json", "far": "../private"}.items():
        (sender / name).symlink_to(text)
    command = f"du -sL .; test -f {tmp_path}/private; test -f ../private; cat followed | {REPORT}"
    points("-e x --warmup 1 --input declared", *words_for(kind, sender, command))
    said = send()
    assert members(tmp_path / "a.tar.gz") - {"program.yaml"} == {"tracked", "n", "followed", "declared"}
    (note,) = [line for line in said.splitlines() if "only looked at" in line]
    assert "client_secret.json" in note and "--input" in note and b"JUNK" not in contents(tmp_path / "a.tar.gz")


def test_a_link_travels_if_it_is_tracked_or_used(ckflow, points, sender, send, tmp_path):
    write(sender / "real/n", "v: 3")
    write(sender / "program.yaml", VALUE + "run: {command: [cat, used/n]}")
    (sender / "tracked").symlink_to("real")
    commit_all()
    (sender / "used").symlink_to("real")
    (sender / "unused").symlink_to("real")
    (point,) = points(". -e x --warmup 1")
    said = send()
    assert packed(said) == {"used"} and "seen to read: unused" in said
    assert members(tmp_path / "a.tar.gz") == {"program.yaml", "n", "tracked", "used"}
    assert median(replayed(ckflow, point), "v") == 3


@pytest.mark.parametrize("kind", ["command", "build"])
@pytest.mark.parametrize("has_prefix", [False, True])
def test_a_module_travels_though_python_opened_only_its_cache(
    ckflow, points, sender, send, tmp_path, monkeypatch, kind, has_prefix
):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    if has_prefix:
        monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path / "prefix"))
    write(sender / "x.py", "print(7)")
    python = f"{sys.executable} -Sc 'import x'"
    subprocess.run(python, shell=True, check=True)
    words = ["--build", "true"] if kind == "build" else []
    points("-e first --warmup 1 --command", f"{python} | {REPORT}", *words)
    (point,) = points("-e x --warmup 1 --command", f"{python} | {REPORT}", *words)
    send()
    assert members(tmp_path / "a.tar.gz") == {"x.py"} and median(replayed(ckflow, point), "v") == 7


def test_the_modules_of_hooks_travel_though_they_are_in_memory(ckflow, points, sender, send):
    write(sender / "program.yaml", "hooks: hooks.py\nrun: {command: ['true']}")
    write(sender / "hooks.py", "from .helper import V\ndef prepare(trial):\n    trial.metrics['v'] = V")
    write(sender / "helper.py", "V = 5")
    points(". -e first")
    (point,) = points(". -e x")
    assert "helper.py" in packed(send()) and median(replayed(ckflow, point), "v") == 5


@pytest.mark.parametrize("kind", ["command", "build", "program"])
@pytest.mark.parametrize("warmup", [0, 1])
def test_a_failed_point_brings_what_it_opened_or_its_command_names(points, sender, send, tmp_path, kind, warmup):
    write(sender / "run.sh", "cat opened; rm -f out/*.json; exit 1; cat unreached")
    for name in ("opened", "named", "unreached", "client_secret.json"):
        write(sender / name, "")
    points(f"-e x --warmup {warmup}", *words_for(kind, sender, "sh run.sh && cat ./named *.json"), code=1)
    said = send()
    assert members(tmp_path / "a.tar.gz") - {"program.yaml"} == {"run.sh", "named", *["opened"][:warmup]}
    assert "it may need" in said and ("unreached" in said) == (kind != "command")


@pytest.mark.parametrize("warmup", [0, 1])
def test_the_rest_of_a_repository_stays_unless_it_was_opened(ckflow, points, sender, send, tmp_path, warmup):
    write(sender / "p/program.yaml", VALUE + "build: {command: 'du ..; cp ../lib/n made'}\nrun: {command: [cat, made]}")
    for name, text in {"p/NOTES.md": "see ../README", "README": "", "hr/salaries.csv": "JUNK", "lib/n": "v: 4"}.items():
        write(sender / name, text)
    commit_all()
    (point,) = points(f"./p -e x --warmup {warmup}")
    assert "outside a program's folder and was not opened: README, hr/salaries.csv" in send()
    assert members(tmp_path / "a.tar.gz") == {"program.yaml", "NOTES.md", "n"}
    assert median(replayed(ckflow, point), "v") == 4


def test_a_folder_is_installed_by_its_marks_and_not_by_its_name(tmp_path):
    write(tmp_path / "tools/pyvenv.cfg", "")
    write(tmp_path / "conda/conda-meta/history", "")
    found = [installed_in(tmp_path / name, tmp_path) for name in ("envs", "tools/lib", "conda/bin")]
    assert found == [None, tmp_path / "tools", tmp_path / "conda"]
    assert installed_in(Path("/usr/src/app/lib")) == Path("/usr")
    assert installed_in(Path("/usr/src/app/lib"), Path("/usr/src/app")) is None


def test_a_submodule_counts_as_tracked_and_another_clone_does_not(ckflow, points, sender, tmp_path):
    outer, module = Repository(sender), Repository(tmp_path / "module")
    module.commit("one", {"a": "of the submodule"})
    outer.git("submodule", "add", str(module.folder), "module")
    outer.commit("one", {"b": "of the repository"})
    Repository(sender / "deploy").commit("one", {"unread": "never opened", "read": "was opened"})
    points("-e x --warmup 1 --build true --command", "cat deploy/read")
    said = ckflow("export x --with-programs -o", tmp_path / "a.tar.gz").err
    packed = contents(tmp_path / "a.tar.gz")
    assert b"of the submodule" in packed and b"was opened" in packed and b"never opened" not in packed
    assert "packed 1 file that git does not track" in said and "deploy/read" in said


def test_nothing_of_git_travels_though_a_script_asked_it(ckflow, points, sender, send, tmp_path):
    repository = Repository(sender)
    repository.commit("one", {"b.sh": f"git status; echo 3 | {REPORT}"})
    repository.git("config", "remote.origin.url", "private-word")
    (point,) = points("-e x --warmup 1 --command 'sh b.sh'")
    assert ".git is not included" in send() and b"private-word" not in contents(tmp_path / "a.tar.gz")
    assert median(replayed(ckflow, point), "v") == 3


def test_nothing_travels_of_a_program_that_is_left_out(points, program, send, tmp_path):
    folder = program("run: {command: 'true'}", words_txt="private-word")
    write(folder / "a\tb", "")
    Repository(folder).commit("one")
    points("p -e x")
    assert "left out the program" in send(code=1) and b"private-word" not in contents(tmp_path / "a.tar.gz")


@pytest.mark.parametrize("others", [0, 120])
@pytest.mark.parametrize("is_edited", [False, True])
def test_a_log_that_changed_since_does_not_keep_a_program_back(ckflow, points, sender, send, others, is_edited):
    Repository(sender).commit("one", {"n": "4", **{f"other/{number}": "" for number in range(others)}})
    write(sender / "logs/untracked", "2")
    logs = [write(sender / name, "") for name in ("run.log", "logs/run.log")]
    (point,) = points("--build true --warmup 1 -e x --command", f"cat n logs/untracked | {REPORT}")
    for log in logs:
        write(log, "finished")
    if is_edited:
        write(sender / "n", "5")
    assert "seen to open: logs/run.log, run.log" in send()
    assert median(replayed(ckflow, point), "v") == 42


def test_a_changed_source_that_was_read_is_named_among_many(points, sender, send):
    Repository(sender).commit("one", {f"other/{number}": "" for number in range(120)})
    write(sender / "untracked", "2")
    points("--build true --warmup 1 -e x --command", f"cat untracked | {REPORT}")
    write(sender / "untracked", "3")
    assert "untracked changed after it was measured" in send(code=1)


def test_a_file_that_is_gone_from_a_listed_folder_keeps_its_program_back(points, sender, send):
    Repository(sender).commit("one", {"a.dat": ""})
    write(sender / "b.dat", "")
    points("--build true --warmup 1 -e x --command", f"set -- *.dat; echo $# | {REPORT}")
    (sender / "b.dat").unlink()
    assert "b.dat changed after it was measured" in send(code=1)


@pytest.mark.parametrize("flags", ["--commits HEAD", ""])
def test_a_program_that_git_does_not_track_takes_its_commits_files_along(ckflow, points, sender, send, flags):
    Repository(sender).commit("one", {"data/n": "4", "bench/m": "2"})
    write(sender / "bench/program.yaml", "hooks: hooks.py\nrun: {command: 'cat m'}\n")
    hooks = """
        from pathlib import Path

        def check(trial, output):
            return {"v": int((Path(__file__).parent.parent / "data/n").read_text() + output.log)}
    """
    write(sender / "bench/hooks.py", hooks)
    (point,) = points(f"./bench --warmup 1 -e x {flags}")
    write(sender / "bench/m", "3")
    send()
    assert median(replayed(ckflow, point), "v") == 42

"""An archive made with --with-programs replays in another workspace, after the first is deleted."""

import csv
import hashlib
import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from ckflow.reuse.inputs import installed_in
from ckflow.store.experiments import Store
from ckflow.util.workspace import Workspace
from tests.helpers.repository import Repository
from tests.support import median, tool, write

VALUE = "metrics: {v: {pattern: 'v: (\\S+)', exact: true, better: higher}}\n"
TIMED = "metrics: {ms: {pattern: 'v: (\\S+)', better: lower}}\n"
REPORT = """printf '{"v": %s}' "$(cat)" > "$CKFLOW_RESULT\""""


@pytest.fixture
def sender(workspace, tmp_path, monkeypatch):
    """The folder in which the first user works."""
    folder = tmp_path / "sender"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def send(ckflow, workspace, sender, tmp_path, monkeypatch):
    """Exports experiments, deletes all that the first user had, and imports them. Gives what export said."""

    def call(names="x", code=0):
        said = ckflow(f"export {names} --with-programs -o", tmp_path / "a.tar.gz", code=code).err
        receiver = tmp_path / "receiver"
        shutil.copytree(workspace.root / "env", receiver / "env")
        monkeypatch.chdir(receiver)
        monkeypatch.setenv("CKFLOW_WORKSPACE", str(receiver))
        shutil.rmtree(workspace.root)
        shutil.rmtree(sender)
        ckflow("import", tmp_path / "a.tar.gz")
        return said

    return call


def replayed(ckflow, point, *words):
    ckflow("replay --yes -e again", point["uid"], *words)
    return ckflow("show experiment points again --format json").json[-1]


def contents(archive):
    with tarfile.open(archive) as tar:
        return b"".join(tar.extractfile(member).read() for member in tar if member.isfile())


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_program_with_hooks_and_outside_headers_replays_only_when_agreed(ckflow, points, sender, send, tmp_path):
    build = "build: {sources: [m.c], flags: [-I../include]}\nhooks: hooks.py\ninputs: [../data]\n"
    write(sender / "bench/program.yaml", VALUE + build)
    main = 'int main(void) { printf("v: %d\\n", A + B + fgetc(fopen("../data/n", "r")) - 48); }'
    write(sender / "bench/m.c", f'#include <stdio.h>\n#include "../common/a.h"\n#include <b.h>\n{main}')
    hooks = f"""
        from pathlib import Path
        Path({str(tmp_path / "ran")!r}).touch()
        def prepare(trial):
            trial.metrics["w"] = int((Path(__file__).parent / "../w.txt").read_text())
        """
    files = {"common/a.h": "#define A 100", "include/b.h": "#define B 20", "data/n": "3", "w.txt": "7"}
    junk = {"bench/.env": "JUNK", "bench/id_rsa": "JUNK", "bench/m.o": "JUNK", "common/unused.h": "JUNK"}
    for name, text in {**files, **junk, "bench/hooks.py": hooks}.items():
        write(sender / name, text)
    (point,) = points("./bench -e x")
    (tmp_path / "ran").unlink()
    assert "not included: id_rsa" in send() and b"JUNK" not in contents(tmp_path / "a.tar.gz")
    before = files_in(tmp_path / "receiver")
    ckflow("import", tmp_path / "a.tar.gz")
    assert files_in(tmp_path / "receiver") == before
    refused = ckflow("replay", point["uid"], code=2).err
    assert "compile m.c" in refused and "hooks.py" in refused and "--yes" in refused
    assert not (tmp_path / "ran").exists()
    assert "Verdict: the results agree (v" in ckflow("replay --yes", point["uid"]).out.strip().splitlines()[-1]
    new = replayed(ckflow, point)
    assert (median(new, "v"), median(new, "w")) == (123, 7)
    assert median(replayed(ckflow, new), "v") == 123


def test_several_experiments_and_a_program_of_the_same_name(ckflow, points, program, send, tmp_path):
    program(VALUE + "run: {command: [cat, figure]}", figure="v: 1")
    (point,), (bundled,) = points("p -e x"), points("sum -s size=1000 -e y")
    ckflow("export x y -o both.csv")
    with (tmp_path / "sender/both.csv").open() as file:
        assert [(row["experiment"], row["program"]) for row in csv.DictReader(file)] == [("x", "p"), ("y", "sum")]
    assert "cannot hold programs" in ckflow("export x --with-programs -o x.csv", code=2).err
    own = write(tmp_path / "receiver/programs/p/program.yaml", VALUE + "run: {command: [echo, 'v: 2']}").parent
    before = files_in(own)
    send("x y")
    new = replayed(ckflow, point)
    assert median(new, "v") == 1 and new["source"]["hash"] == point["source"]["hash"]
    assert replayed(ckflow, bundled)["source"]["hash"] == bundled["source"]["hash"]
    assert files_in(own) == before and median(points("p")[0], "v") == 2


def test_a_command_takes_along_what_it_read(ckflow, points, sender, send, tmp_path):
    write(sender / "run.sh", '#!/bin/sh\necho $(($(cat part) + $(cat data/n) + $(cat "$1")))', 0o755)
    for name, text in {"part": "100", "data/n": "20", "far": "3", "diary": "JUNK"}.items():
        write(sender / name, text)
    command = f"./run.sh {sender}/far | {REPORT}"
    (point,) = points("-e x --warmup 1 --input data --command", command)
    assert "warning" not in send() and b"JUNK" not in contents(tmp_path / "a.tar.gz")
    assert median(replayed(ckflow, point), "v") == 123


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


@pytest.mark.parametrize("edited", ["figure", "input", "script"])
def test_what_changed_after_measuring_is_not_passed_off(ckflow, points, program, sender, send, tmp_path, edited):
    folder = program(VALUE + "run: {command: [cat, figure]}", figure="v: 1")
    paths = {"figure": folder / "figure", "input": write(sender / "input", ""), "script": write(sender / "script", "")}
    points("-e x --warmup 1 --command 'sh script'" if edited == "script" else "p -e x --input input")
    write(paths[edited], "# EDITED")
    assert f"{edited} changed after it was measured" in send(code=1)
    assert b"EDITED" not in contents(tmp_path / "a.tar.gz")


def test_the_measured_source_comes_from_git(ckflow, points, sender, send, tmp_path):
    def commit(figure):
        write(sender / "sub/figure", figure)
        write(sender / "p/figure", f"v: {figure}")
        for words in (["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qm", figure]):
            subprocess.run(["git", *words], check=True)

    subprocess.run(["git", "init", "-q"], check=True)
    write(sender / "p/program.yaml", VALUE + "run: {command: [cat, figure]}")
    commit("1")
    (plain,) = points("./p -e x")
    commit("2")
    (chosen,) = points("-e x --commits HEAD --build 'cp sub/figure made' --command", f"cat made | {REPORT}")
    commit("3")
    send()
    assert median(replayed(ckflow, plain), "v") == 1
    new = replayed(ckflow, chosen)
    assert median(new, "v") == 2 and new["source"]["commit"] == chosen["source"]["commit"]


def test_other_results_fail_and_other_hardware_is_no_regression(ckflow, points, program, send, tmp_path):
    outside = write(tmp_path / "machine", "v: 1")
    program(VALUE + f"run: {{command: [cat, {outside}]}}")
    program(TIMED + f"run: {{command: [cat, {outside}]}}", name="q")
    (exact,), (timed,) = points("p -e x --warmup 1"), points("q -e x --repetitions 6")
    assert "machine, which is not included" in send()
    write(outside, "v: 2")
    assert "the results differ (v 1 then, 2 now)" in ckflow("replay --yes", exact["uid"], code=1).out
    timed["features"]["platform"]["model"] = "Another board"
    write(tmp_path / f"receiver/experiments/x/{timed['uid']}.json", json.dumps(timed))
    said = ckflow("replay --yes", timed["uid"]).out
    assert "ms is 2x" in said and "other hardware" in said and "worse" not in said
    assert "cannot tell" in ckflow("replay --yes --fail-if-worse 5", timed["uid"], code=2).err


def test_a_damaged_program_is_not_run_and_importing_again_mends_it(ckflow, points, program, send, tmp_path):
    program(VALUE + "run: {command: [cat, figure]}", figure="v: 1")
    (point,) = points("p -e x")
    send()
    write(tmp_path / "receiver/experiments/x/contents" / hashlib.sha256(b"v: 1").hexdigest(), "v: 2")
    assert "does not match its hash" in ckflow("replay --yes", point["uid"], code=2).err
    ckflow("import", tmp_path / "a.tar.gz")
    assert median(replayed(ckflow, point), "v") == 1


def test_a_listing_that_leaves_its_folder_is_refused(ckflow, points, program, send, tmp_path):
    program(VALUE + "run: {command: [echo, 'v: 1']}")
    (point,) = points("p -e x")
    send()
    programs = tmp_path / "receiver/experiments/x/contents"
    link = programs.parent / "manifests" / point["uid"]
    listing = (programs / link.read_text()).read_text().replace("source/p/", "../p/")
    link.write_text(write(programs / hashlib.sha256(listing.encode()).hexdigest(), listing).name)
    assert "not safe to unpack" in ckflow("replay --yes", point["uid"], code=2).err
    assert "not safe to unpack" in ckflow("import -e copy", programs.parent, code=1).err


def test_ones_own_point_does_not_begin_to_ask(ckflow, points):
    (point,) = points("-e x --command true")
    ckflow("export x --with-programs -o a.zip")
    ckflow("import a.zip")
    ckflow("import a.zip -e copy")
    assert "About to run" not in ckflow("replay", point["uid"]).err


def test_a_missing_dependency_is_named(ckflow, points, program, workspace, send, tmp_path):
    program(VALUE + "deps: {cc: {tags: [compiler, lang-c]}}\nrun: {command: [echo, 'v: 1']}")
    (point,) = points("p -e x")
    send()
    programs = tmp_path / "receiver/experiments/x/contents"
    link = programs.parent / "manifests" / point["uid"]
    listing = json.loads((programs / link.read_text()).read_text())
    entry = listing["files"]["source/p/program.yaml"]
    text = (programs / entry["sha256"]).read_text().replace("lang-c", "lang-x")
    entry["sha256"] = write(programs / hashlib.sha256(text.encode()).hexdigest(), text).name
    link.write_text(
        write(programs / hashlib.sha256(json.dumps(listing).encode()).hexdigest(), json.dumps(listing)).name
    )
    said = ckflow("replay --yes", point["uid"], code=1).err
    assert f"The point had {point['deps']['cc']['name']}" in said and "ckflow detect" in said


def test_a_run_that_measured_nothing_leaves_no_experiment(ckflow, program, workspace):
    program("deps: {data: {tags: [nothing-has-this]}}\nrun: {command: ['true']}")
    ckflow("run p -e x", code=1)
    assert not (workspace.root / "experiments/x").exists()


def test_a_binary_of_the_senders_is_built_again(ckflow, points, sender, send):
    main = 'int main(void) { fprintf(fopen(getenv("CKFLOW_RESULT"), "w"), "{\\"v\\": %d}", V); }'
    write(sender / "m.c", f"#include <stdio.h>\n#include <stdlib.h>\n{main}")
    write(sender / "Makefile", "bench: m.c\n\t$(CC) -DV=1 m.c -o bench\n")
    subprocess.run([tool("cc"), "-DV=2", "m.c", "-o", "bench"], check=True)
    (point,) = points("-e x --command ./bench --build", f"{tool('make')} -B")
    assert "makes again: bench" in send() and b"\x7fELF" not in contents(sender.parent / "a.tar.gz")
    assert median(replayed(ckflow, point), "v") == 1


@pytest.mark.parametrize("answer", [True, False])
def test_at_a_terminal_replay_asks(ckflow, points, send, tmp_path, monkeypatch, answer):
    (point,) = points("-e x --command", f"touch {tmp_path}/ran")
    (tmp_path / "ran").unlink()
    send()
    monkeypatch.setattr("ckflow.cli.options.agrees", lambda question: question == "Run it?" and answer)
    assert f"touch {tmp_path}/ran" in ckflow("replay", point["uid"], code=0 if answer else 2).err
    assert (tmp_path / "ran").exists() == answer


def test_a_shared_program_replays_on_a_board(ckflow, points, program, sender, send, make_sshd):
    program(VALUE + "choices: {file: x}\nrun: {command: [cat, '{file}', more]}")
    write(sender / "more", "")
    (point,) = points("p -e x --input more -s", f"file={write(sender / 'data', 'v: 3')}")
    send()
    make_sshd().add(Workspace.find())
    new = replayed(ckflow, point, "-t", "board")
    assert (new["target"], median(new, "v")) == ("board", 3)


def test_a_dependency_is_resolved_to_the_one_that_the_point_had(ckflow, points, program, send, tmp_path):
    tool("gcc"), tool("clang")
    program(VALUE + "deps: {cc: {tags: [compiler, lang-c]}}\nrun: {command: [echo, 'v: 1']}")
    program("deps: {cc: {tags: [lang-c, compiler, '{kind}']}}\nchoices: {kind: gcc}\nrun: {command: [echo]}", "q")
    names = ["{name}-{version}".format(**point["deps"]["cc"]) for point in points("q -s kind=gcc,clang")]
    found = points(f"p -e x --dep cc={','.join(names)}")
    send()
    shutil.rmtree(tmp_path / "receiver/env")
    assert [replayed(ckflow, point)["deps"]["cc"]["name"] for point in found] == ["gcc", "clang"]


def test_an_exported_env_is_known_only_during_the_replay(ckflow, points, program, workspace, sender, send, tmp_path):
    package = "tags: [table]\nfile: table.txt\nexported: true"
    write(workspace.root / "packages/table/package.yaml", package)
    write(tmp_path / "receiver/packages/table/package.yaml", package)
    ckflow("detect table --path", write(sender / "data/table.txt", "v: 1").parent)
    program(VALUE + "deps: {table: {tags: [table]}}\nrun: {command: [cat, '{table}']}")
    (point,) = points("p -e x")
    send()
    ckflow("remove env table")
    ckflow("detect table --path", write(tmp_path / "own/table.txt", "v: 2").parent)
    before = files_in(tmp_path / "receiver/env/table")
    assert median(replayed(ckflow, point), "v") == 1
    assert [path.name for path in (tmp_path / "receiver/env").glob("table*")] == ["table"]
    assert files_in(tmp_path / "receiver/env/table") == before


def test_a_checksum_is_a_result_and_a_timer_that_stood_still_is_none(ckflow, points, send):
    report = """echo '{"checksum": 7, "kernel_time": 1, "unused": 0}' > "$CKFLOW_RESULT\""""
    (point,) = points("-e x --repetitions 2 --command", report)
    send()
    assert ckflow("replay --yes --format json", point["uid"]).json["replay"]["agreeing"] == ["checksum"]


def commit_all():
    for words in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qmt"],
    ):
        subprocess.run(["git", *words], check=True)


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


def test_secrets_are_in_no_point_archive_or_report(ckflow, points, workspace, sender, tmp_path, monkeypatch):
    secret = "made-up'0123456789"
    command = 'echo "$API_TOKEN" > kept; set -x; false "$API_TOKEN"'
    monkeypatch.setenv("API_TOKEN", secret)
    (point,) = points("-e x --output kept --command", command, code=1)
    assert "[secret API_TOKEN " in point["log"]
    path = workspace.root / f"experiments/x/{point['uid']}.json"
    assert "0123456789" not in path.read_text()
    assert "output file kept holds the value of $API_TOKEN" in ckflow("export x -o a.tar").err
    write(path, json.dumps({**point, "log": f"{secret[9:]} and {secret}", "source": {}}))  # as the release stored it
    for line in ("export x -o b.tar", "export x -o b.json", "report x -o b.html"):
        ckflow(line)
        assert b"123456789 and" not in (sender / line.split()[-1]).read_bytes()


def test_a_secret_that_only_the_board_has_is_masked(points, workspace, make_sshd, tmp_path):
    board = make_sshd(path="/usr/bin:/bin BOARD_TOKEN=made-up-on-the-board")  # the rest of sshd's SetEnv line
    board.add(workspace)
    (point,) = points("-t board --command", "echo $BOARD_TOKEN; false", code=1)
    assert point["log"].startswith("[secret BOARD_TOKEN ")


def test_a_mask_is_never_run(ckflow, points, sender, send, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "made-up-first-1")
    monkeypatch.setenv("OLD_TOKEN", "made-up-second-22")
    line = "-e x -s key=made-up-first-1,made-up-second-22 --command", f"printf %s {{key}} | wc -c | {REPORT}"
    first, second = points(*line)
    assert first["choices"] != second["choices"] and "made-up" not in json.dumps([first, second])
    assert [point["uid"] for point in points(*line)] == [first["uid"], second["uid"]]
    assert "putting back the value of $API_TOKEN" in ckflow("replay", first["uid"]).err
    assert median(replayed(ckflow, second), "v") == len("made-up-second-22")
    send()
    assert "sender's $API_TOKEN" in ckflow("replay --yes", first["uid"], code=2).err


def test_a_strangers_point_asks_wherever_it_goes(ckflow, points, program, workspace, tmp_path):
    program("choices: {word: a}\nrun: {command: [echo, '{word}']}")
    (point,) = points("p -e x")
    forged = {**point, "uid": "f" * 16, "choices": {"word": "strange"}}
    ckflow("import -e y", write(tmp_path / "forged.json", json.dumps(forged)))
    shutil.copy(workspace.root / f"experiments/y/{forged['uid']}.json", workspace.root / "experiments/x")
    assert "word=strange" in ckflow("replay", forged["uid"], code=2).err
    assert "word=strange" in ckflow("replay", replayed(ckflow, forged)["uid"], code=2).err
    assert points("p -e y")[0]["choices"] == {"word": "a"}  # though the forged point has its identity
    ckflow("import -e z", write(tmp_path / "true.json", json.dumps(point)))
    assert "because it was imported" in ckflow("run p -e z --repetitions 1 --warmup 0").err
    ledgers = {path.parent.name: path.read_text().split() for path in workspace.root.glob("experiments/*/.imported")}
    assert ledgers["z"] == [point["uid"]] and ledgers["y"][1] == "stranger" and ledgers["again"][1] == "replay"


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

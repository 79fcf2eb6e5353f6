"""An archive made with --with-programs replays in another workspace, after the first is deleted."""

import csv
import hashlib
import json
import shutil
import subprocess

import pytest

from ckflow.util.workspace import Workspace
from tests.helpers.sharing import REPORT, TIMED, VALUE, contents, files_in, replayed
from tests.support import median, tool, write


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


def test_a_figure_that_was_zero_and_is_no_longer_differs(ckflow, points, send, monkeypatch):
    monkeypatch.setenv("ERRORS", "0")
    (point,) = points("-e x --repetitions 2 --command", f"printenv ERRORS | {REPORT}")
    send()
    monkeypatch.setenv("ERRORS", "5")
    assert "the results differ (v 0 then, 5 now)" in " ".join(ckflow("replay --yes", point["uid"]).out.split())

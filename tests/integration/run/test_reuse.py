"""A point or a build is reused only while all that it read is unchanged."""

import json
import os
import shlex
import signal
import subprocess
import sys

import pytest

from ckflow.board.inspection import Inspector
from tests.support import median, start, tool, wait_until, write

VALUE = "metrics: {v: {better: lower, pattern: 'v: (\\S+)'}}\n"
PYTHON = shlex.quote(os.path.realpath(sys.executable)) + " -S"
REPORT = 'sed \'s/.*/{"v": &}/\' > "$CKFLOW_RESULT"'
PRINT = '#include <stdio.h>\n#include <stdlib.h>\nint main(void) { printf("v: %d\\n", VALUE); }\n'


@pytest.fixture
def resume(ckflow):
    """Runs into one experiment. Gives the value of v, whether it was measured now, and the messages."""
    seen = set()

    def call(line, *words, code=0):
        result = ckflow(f"run -e x --repetitions 1 --format json {line}", *words, code=code)
        (point,) = result.json
        is_new = point["uid"] not in seen
        seen.add(point["uid"])
        return point["characteristics"].get("v", {}).get("median"), is_new, result.err

    return call


@pytest.mark.parametrize(
    ("command", "file", "template", "named"),
    [
        ("mytool", "bin/mytool", "#!/bin/sh\necho {}", "mytool"),
        ("(cd sub && ./b.sh)", "sub/b.sh", "#!/bin/sh\necho {}", "./sub/b.sh"),
        (f"{PYTHON} -c 'import helper'", "helper.py", "print({})", "./helper.py"),
        ('cat "$(echo da)ta/1"', "data/1", "{}\n", "./data/1"),
        ("cat .hidden", ".hidden", "{}\n", "./.hidden"),
    ],
)
def test_an_edit_to_anything_read_is_measured_and_named(resume, tmp_path, monkeypatch, command, file, template, named):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    line = ("--command", f"{command} | {REPORT}")
    path = write(tmp_path / file, template.format(1), 0o755)
    assert resume(*line)[:2] == (1, True)
    write(tmp_path / "notes.txt", "nothing reads this")
    # Within the same second, or Python would write another cache file, which is a change.
    os.utime(path, ns=(path.stat().st_atime_ns, path.stat().st_mtime_ns ^ 1))
    assert resume(*line)[:2] == (1, False)
    path.write_text(template.format(22))
    value, _, said = resume(*line)
    assert value == 22 and "measuring again" in said and named in said
    path.write_text(template.format(1))
    assert resume(*line)[:2] == (1, True)


def test_a_file_that_appears_or_a_link_that_moves_is_a_change(resume, tmp_path, monkeypatch):
    for name, value in (("old/mytool", 1), ("other/mytool", 3), ("data/a", 10), ("ten", 100), ("twenty", 200)):
        write(tmp_path / name, f"#!/bin/sh\necho {value}\n", 0o755)
    (tmp_path / "link").symlink_to("ten")
    path = f"{tmp_path}/new:{tmp_path}/old:{os.environ['PATH']}"
    monkeypatch.setenv("PATH", path)
    parts = "mytool; ./link; for f in data/*; do $f; done; [ ! -e flag ] || echo 1000"
    line = ("--command", f"({parts}) | awk '{{n += $1}} END {{print n}}' | {REPORT}")
    assert resume(*line)[0] == 111
    monkeypatch.setenv("PATH", f"{tmp_path}/empty:{path}")
    assert resume(*line)[:2] == (111, False)
    write(tmp_path / "new/mytool", "#!/bin/sh\necho 2", 0o755)
    assert resume(*line)[0] == 112
    monkeypatch.setenv("PATH", f"{tmp_path}/other:{path}")
    assert resume(*line)[0] == 113
    write(tmp_path / "data/b", "#!/bin/sh\necho 10", 0o755)
    assert resume(*line)[0] == 123
    (tmp_path / "link").unlink()
    (tmp_path / "link").symlink_to("twenty")
    assert resume(*line)[0] == 223
    (tmp_path / "flag").touch()
    assert resume(*line)[0] == 1223


def test_a_shared_library_and_the_variable_that_finds_it_count(resume, tmp_path, monkeypatch):
    def library(folder, value):
        source = write(tmp_path / folder / "v.c", f"int v(void) {{ return {value}; }}")
        subprocess.run([tool("cc"), "-shared", "-fPIC", source, "-o", source.with_name("libv.so")], check=True)

    library("a", 1)
    library("b", 2)
    write(tmp_path / "m.c", "int v(void);\n" + PRINT.replace("VALUE", "v()").replace("v: ", ""))
    subprocess.run([tool("cc"), "m.c", "-La", "-lv", "-o", "m"], check=True)
    line = ("--command", f"./m | {REPORT}")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "a"))
    assert resume(*line)[0] == 1
    library("a", 3)
    assert resume(*line)[0] == 3
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "b"))
    value, _, said = resume(*line)
    assert value == 2 and "$LD_LIBRARY_PATH" in said


@pytest.mark.slow
def test_variables_count_where_they_are_named_and_no_secret_is_stored(resume, ckflow, program, workspace, monkeypatch):
    program(VALUE + "build: {sources: [m.c]}", m_c=PRINT.replace("VALUE", 'atoi(getenv("MY_TOKEN") ?: "0")'))
    assert resume("p")[0] == 0
    monkeypatch.setenv("MY_TOKEN", "7 hunter2")
    assert resume("p")[0] == 7
    monkeypatch.setenv("NOBODY_READS_THIS", "1")
    monkeypatch.setenv("SHLVL", "9")
    assert resume("p")[:2] == (7, False)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    _, is_new, said = resume("p")
    assert is_new and "$OMP_NUM_THREADS" in said
    monkeypatch.delenv("OMP_NUM_THREADS")
    assert resume("p")[:2] == (7, False)
    assert "$OMP_NUM_THREADS" in ckflow("compare -e x OMP_NUM_THREADS=unset OMP_NUM_THREADS=3").out
    stored = "".join(path.read_text() for path in workspace.root.glob("experiments/x/*.json"))
    assert '"OMP_NUM_THREADS":"3"' in stored and "hunter2" not in stored and "NOBODY_READS_THIS" not in stored


def test_points_from_other_inputs_are_never_pooled_silently(ckflow, tmp_path):
    for value, sizes in ((1, "1,2"), (2, "2")):
        write(tmp_path / "data", f"{value}\n")
        ckflow(f"run -e x --repetitions 1 -s n={sizes} --command", f"cat data | {REPORT} # {{n}}")
    rows = ckflow("show experiment points x --format csv --columns n,v,inputs").out.splitlines()[1:]
    marks = [row.rpartition(",")[2] for row in rows]
    assert len(marks) == 3 and marks[0] == marks[1] != marks[2]
    assert "inputs" in ckflow("show experiment points x").out
    assert "./data" in ckflow("compare -e x", f"inputs={marks[0]}", f"inputs={marks[2]}").out


def test_the_gate_judges_the_files_as_they_are_now(ckflow, program, tmp_path):
    data = tmp_path / "data"
    program(VALUE + f"run: {{command: [cat, {data}]}}")
    for experiment, value, code in (("a", 1, 0), ("b", 2, 1), ("b", 1, 0), ("b", 2, 1)):
        data.write_text(f"v: {value}")
        ckflow(f"run p -e {experiment} --repetitions 1")
        ckflow(f"compare a {experiment} --fail-if-worse 5", code=code)


@pytest.mark.parametrize("warmup", [0, 1])
def test_a_command_that_writes_into_its_own_folder_still_resumes(ckflow, tmp_path, warmup):
    write(tmp_path / "in.txt", "b\na\n")
    write(tmp_path / "main.py", "import helper, sys\nopen(f'made{sys.argv[1]}.txt', 'w').write(open('in.txt').read())")
    write(tmp_path / "helper.py", "")
    command = f"{PYTHON} main.py {{n}}; sort in.txt -o {{out}}; cp in.txt copy; mkdir -p d; date +%N | tee d/{{n}} log"
    line = f"run -e x --repetitions 2 --warmup {warmup} -s out=sorted --format json --command"
    first = ckflow(line, command, "-s", "n=1,2").json
    resumed = ckflow(line, command, "-s", "n=1..3")
    # Python lists the folder, to which the second point added a file after the first was measured.
    unchecked = "whether a change to the names in . matters" if warmup else "every file that it reads"
    assert resumed.json[:2] == first and f"Not checked: {unchecked}" in resumed.err
    assert ckflow(line, command, "-s", "n=1..3").json == resumed.json


def test_what_cannot_be_checked_is_named(resume, tmp_path):
    write(tmp_path / "count", "0\n")
    line = ("--command", "n=$(cat count); echo $((n + 1)) > count")
    resume(*line)
    _, is_new, said = resume(*line)
    assert not is_new and "Not checked: ./count, which it both reads and changes" in said


def test_only_the_first_warm_up_run_is_observed(points, tmp_path):
    points("--warmup 2 --repetitions 3 --command", "grep -c 'TracerPid:.0' /proc/self/status >> log; true")
    assert (tmp_path / "log").read_text().split() == ["0", "1", "1", "1", "1"]


def test_a_program_that_refuses_to_be_observed_is_still_measured(resume, program):
    refusal = 'system("grep -q TracerPid:.0 /proc/self/status") ? exit(1), 0 : 5'
    program(VALUE + "build: {sources: [m.c]}", m_c=PRINT.replace("VALUE", f"({refusal})"))
    assert resume("p")[0] == 5
    assert "it failed when it was observed" in resume("p")[2]


def test_a_crash_is_measured_again_once_its_missing_file_exists(resume, tmp_path):
    line = ("--command", f"cat later > /dev/null && echo 4 | {REPORT}")
    resume(*line, code=1)
    assert resume(*line, code=1)[1] is False
    write(tmp_path / "later", "")
    assert resume(*line)[0] == 4


def test_files_and_variables_that_hooks_read_count(resume, program, tmp_path, monkeypatch):
    table = write(tmp_path / "table", "1")
    program(
        "hooks: hooks.py\nrun: {command: ['true']}",
        hooks_py=f"""
        import os, pathlib
        AT_IMPORT = int(pathlib.Path({str(table)!r}).read_text())
        def check(trial, output):
            return {{"v": AT_IMPORT + int(os.environ.get("MY_OFFSET", 0))}}
        """,
    )
    assert resume("p")[0] == 1
    assert resume("p")[1] is False
    table.write_text("2")
    assert resume("p")[0] == 2
    monkeypatch.setenv("MY_OFFSET", "10")
    assert resume("p")[0] == 12


def test_a_change_of_source_or_method_is_named(resume, program):
    folder = program(VALUE + "run: {command: [cat, data]}", data="v: 1")
    resume("p")
    write(folder / "data", "v: 2")
    assert "because of a change to data" in resume("p")[2]
    assert "because of a change to --warmup" in resume("p --warmup 2")[2]


def test_a_point_that_does_not_say_what_it_read_is_measured_again(resume, workspace):
    resume("--command true")
    (path,) = workspace.root.glob("experiments/x/*.json")
    point = json.loads(path.read_text())
    del point["source"]["reads"]
    path.write_text(json.dumps(point))
    assert resume("--command true")[1] and not path.exists()


def test_inputs_are_sent_and_hashed(resume, program, tmp_path, any_target):
    folder = program(
        VALUE + f"inputs: [../common, {tmp_path}/set]\nchoices: {{near: x, far: x}}\n"
        f"run: {{command: [sh, -c, 'echo v: $(($(cat \"$@\")0))', sh, ../common/a, {tmp_path}/set/b, '{{near}}', "
        "'{far}', extra/e]}"
    )
    files = [folder.parent / "common/a", *(tmp_path / name for name in ("set/b", "my c", "far/d", "extra/e"))]
    for path in files:
        write(path, "1+")
    line = ("p -t board --warmup 0 --input extra -s 'near=my c' -s", f"far={files[3]}")
    assert resume(*line)[0] == 5
    assert resume(*line)[1] is False
    for path in files:
        path.write_text("10+")
    value, _, said = resume(*line)
    assert value == 50 and all(name in said for name in ("../common", "/set", "my c", "far/d", "extra"))


def test_absolute_inputs_are_copies_on_a_board_and_its_own_files_are_checked(resume, tmp_path, sshd):
    given, own = write(tmp_path / "given", "1\n"), write(tmp_path / "own", "1\n")
    command = f"[ {given} != '{tmp_path}'/given ] && cat {given} {own} | tr -d '\\n' | {REPORT}"
    line = ("-t board --input", given, "--command", command)
    assert resume(*line)[0] == 11
    own.write_text("2\n")
    assert resume(*line)[0] == 12
    assert resume(*line)[1] is False


def test_a_missing_input_is_refused_and_a_replay_finds_its_inputs(ckflow, points, program, tmp_path, monkeypatch):
    program(VALUE + "choices: {file: x}\nrun: {command: [cat, '{file}', more]}")
    assert "more does not exist" in ckflow("run p --input more --dry-run", code=2).err
    write(tmp_path / "data", "v: 3\n")
    write(tmp_path / "more", "")
    (point,) = points("p -s file=data --input more")
    monkeypatch.chdir("/")
    ckflow("replay -e again", point["uid"])
    assert median(ckflow("show experiment points again --format json").json[0], "v") == 3


@pytest.mark.usefixtures("own_cache")
class TestBuilds:
    def test_data_beside_the_sources_is_never_taken_from_the_cache(self, ckflow, points, program):
        source = PRINT.replace("VALUE", 'fgetc(fopen("data", "r")) - \'0\'')
        folder = program(VALUE + "build: {sources: [m.c]}", m_c=source, data="1")
        assert median(points("p")[0], "v") == 1
        write(folder / "data", "2")
        assert ckflow("compile p --format json").json[0]["status"] == "cached"
        assert median(points("p")[0], "v") == 2

    @pytest.mark.parametrize("build", ["sources: [m.c]", "command: 'cc $CFLAGS m.c -o m', binary: m"])
    @pytest.mark.slow
    def test_headers_anywhere_count_and_so_does_one_that_hides_another(self, resume, program, tmp_path, build):
        if build.startswith("command"):
            tool("cc")
        flags = f"flags: [-isystem{tmp_path}/first, -isystem{tmp_path}/second]"
        program(VALUE + f"build: {{{build}, {flags}}}", m_c="#include <v.h>\n" + PRINT)
        assert resume("p", code=1)[0] is None
        assert resume("p", code=1)[1] is False
        header = write(tmp_path / "second/v.h", "#define VALUE 1")
        assert resume("p")[0] == 1
        assert resume("p")[1] is False
        header.write_text("#define VALUE 2")
        value, _, said = resume("p")
        assert value == 2 and "second/v.h (in the build)" in said
        write(tmp_path / "first/v.h", "#define VALUE 3")
        assert resume("p")[0] == 3

    def test_the_compiler_that_make_picks_counts(self, ckflow, points, program, tmp_path, monkeypatch):
        tool("make")
        program(VALUE + "build: {command: make m, binary: m}", m_c=PRINT)
        for value, status in ((1, "built"), (2, "built"), (1, "cached")):
            monkeypatch.setenv("CXX", "unused")
            monkeypatch.setenv("TARGET_ARCH", f"-DVALUE={value}")
            assert ckflow("compile p --format json").json[0]["status"] == status
            assert median(points("p")[0], "v") == value


def test_the_targets_digest_sees_every_byte_and_finds_names_in_any_place(machine, tmp_path, monkeypatch):
    content = bytes(range(37))
    edits = [content[:at] + b"\xff" + content[at + 1 :] for at in range(37)]
    for number, version in enumerate([content, content + b"\0", content[:-1], b"", *edits]):
        (tmp_path / str(number)).write_bytes(version)
    (tmp_path / "names").write_bytes(b"goJoinsLONG_NAMEtogether QZX1 ZQ\0")
    for name in ("LONG_NAME", "QZX", "ZQ", "ABSENT_NAME"):
        monkeypatch.setenv(name, "1")
    inspector = Inspector(machine.link, machine.stopwatch.path)
    states = inspector.states(str(tmp_path / str(number)) for number in range(41))
    assert len({state.digest for state in states.values()}) == 41
    assert set(inspector.states([f"{tmp_path}/names"])[f"{tmp_path}/names"].variables) == {"LONG_NAME", "ZQ"}


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.system)])
def test_an_interrupted_interleave_keeps_its_rounds_and_is_measured_again(ckflow, workspace, tmp_path, number):
    command = "echo {n} >> count; [ $(wc -l < count) != 8 ] || { touch stuck; sleep 100; }"
    words = ["run", "-e", "x", "-s", "n=1..3", "--interleave", "--repetitions", "4", "--warmup", "0", "--command"]
    process = start(*words, f"sleep 0.2; {command}")
    wait_until((tmp_path / "stuck").exists)
    process.send_signal(number)
    process.communicate()
    kept = ckflow("show experiment points x --format json").json
    assert [point["method"]["stopped"] for point in kept] == ["interrupted"] * 3
    assert {len(point["characteristics"]["wall_s"]["samples"]) for point in kept} in ({1}, {2})
    ckflow("", *words, f"sleep 0.2; {command}")
    whole = ckflow("show experiment points x --format json").json
    assert [len(point["characteristics"]["wall_s"]["samples"]) for point in whole] == [4] * 3


def test_a_batch_ends_before_its_output_fills_memory(machine, tmp_path):
    from ckflow.board.timing import Job

    assert len(machine.stopwatch.run(Job(["head", "-c", "3000000", "/dev/zero"], str(tmp_path), 60), 100)) == 2

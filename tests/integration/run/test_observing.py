"""What the observer cannot see is said, and observing never changes a result."""

import contextlib
import json
import os
import shlex
import shutil
import socket
import sqlite3
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.integration.run.test_reuse import PRINT, REPORT, VALUE, resume  # noqa: F401
from tests.support import COMMAND, median, tool, write

# ruff: noqa: F811 - the fixture is imported
CALL = "#include <unistd.h>\n#include <sys/syscall.h>\nint main(void) { syscall(%s, 0, 0, 0, 0); }"


def compiled(tmp_path, source, *flags):
    subprocess.run([tool("cc"), write(tmp_path / "m.c", source), *flags, "-o", tmp_path / "m"], check=True)
    return "./m"


@pytest.mark.parametrize(
    ("call", "reason"),
    [
        ("425", "io_uring"),
        ("1000", "cannot decode"),
        ("SYS_chroot", "container"),
        ("SYS_openat, 0, 8", "cannot decode"),
    ],
)
def test_a_call_that_hides_a_path_means_not_checked(resume, tmp_path, call, reason):
    line = ("--command", compiled(tmp_path, CALL % call))
    resume(*line)
    _, is_new, said = resume(*line)
    assert not is_new and "Not checked: every file that it reads" in said and reason in said


def test_what_a_server_does_is_not_checked(resume, tmp_path):
    source = """
        #include <sys/socket.h>
        #include <sys/un.h>
        int main(void) {
            struct sockaddr_un to = {AF_UNIX, "s"};
            connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&to, sizeof to);
        }
    """
    line = ("--command", compiled(tmp_path, source))
    resume(*line)
    assert "Not checked" not in resume(*line)[2]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind("s")
        server.listen()
        assert resume(*line)[1]
        assert "it talks to a server" in resume(*line)[2]


@pytest.mark.system
def test_a_sanitized_program_behind_a_pipe_gives_its_result(resume, program, tmp_path):
    binary = compiled(tmp_path, PRINT.replace("VALUE", "3").replace("v: ", ""), "-fsanitize=address")
    line = ("--command", f"{binary} | {REPORT}")
    assert resume(*line)[0] == 3
    assert "LeakSanitizer" in resume(*line)[2]
    # A build that runs such a program must not keep what it made while it was observed.
    program(
        VALUE + f"build: {{command: '[ -e out ] || {tmp_path}/m | cat > out'}}\nrun: {{command: 'echo v: $(cat out)'}}"
    )
    assert resume("p")[0] == 3


def test_a_wrong_result_that_only_the_observed_run_gives_does_not_count(resume, program):
    program(VALUE + "run: {command: \"grep -q 'TracerPid:.0' /proc/self/status && echo v: 5; true\"}")
    assert resume("p")[0] == 5
    assert "it failed when it was observed" in resume("p")[2]


def test_a_stopped_process_stays_stopped_while_it_is_observed(points, tmp_path):
    states = "sh -c 'kill -STOP $$; echo ran >> log' & sleep 0.2; echo waited >> log; kill -CONT $!; wait"
    points("--warmup 1 --command", states)
    assert (tmp_path / "log").read_text().split() == ["waited", "ran"] * 2


def test_a_doubt_costs_one_run_for_the_points_that_read_alike_and_tables_say_so(ckflow, tmp_path):
    write(tmp_path / "data/a", "")
    line = ("run -e x --repetitions 2 -s n=1..3 --command", "ls data > /dev/null; echo {n} >> log; echo $$")
    assert "kept" not in ckflow(*line).out
    kept = ckflow(*line).out
    assert kept.count(" s ago") == 3 and "not checked" not in kept
    assert len((tmp_path / "log").read_text().split()) == 9
    write(tmp_path / "data/b", "")
    doubted = " ".join(ckflow(*line).out.split())
    assert "not checked (3 of 3 points): whether a change to the names in ./data matters" in doubted
    assert len((tmp_path / "log").read_text().split()) == 10


def test_again_builds_again(resume, program, tmp_path):
    program(VALUE + f"build: {{command: 'echo 1 >> {tmp_path}/builds'}}\nrun: {{command: 'echo v: 1'}}")
    for flag, builds in (("", 1), ("", 1), ("--again", 2)):
        resume(f"p {flag}")
        assert len((tmp_path / "builds").read_text().split()) == builds


@pytest.mark.usefixtures("own_cache")
def test_a_variable_that_a_build_reads_unseen_counts_only_if_it_changes_what_is_made(resume, program, monkeypatch):
    program(
        VALUE + "build: {command: sh make.sh}\nrun: {command: [cat, out]}", make_sh='x=B; eval "echo v: \\$A_$x" > out'
    )
    monkeypatch.setenv("A_B", "1")
    assert resume("p")[0] == 1
    monkeypatch.setenv("UNRELATED", "1")
    assert resume("p")[:2] == (1, False)
    monkeypatch.setenv("A_B", "2")
    value, _, said = resume("p")
    assert value == 2 and "the environment or a listed folder (in the build)" in said


def test_a_point_depends_on_its_own_input_alone(ckflow, program, tmp_path):
    hooks = "def check(trial, output):\n    return {'v': int(open(trial.inputs[trial.choices['file']]).read())}"
    program("choices: {file: a}\nhooks: h.py\nrun: {command: 'true'}", h_py=hooks)
    for name in "ab":
        write(tmp_path / name, "1")
    line = "run p -e x -s file=a,b --repetitions 1 --format json"
    first = ckflow(line).json
    write(tmp_path / "a", "2")
    a, b = ckflow(line).json
    assert a["characteristics"]["v"]["median"] == 2 and b == first[1]


def test_what_hooks_list_or_do_not_find_counts(resume, program, tmp_path):
    hooks = f"""
        import contextlib, glob
        def check(trial, output):
            with contextlib.suppress(FileNotFoundError):
                return {{"v": int(open("{tmp_path}/override").read())}}
            return {{"v": len(glob.glob("{tmp_path}/data/*"))}}
    """
    program("hooks: h.py\nrun: {command: 'true'}", h_py=hooks)
    write(tmp_path / "data/a", "")
    assert resume("p")[0] == 1 and resume("p")[1] is False
    write(tmp_path / "data/b", "")
    assert resume("p")[0] == 2
    write(tmp_path / "override", "7")
    assert resume("p")[0] == 7


@pytest.mark.slow
def test_an_installed_library_that_hooks_import_counts(program, tmp_path):
    program("hooks: h.py\nrun: {command: 'true'}", h_py="import lib\ndef check(trial, output): return {'v': lib.V}")
    site = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": tmp_path}))
    environment = os.environ | {"PYTHONUSERBASE": str(tmp_path), "PYTHONPATH": str(site)}
    command = [*COMMAND, "run", "p", "-e", "x", "--repetitions", "1", "--format", "json"]
    points = []
    for version in (1, 1, 2):
        os.utime(write(site / "lib.py", f"V = {version}"), (version, version))
        points += json.loads(subprocess.check_output(command, env=environment))
    assert [point["characteristics"]["v"]["median"] for point in points] == [1, 1, 2]
    assert points[0]["uid"] == points[1]["uid"]


@pytest.mark.parametrize("mode", ["r+", "a+"])
def test_a_file_that_a_hook_opens_to_read_and_write_counts(resume, program, tmp_path, mode):
    hooks = f"def check(trial, output):\n f = open('{tmp_path}/n', '{mode}'); f.seek(0); return {{'v': int(f.read())}}"
    program("hooks: h.py\nrun: {command: 'true'}", h_py=hooks)
    for value in (1, 2):
        write(tmp_path / "n", str(value))
        assert resume("p")[0] == value


def test_what_a_hook_reads_in_another_thread_counts(resume, program, tmp_path):
    hooks = f"""
        import concurrent.futures, pathlib
        def check(trial, output):
            with concurrent.futures.ThreadPoolExecutor() as pool:
                return {{"v": int(pool.submit(pathlib.Path("{tmp_path}/n").read_text).result())}}
    """
    program("hooks: h.py\nrun: {command: 'true'}", h_py=hooks)
    for value in (1, 2):
        write(tmp_path / "n", str(value))
        assert resume("p")[0] == value


def test_a_point_depends_on_what_an_earlier_one_left_in_their_copy(ckflow, program, tmp_path):
    script = f"[ -e cache ] || cat {tmp_path}/n > cache; cat cache | {REPORT}"
    program("choices: {k: [1, 2]}\nrun: {command: [sh, r.sh, '{k}']}", r_sh=script)
    for value in (5, 9):
        write(tmp_path / "n", str(value))
        points = ckflow("run p -e x -s k=all --repetitions 1 --format json").json
        assert [point["characteristics"]["v"]["median"] for point in points] == [value] * 2


def test_a_build_that_names_a_variable_of_the_login_follows_it(ckflow, program, monkeypatch):
    program(
        "build: {command: [sh, b.sh]}\nrun: {command: [sh, r.sh]}", b_sh="echo $LINES > n", r_sh=f"cat n | {REPORT}"
    )
    for value in (41, 42):
        monkeypatch.setenv("LINES", str(value))
        (point,) = ckflow("run p -e x --repetitions 1 --format json").json
        assert point["characteristics"]["v"]["median"] == value


def test_figures_from_two_tools_on_path_both_stay(ckflow, resume, tmp_path, monkeypatch):
    path = os.environ["PATH"]
    for value in (1, 2):
        monkeypatch.setenv("PATH", f"{write(tmp_path / f'bin{value}/mytool', f'echo {value}', 0o755).parent}:{path}")
        assert resume("--command", f"mytool | {REPORT}")[0] == value
    rows = ckflow("show experiment points x --format csv --columns v,inputs").out.split()[1:]
    assert [row.replace(".0", "") for row in rows] == ["1,1", "2,2"]


@pytest.mark.slow
def test_the_build_of_a_replay_is_not_taken_for_that_of_ones_own_program(
    ckflow, resume, program, workspace, own_cache, tmp_path
):
    text = VALUE + "build: {sources: [m.c]}\nrun: {command: ['{binary}']}"
    program(text, m_c=f'#include "v.h"\n{PRINT}', v_h="#define VALUE 11")
    (point,) = ckflow("run p -e theirs --repetitions 1 --format json").json
    ckflow("export theirs --with-programs -o", tmp_path / "a.tar.gz")
    shutil.rmtree(workspace.root / "experiments")
    ckflow("import", tmp_path / "a.tar.gz")
    shutil.rmtree(own_cache / "builds")
    ckflow(f"replay {point['uid']} --yes")
    program(text, v_h="#define VALUE 22")
    assert resume("p")[0] == 22


def test_a_process_that_a_hook_starts_is_not_checked(resume, program):
    program("hooks: h.py\nrun: {command: 'true'}", h_py="import subprocess\ndef prepare(trial): subprocess.run('true')")
    resume("p")
    assert "the processes that its hooks start" in resume("p")[2]


def test_a_suite_stores_what_it_read_once_and_every_point_has_it(ckflow, workspace, tmp_path):
    results = write(tmp_path / "r.json", json.dumps([{"name": name, "time_s": 1} for name in "abc"]))
    line = ("run -e x --repetitions 1 --results json --format json --command", 'cat r.json > "$CKFLOW_RESULT"')
    first = ckflow(*line).json
    files = sorted(workspace.root.glob("experiments/x/*.json"))
    assert sum("r.json" in json.dumps(json.loads(path.read_text())["source"].get("reads")) for path in files) == 1
    assert all("reads.files" in ckflow("show point", point["uid"]).out for point in first)
    assert ckflow(*line).json == first
    results.write_text(results.read_text().replace("1", "2"))
    assert [point["characteristics"]["time_s"]["median"] for point in ckflow(*line).json] == [2] * 3
    rows = ckflow("show experiment points x --format csv --columns inputs").out.split()[1:]
    assert rows == ["1"] * 3 + ["2"] * 3


@pytest.mark.parametrize(
    ("prefix", "named"),
    [
        ("taskset -c 0", "CPU affinity"),
        ("nice", "nice level"),
        ("prlimit -n99", "limits"),
        ("""sh -c 'umask 063; "$@"' sh""", "umask"),
    ],
)
def test_what_a_process_inherits_counts(workspace, prefix, named):
    command = [*COMMAND, "run", "-e", "x", "--repetitions", "1", "--command", "true"]
    subprocess.run(command, check=True, capture_output=True)
    said = subprocess.run([*shlex.split(prefix), *command], check=True, capture_output=True, text=True).stderr
    assert "measuring again" in said and named in said


def test_a_file_in_a_folder_that_the_run_renames_is_not_checked(resume, tmp_path):
    write(tmp_path / "data/x", "1")
    line = ("--command", "mv data work; cat work/x; mv work data")
    resume(*line)
    assert "Not checked: ./work/x" in resume(*line)[2]


def test_a_copy_has_tracked_hidden_files_and_names_others_that_are_missed(ckflow, program, workspace):
    program("run: {command: [sh, r.sh]}", r_sh=f"(cat .n || echo 1) | {REPORT}")
    folder = write(workspace.root / "programs/p/.n", "8").parent
    (point,) = ckflow("run p --repetitions 1 --format json").json
    assert "incomplete tree: it looked for .n," in str(point["warnings"])
    subprocess.run("git init -q && git add .", shell=True, cwd=folder, check=True)
    (point,) = ckflow("run p --repetitions 1 --format json").json
    assert point["characteristics"]["v"]["median"] == 8 and "incomplete" not in str(point.get("warnings"))


def test_flags_that_a_build_does_not_get_are_named(ckflow, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O3")
    assert "does not get your CFLAGS" in ckflow("run --build true --command true --repetitions 1").err


def test_export_names_the_folders_and_outputs_of_a_bare_command(ckflow, tmp_path):
    for name in ("corpus/a", "results/old", "tree/.git/HEAD", "tree/x"):
        write(tmp_path / name, "")
    ckflow("run -e x --repetitions 1 --input tree --output results/x --command", "ls corpus; echo hi > results/x")
    said = " ".join(ckflow("export x --with-programs -o a.tar.gz").err.split())
    assert "wrote in corpus, results" in said and "without .git" in said and "travel: results/x" in said


@pytest.mark.system
@pytest.mark.parametrize("change", ["folder", "link", "module"])
def test_a_hooks_path_that_now_leads_elsewhere_measures_again(workspace, program, tmp_path, change):
    value = {
        "folder": "Path('n').read_text()",
        "link": f"(Path('{tmp_path}/current').resolve() / 'n').read_text()",
        "module": "__import__('params').N",
    }[change]
    hooks = f"from pathlib import Path\ndef check(trial, output): return {{'v': int({value})}}"
    program("hooks: hooks.py\nrun: {command: 'true'}", hooks_py=hooks)
    one, two = (write(tmp_path / name / "n", name).parent for name in "12")
    write(one / "params.py", "N = 1")
    (tmp_path / "current").symlink_to(one)

    def figure(folder):
        command = [
            Path(sys.executable).with_name("ckflow"),
            *["run", "p", "-e", "x", "--repetitions", "1", "--format", "json"],
        ]
        environment = os.environ | {"PYTHONPATH": f"{two}:{one}"}
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
        return median(json.loads(done.stdout)[0], "v")

    assert figure(one) == 1
    if change == "link":
        (tmp_path / "current").unlink()
        (tmp_path / "current").symlink_to(two)
    if change == "module":
        write(two / "params.py", "N = 2")
    assert figure(two if change == "folder" else one) == 2


def test_a_fresh_run_with_another_exact_figure_measures_again(points, program, tmp_path):
    script = f"echo n=$(ls {tmp_path}/data | wc -l) at $$"
    program(f"run: {{command: [sh, -c, '{script}']}}\nmetrics: {{n: {{exact: true, pattern: 'n=(.)'}}}}")
    for number in (1, 2):
        write(tmp_path / "data" / str(number), "")
        assert median(points("p -e x --warmup 1 --repetitions 2")[0], "n") == number


def test_a_database_that_a_hook_reads_counts(points, program, tmp_path):
    query = f"sqlite3.connect('{tmp_path}/db').execute('pragma user_version').fetchone()[0]"
    hooks = f"import sqlite3\ndef check(trial, output): return {{'v': {query}}}"
    program("hooks: hooks.py\nrun: {command: 'true'}", hooks_py=hooks)
    for number in (1, 2):
        with contextlib.closing(sqlite3.connect(tmp_path / "db")) as database:
            database.execute(f"pragma user_version = {number}")
        assert median(points("p -e x")[0], "v") == number

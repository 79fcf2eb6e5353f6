"""--duration on this machine. tests/system/boards/test_sustained.py has it on boards."""

import subprocess
import sys
import time

import pytest

import ckflow as api
from ckflow.board.streaming import Duration, Moment, stream
from ckflow.board.timing import Job, Run
from ckflow.schema import method
from tests.support import median, write

COST = "metrics: {cost: {better: lower, pattern: 'cost: (.+)'}}"
#: Each run adds a line to a file, and so knows its number.
COUNTING = 'echo >> "$1"; run=$(wc -l < "$1"); sleep 0.02\n'
KEEPS_GOING = "def prepare(trial):\n    trial.keeps_going = True\n"


@pytest.fixture(autouse=True)
def _brief_durations(monkeypatch):
    monkeypatch.setattr(method, "SHORTEST_DURATION_S", 0.1)


@pytest.fixture
def sustain(ckflow, program, tmp_path):
    """Keeps a script going, and gives its point."""

    def call(script, hooks="", flags="", code=0):
        starts = write(tmp_path / "starts", "")
        text = f"run: {{command: [sh, job.sh, {starts}]}}\n{COST}\n{'hooks: hooks.py' if hooks else ''}"
        program(text, job_sh=COUNTING + script, **({"hooks_py": hooks} if hooks else {}))
        (point,) = ckflow(f"run p --duration 0.3s --format json {flags}", code=code).json
        return point

    return call


def kinds(point):
    return {warning.partition(":")[0] for warning in point.get("warnings", [])}


def test_a_duration_is_its_own_point_that_resumes_replays_and_is_told_apart(ckflow, tmp_path):
    write(tmp_path / "e.yaml", "command: sleep 0.01\nduration: 0.4s")
    (point,) = ckflow("run e.yaml -e e --format json").json
    timeline = point["timeline"]
    assert (point["method"]["duration"], point["method"]["stopped"]) == (0.4, "duration")
    assert timeline["elapsed_s"][-1] >= 0.4 and sum(timeline["counts"]) > 2
    assert len(point["conditions"]["runs"]["elapsed_s"]) == len(point["characteristics"]["wall_s"]["samples"]) <= 8
    assert list(api.run(command="sleep 0.01", duration=0.4, experiment="e").uid) == [point["uid"]]

    (ordinary,) = ckflow("run e.yaml -e e --repetitions 2 --format json").json
    assert "timeline" not in ordinary
    assert "duration" in ckflow(f"compare {ordinary['uid']} {point['uid']}").out
    (longer,) = ckflow("run e.yaml -e longer --duration 0.5s --format json").json
    for one, other in ((ordinary, point), (point, ordinary), (point, longer)):
        assert "cannot tell" in ckflow(f"compare {one['uid']} {other['uid']} --fail-if-worse 500", code=2).err
    assert "duration" in ckflow("show experiment best e --minimize wall_s").out
    ckflow(f"replay {point['uid']} -e again", code=(0, 1))
    assert "wall_s_sustained" in api.load("again")


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("run --command true --repetitions 3", "--repetitions"),
        ("run --command true --interleave", "--interleave"),
        ("tune --command true --max-time 3", "--max-time"),
        ("run --command true --results go", "suite"),
    ],
)
def test_what_cannot_go_with_it_is_refused_by_name(ckflow, line, named):
    assert named in ckflow(f"{line} --duration 8h", code=2).err


def test_a_wrong_run_ends_the_duration_at_once(sustain):
    hooks = """
        from ckflow.hooks import WrongResult
        def check(trial, output):
            if "cost: 5" in output.log:
                raise WrongResult("it is wrong")
        """
    point = sustain('echo "cost: $run"', hooks, "--duration 8h", code=1)
    assert point["status"] == "wrong_result" and "it is wrong" in point["message"]


@pytest.mark.parametrize(("fault", "status"), [("echo why; exit 4", "crashed"), ("echo why; sleep 60", "timeout")])
def test_a_failed_run_fails_the_point_and_keeps_its_log(ckflow, tmp_path, fault, status):
    write(tmp_path / "job.sh", f"{COUNTING}[ $run != 4 ] || {{ {fault}; }}")
    (point,) = ckflow("run --command 'sh job.sh starts' --duration 8h --timeout 0.5 --format json", code=1).json
    assert (point["status"], point["log"].strip(), point["characteristics"]) == (status, "why", {})


@pytest.mark.parametrize("read", ["trial.fetch('out')", "open(trial.folder + '/out').read()"])
def test_a_check_that_needs_files_gets_the_last_run_and_says_so(sustain, read):
    hooks = f"def check(trial, output):\n    return {{'last': int({read})}}"
    point = sustain("echo $run > out; echo cost: 1", hooks)
    assert median(point, "last") == 1 + sum(point["timeline"]["counts"])  # the warm-up came first
    assert "checked once" in kinds(point)


def test_a_program_that_keeps_going_is_started_once_after_a_plain_warm_up(sustain):
    script = """
        if [ "$CKFLOW_DURATION_S" ]; then
            sleep 0.2; echo start >&$CKFLOW_MOMENTS_FD
            for _ in 1 2 3 4 5; do sleep 0.1; echo 3 cost=2 >&$CKFLOW_MOMENTS_FD; done
            sleep 0.1; printf '3 cost=2' >&$CKFLOW_MOMENTS_FD  # with no newline
        fi
        echo cost: 7
        """
    point = sustain(script, KEEPS_GOING, "--duration 0.6s --timeout 0.7")
    assert sum(point["timeline"]["counts"]) == 18
    assert (median(point, "cost"), median(point, "cost_sustained")) == (7, pytest.approx(2))
    assert point["timeline"]["elapsed_s"][-1] <= median(point, "wall_s") - 0.15


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("", "wrote no line 'start'"),
        ("echo 1 cost=1; sleep 60", "before the line 'start'"),
        ("echo start; echo 1 cost=1", "its last work ended at"),
        ("echo start; echo 1 cost=1; sleep 60", "still running"),
    ],
)
def test_a_program_that_does_not_keep_going_fails(sustain, script, said):
    point = sustain(f"{{ :; {script}\n}} >&9; echo cost: 1", KEEPS_GOING, "--duration 8h --timeout 0.5 --warmup 0", 1)
    assert said in point["message"]


def test_nothing_is_imported_while_the_work_goes_on():
    """NumPy's import would take a tenth of a second from the work, and put off the next saving by 500 times that."""
    script = """
import sys
from ckflow import run
from ckflow.measure import sustained

keep_going = sustained.SustainedMeasurement._keep_going

def watched(measurement, job):
    before = set(sys.modules)
    keep_going(measurement, job)
    assert measurement._save_unfinished()
    print(sorted(sys.modules.keys() - before))

sustained.SustainedMeasurement._keep_going = watched
run(command="sleep 0.05", duration=1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


@pytest.mark.parametrize("command", ["true", "sleep 0.03"])
def test_runs_of_any_length_have_their_moments_and_stop_when_told(machine, command):
    job = Job(command.split(), machine.stopwatch.scratch, 10)
    records = stream(machine.stopwatch, job, Duration(600, keeps_going=False, needs_logs=False))
    moment = next(record for record in records if isinstance(record, Moment))
    started = time.monotonic()
    records.close()
    assert 0.25 <= moment.elapsed_s < 10 and time.monotonic() - started < 10  # the host gives up after 20 s


def test_runs_go_on_while_the_host_reads_nothing(machine):
    job = Job(["sh", "-c", "head -c 50000 /dev/zero; sleep 0.02"], machine.stopwatch.scratch, 10)
    records = stream(machine.stopwatch, job, Duration(0.6, keeps_going=False, needs_logs=True))
    first = next(records)
    time.sleep(0.6)
    runs = [record for record in (first, *records) if isinstance(record, Run)]
    assert {len(run.log) for run in runs} == {50000}
    assert sum(run.wall_s for run in runs) > 0.4


@pytest.mark.parametrize(
    ("end", "said"),
    [
        ("", "lost the link"),
        (r"Connection closed\n", "lost the link"),
        (r"\nckflow-moment {}\n", "cannot read .* reported"),
        (r"\nckflow-ended 0\n", "cannot read .* reported"),
    ],
)
def test_only_a_line_that_is_cut_off_means_a_lost_link(machine, monkeypatch, end, said):
    monkeypatch.setattr(type(machine.stopwatch), "script", lambda *_: f"printf 'ckflow-moment {{oops{end}'")
    job = Job(["true"], machine.stopwatch.scratch, 10)
    with pytest.raises(api.CkflowError, match=said):
        list(stream(machine.stopwatch, job, Duration(1, keeps_going=False, needs_logs=False)))


def test_tune_seeks_what_lasts(program, caplog, tmp_path):
    program(f"choices: {{n: {{values: [2, 1], default: 2}}}}\nrun: {{command: 'sleep 0.02; echo cost: {{n}}'}}\n{COST}")
    with pytest.raises(api.CkflowError, match="Add --duration"):
        api.tune("p", minimize="cost_sustained")
    result = api.tune("p", duration="0.3s", warmup=0)
    assert result.best == {"n": 1} and list(result.winners.cost_sustained) == pytest.approx([1])
    assert "give --cool-to" in caplog.text
    assert any("the order may have decided" in path.read_text() for path in tmp_path.rglob("*.json"))

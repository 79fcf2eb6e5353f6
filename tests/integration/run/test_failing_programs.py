import signal

import pytest

from tests.support import is_running, median, start, wait_until

SCRIPT = "run: {command: [sh, s.sh]}\nmetrics: {rate: {better: higher}}"
#: Starts children that ignore SIGTERM and leave the process group, and notes their ids.
FORKS = "trap '' TERM INT HUP; sleep 999 & echo $! >> pids; (setsid sleep 999 & echo $! >> pids); echo $$ >> pids"


@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        ("echo last words; exit 3", "crashed", "code 3"),
        ("echo last words; kill -SEGV $$", "crashed", "signal 11"),
        ("printf '\\377\\000last words'; exit 255", "crashed", "code 255"),
        ("echo last words", "wrong_result", "reported no rate"),
        ("echo last words; echo '{\"rate\": NaN}' > $CKFLOW_RESULT", "wrong_result", "not a finite number"),
        ('echo last words; echo \'{"rate": "5"}\' > $CKFLOW_RESULT', "wrong_result", "not a finite number"),
        ("echo last words; echo '{\"rate\": true}' > $CKFLOW_RESULT", "wrong_result", "not a finite number"),
        ("echo last words; echo '{\"rate\": []}' > $CKFLOW_RESULT", "wrong_result", "0 values"),
        ("echo last words; echo '{\"rate\": 1' > $CKFLOW_RESULT", "wrong_result", "not JSON"),
        ("echo last words; head -c 17000000 /dev/zero > $CKFLOW_RESULT", "crashed", "limit of 16 MB"),
    ],
)
def test_a_failure_is_stored_with_its_cause_and_no_figures(points, program, script, status, cause):
    program(SCRIPT, s_sh=script)
    (point,) = points("p", code=1)
    assert (point["status"], point["characteristics"]) == (status, {})
    assert cause in point["message"]
    assert "last words" in point["log"]


def test_one_runs_result_never_stands_in_for_the_next(points, program):
    program(SCRIPT, s_sh="[ -e once ] || echo '{\"rate\": 1}' > $CKFLOW_RESULT; touch once")
    assert points("p --repetitions 2", code=1)[0]["status"] == "wrong_result"


def test_a_missing_program_is_named(points):
    assert "cannot run ./absent" in points("--command ./absent", code=1)[0]["log"]


def test_a_gigabyte_of_output_keeps_its_two_ends(points, program):
    program(
        "run: {command: 'echo a: 1; head -c 1000000000 /dev/zero; echo b: 2'}\n"
        "metrics: {a: {pattern: 'a: (\\d)'}, b: {pattern: 'b: (\\d)'}}"
    )
    (point,) = points("p")
    assert (median(point, "a"), median(point, "b")) == (1, 2)
    assert point["warnings"][0].startswith("long output")


@pytest.mark.parametrize(("ending", "status"), [("wait", "timeout"), ("true", "ok")])
def test_nothing_outlives_a_run(points, tmp_path, ending, status):
    (point,) = points("--timeout 1 --command", f"{FORKS}; {ending}", code=int(status != "ok"))
    assert point["status"] == status
    assert [is_running(pid) for pid in (tmp_path / "pids").read_text().split()] == [False] * 3


def test_failures_stand_on_resume_unless_trying_again_could_help(points, tmp_path):
    line = "-e x --command 'sleep 0.3; test -d flag'"
    assert points(f"{line} --timeout 0.05", code=1)[0]["status"] == "timeout"
    (crashed,) = points(line, code=1)
    (tmp_path / "flag").mkdir()
    assert points(line, code=1) == [crashed]
    assert points(f"{line} --retry-failed")[0]["status"] == "ok"


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_stopping_ckflow_keeps_finished_points_and_ends_the_program(ckflow, tmp_path, number, code):
    process = start(
        "run", "-e", "x", "-s", "n=1,2", "--repetitions", 1, "--command", f"[ {{n}} = 1 ] && exit; {FORKS}; wait"
    )
    pids = wait_until(
        lambda: (tmp_path / "pids").exists() and len(ids := (tmp_path / "pids").read_text().split()) == 3 and ids
    )
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == code
    wait_until(lambda: not any(map(is_running, pids)))
    assert len(ckflow("show experiment points x --format json").json) == 1

"""Three real sshd servers, reached from this host and through Dask."""

import contextlib
import json
import re
import shlex
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from ckflow.schema.target import Target, save_target
from tests.helpers.lab import Lab
from tests.integration.tuning.test_winners import OPENCL, PART
from tests.support import is_running, median, shared, start, tool, wait_until, write

NAMES = ["a", "b", "c"]
#: Each board's HOME is its own. A job that finds the previous one alive leaves a mark.
JOB = """
[ -e "$HOME/pid" ] && grep -qs 'State:.[RSD]' "/proc/$(cat "$HOME/pid")/status" && touch "$HOME/overlap"
echo $$ > "$HOME/pid"; echo $1 >> "$HOME/jobs"
[ $1 = 666 ] && touch "$HOME/fatal" && sleep 60
while [ -e "$HOME/hold" ]; do sleep 0.05; done
sleep 0.1; echo "cost: $(cat "$HOME/cost" 2>/dev/null || echo $1)"
"""
PROGRAM = (
    "choices: {n: 1}\nrun: {command: [sh, job.sh, '{n}']}\nmetrics: {cost: {better: lower, pattern: 'cost: (.+)'}}"
)


class Boards:
    def __init__(self, servers, workspace, lab):
        self.servers, self.workspace, self.lab = servers, workspace, lab
        self.where = ["--scheduler", lab.address] if lab else ["-t", "rack"]

    def line(self, more):
        return ["run", "p", "-e", "e", "--repetitions", "1", "--warmup", "0", *self.where, *shlex.split(more)]

    def file(self, board, name):
        return self.servers[board].folder / name

    @contextlib.contextmanager
    def holding(self, *boards):
        """The boards' next jobs stay running until the block ends."""
        for board in boards:
            self.file(board, "hold").touch()
            self.file(board, "pid").unlink(missing_ok=True)
        yield lambda: wait_until(lambda: all(self.file(board, "pid").exists() for board in boards))
        for board in boards:
            self.file(board, "hold").unlink()

    def stored(self):
        assert not [board for board in NAMES if self.file(board, "overlap").exists()]
        return [json.loads(path.read_text()) for path in self.workspace.root.glob("experiments/e/*.json")]

    def check_each_once(self, total):
        assert sorted((p["choices"]["n"], p["status"]) for p in self.stored()) == [(n + 1, "ok") for n in range(total)]


@pytest.fixture
def lab(tmp_path, workspace):
    started = Lab(tmp_path)
    yield started
    started.stop()


@pytest.fixture(params=["one host", "dask"])
def boards(request, make_sshd, workspace, program):
    program(PROGRAM, job_sh=JOB)
    servers = {name: make_sshd() for name in NAMES}
    targets = [server.target(name, tags=("rack",)) for name, server in servers.items()]
    lab = request.getfixturevalue("lab") if request.param == "dask" else None
    if lab:
        lab.offer(*targets)
    for target in [] if lab else targets:
        save_target(workspace, target)
    return Boards(servers, workspace, lab)


def finish(process, code=0):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == code and "Traceback" not in errors, errors
    return errors


def test_each_board_measures_every_point_at_the_same_time(boards):
    with boards.holding(*NAMES) as all_are_running:
        process = start(*boards.line("-s n=1,2"))
        all_are_running()
    assert "b: 2 ok" in finish(process)
    assert sorted((p["target"], p["choices"]["n"]) for p in boards.stored()) == [(t, n) for t in NAMES for n in (1, 2)]


def test_a_lost_board_hands_over_its_work_and_rejoins(boards):
    with boards.holding("b", "c") as others_are_running:
        with boards.holding("a") as is_running_on_a:
            process = start(*boards.line("-s n=1..12 --split"))
            is_running_on_a()
            others_are_running()
            boards.servers["a"].stop()
            wait_until(lambda: not is_running(boards.file("a", "pid").read_text().strip()))
        boards.servers["a"].start()
        wait_until(lambda: any(point["target"] == "a" for point in boards.stored()))
    errors = finish(process)
    assert "a answers again" in errors and "lost 1 time" in errors
    boards.check_each_once(12)


@pytest.mark.parametrize("boards", ["dask"], indirect=True)
def test_a_split_starts_on_the_free_board_and_the_busy_ones_join_in_their_turn(boards, ckflow, workspace):
    """One colleague holds a directly, and another holds b through its worker."""
    for name, server in boards.servers.items():
        save_target(workspace, server.target(name, tags=("rack",)))

    def statuses():
        rows = ckflow("show targets rack --status --format json").json
        return [(row["status"], row["waiting"]) for row in rows]

    once = ["--repetitions", "1", "--warmup", "0"]
    with boards.holding("a", "b") as both_are_running:
        colleagues = [
            start("run", "p", *once, "-e", "direct", "-t", "a"),
            start("run", "p", *once, "-e", "farmed", "-t", "b", *boards.where),
        ]
        both_are_running()
        for where in (["-t", "rack"], boards.where):
            errors = ckflow("run p -s n=1,2 --split --again -e e", *once, *where).err
            assert re.search(r"a: no points; busy, held by .*\(experiment direct\)", errors), errors
            assert re.search(r"b: no points; busy, held by .*\(experiment farmed", errors) and "c: 2 ok" in errors
            assert statuses() == [("held", 0), ("held", 0), ("free", 0)]
        errors = ckflow("run p -t a -t b --split --wait 0", *boards.where, code=1).err
        assert "experiment direct" in errors and "experiment farmed" in errors
        with boards.holding("c") as is_running_on_c:
            process = start(*boards.line("-s n=1..6 --split"))
            is_running_on_c()
            wait_until(lambda: statuses() == [("held", 1), ("held", 0), ("held", 0)])
            for colleague in colleagues:
                colleague.kill()
                colleague.communicate()
            wait_until(lambda: all(len(boards.file(name, "jobs").read_text().split()) == 2 for name in "ab"))
    finish(process)
    assert {point["target"] for point in boards.stored()} == {*NAMES}
    boards.check_each_once(6)


def test_a_board_that_is_dead_from_the_start_and_one_that_disagrees(boards):
    boards.servers["a"].stop()
    write(boards.file("b", "cost"), "1000")
    errors = finish(start(*boards.line("-s n=1..6 --split")))
    assert "a: no points; never answered" in errors and "b disagrees with c" in errors
    boards.check_each_once(6)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_run_that_is_killed_resumes(boards, number):
    process = start(*boards.line("-s n=1..30 --split"))
    wait_until(lambda: len(boards.stored()) >= 3)
    process.send_signal(number)
    finish(process, 130 if number == signal.SIGINT else -number)
    kept = {point["uid"] for point in boards.stored()}
    assert "already has" in finish(start(*boards.line("-s n=1..30 --split")))
    boards.check_each_once(30)
    assert kept < {point["uid"] for point in boards.stored()}


def test_a_configuration_that_takes_boards_down_is_given_up(boards):
    process = start(*boards.line("-s n=666,1..5 --split"))
    while process.poll() is None:
        for name in NAMES:
            if boards.file(name, "fatal").exists():
                boards.servers[name].stop()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.1)
    finish(process, 1)
    assert sorted((p["choices"]["n"], p["status"]) for p in boards.stored()) == [
        *((n, "ok") for n in range(1, 6)), (666, "target_lost"),
    ]  # fmt: skip
    assert sum(boards.file(name, "fatal").exists() for name in NAMES) == 2


@pytest.mark.parametrize("boards", ["dask"], indirect=True)
def test_a_killed_worker_loses_nothing_and_all_listen_on_loopback(boards):
    with boards.holding("a") as is_running_on_a:
        process = start(*boards.line("-s n=1..9 --split"))
        is_running_on_a()
        sockets = [one for own in boards.lab.processes.values() for one in psutil.Process(own.pid).net_connections()]
        boards.lab.processes["a"].kill()
        assert "the worker of a is gone" in finish(process)
    boards.check_each_once(9)
    assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}


def test_tune_shares_its_trials(boards, ckflow):
    line = "tune p -s n=1..9 -e t --split --strategy grid --repetitions 1 --warmup 0 --format json"
    points = ckflow(line, *boards.where).json
    trials = [point for point in points if point["method"]["purpose"] == "search"]
    assert sorted(p["choices"]["n"] for p in trials) == [*range(1, 10)] and {p["target"] for p in trials} == {*NAMES}
    assert len({point["target"] for point in points if point not in trials}) == 1
    assert ckflow(line, *boards.where).json == points


def test_kernels_are_tuned_through_dask_and_a_worker_then_uses_the_winner(lab, ckflow, points, opencl, tmp_path):
    lab.offer(Target("far", lock=str(tmp_path / "lock")))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "far-host"))
        ckflow("detect opencl -t far --path", json.loads((opencl / "meta.json").read_text())["path"])
    folder = tmp_path / "part"
    write(folder / "program.yaml", OPENCL + "choices: {cost: 9}\nmetrics: {ms: {better: lower}}")
    write(folder / "h.py", PART)
    assert "cost=1" in ckflow(f"tune ./part --strategy grid --scheduler {lab.address}").out
    assert "only its parameters" not in ckflow("export -o tuned.h").err  # the launches came back from the worker
    assert points(f"./part --scheduler {lab.address}")[0]["choices"] == {"cost": 1}


def test_inputs_and_a_duration_reach_a_worker(lab, ckflow, points, tmp_path):
    lab.offer(Target("far", lock=str(tmp_path / "lock")))
    write(tmp_path / "near/a", '{"v": ')
    far = write(tmp_path / "far.txt", "4}")
    command = 'dirname {file} | grep -q far-host && cat near/* {file} > "$CKFLOW_RESULT"'
    (point,) = points(f"--input near -s file={far} --scheduler {lab.address} --command", command)
    assert median(point, "v") == 4

    runs = tmp_path / "runs"
    command = f"""sleep 0.05; echo >> {runs}; echo '{{"v": 7}}' > "$CKFLOW_RESULT" """
    (point,) = ckflow(f"run --duration 1s --warmup 0 --format json --scheduler {lab.address} --command", command).json
    timeline = point["timeline"]
    assert (point["method"]["stopped"], median(point, "v")) == ("duration", 7)
    assert median(point, "wall_s_sustained") >= 0.05
    assert timeline["elapsed_s"][-1] >= 1 and sum(timeline["counts"]) == len(runs.read_text())


@pytest.mark.parametrize("boards", ["one host"], indirect=True)
def test_unlike_boards_need_a_flag(boards, ckflow, workspace):
    boards.servers["c"].add(workspace, "c", tags=("rack",), launcher=("env",))
    assert "a and c are not alike" in ckflow("", *boards.line("-s n=1..3 --split"), code=2).err and not boards.stored()
    ckflow("", *boards.line("-s n=1..3 --split --unlike"))
    boards.check_each_once(3)


def test_targets_that_share_a_lock_do_not_wait_for_ever(points, workspace):
    save_target(workspace, Target("nice", launcher=("nice",)))
    assert [point["target"] for point in points("--command true -t local -t nice")] == ["local", "nice"]


def test_shards_merge_with_no_gap_or_duplicate(ckflow, points, tmp_path, monkeypatch):
    line = "--command 'true {n}' -s n=1..7 -e e"
    for shard in (1, 2, 3):
        monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / f"job{shard}"))
        points(f"{line} --shard {shard}/3")
    ckflow("export e -o third.zip")
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "merged"))
    ckflow("import job1/experiments job2/experiments/e third.zip job3/experiments")
    assert sorted(p["choices"]["n"] for p in ckflow("show experiment points e --format json").json) == [*range(1, 8)]
    assert "measuring 0" in ckflow(f"run {line} --repetitions 1 --warmup 0").err
    assert points(f"{line} --shard 9/9") == [] and "1 to N" in ckflow(f"run {line} --shard 0/3", code=2).err


def test_weights_and_images_reach_a_worker_which_writes_the_same_point(lab, ckflow, points, workspace, tmp_path):
    ckflow("detect weights --path", shared("weights"))
    ckflow("detect images --path", shared("imagenet-100"))
    target = Target("far", lock=str(tmp_path / "lock"))
    save_target(workspace, target)
    lab.offer(target)
    line = "mobilenets-litert -s multiplier=0.25 -s resolution=128 -s batch_count=all -t far"
    (near,), (far,) = points(line), points(f"{line} --scheduler {lab.address}")
    assert far["source"].pop("reads")["files"] and near["source"].pop("reads")["files"]  # each has its own paths
    assert (far["identity"], far["source"], median(far, "top1")) == (near["identity"], near["source"], 0.45)
    assert list(Path(lab.folder, "far-host").rglob("*.JPEG"))


def test_a_scheduler_with_tls_serves_only_those_with_a_certificate(points, ckflow, tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=lab -keyout key.pem -out cert.pem"
    subprocess.run([tool("openssl"), *request.split()], check=True, capture_output=True)
    tls = [
        "--tls-ca-file",
        tmp_path / "cert.pem",
        "--tls-cert",
        tmp_path / "cert.pem",
        "--tls-key",
        tmp_path / "key.pem",
    ]
    lab = Lab(tmp_path, *tls)
    try:
        lab.offer(Target("far", lock=str(tmp_path / "lock")))
        write(tmp_path / "job.sh", "exit 0")
        assert points(f"--command 'sh job.sh' --scheduler {lab.address}", *tls)[0]["target"] == "far"
        assert "cannot reach the scheduler" in ckflow(f"run sum --scheduler {lab.address}", code=1).err
    finally:
        lab.stop()

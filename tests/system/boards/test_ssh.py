import getpass
import os
import shutil
import signal
import subprocess
from pathlib import Path

import msgspec
import pytest

from ckflow.board import lease
from ckflow.board.timing import Job
from ckflow.measure.locked_target import lock_target
from ckflow.schema.target import save_target
from ckflow.util.errors import LinkError
from tests.helpers.servers import fake_phone
from tests.support import is_running, median, missing, start, tool, wait_until, write


def add_words(server, *first):
    options = [word for option in (*first, *server.options()) for word in ("--ssh-option", option)]
    return ["--ssh", f"{getpass.getuser()}@127.0.0.1", "--port", server.port, *options]


def test_add_target_says_what_it_found_and_remove_forgets_it(ckflow, make_sshd):
    server = make_sshd()
    assert "cross-compiling" in ckflow("add target new", *add_words(server)).out
    assert "exists already" in ckflow("add target new", *add_words(server), code=2).err
    assert [row["name"] for row in ckflow("show targets --format json").json] == ["local", "new"]
    ckflow("remove target new")
    assert "no target 'new'" in ckflow("run sum -t new", code=2).err


def test_each_way_of_failing_to_connect_has_its_own_message(ckflow, make_sshd, workspace):
    server, other = make_sshd(), make_sshd()
    assert "is not known" in ckflow("add target x", *add_words(server, "UserKnownHostsFile=/dev/null"), code=1).err
    assert "does not accept" in ckflow("add target x", *add_words(server, "Nonsense=1"), code=2).err
    shutil.copy(other.folder / "user.pub", server.folder / "user.pub")
    assert "refused your key" in ckflow("add target x", *add_words(server), code=1).err
    write(server.folder / "known_hosts", f"[127.0.0.1]:{server.port} {(other.folder / 'host.pub').read_text()}")
    assert "has changed" in ckflow("add target x", *add_words(server), code=1).err
    server.stop()
    assert "cannot reach x" in ckflow("add target x", *add_words(server), code=1).err
    assert not list(workspace.root.glob("targets/*"))


@pytest.mark.parametrize(("serial", "cause"), [("absent", "cannot reach x"), ("locked", "Accept the prompt")])
def test_a_phone_that_does_not_answer_is_explained(ckflow, tmp_path, monkeypatch, serial, cause):
    fake_phone(tmp_path / "phone", monkeypatch, old=False)
    assert cause in ckflow(f"add target x --adb {serial}", code=1).err


def test_a_jump_host_is_honoured(points, make_sshd, workspace):
    board, jump = make_sshd(), make_sshd()
    through = f"ssh {' '.join('-o' + option for option in jump.options())} -p {jump.port} -W %h:%p 127.0.0.1"
    board.add(workspace, ssh_options=(f"ProxyCommand={through}", *board.options()))
    points("-t board -s n=1..3 --command 'true {n}'")
    assert (board.logins(), jump.logins()) == (1, 1)


def test_mobilenets_scores_as_it_does_locally_and_files_are_sent_once(ckflow, points, trained, opencl_board):
    sshd = opencl_board
    line = "mobilenets -s multiplier=0.5 -s resolution=160 -s batch_count=all"
    workdir = Path(sshd.target().workdir)

    def large_files():
        return {path: path.stat().st_ino for path in workdir.glob("files/*/*.data") if path.stat().st_size > 1e6}

    (here,), (there,) = points(line), points(f"{line} -t board")
    assert [median(there, name) for name in ("top1", "top5")] == [median(here, name) for name in ("top1", "top5")]
    sent, logins = large_files(), sshd.logins()
    points(f"{line} -t board -s batch_size=2,8")
    assert large_files() == sent != {}
    assert sshd.logins() == logins + 1
    write(workdir / "mine.txt", "not ckflow's")
    ckflow("clean -t board")
    assert [path.name for path in workdir.iterdir()] == ["mine.txt"]


def test_a_board_with_a_compiler_builds_for_itself(ckflow, make_sshd, workspace):
    server = make_sshd(path=os.path.dirname(tool("gcc")) + ":/bin")  # noqa: PTH120
    server.add(workspace)
    (row,) = ckflow("compile sum -t board --format json").json
    assert row["binary"].startswith(f"{server.target().workdir}/builds/")
    assert "-static" not in row["flags"]


def test_data_is_sent_to_the_board(ckflow, points, program, sshd, workspace, tmp_path):
    write(workspace.root / "packages/table/package.yaml", "tags: [table]\nfile: '*.tbl'\nvariable: TABLE")
    ckflow("detect table --path", write(tmp_path / "data/a.tbl", "7"))
    program("deps: {t: {tags: [table]}}\nrun: {command: 'echo $TABLE; cat \"$TABLE\" {t}; exit 1'}")
    log = points("p -t board", code=1)[0]["log"]
    assert "it's work/files/" in log and log.endswith("77")


def test_runs_from_two_workspaces_take_turns(sshd, workspace, tmp_path):
    shutil.copytree(workspace.root, tmp_path / "other")
    save_target(type(workspace)(tmp_path / "other", workspace.cache), sshd.target(workdir=f"{sshd.folder}/other"))
    command = f"mkdir {tmp_path}/busy && sleep 0.5 && rmdir {tmp_path}/busy"
    runs = [
        start(
            "run",
            "-t",
            "board",
            "--repetitions",
            3,
            "--command",
            command,
            env={**os.environ, "CKFLOW_WORKSPACE": str(root)},
        )
        for root in (workspace.root, tmp_path / "other")
    ]
    said = "".join(run.communicate()[1] for run in runs)
    assert [run.returncode for run in runs] == [0, 0], said
    assert "waiting for board, which is in use by" in said


def test_a_dropped_link_is_retried_and_a_dead_board_is_resumed(ckflow, points, sshd, workspace, tmp_path):
    sshd.add(workspace, patience=1)
    pids, line = write(tmp_path / "pids", ""), ["-e", "x", "-t", "board", "-s", "n=1,2", "--command"]
    command = f"cd {tmp_path}; [ -d done ] && exit; echo $$ >> pids; : {{n}}; exec sleep 999"
    process = start("run", "--repetitions", 1, "--warmup", 0, *line, command)
    for tries, cut in enumerate([sshd.drop_links, sshd.stop], 1):
        wait_until(lambda: len(pids.read_text().split()) == tries)  # noqa: B023
        cut()
    assert "cannot reach board" in process.communicate()[1]
    assert not any(map(is_running, pids.read_text().split()))
    assert [point["status"] for point in ckflow("show experiment points --format json").json] == ["target_lost"] * 2
    sshd.start()
    (tmp_path / "done").mkdir()
    points("", *line, command)
    assert [point["status"] for point in ckflow("show experiment points --format json").json] == ["ok"] * 2


def test_a_board_frees_itself_when_the_link_goes_silent(sshd, workspace, monkeypatch):
    monkeypatch.setattr(lease, "PATIENCE_S", 1)
    monkeypatch.setattr(lease, "HEARTBEAT_S", 0.1)
    with lock_target(workspace, sshd.target()) as machine:
        sshd.drop_links(signal.SIGSTOP)
        wait_until(lambda: not is_running(machine.lease.holder_pid), 10)
        sshd.drop_links()
        # The link may have reconnected by now, but a board that is no longer held must not be measured.
        with pytest.raises(LinkError):
            machine.stopwatch.run(Job(["sleep", "1"], "/", timeout_s=10))


def test_a_full_disk_on_the_board_is_named(ckflow, sshd, workspace, tmp_path):
    (tmp_path / "small").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64k", "none", tmp_path / "small"], capture_output=True
    ).returncode:
        missing("the right to mount a small tmpfs")
    try:
        save_target(workspace, msgspec.structs.replace(sshd.target(), workdir=str(tmp_path / "small")))
        assert "the disk of board is full" in ckflow("run sum -t board", code=1).err
        ckflow("clean -t board")
    finally:
        subprocess.run(["umount", tmp_path / "small"], check=True)


@pytest.mark.parametrize("text", ["ssh:", "ssh: ''", "port: 22\nworkdir: /data"])
def test_a_target_without_an_address_is_not_taken_for_this_machine(ckflow, workspace, text):
    (workspace.root / "targets").mkdir()
    (workspace.root / "targets/board.yaml").write_text(text)
    assert "how to reach the board" in ckflow("run sum -t board", code=2).err

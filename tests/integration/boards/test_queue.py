"""A board's queue, through the real stopwatch on this machine."""

import dataclasses
import os
import random
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ckflow.board import lease
from ckflow.board.conversation import Conversation
from ckflow.board.keeper import look_at
from ckflow.board.lease import take_board, take_without_building
from ckflow.board.occupancy import NEWCOMER, Claim, Occupancy
from ckflow.board.waiting import InUse, Turn
from ckflow.measure.locked_target import open_resolver, stopwatch_for
from ckflow.schema.target import Target
from ckflow.transport.file_cache import FileCache
from tests.helpers.release import RELEASE
from tests.support import start, tool, wait_until, write


class Board:
    """This machine, with a lock of its own. Commands are bare stopwatches, whose hosts the test plays."""

    def __init__(self, resolver, folder):
        self.link, self.stopwatch, self.folder = resolver.link, stopwatch_for(resolver), folder
        self.processes = []
        self.take().release()

    def take(self, link=None, build=None, **turn):
        return take_board(link or self.link, Turn(**turn), build or (lambda: self.stopwatch))

    def newcomer(self, name="new"):
        """The link of a user who has no stopwatch on the board."""
        (self.folder / name / "tools").mkdir(parents=True, exist_ok=True)
        cache = FileCache(self.link.transport, str(self.folder / name), "local")
        return dataclasses.replace(self.link, file_cache=cache)

    def look(self, link=None):
        return look_at(link or self.link, lambda: self.stopwatch)

    def names(self):
        seen = self.look()
        return [one and one.who for one in (seen.holder, *seen.waiters)]

    def start(self, *words, **options):
        process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0, **options)
        self.processes.append(process)
        return process

    def join(self, who, patience_s=30, where="remote"):
        process = self.start(self.stopwatch, "queue", self.link.lock, who, str(patience_s), where, "x", "0", "0")
        wait_until(lambda: who in self.names())
        return process


@pytest.fixture
def board(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("CKFLOW_LOCK", str(tmp_path / "the lock"))
    with open_resolver(workspace, Target()) as resolver:
        made = Board(resolver, tmp_path)
        yield made
        for process in made.processes:
            process.kill()
            process.communicate()


def hear(process, word):
    return next(line for line in process.stdout if line.startswith(word))


def nudge(*processes):
    """A heartbeat makes a waiter look at once. It also answers the question whether it still wants its turn."""
    for process in processes:
        process.stdin.write(b"y\n")
    return True


@pytest.mark.parametrize("seed", range(2))
def test_the_living_are_served_in_the_order_of_arrival(board, seed):
    chance, queue = random.Random(seed), {}
    for number in range(16):
        if len(queue) < 3 or chance.random() < 0.5:
            queue[f"user {number}"] = board.join(f"user {number}")
        else:
            leaving = queue.pop(chance.choice([next(iter(queue)), *queue]))
            chance.choice([leaving.kill, lambda: leaving.stdin.write(b"q\n")])()  # noqa: B023
            leaving.wait()
        wait_until(lambda: nudge(*queue.values()) and board.names()[0])
        assert board.names() == [*queue]
    # A shell alone sees the same.
    by_shell = board.look(board.newcomer())
    assert [one.who for one in (by_shell.holder, *by_shell.waiters)] == [*queue]


def test_a_waiter_is_told_its_place_as_it_changes_and_can_leave(board, caplog):
    caplog.set_level("INFO", "ckflow")
    holder, first = board.join("ann"), board.join("bob")
    seen, leave = [], threading.Event()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(board.take, purpose="a\n\x1b]0;b", on_busy=seen.append, leave=leave)
        try:
            wait_until(lambda: seen)
            assert board.look().waiters[1].purpose == r"a \x1b]0;b"
            holder.kill()
            wait_until(lambda: nudge(first) and seen[-1].holder and seen[-1].holder.who == "bob")
        finally:
            leave.set()
        with pytest.raises(InUse):
            waiting.result()
    assert board.names() == ["bob"]
    told = [line for line in caplog.messages if line.startswith("waiting for local, which")]
    assert "by ann (x, since " in told[0] and "place 2 in" in told[0]
    assert "by bob (x, since " in told[-1] and "place 1 in" in told[-1]


@pytest.mark.slow
def test_a_paused_host_and_a_stopped_waiter_are_passed_over_and_keep_their_places(board):
    holder, paused, stopped, last = map(board.join, ["holder", "paused", "stopped", "last"])
    paused.stdin.write(b".\n")
    stopped.send_signal(signal.SIGSTOP)
    holder.kill()
    hear(last, b"ckflow-held")
    stopped.send_signal(signal.SIGCONT)
    nudge(paused)
    wait_until(lambda: board.names() == ["last", "paused", "stopped"])


def test_a_paused_holder_on_this_machine_stays_until_another_waits(board):
    holder = board.join("paused", patience_s=0, where="local")
    hear(holder, b"ckflow-held")
    assert nudge(holder) and board.names() == ["paused"]
    board.join("next")
    wait_until(lambda: board.names() == ["next"])
    assert holder.wait() == 0


def test_a_waiter_whose_link_is_silent_drops_out(board):
    board.join("holder")
    cut = board.join("cut", patience_s=0.1)
    nudge(cut)
    assert cut.wait() == 1 and board.names() == ["holder"]


def test_nothing_is_built_while_another_holds_the_board_and_the_newcomer_keeps_its_place(board, monkeypatch):
    tool("flock")
    monkeypatch.setattr("ckflow.board.first_visit._HEARTBEAT_S", 0.1)
    holder, seen, holders_at_build = board.join("holder"), [], []

    def build():
        holders_at_build.append(board.look().holder)
        return board.stopwatch

    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(board.take, board.newcomer(), build, purpose="first", on_busy=seen.append)
        try:
            wait_until(lambda: seen)
            assert board.look().waiters == board.look(board.newcomer("other")).waiters == (NEWCOMER,)
            with pytest.raises(InUse, match="1 other came first"):
                board.take(board.newcomer("other"), wait_s=0)
            board.join("later")
        finally:
            holder.kill()
        taken = waiting.result(30)
    assert holders_at_build == [None]
    assert board.look().holder.purpose == "first" and board.names()[1:] == ["later"]
    taken.release()


@pytest.mark.slow
def test_a_newcomer_on_a_slow_link_does_not_wait_for_itself(board, monkeypatch):
    tool("flock")
    end = Conversation.end
    monkeypatch.setattr(Conversation, "end", lambda self: (time.sleep(1.2), end(self)))
    seen = []
    end(board.take(board.newcomer(), wait_s=0, on_busy=seen.append)._keeper)
    assert not seen


def test_a_first_visit_does_not_spin_where_timeout_is_an_old_busybox_s(board, monkeypatch):
    calls = board.folder / "calls"
    write(board.folder / "bin/timeout", f"#!/bin/sh\necho >> '{calls}'; exit 127")
    (board.folder / "bin/timeout").chmod(0o755)
    monkeypatch.setenv("PATH", f"{board.folder}/bin:{os.environ['PATH']}")
    tool("flock")
    board.join("holder")
    with pytest.raises(InUse, match="in use by holder"):
        board.take(board.newcomer(), wait_s=0.3)
    assert calls.read_text() == "\n"


def test_unix_users_share_one_queue(board):
    if os.geteuid():
        pytest.skip("only root can act as other users")
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o1777)  # as /tmp is
        stopwatch, lock = shutil.copy(board.stopwatch, name), f"{name}/lock"
        board.link = dataclasses.replace(board.link, lock=lock)
        for user in (60001, 60002):
            board.start(stopwatch, "queue", lock, str(user), "30", "remote", "", "0", "0", user=user, umask=0o77)
            wait_until(lambda: str(user) in board.names())  # noqa: B023
        wait_until(lambda: board.names() == ["60001", "60002"])
        board.processes[0].kill()
        hear(board.processes[1], b"ckflow-held")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The lock of release 6e145ca, as a program that takes the words of its stopwatch."""
    folder = tmp_path_factory.mktemp("released")
    write(
        folder / "stopwatch.h",
        """
        #include <stdbool.h>
        #include <stdlib.h>
        #include <time.h>
        #define now_s() (double)time(0)
        #define fail(doing, what) exit(127)
        int hold(const char *, const char *, double);
        int main(int count, char **words) { return count == 5 ? hold(words[2], words[3], atof(words[4])) : 2; }
        """,
    )
    subprocess.run([tool("cc"), "-I", folder, RELEASE / "lock.c", "-o", folder / "stopwatch"], check=True)
    return folder / "stopwatch"


def test_an_earlier_release_keeps_out_and_is_kept_out(board, released):
    new = board.join("a newer user with a long name")
    hear(new, b"ckflow-held")
    old = board.start(released, "hold", board.link.lock, "old", "30")
    assert hear(old, b"ckflow-").strip() == b"ckflow-waiting a newer user with a long name"
    new.kill()
    hear(old, b"ckflow-held")
    # The dead holder's ticket is still in the file.
    assert board.look() == board.look(board.newcomer()) == Occupancy(Claim("old"))
    for link in (board.link, board.newcomer()):
        with pytest.raises(InUse, match=r"local is in use by old\."):
            board.take(link, wait_s=0)
    old.kill()
    old.wait()
    assert board.look() == board.look(board.newcomer()) == Occupancy()


def test_clean_works_with_either_release_s_stopwatch(board, released):
    link = board.newcomer()
    assert take_without_building(link, Turn()) is None
    (board.folder / "new/tools" / f"stopwatch-{'0' * 16}").symlink_to(released)
    taken = take_without_building(link, Turn())
    # The earlier release's `clean` may find today's stopwatch.
    old = board.start(board.stopwatch, "hold", link.lock, "old", "30")
    assert f"process {os.getpid()}".encode() in hear(old, b"ckflow-waiting")
    with pytest.raises(InUse):
        take_without_building(link, Turn(wait_s=0))
    old.stdin.write(b".\n")
    taken.release()
    hear(old, b"ckflow-held")


@pytest.mark.slow
def test_every_command_that_takes_a_board_obeys_wait(board, ckflow, program, tmp_path):
    import ckflow as api

    program("run: {command: 'true'}")
    write(tmp_path / "e.yaml", "program: p\nwait: 0")
    board.join("ann")
    for line in ["run e.yaml", *(f"{one} --wait 0" for one in ("run p", "compile p", "clean", "hold local"))]:
        assert "local is in use by ann (x, since" in ckflow(line, code=1).err
    assert "Gave up after" in ckflow("tune --command 'echo {n}' -s n=1,2 --wait 0.1s", code=1).err
    with pytest.raises(InUse):
        api.run("p", wait=0)
    assert "cannot read the wait 'soon'" in ckflow("run e.yaml --wait soon", code=2).err
    assert board.names() == ["ann"]


@pytest.mark.slow
def test_a_hold_ends_by_itself_or_early_and_names_itself_to_its_owner(board, ckflow):
    assert "no longer held" in ckflow("hold local --for 1s").out
    holding = start("hold", "local", "--note", "new kernel")
    try:
        assert holding.stdout.readline().startswith("Holding local for 1 h")
        said = " ".join(ckflow("run --command true --wait 0", code=1).err.split())
        assert "work by hand: new kernel" in said and "Your own `ckflow hold`" in said and str(holding.pid) in said
    finally:
        holding.send_signal(signal.SIGINT)
    assert "no longer held" in holding.communicate()[0] and holding.returncode == 0
    assert board.look() == Occupancy()


def test_a_hold_that_the_board_gave_up_says_so(board, ckflow, monkeypatch):
    monkeypatch.setattr(lease, "PATIENCE_S", 0)
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: wait_until(lambda: board.names()[0]) and board.join("next"))
        assert "ended early" in ckflow("hold local --for 1m", code=1).err


def start_job(board, holder_pid, script, *options):
    """A job under the lock. Its script writes a process's number to `began`, which is given too."""
    began = board.folder / "began"
    words = [*options, "--lock", board.link.lock, str(holder_pid), "--", "sh", "-c", script]
    job = board.start(board.stopwatch, "run", *words, cwd=board.folder)
    wait_until(lambda: began.exists() and began.read_text())
    return job, int(began.read_text())


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize("keeper_is_killed", [False, True])
def test_what_a_killed_stopwatch_left_is_ended_before_the_board_passes_on(board, keeper_is_killed):
    keeper = board.join("ann")
    hear(keeper, b"ckflow-held")
    script = f"env -i {tool('setsid')} /bin/sh -c 'echo $$ > began; exec sleep 60' | cat"
    job, orphan = start_job(board, keeper.pid, script)
    bystander = board.start("sleep", "60")
    job.kill()
    job.wait()
    assert is_running(orphan)
    if keeper_is_killed:
        keeper.kill()
        held = board.take()
        assert not is_running(orphan)
        held.release()
    else:
        keeper.communicate(b"q\n")
        board.processes.remove(keeper)
        assert not is_running(orphan)
    assert bystander.poll() is None


@pytest.mark.parametrize("options", [[], ["--duration", "0.001"]])
@pytest.mark.parametrize("change", ['rm "$CKFLOW_LOCK"', ': > new; mv new "$CKFLOW_LOCK"'])
def test_a_run_during_which_the_lock_file_changed_is_not_kept(board, change, options):
    keeper = board.join("ann")
    hear(keeper, b"ckflow-held")
    job, _ = start_job(board, keeper.pid, f"{change}; echo $$ > began", *options)
    assert job.wait() == 3
    nudge(keeper)
    assert keeper.wait(10) == 0


def test_the_holder_of_a_new_lock_file_ends_the_job_of_the_old_one(board):
    keeper = board.join("ann")
    hear(keeper, b"ckflow-held")
    job, command = start_job(board, keeper.pid, "echo $$ > began; exec sleep 60")
    keeper.send_signal(signal.SIGSTOP)
    Path(board.link.lock).unlink()
    held = board.take()
    assert not is_running(command) and job.wait() == -signal.SIGKILL
    held.release()


def test_an_unmarked_job_under_a_removed_lock_file_is_waited_for_and_named(board):
    # As an earlier release's stopwatch, it has the lock among its words, and no mark.
    job, _ = start_job(board, 0, "echo $$ > began; exec sleep 60")
    Path(board.link.lock).unlink()
    waiter = board.join("bob")
    assert hear(waiter, (b"ckflow-waiting", b"ckflow-held")).startswith(b"ckflow-waiting process %d " % job.pid)
    job.terminate()
    assert hear(waiter, b"ckflow-held")


def test_a_reservation_and_its_waiters_move_to_a_new_lock_file_in_their_order(board):
    holder = board.start(board.stopwatch, "queue", board.link.lock, "ann", "30", "remote", "x", "0", "600")
    hear(holder, b"ckflow-held")
    first, second = board.join("bob"), board.join("cat")
    Path(board.link.lock).unlink()
    wait_until(lambda: nudge(second, first, holder) and board.names() == ["ann", "bob", "cat"])

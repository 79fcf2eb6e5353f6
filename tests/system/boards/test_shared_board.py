"""Several users at one board, over ssh."""

import os
import shutil
import signal

from ckflow.measure.survey import read_occupancy
from ckflow.util.workspace import Workspace
from tests.support import start, wait_until


def test_three_users_queue_for_one_board_and_a_killed_one_drops_out(sshd, workspace, tmp_path):
    def as_user(name, *words):
        """Each has a workspace, and a folder on the board, of their own."""
        root = tmp_path / name
        shutil.copytree(workspace.root / "env", root / "env")
        sshd.add(Workspace(root, workspace.cache), workdir=str(sshd.folder / name))
        started.append(start(*words, env={**os.environ, "CKFLOW_WORKSPACE": str(root), "LOGNAME": name}))
        return started[-1]

    def run_as(name):
        once = ["--warmup", 0, "--repetitions", 1]
        process = as_user(name, "run", "-t", "board", "-e", name, *once, "--command", f"echo {name} >> {order}")
        return process, next(line for line in process.stderr if "which is in use" in line)

    started, order = [], tmp_path / "order"
    try:
        holding = as_user("ann", "hold", "board")
        assert holding.stdout.readline().startswith("Holding board")
        waiters = [run_as(name) for name in ("dan", "cat", "bob")]
        for place, (_, told) in enumerate(waiters, 1):
            assert "by ann@" in told and "work by hand" in told and f"place {place} in" in told
        # This user has no stopwatch on the board, so busybox's shell does the looking.
        seen = read_occupancy(workspace, sshd.target())
        assert seen.holder.who.startswith("ann@") and abs(seen.holder.age_s + seen.holder.left_s - 3600) < 0.2
        assert [one.purpose for one in seen.waiters] == ["experiment dan", "experiment cat", "experiment bob"]
        waiters[0][0].kill()
        wait_until(lambda: len(read_occupancy(workspace, sshd.target()).waiters) == 2)
        holding.send_signal(signal.SIGINT)
        assert [process.wait(60) for process, _ in waiters[1:]] == [0, 0]
        assert order.read_text().split() == ["cat", "bob"]
    finally:
        for process in started:
            process.kill()
            process.wait()
            process.stdout.close()
            process.stderr.close()

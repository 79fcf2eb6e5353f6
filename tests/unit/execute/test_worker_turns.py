"""A Dask worker that waits for its board on behalf of a run."""

from unittest.mock import MagicMock

import pytest

from ckflow.board.waiting import InUse
from ckflow.execute.dask import worker
from ckflow.execute.dask.run_queue import Visitor
from ckflow.schema.target import Target

ANN = Visitor("run", "client", "ann", "experiment a")


def test_a_run_that_was_paused_in_the_board_s_queue_may_queue_again_but_not_one_past_its_wait(workspace, monkeypatch):
    def wait_in_vain(turn):
        assert turn.wait_s == 0 or turn.leave.wait(60)
        raise InUse("in use")

    host = worker.Host(workspace, Target(), agreed=False)
    monkeypatch.setattr(worker, "IDLE_S", 0.01)
    monkeypatch.setattr(worker, "WorkerWorkspace", MagicMock())
    monkeypatch.setattr(worker, "LocalSession", lambda *_: MagicMock(open=wait_in_vain))
    host.ask_turn(ANN, [])
    assert host.open(ANN.run, None, "", None) is None and not host.is_serving(ANN.run)
    host.ask_turn(ANN, [])
    with pytest.raises(InUse):
        host.open(ANN.run, None, "", 0)

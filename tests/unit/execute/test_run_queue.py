"""The order in which a Dask worker serves runs."""

import types

import pytest

from ckflow.execute.dask import run_queue
from ckflow.execute.dask.run_queue import RunQueue, Visitor

ANN, BOB, CY = (Visitor(name, f"client of {name}", name, f"experiment {name}") for name in ("ann", "bob", "cy"))


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr(run_queue, "time", clock)
    return clock


def ahead_of(runs, visitor):
    return [(claim.who, claim.age_s) for _, claim in runs.join(visitor)]


def test_runs_are_served_in_order_and_a_holders_time_counts_from_its_turn(clock):
    runs = RunQueue(20)
    for visitor in (ANN, BOB, CY):
        runs.join(visitor)
        clock.now += 1
    assert ahead_of(runs, CY) == [("ann", 3), ("bob", 2)]
    runs.leave("ann")
    assert ahead_of(runs, CY) == [("bob", 2)] and ahead_of(runs, BOB) == []
    clock.now += 5
    assert ahead_of(runs, ANN) == [("bob", 5), ("cy", 6)] and runs.is_first("bob")


def test_a_silent_run_loses_its_place_unless_the_worker_is_at_work_for_it(clock):
    runs = RunQueue(20)
    runs.join(ANN)
    runs.join(BOB)
    with runs.serving():
        clock.now = 100
        assert ahead_of(runs, CY) == [("ann", 100)]
    clock.now = 119
    assert ahead_of(runs, CY) == [("ann", 119)]
    clock.now = 121
    assert ahead_of(runs, CY) == []


def test_the_run_of_a_client_that_is_gone_is_dropped_at_once(clock):
    runs = RunQueue(20)
    runs.join(ANN)
    with runs.serving():
        assert runs.drop_clients([client for client, _ in runs.join(BOB)]) == ["ann"]
        assert ahead_of(runs, BOB) == []

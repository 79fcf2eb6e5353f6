"""A network's peer gets as many passes as ckflow's own network does."""

from benchmarks.peers import timing
from ckflow.nn.runtimes.opencl import TIMING


def test_a_networks_peer_is_sampled_like_the_opencl_runtime(monkeypatch):
    passes, counted = [], []
    monkeypatch.setattr(timing.time, "perf_counter", lambda: 1e-4 * (1 + len(passes)))
    monkeypatch.setattr(timing.statistics, "median", counted.extend)
    timing.timed(lambda: passes.append(None), timing=timing.NETWORK)()
    assert len(counted) == TIMING.samples
    assert max(counted) < 0.11, "each sample is one pass of 0.1 ms"

"""Tuning a whole network."""

import pytest

from tests.integration.tuning.test_tune import plant_slow_default
from tests.support import median


def test_a_tuned_network_is_faster_than_a_poor_one_and_as_accurate(ckflow, points, workspace, trained):
    plant_slow_default(workspace)
    network = "mobilenets -s multiplier=0.25 -s resolution=128 -s batch_count=all"
    assert "tuned parts" in ckflow(f"tune {network} --budget 1 --strategy grid").out
    (tuned,), (poor,) = points(network), points(f"{network} --no-tuned")
    assert len(tuned["details"]["tuned"]["winners"]) >= 5 and "tuned" not in poor["details"]
    assert median(tuned, "top1") == median(poor, "top1") == pytest.approx(0.45, abs=0.011)

    # The two take turns and the best of each counts, so that other work on the machine cannot decide it.
    timed = network.removesuffix(" -s batch_count=all")
    tuned_ms, poor_ms = [], []
    for turn in range(3):
        tuned_ms.append(median(points(f"{timed} -e tuned-{turn}")[0], "latency_ms"))
        poor_ms.append(median(points(f"{timed} -e poor-{turn} --no-tuned")[0], "latency_ms"))
    assert min(tuned_ms) < min(poor_ms) / 1.5

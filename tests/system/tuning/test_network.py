"""Tuning a whole network."""

import pytest

from tests.integration.tuning.test_tune import plant_slow_default
from tests.support import median


def test_a_tuned_network_uses_its_winners_and_is_as_accurate(ckflow, points, workspace, trained):
    plant_slow_default(workspace)
    # As brief_timing does, for the workspace's copy of the runtime.
    runtime = workspace.root / "programs/nn_runtimes/opencl.py"
    runtime.write_text(runtime.read_text().replace("budget_ms=1000", "budget_ms=100"))
    network = "mobilenets -s multiplier=0.25 -s resolution=128"
    assert "tuned parts" in ckflow(f"tune {network} --budget 1 --strategy grid").out
    (tuned,), (poor,) = (points(f"{network} -s batch_count=all {flag}") for flag in ("", "--no-tuned"))
    assert len(tuned["details"]["tuned"]["winners"]) >= 5 and "tuned" not in poor["details"]
    assert median(tuned, "top1") == median(poor, "top1") == pytest.approx(0.45, abs=0.011)

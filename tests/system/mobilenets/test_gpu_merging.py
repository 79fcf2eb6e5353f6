"""A network's launches, merged into one as on NVIDIA's GPUs. Plain OpenCL C stands in for their instructions."""

import msgspec
import pytest

from ckflow.nn.tasks.images import generated_images
from tests.plans import with_tensor_stand_in
from tests.support import ROOT
from tests.system.mobilenets.test_kernels import add_checked_pass, network_on


@pytest.mark.parametrize(("precision", "compute_units"), [("mixed", 1), ("fp32", 5)])
def test_every_pass_is_right_however_few_work_groups_run_at_once(oclgrind, monkeypatch, precision, compute_units):
    monkeypatch.setenv("OCLGRIND_NUM_THREADS", "2")
    if compute_units > 1:
        monkeypatch.delenv("OCLGRIND_DATA_RACES")  # it knows of no way in which work-groups can take turns
    monkeypatch.setattr("ckflow.nn.network.gpu_merging.SIGNALS", ROOT / "tests/helpers/gpu_signals_stand_in.cl")
    device = msgspec.structs.replace(with_tensor_stand_in(oclgrind, monkeypatch), compute_units=compute_units)
    network = network_on(device, 13, precision=precision)
    (merged,) = network.merged()
    images = generated_images(4, 13)
    for pixels in (images[:2], images[2:]):  # other images each time, so that a stale tensor would show
        add_checked_pass(network, [merged], pixels)
    assert max(oclgrind.execute(network.plan).errors.values()) < (1e-4 if precision == "fp32" else 0.02)

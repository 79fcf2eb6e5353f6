"""A network's launches, merged into one on PoCL."""

import msgspec
import pytest

from ckflow.nn.network.merging import merged_launches
from ckflow.nn.tasks.images import generated_images
from tests.support import missing
from tests.system.mobilenets.test_kernels import add_checked_pass, network_on


@pytest.mark.parametrize(
    ("workers", "threads", "method", "precision", "slices"),
    [(2, 2, "direct", "fp32", 2), (7, 1, "direct", "mixed", 1), (3, 3, "gemm", "fp32", 2)],
)
def test_every_pass_is_right_however_few_threads_run_the_workers(
    device, monkeypatch, workers, threads, method, precision, slices
):
    if "pocl" not in device.offer.env.tags:
        missing("PoCL")
    monkeypatch.setenv("POCL_MAX_PTHREAD_COUNT", str(threads))
    monkeypatch.setenv("POCL_AFFINITY", "0")
    monkeypatch.setattr("ckflow.nn.network.device_graph.images_at_once", lambda *_: 2 // slices)
    network = network_on(msgspec.structs.replace(device.device, compute_units=workers), 26, method, precision)
    launches = merged_launches(network.plan, network.launches)
    assert len(launches) == slices and len({launch.source for launch in launches}) == 1
    images = generated_images(8, 26)
    for start in range(0, len(images), 2):  # other images each time, so that a stale tensor would show
        add_checked_pass(network, launches, images[start : start + 2])
    assert max(device.execute(network.plan).errors.values()) < (1e-4 if precision == "fp32" else 0.02)


@pytest.mark.parametrize("other", [{"platform": "Intel(R) OpenCL"}, {"compute_units": 1}])
def test_other_devices_keep_their_launches(device, other):
    network = network_on(msgspec.structs.replace(device.device, **other), 26)
    assert merged_launches(network.plan, network.launches) == network.launches

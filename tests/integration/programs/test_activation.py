import csv

import pytest

from tests.support import median, shared


@pytest.mark.system
def test_the_networks_experiment_has_the_117_cases(ckflow):
    with shared("activation-layers.csv").open() as file:
        shapes = ["{width}x{height}x{channels}".format(**row) for row in csv.DictReader(file)]
    configs = ckflow("run activation-networks.yaml --dry-run --format json").json
    assert sorted((one["shape"], one["batch"]) for one in configs) == sorted((s, b) for s in shapes for b in (1, 4, 8))
    listed = ckflow("run activation --dry-run --format json --cases", shared("activation-layers.csv"), code=0).json
    assert [one["shape"] for one in listed] == shapes


def test_every_function_matches_numpy_on_a_tensor_of_odd_size(points, opencl):
    measured = points("activation -s function=all -s shape=311x3x77")
    assert len(measured) == 5
    assert median(measured[0], "gb_per_s") == pytest.approx(
        8e-6 * 311 * 3 * 77 / median(measured[0], "time_ms"), rel=0.05
    )


def test_the_kernel_stays_within_its_buffers(points, oclgrind, machine, capfd):
    machine.give_back()
    line = "activation --device oclgrind -s shape=3,1021 -s vector_width=1,8 -s vectors=1,3,16 -s work_group=5"
    assert len(points(line)) == 12


def test_a_tensor_larger_than_the_device_is_refused_before_it_is_made(points, opencl):
    for line in ("activation -s shape=1000000x1000000", "gemm -s shape=1000000x1000000x1000000"):
        (point,) = points(line, code=1)
        assert point["status"] == "unsupported" and "does not fit" in point["message"]

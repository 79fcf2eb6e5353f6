import sys

import pytest

from tests.support import median


def test_litert_scores_as_opencl_does_and_the_two_compare(ckflow, points, trained):
    network = "-s multiplier=0.5 -s resolution=160 -s batch_count=all -s batch_size=8 -e both"
    (litert,), (opencl,) = (points(f"{program} {network}") for program in ("mobilenets-litert", "mobilenets"))
    for metric, expected in (("top1", 0.69), ("top5", 0.88), ("images", 100)):
        assert median(litert, metric) == median(opencl, metric) == pytest.approx(expected, abs=0.011)
    (pair,) = ckflow("compare program=mobilenets program=mobilenets-litert --format json").json["pairs"]
    assert pair["metric"] == "latency_ms" and litert["deps"]["library"]["name"].startswith("litert-")


def test_litert_runs_on_a_board_with_generated_weights(ckflow, points, sshd):
    ckflow("detect litert -t board --path", sys.prefix)
    (point,) = points("mobilenets-litert -t board -s version=2 -s multiplier=0.25 -s resolution=32")
    assert median(point, "latency_ms") > 0 and "top1" not in point["characteristics"]

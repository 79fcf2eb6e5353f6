"""Runtimes on an emulated aarch64 board that has no Python and no compiler."""

import numpy as np
import pytest

from tests.helpers.small_models import pointwise_convolution
from tests.support import median, shared


@pytest.mark.timeout(900)
def test_litert_and_onnx_runtime_are_fetched_for_the_board_and_run_there(ckflow, points, arm_board, tmp_path):
    weights = np.random.default_rng(0).normal(size=(8, 8)).astype(np.float32)
    models = {
        "litert": shared("weights/mobilenet_v1_0.25_128_quant.tflite"),
        "onnxruntime": pointwise_convolution(tmp_path / "model.onnx", weights),
    }
    for runtime, model in models.items():
        (point,) = points("-t board -s threads=1 --yes", model)
        assert point["status"] == "ok" and median(point, "latency_ms") > 0
        assert point["deps"][runtime]["name"].endswith("-aarch64")
        assert "not checked" not in str(point)

    # The same library, found on the board itself, is the same dependency.
    folder = arm_board.shell("dirname $(find /data -name 'libonnxruntime.so*')").strip()
    (env,) = ckflow("detect onnxruntime -t board --format json --path", folder).json
    shown = ckflow("show env --format json", env["name"]).json
    assert (shown["target"], shown["fingerprint"]) == ("board", point["deps"]["onnxruntime"]["fingerprint"])

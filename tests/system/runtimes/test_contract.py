"""What every registered runtime must do."""

import numpy as np
import pytest

from ckflow.nn.runtimes.registry import RUNTIMES
from tests.helpers.small_models import pointwise_convolution, unknown_operator

pytestmark = pytest.mark.parametrize(
    ("runtime", "suffix"), [(name, suffix) for name, runtime in RUNTIMES.items() for suffix in runtime.formats]
)


def test_a_session_computes_times_and_profiles_a_model(use_session, tmp_path, runtime, suffix):
    assert RUNTIMES[runtime].name == runtime
    random = np.random.default_rng(0)
    weights = random.normal(size=(8, 8)).astype(np.float32)
    images = random.normal(size=(3, 1, 8, 8, 8)).astype(np.float32)
    model = pointwise_convolution(tmp_path / f"it's a model.{suffix}", weights)
    # Arm NN's default back end needs an Arm CPU.
    backend = "CpuRef" if runtime == "armnn" else ""
    found = use_session(runtime, model, [[image] for image in images], backend=backend)

    expected = np.einsum("snchw,oc->snohw" if suffix == "onnx" else "snhwc,oc->snhwo", images, weights)
    outputs = np.array([output for (output,) in found.outputs])
    np.testing.assert_allclose(outputs, expected, atol=1e-4)
    assert outputs.dtype == np.float32
    np.testing.assert_allclose(found.timed.outputs[0], expected[0], atol=1e-4)
    assert (found.precision, found.warnings, found.left) == ("fp32", [], [])

    timed = found.timed
    assert min(timed.load_ms, timed.first_ms, *timed.latencies_ms) > 0
    assert timed.inferences > len(timed.latencies_ms)
    assert len(timed.latencies_ms) == 1000 or sum(timed.latencies_ms) > 500
    assert all(row["layer"] and row["ms"] >= 0 for row in found.profile)
    assert found.idle_energy_j is None or found.idle_energy_j >= 0


def test_a_missing_operator_is_unsupported_and_named(use_session, tmp_path, runtime, suffix):
    model = unknown_operator(tmp_path / f"unknown.{suffix}")
    backend = "CpuRef" if runtime == "armnn" else ""
    point = use_session(runtime, model, [[np.zeros((1, 8, 8, 8), np.float32)]], backend=backend, code=1).point
    assert point["status"] == "unsupported"
    assert "Frobnicate" in point["message"]

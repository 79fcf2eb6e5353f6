"""The contracts, and what is particular to OpenVINO. The first run fetches its wheel, of about 60 MB."""

import os

import numpy as np
import onnx
import onnx.parser
import pytest
from ckflow_openvino.runtime import precision_of, unfollowed

from ckflow.contracts import PackagesContract
from ckflow.nn.contracts import ModelSample, RuntimeContract

ONCE = "--repetitions 1 --warmup 0"


def save(path, graph, **constants):
    """Write an .onnx file from a graph in ONNX's text form."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "test": 1]> {graph}')
    for name, array in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("product", "other", "precision", "warning"),
    [
        ("f32", "bf16", "fp32+bf16", "option followed in part"),
        ("f32", "f32", "fp32", "option ignored"),
        ("bf16", "f32", "bf16", ""),
        ("i8", "bf16", "int8+bf16", ""),
    ],
)
def test_halves_show_wherever_they_ran(product, other, precision, warning):
    layers = [f"a FullyConnected brgemm_avx512_{product}", f"b Subgraph jit_avx512_{other}"]
    assert precision_of(layers) == precision
    assert unfollowed("bf16", layers, precision).partition(":")[0] == warning


class TestPackages(PackagesContract):
    name = "openvino"


class TestRuntime(RuntimeContract):
    name = "openvino"
    settings = "--yes"

    @pytest.fixture
    def sample(self, tmp_path):
        """Two inputs have one shape, and so have the outputs, so that only their values show a wrong order."""
        z, a, weights = np.random.default_rng(0).standard_normal((3, 64, 64), np.float32)
        graph = """
            g (float[64, 64] z, float[64, 64] a, float k) => (float[64, 64] product, float[64, 64] difference) {
                scaled = Mul(a, k)
                difference = Sub(z, scaled)
                product = MatMul(difference, weights)
            }
        """
        path = save(tmp_path / "model.onnx", graph, weights=weights)
        return ModelSample(path, [z, a, np.array(2, np.float32)], [(z - 2 * a) @ weights, z - 2 * a])

    @pytest.fixture
    def unsupported(self, tmp_path):
        return save(tmp_path / "unknown.onnx", "g (float[4] x) => (float[4] y) { y = test.Frobnicate(x) }")

    def test_the_precision_is_that_of_the_arithmetic(self, workspace, sample):
        """Whichever types this CPU has, the error shows whether 16 bits were used."""
        options = "inference_precision:auto,inference_precision:f16"
        line = f"run {sample.path} -s runtime=openvino -s options={options} --yes {ONCE}"
        automatic, half = self.ckflow(workspace, line)
        for point in (automatic, half):
            details = point["details"]
            assert (details["precision"] == "fp32") == (details["output_error"] < 1e-5)
            assert any(row["layer"].startswith("product ") for row in details["profile"])
        is_ignored = any(warning.startswith("option ignored") for warning in half["warnings"])
        assert is_ignored == ("fp16" not in half["details"]["precision"])

    def test_threads_that_would_not_run_are_refused(self, workspace, sample):
        line = f"run {sample.path} -s runtime=openvino -s threads={os.cpu_count() + 1} --yes {ONCE}"
        (point,) = self.ckflow(workspace, line, code=1)
        assert point["status"] == "unsupported"
        assert "threads are too many" in point["message"]

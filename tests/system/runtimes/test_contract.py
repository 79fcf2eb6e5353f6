"""The published contracts, on the bundled runtimes, formats and tasks."""

import shlex

import pytest

from ckflow.measure.locked_target import open_resolver
from ckflow.nn import contracts
from ckflow.schema.target import Target
from tests.helpers import debian
from tests.helpers.small_models import convolution_sample, unknown_operator
from tests.support import shared


class Samples:
    suffix = "tflite"

    @pytest.fixture
    def workspace(self, workspace):
        """The one that has found this machine's tools."""
        return workspace

    @pytest.fixture
    def sample(self, tmp_path):
        return convolution_sample(tmp_path / f"model.{self.suffix}")

    @pytest.fixture
    def unsupported(self, tmp_path):
        return unknown_operator(tmp_path / f"unknown.{self.suffix}")


class TestLiteRt(Samples, contracts.RuntimeContract):
    name = "litert"


class TestOnnxRuntime(Samples, contracts.RuntimeContract):
    name, suffix = "onnxruntime", "onnx"


@pytest.mark.usefixtures("opencl")
class TestOpenCl(Samples, contracts.RuntimeContract):
    name = "opencl"


class TestArmNn(Samples, contracts.RuntimeContract):
    name = "armnn"
    # The default back end needs an Arm CPU.
    settings = "-s backend=CpuRef"

    @pytest.fixture
    def workspace(self, workspace):
        with open_resolver(workspace, Target()) as resolver:
            resolver.detect(resolver.packages["armnn"], [str(debian.armnn())])
        return workspace


class TestTflite(Samples, contracts.FormatContract):
    name = "tflite"


class TestOnnx(Samples, contracts.FormatContract):
    name = suffix = "onnx"


class TestClassify(Samples, contracts.TaskContract):
    name = "classify"

    @pytest.fixture
    def sample(self, trained):
        """The scores are those of ONNX Runtime on the same weights."""
        model = shlex.quote(str(shared("weights/mobilenet_v1_0.25_224.tflite")))
        return contracts.TaskSample(model, {"top1": 0.61, "top5": 0.8, "images": 100})

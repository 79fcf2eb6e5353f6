import numpy as np
import pytest

from ckflow.nn.formats.tflite_import import read_graph
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.mobilenets.workload import pixels_to_probabilities, with_softmax
from ckflow.nn.runtimes.opencl_model import DeviceModel
from ckflow.nn.tasks.images import read_images, to_floats
from ckflow.opencl.plan import Plan
from tests.helpers.editable import copy_with_library
from tests.helpers.references import litert
from tests.support import median, shared

SMALL = "mobilenets -s multiplier=0.25 -s resolution=128"


@pytest.mark.parametrize(
    ("settings", "top1", "top5"),
    [
        ("-s multiplier=0.5 -s resolution=160 -s batch_size=1,8 -s conv_method=direct,gemm", 69, 88),
        ("-s multiplier=0.25 -s resolution=128", 45, 67),
        ("-s multiplier=0.25 -s resolution=224", 61, 80),
        ("-s version=2", 84, 96),
    ],
)
def test_accuracy_matches_onnx_runtime(points, trained, settings, top1, top5):
    for point in points(f"mobilenets -s batch_count=all {settings}"):
        assert median(point, "images") == 100
        assert abs(round(100 * median(point, "top1")) - top1) <= 1
        assert abs(round(100 * median(point, "top5")) - top5) <= 1
        assert ("dequantised" in point["details"]["weights"]) == (point["deps"]["weights"]["stored_as"] == "uint8")


def test_the_float_file_agrees_with_litert(device):
    path = shared("weights/mobilenet_v1_0.25_224.tflite")
    pixels = read_images(sorted(shared("imagenet-100").glob("*.JPEG"))[:4], 224)
    graph, plan = read_graph(path), Plan(device.device)
    model = pixels_to_probabilities(graph, 4)
    network = DeviceModel(plan, model, with_softmax(graph), {}, "fp32", "direct", times_input=False)
    network.feed(pixels)
    plan.run(network.launches)
    plan.save("out", network.output_buffer, network.output_buffer.size)
    ours = np.frombuffer(device.execute(plan).saved["out"], np.float32).reshape(4, 1001)
    assert np.abs(ours - litert(path.read_bytes(), to_floats(pixels))).max() < 1e-4


def test_the_generated_v2_has_the_trained_ones_layers():
    def outline(graph):
        return [(layer.name, layer.output, layer.residual, layer.high) for layer in graph.layers]

    assert outline(generate_graph(2, 1.0, 224)) == outline(
        read_graph(shared("weights/mobilenet_v2_1.0_224_quant.tflite"))
    )


def test_skipping_and_a_short_last_batch_score_each_image_once(points, trained):
    def hits(settings):
        (point,) = points(f"{SMALL} {settings}")
        return round(median(point, "top1") * median(point, "images")), median(point, "images")

    first, rest = (
        hits("-s batch_size=3 -s batch_count=10"),
        hits("-s batch_size=3 -s batch_count=999 -s skip_images=30"),
    )
    assert (first[1], rest[1]) == (30, 70)
    assert first[0] + rest[0] == hits("-s batch_count=all")[0]


def test_a_wrong_kernel_is_a_wrong_result_with_generated_weights(points, opencl, tmp_path):
    copy_with_library(tmp_path / "copy", "mobilenets")
    kernel = tmp_path / "copy/nn_network/windows.cl"
    kernel.write_text(
        kernel.read_text().replace("(uint)(column) < (uint)COLUMNS", "(uint)(column) < (uint)COLUMNS - 1")
    )
    assert points(f"copy/{SMALL}", code=1)[0]["status"] == "wrong_result"

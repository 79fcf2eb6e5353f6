"""Published models, on the real runtimes."""

import numpy as np
import pytest

from ckflow.nn.tasks.images import read_images
from tests.support import median, shared


def hits(point):
    return [round(100 * median(point, name)) for name in ("top1", "top5")]


def kinds(point):
    return [warning.partition(":")[0] for warning in point["warnings"]]


@pytest.mark.parametrize(
    ("file", "precision", "expected"),
    [
        ("weights/mobilenet_v1_0.25_128_quant", "uint8", [44, 67]),
        ("weights/mobilenet_v1_0.25_224", "fp32", [61, 80]),
        ("weights/mobilenet_v1_0.5_160_quant", "uint8", [68, 88]),
        ("weights/mobilenet_v2_1.0_224_quant", "uint8", [84, 96]),
        ("../samples/models/tf2_mobilenet_v2_1.0_224_ptq", "int8", [87, 96]),
    ],
)
def test_the_scores_are_those_of_literts_python_api(points, trained, file, precision, expected):
    (point,) = points("-s task=classify -s threads=1", shared(f"{file}.tflite"))
    assert hits(point) == pytest.approx(expected, abs=2)
    assert (median(point, "images"), point["details"]["seen_images"]) == (100, 100)
    assert point["details"]["precision"] == precision
    assert point["details"]["output_error"] <= point["details"]["output_tolerance"]


def test_opencl_computes_a_quantised_model_in_floats_and_says_so(ckflow, trained):
    model = shared("weights/mobilenet_v1_0.25_128_quant.tflite")
    table = ckflow("run -s runtime=opencl -s task=classify --repetitions 1 --warmup 0 -e floats", model).out
    (point,) = ckflow("show experiment points floats --format json").json
    assert "fp32" in table
    # From NumPy, with the weights dequantised, and the input and output quantised.
    assert hits(point) == pytest.approx([43, 70], abs=1)
    assert point["details"]["output_error"] < point["details"]["output_tolerance"] == 0.6


def test_several_inputs_and_outputs_and_a_missing_operator(points):
    files = [shared(f"../samples/models/{name}.tflite") for name in ("split_concat", "split_concat_edgetpu")]
    plain, compiled = points("inference -s threads=1 -s", f"model={files[0]},{files[1]}", code=1)
    assert (len(plain["details"]["input_shapes"]), plain["details"]["output_error"]) == (3, 0)
    assert compiled["status"] == "unsupported"
    assert "edgetpu-custom-op" in compiled["message"]


def test_a_segmenter_needs_a_photograph_for_a_real_check(points, tmp_path):
    np.savez(tmp_path / "bird.npz", read_images([shared("imagenet-100/n01592084_chickadee.JPEG")], 513))
    model = shared("../samples/models/deeplabv3_mnv2_dm05_pascal_quant.tflite")
    (noise,), (bird,) = points("-s threads=1", model), points("-s threads=1 -s inputs=bird.npz", model)
    assert "weak check" in kinds(noise)
    assert "weak check" not in kinds(bird)
    assert bird["details"]["output_error"] < 0.01


def test_a_file_with_a_fixed_batch_says_why_it_takes_no_other(points):
    (point,) = points("-s batch_size=2", shared("weights/mobilenet_v1_0.25_128_quant.tflite"), code=1)
    assert point["status"] == "unsupported"
    assert "exported for batch_size=1" in point["message"]


def test_mobilenets_runs_its_trained_file_on_litert_at_any_batch_size(points, trained):
    line = "mobilenets -s runtime=litert -s multiplier=0.25 -s resolution=128 -s batch_count=all -s threads=1"
    single, batched = points(f"{line} -s batch_size=1,3 -s conv_method=direct,gemm")
    assert hits(single) == hits(batched) == pytest.approx([44, 67], abs=2)
    assert (batched["details"]["precision"], batched["details"]["weights"]) == ("uint8", "trained")
    assert median(batched, "images_per_s") == pytest.approx(3000 / median(batched, "latency_ms"), rel=1e-3)

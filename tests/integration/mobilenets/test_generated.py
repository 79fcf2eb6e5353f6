"""MobileNets with generated weights."""

import numpy as np
import pytest

from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.graph.reference import logits_of, softmax
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.tasks import scoring
from ckflow.nn.tasks.images import generated_images, to_floats
from tests.helpers.references import litert
from tests.support import median

SMALL = "mobilenets -s multiplier=0.25 -s resolution=32"


@pytest.mark.parametrize(("version", "multiplier", "resolution"), [(1, 0.75, 97), (2, 0.35, 96)])
def test_the_host_reference_agrees_with_litert(version, multiplier, resolution):
    graph, images = generate_graph(version, multiplier, resolution), to_floats(generated_images(3, resolution))
    logits = logits_of(graph, images)
    assert np.abs(softmax(logits) - litert(tflite_bytes(graph), images)).max() < 1e-5
    assert np.abs(logits[2] - logits[0]).max() > 0.1, "the output must depend on the image"


@pytest.mark.parametrize(("multiplier", "resolution", "millions"), [(1.0, 224, 569), (0.5, 160, 77), (0.25, 128, 14)])
def test_generated_graphs_do_googles_amount_of_work(multiplier, resolution, millions):
    work = sum(layer.multiply_adds for layer in generate_graph(1, multiplier, resolution).layers)
    assert work / 1e6 == pytest.approx(millions, abs=0.8)


def test_scoring_holds_one_chunk_at_a_time(monkeypatch):
    monkeypatch.setattr(scoring, "read_images", lambda paths, *_: np.array(paths))
    chunks = []

    def classify(labels, transient):
        chunks.append((len(labels), transient))
        return np.eye(1001, dtype=np.float32)[labels + 1]

    scores = scoring.score([(n % 1000, n % 1000) for n in range(50_000)], 224, 8, classify)
    assert scores == {"top1": 1, "top5": 1, "images": 50_000}
    assert max(chunks)[0] == 128
    assert [transient for _, transient in chunks].count(False) == scoring.KEPT_CHUNKS


def test_without_trained_weights_accuracy_is_absent_and_one_line_says_why(ckflow, opencl):
    result = ckflow(f"run {SMALL} -s batch_size=2 -s batch_count=1,2 --repetitions 1 --warmup 0 --format json")
    assert result.err.count("ckflow install mobilenet-v1") == 1
    point = result.json[1]
    assert "top1" not in point["characteristics"]
    assert median(point, "images_per_s") == pytest.approx(2000 / median(point, "latency_ms"))
    # It also holds the start of the process and of the driver, which alone take more than 0.1 ms.
    assert 1000 * median(point, "setup_s") > median(point, "load_ms") + median(point, "first_ms") + 0.1
    assert point["details"]["output_error"] < 1e-4
    assert point["features"]["gpgpu"]["compute_units"] > 0
    assert "depthwise 3x3/2" in ckflow("show point", point["uid"]).out

"""Detection and agreement, through the real runtimes."""

import json
import re

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

from tests.helpers.tiny_models import colour_classifier, embedder, save_onnx
from tests.support import median, shared, write

OPTIONS = "-s threads=1 --yes"


def test_the_sample_ssd_is_scored_over_ssh_and_its_outputs_are_kept(ckflow, points, sshd, tmp_path):
    ckflow("detect coco --path", shared("coco-50"))
    model = shared("../samples/models/coco_ssd_mobilenet_v1_quant.tflite")
    (point,) = points(f"-s task=detect -t board --output outputs.npz {OPTIONS}", model)
    # From LiteRT's interpreter and a whole evaluation by pycocotools.
    assert [median(point, name) for name in ("map", "map50", "images")] == pytest.approx(
        [0.1924, 0.3263, 50], abs=0.005
    )
    ckflow(f"show outputs {point['uid']} -o kept")
    with np.load(next((tmp_path / "kept").rglob("outputs.npz"))) as kept:
        assert kept["TFLite_Detection_PostProcess"].shape == (1, 10, 4)


def test_a_yolo_box_is_taken_back_out_of_its_letterbox(ckflow, points, tmp_path):
    (tmp_path / "set/val").mkdir(parents=True)
    Image.new("RGB", (200, 100), "red").save(tmp_path / "set/val/a.png")
    annotations = {
        "images": [{"id": 0, "file_name": "a.png", "width": 200, "height": 100}],
        "annotations": [{"image_id": 0, "category_id": 9, "bbox": [20, 10, 100, 40], "area": 4000}],
        "categories": [{"id": 9}, {"id": 3}],
    }
    write(tmp_path / "set/annotations/instances_val.json", json.dumps(annotations))
    ckflow("detect coco --path set")
    # The score is the mean pixel: half of the frame is red, and half is grey.
    nodes = [
        helper.make_node("ReduceMean", ["image"], ["mean"], keepdims=0),
        helper.make_node("Mul", ["mean", "place"], ["score"]),
        helper.make_node("Add", ["score", "box"], ["found"]),
    ]
    weights = {"place": np.eye(6, 1, -5, "f4"), "box": np.array([7, 8, 10, 4, 0, 0], "f4").reshape(1, 6, 1)}
    ends = [("image", TensorProto.FLOAT, [1, 3, 20, 20])], [("found", TensorProto.FLOAT, [1, 6, 1])]
    save_onnx(tmp_path / "yolo.onnx", nodes, *ends, weights)
    line = "yolo.onnx -s task=detect -s preprocess=unit -s resize=letterbox --output outputs.npz"
    (point,) = points(f"{line} {OPTIONS}")
    assert median(point, "map") == pytest.approx(1)
    ckflow(f"show outputs {point['uid']} -o kept")
    with np.load(next((tmp_path / "kept").rglob("outputs.npz"))) as kept:
        assert kept["found"][0, 5, 0] == pytest.approx((1 / 3 + 114 / 255) / 2, abs=1e-4)


def test_one_point_has_top1_and_agreement_with_a_reference_of_another_format(ckflow, points, trained, tmp_path):
    colour_classifier(tmp_path / "colours.onnx")
    model = shared("weights/mobilenet_v1_0.25_128_quant.tflite")
    line = "-s task=classify -s batch_count=40 -s crop=central,short_side -s reference=colours.onnx -e both"
    point, _ = points(f"{line} {OPTIONS}", model)
    assert [median(point, name) for name in ("images", "samples", "same_top1")] == [40, 40, 0]
    assert median(point, "top1") > 0
    assert point["choices"]["reference_runtime"] == "onnxruntime"
    assert re.search(r"^uid .* top1 .* cosine", ckflow("show experiment points both").out, re.MULTILINE)


def test_the_outputs_of_an_opencl_plan_are_kept_too(points, opencl):
    (point,) = points("-s runtime=opencl --output *.npz", shared("weights/mobilenet_v1_0.25_128_quant.tflite"))
    assert list(point["source"]["outputs"]["files"]) == ["outputs.npz"]


def test_agreement_on_an_npz_file_is_that_of_numpy(points, tmp_path):
    ids = np.random.default_rng(0).integers(0, 50, (7, 4))
    np.savez(tmp_path / "texts.npz", attention_mask=np.ones_like(ids), input_ids=ids)
    sums = []
    for seed in (1, 2):
        embedder(tmp_path / f"{seed}.onnx", seed)
        sums.append(np.random.default_rng(seed).standard_normal((50, 16), np.float32)[ids].sum(axis=1))
    line = "1.onnx -s task=agree -s reference=2.onnx -s inputs=texts.npz -s dims=sequence:4 -s batch_size=3"
    (point,) = points(f"{line} {OPTIONS}")
    cosines = (sums[0] * sums[1]).sum(axis=1) / np.linalg.norm(sums, axis=2).prod(axis=0)
    assert (median(point, "cosine"), median(point, "samples")) == pytest.approx((cosines.mean(), 7), abs=1e-5)
    assert "preprocess" not in point["choices"]


def test_a_change_to_a_folder_of_images_is_measured_again(points, tmp_path):
    colour_classifier(tmp_path / "nchw.onnx")
    colour_classifier(tmp_path / "nhwc.onnx", ("N", 6, 6, 3), 1001)
    (tmp_path / "photos").mkdir()
    uids = []
    for name, colour in [("a", "red"), ("a", "red"), ("a", "blue"), ("b", "lime")]:
        Image.new("RGB", (9, 9), colour).save(tmp_path / f"photos/{name}.png")
        (point,) = points(f"nchw.onnx -s reference=nhwc.onnx -s inputs=photos -e photos {OPTIONS}")
        uids.append(point["uid"])
    assert [uids.index(uid) for uid in uids] == [0, 0, 2, 3]
    assert [median(point, name) for name in ("cosine", "same_top1", "samples")] == pytest.approx([1, 1, 2])

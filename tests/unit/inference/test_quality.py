"""Crops, boxes, mAP and likeness, each against a plain way to work it out."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.spatial import distance

from ckflow.hooks import InputError, Unsupported
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.tasks import streaming
from ckflow.nn.tasks.boxes import BoxReader, parse_layout
from ckflow.nn.tasks.coco_scorer import mean_precisions
from ckflow.nn.tasks.images import Crop, read_images
from ckflow.nn.tasks.likeness import Likeness
from ckflow.nn.tasks.samples import ArraySamples

CATEGORIES = [1, 2, 7]


def model(outputs, shape=(1, 3, 4, 5), kind="onnx", image=None):
    tensors = tuple(Tensor(name, np.dtype("f4"), ()) for name in outputs)
    return Model(Path(f"m.{kind}"), kind, (image or Tensor("x", np.dtype("f4"), shape),), tensors, "fp32")


@pytest.mark.parametrize(("share", "resized", "corner"), [(0.875, (341, 256), (58, 16)), (0.95, (313, 235), (44, 6))])
def test_short_side_resizes_and_then_takes_the_centre(tmp_path, share, resized, corner):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (375, 500, 3), np.uint8))
    image.save(tmp_path / "a.bmp")
    expected = np.asarray(image.resize(resized, Image.Resampling.BILINEAR))[corner[1] :, corner[0] :][:224, :224]
    assert np.array_equal(read_images([tmp_path / "a.bmp"], 224, crop=Crop("short_side", share))[0], expected)


def whole_map(truth, found, images):
    coco = COCO()
    objects = [
        {"id": id_, "image_id": int(row[0]), "category_id": int(row[1]), "bbox": row[2:6], "area": row[6]}
        | {"iscrowd": int(row[7])}
        for id_, row in enumerate(truth.tolist(), 1)
    ]
    coco.dataset = {"images": [{"id": n} for n in range(6)], "categories": [{"id": n} for n in range(5)]}
    coco.dataset["annotations"] = objects
    coco.createIndex()
    scorer = COCOeval(coco, coco.loadRes(found[:, [0, 2, 3, 4, 5, 6, 1]]), "bbox")
    scorer.params.imgIds = images
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return scorer.stats[:2]


def test_map_by_category_and_without_a_group_is_that_of_a_whole_evaluation():
    random = np.random.default_rng(1)
    boxes = random.uniform(20, 80, (14, 4))
    labels = random.integers(0, [6, 4], (14, 2))
    truth = np.column_stack([labels, boxes, boxes[:, 2] * boxes[:, 3], random.random(14) < 0.2])
    found = np.tile(np.column_stack([labels, boxes, np.zeros(14)]), (2, 1))
    found[:, 2:6] += random.normal(0, 4, (28, 4))
    found[:, 6] = random.integers(1, 5, 28) / 5  # with ties
    found[::3, 1] = random.integers(0, 5, 10)
    scores = mean_precisions(truth, found, [range(3), range(3, 6)])
    expected = [whole_map(truth, found, images) for images in ([0, 1, 2, 3, 4, 5], [3, 4, 5], [0, 1, 2])]
    assert scores.min() > 0
    np.testing.assert_allclose(scores, expected)


# One box of category 7 from (10, 20) to (50, 40) in 100 by 80 pixels. YOLO also has a weaker twin of it.
YOLO = np.array([[[30, 30, 40, 20, 0, 0, 0.5], [31, 30, 40, 20, 0, 0, 0.4]]])
FRACTIONS, SCORES, ONE = np.array([[[0.25, 0.1, 0.5, 0.5], [0, 0, 1, 1]]]), np.array([[0.5, 0.9]]), np.ones(1)
NAMED = ["detection_boxes:0", "detection_classes:0", "detection_scores:0", "num_detections:0"]
DESCRIBED = "boxes:b+classes:0+scores:2+order:xywh+units:pixels+labels:index"
XYWH = [np.array([2.0]), np.array([[10.0, 20, 40, 20]]), np.array([0.5])]


@pytest.mark.parametrize(
    ("detector", "outputs", "layout"),
    [
        (model("abcd", kind="tflite"), [FRACTIONS, np.array([[6.0, 0]]), SCORES, ONE], "auto"),
        (model("abcd", kind="tflite"), [SCORES, FRACTIONS, ONE, np.array([[6.0, 0]])], "auto"),
        (model(NAMED), [FRACTIONS, np.array([[7.0, 0]]), SCORES, ONE], "auto"),
        (model("a"), [YOLO.transpose(0, 2, 1)], "auto"),
        (model("a"), [(YOLO / [100, 80, 100, 80, 1, 1, 1]).transpose(0, 2, 1)], "auto"),
        (model("a"), [np.insert(YOLO * [1, 1, 1, 1, 2, 2, 2], 4, 0.5, axis=2)], "auto"),
        (model("a"), [np.array([[[10, 20, 50, 40, 0.5, 2], [0] * 6]])], "style:rows"),
        (model("abc"), XYWH, DESCRIBED),
    ],
)
def test_every_layout_gives_the_same_box(detector, outputs, layout):
    reader = BoxReader(detector, outputs, parse_layout(layout), CATEGORIES)
    np.testing.assert_allclose(reader.read(outputs, 100, 80), [[10, 20, 50, 40, 0.5, 7]])


@pytest.mark.parametrize(
    ("layout", "reason"),
    [
        ("auto", "none that ckflow knows"),
        ("boxes:1+classes:0+scores:2", "lacks order, units, labels"),
        (DESCRIBED.replace("classes:0", "classes:2"), "not whole numbers"),
        (DESCRIBED.replace("pixels", "fraction"), "not fractions"),
        (DESCRIBED.replace(":b", ":9"), "no output 9"),
        ("style:yolov8", "7 numbers"),
    ],
)
def test_a_layout_that_does_not_fit_is_refused(layout, reason):
    with pytest.raises(Unsupported, match=rf"{reason}.*1 b \[1, 4\].*-s layout="):
        BoxReader(model("abc"), XYWH, parse_layout(layout), CATEGORIES).read(XYWH, 100, 80)


def test_likeness_finds_outputs_of_other_names_order_layout_and_class_count():
    random = np.random.default_rng(2)
    maps, scores = random.normal(size=(9, 1, 2, 2, 2)), random.normal(size=(9, 1, 1000))
    noisy = scores + random.normal(0, 0.6, scores.shape)
    likeness = Likeness(model("ab"), model("cd", (1, 4, 5, 3)))
    for ours, theirs, map_ in zip(noisy, scores, maps, strict=True):
        likeness.add([map_, ours], [np.insert(theirs, 0, 99, axis=1), map_.transpose(0, 2, 3, 1)])
    metrics = likeness.metrics("123456789")
    cosines = [1 - distance.cosine(ours[0], theirs[0]) for ours, theirs in zip(noisy, scores, strict=True)]
    assert metrics["cosine"] == pytest.approx(np.mean(cosines))
    assert metrics["relative_error"] == pytest.approx(np.linalg.norm(noisy - scores) / np.linalg.norm(scores))
    without_first = np.linalg.norm((noisy - scores)[1:]) / np.linalg.norm(scores[1:])
    assert metrics["relative_error"].without[0] == pytest.approx(without_first)
    assert 0 < metrics["same_top1"] == np.mean(noisy.argmax(2) == scores.argmax(2)) < 1
    first, _ = likeness.by_output("123456789")
    assert (first["reference"], first["relative_error"]) == ("d", 0)
    with pytest.raises(Unsupported, match="no output of the reference matches a"):
        Likeness(model("a"), model("b")).add([scores[0]], [maps[0]])


def test_samples_of_a_quantised_model_reach_a_float_reference_of_another_layout_and_batch(tmp_path):
    stored = np.random.default_rng(3).integers(0, 256, (3, 4, 5, 3), np.uint8)
    np.savez_compressed(tmp_path / "s.npz", stored)
    quantised = model("a", image=Tensor("image", np.dtype("u1"), (2, 4, 5, 3), 0.5, 128))
    samples = ArraySamples(tmp_path / "s.npz", quantised)
    assert np.array_equal(np.concatenate([x for (x,) in samples.batches(quantised, "").inputs])[:3], stored)
    real = np.concatenate([x for (x,) in samples.batches(model("a"), "").inputs])
    assert np.array_equal(real, (stored.transpose(0, 3, 1, 2) - 128.0) / 2)
    with pytest.raises(InputError, match=r"shapes \[3, 4, 5, 3\], but m.onnx takes \[1, 3, 4, 5\]"):
        ArraySamples(tmp_path / "s.npz", model("a"))


def test_a_process_gets_no_more_samples_than_its_large_outputs_allow(monkeypatch):
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 20_000)
    counts = []

    def infer(sets):
        counts.append(len(sets))
        return [[np.tile(x, 1000)] for (x,) in sets]

    batches = ([np.full(1, number, "f4")] for number in range(11))
    assert [y[0] for (y,) in streaming.outputs_by_sample(model("a"), infer, batches, 1)] == list(range(11))
    assert counts == [1, 4, 4, 2]


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)])
def test_padded_positions_do_not_count(axes):
    random = np.random.default_rng(3)
    theirs, read = random.normal(size=(1, 6, 4)), np.array([[1, 1, 1, 0, 0, 0]], bool)
    ours = np.where(read[..., np.newaxis], 1.5 * theirs, -theirs)
    likeness = Likeness(model("a"), model("a"))
    likeness.add([ours.transpose(axes)], [theirs.transpose(axes)], read)
    assert likeness.metrics("1") == pytest.approx({"cosine": 1, "relative_error": 0.5, "samples": 1})


def test_labels_are_equal_or_not_and_an_output_that_was_lost_is_named():
    labelled = model("a")
    labelled = dataclasses.replace(labelled, outputs=(Tensor("a", np.dtype(np.int64), (1, 4)),))
    likeness = Likeness(labelled, dataclasses.replace(labelled, outputs=(*labelled.outputs, *model("z").outputs)))
    likeness.add([np.array([[7.0, 8, 9, 1]])], [np.array([[7.0, 9, 9, 2]]), np.zeros(9)])
    assert likeness.metrics("1") == {"same_labels": 0.5, "samples": 1}
    assert likeness.warnings == ["outputs not compared: only the reference model has z."]
    rounded = Likeness(labelled, model("a"))
    rounded.add([np.array([[3.0, 0, 4, 0]])], [np.array([[3.0, 0.5, 4, 0]])])
    assert rounded.metrics("1")["cosine"] == pytest.approx(5 / 25.25**0.5)


def test_an_output_of_one_value_has_an_error_and_no_cosine():
    likeness = Likeness(model("a"), model("a"))
    likeness.add([np.array([[0.2]])], [np.array([[0.8]])])
    assert likeness.metrics("1") == pytest.approx({"relative_error": 0.75, "samples": 1})

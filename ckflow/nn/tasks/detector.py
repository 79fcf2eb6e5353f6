"""The task `detect`: COCO's mean average precision of a model that finds objects."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ckflow.hooks import Estimate, InputError, Trial, step
from ckflow.nn.formats.model import Model

from . import coco_scorer
from .base import Infer, Scores, Task
from .boxes import BoxReader, parse_layout
from .image_input import BATCH_COUNT, PREPROCESS, SKIP_IMAGES, ImageModel, chosen_images, image_model_of
from .images import Crop, letterbox
from .streaming import image_batches, outputs_by_sample

#: Any trained detector has a better map50 than this, over this many images.
LOW_MAP50, ENOUGH_IMAGES = 0.1, 20
_Table = NDArray[np.float64]


class Annotated(NamedTuple):
    """One image, as the package coco-images lists it."""

    name: str
    width: int
    height: int
    #: For each: its category, left, top, width, height and area, and whether it is a crowd.
    objects: list[list[float]]


class Detect(Task):
    """Mean average precision on images with COCO's annotations."""

    deps = {"coco": {"tags": ["images", "coco"], "on_host": True, "decides_scores": True}}
    choices = {
        "preprocess": PREPROCESS,
        "batch_count": BATCH_COUNT,
        "skip_images": SKIP_IMAGES,
        "resize": {
            "default": "stretch",
            "values": ["stretch", "letterbox"],
            "only": True,
            "tune": False,
            "help": "letterbox keeps the aspect ratio and pads with grey, as YOLO expects",
        },
        "layout": {"default": "auto", "tune": False, "help": "where a detector's outputs hold its boxes"},
    }
    metrics = {
        "map": {
            "better": "higher",
            "exact": True,
            "out_of": "images",
            "help": "COCO's mean average precision, over overlaps (IoU) from 0.5 to 0.95",
        },
        "map50": {"better": "higher", "exact": True, "out_of": "images", "help": "the same at an overlap of 0.5"},
        "images": {"exact": True, "help": "the number scored"},
    }

    def score(self, trial: Trial, model: Model, infer: Infer) -> Scores:
        """The two scores, and the first batch of photographs."""
        taker = image_model_of(model, trial.choices["preprocess"], "task=detect")
        given = parse_layout(str(trial.choices["layout"]))
        env, resize = trial.deps["coco"], trial.choices["resize"]
        listed = json.loads(Path(env.variables["COCO_LIST"]).read_bytes())
        images = [Annotated(*image) for image in listed["images"]]
        images = list(chosen_images(images, trial.choices, taker.batch))
        paths = [f"{env.path}/{image.name}" for image in images]
        results = outputs_by_sample(model, infer, image_batches(taker, paths, Crop(resize)), taker.batch)
        reader, found = None, []
        with step("scoring", len(images), "images") as scoring:
            for number, (image, outputs) in enumerate(zip(images, results, strict=False)):
                reader = reader or BoxReader(model, outputs, given, listed["categories"])
                boxes = reader.read(outputs, taker.width, taker.height)
                found.append(_in_image(boxes, number, image, taker, resize))
                scoring.advance(1)
        assert reader
        trial.details["layout"] = str(reader.layout)
        metrics = _mean_precisions(images, np.concatenate(found))
        if metrics["map50"] < LOW_MAP50 and len(images) >= ENOUGH_IMAGES:
            trial.warnings.append("low score: the model may expect another `preprocess`, or have another `layout`.")
        if reader.layout.style.startswith("yolo") and (taker.preprocess, resize) != ("unit", "letterbox"):
            trial.warnings.append("unusual input: YOLO models mostly expect -s preprocess=unit -s resize=letterbox")
        return Scores(metrics, next(image_batches(taker, paths, Crop(resize))), "photographs", paths, Crop(resize))


TASK = Detect()


def _in_image(boxes: _Table, number: int, image: Annotated, taker: ImageModel, resize: str) -> _Table:
    """Boxes in the model's input as the scorer's rows, which are in the pixels of the image's file."""
    left, top, width, height = 0, 0, taker.width, taker.height
    if resize == "letterbox":
        left, top, width, height = letterbox((image.width, image.height), (width, height))
    fractions = (boxes[:, :4].reshape(-1, 2, 2) - [left, top]) / [width, height]
    corners = fractions.clip(0, 1) * [image.width, image.height]
    sizes = (corners[:, 1] - corners[:, 0]).clip(0)
    return np.column_stack([np.full(len(boxes), number), boxes[:, 5], corners[:, 0], sizes, boxes[:, 4]])


def _mean_precisions(images: Sequence[Annotated], found: _Table) -> dict[str, float]:
    truth = []
    for number, image in enumerate(images):
        truth += [[number, *row] for row in image.objects]
    too_few = InputError("too few of the images have objects to score.", "Use more images, or raise batch_count.")
    if not truth:
        raise too_few
    groups = [(group.start, group.stop) for group in Estimate.groups(len(images))]
    with step("matching boxes"), tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder, "boxes.npz"), Path(folder, "scores.npy")
        np.savez(given, truth=np.array(truth, np.float64), found=found, groups=np.array(groups, int))
        words = [sys.executable, coco_scorer.__file__, str(given), str(made)]
        run = subprocess.run(words, capture_output=True, errors="replace", check=False)
        if run.returncode:
            reason = run.stderr.strip().rpartition("\n")[2] or f"exit code {run.returncode}"
            raise InputError(f"pycocotools failed: {reason}.", "Check that it is installed, and has enough memory.")
        scores = np.load(made)
    if np.isnan(scores).any():
        raise too_few
    cases = [f"{image.name} {image.objects}" for image in images]
    return {
        "map": Estimate(scores[0, 0], scores[1:, 0], cases),
        "map50": Estimate(scores[0, 1], scores[1:, 1], cases),
        "images": len(images),
    }

"""COCO's mAP, by pycocotools: coco_scorer.py FILE.npz RESULT.npy.

It has a process of its own, because pycocotools prints as it works. The file holds `truth`, with a row of image,
category, left, top, width, height, area and is-crowd for each object; `found`, with the score in place of the last
two; and `groups`, with the start and stop of each run of images. Images are numbered from 0.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Table = NDArray[np.float64]


def mean_precisions(truth: _Table, found: _Table, groups: Sequence[range]) -> _Table:
    """A row of mAP and mAP at IoU 0.5 for all images, and then one with each group left out. NaN without objects."""
    # One category at a time, because pycocotools takes about a kilobyte for each box.
    by_category = []
    for category in np.unique(truth[:, 1]):
        by_category.append(_precisions(truth[truth[:, 1] == category], found[found[:, 1] == category], groups))
    # A category counts only where it has an object.
    means = np.ma.masked_less(by_category, 0).mean(axis=0)
    return np.asarray(means.filled(np.nan))


def _precisions(truth: _Table, found: _Table, groups: Sequence[range]) -> list[list[float]]:
    from pycocotools.cocoeval import COCOeval

    images = sorted({int(image) for image in [*truth[:, 0], *found[:, 0]]})
    objects = [{**_box(row), "area": row[6], "iscrowd": int(row[7])} for row in truth.tolist()]
    boxes = [{**_box(row), "area": row[4] * row[5], "score": row[6]} for row in found.tolist()]
    scorer: Any = COCOeval(_dataset(images, objects), _dataset(images, boxes), "bbox")
    # Only what the two scores use: objects of every size, and up to 100 boxes.
    scorer.params.areaRng, scorer.params.maxDets = scorer.params.areaRng[:1], [100]
    scorer.evaluate()
    matches = scorer.evalImgs
    rows: list[list[float]] = []
    for group in [range(0), *groups]:
        if rows and not any(image in group for image in images):
            rows.append(rows[0])
            continue
        scorer.evalImgs = [None if image in group else match for image, match in zip(images, matches, strict=True)]
        scorer.accumulate()
        by_overlap = scorer.eval["precision"]
        rows.append([by_overlap.mean(), by_overlap[0].mean()])
    return rows


def _box(row: list[float]) -> dict[str, Any]:
    return {"image_id": int(row[0]), "category_id": 1, "bbox": row[2:6]}


def _dataset(images: Sequence[int], boxes: Sequence[dict[str, Any]]) -> Any:
    from pycocotools.coco import COCO

    coco: Any = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in images],
        "categories": [{"id": 1}],
        # pycocotools takes the id 0 for no match.
        "annotations": [{**box, "id": number} for number, box in enumerate(boxes, 1)],
    }
    coco.createIndex()
    return coco


if __name__ == "__main__":
    with np.load(sys.argv[1]) as file:
        runs = [range(start, stop) for start, stop in file["groups"].tolist()]
        np.save(sys.argv[2], mean_precisions(file["truth"], file["found"], runs))

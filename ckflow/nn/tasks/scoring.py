"""Top-1 and top-5 accuracy, a chunk of images at a time so that memory does not grow with the set."""

from collections.abc import Callable, Sequence
from pathlib import PurePath

import numpy as np

from ckflow.hooks import Share, WrongResult, step
from ckflow.nn.graph.layers import Floats, Pixels

from .images import DEFAULT_CROP, Crop, read_images

CHUNK_BYTES = 32 << 20
#: A board keeps the first few chunks for the sweep's other points. All of ImageNet would fill its disk.
KEPT_CHUNKS = 8


def score(
    images: Sequence[tuple[str, int]],
    resolution: int,
    batch: int,
    classify: Callable[[Pixels, bool], Floats],
    width: int = 0,
    crop: Crop = DEFAULT_CROP,
) -> dict[str, float]:
    """The metrics top1, top5 and images, for labelled image files.

    `classify` gives a row of scores for each image, and is told whether the chunk is transient. The images are
    square unless `width` is given.
    """
    # A power of two, so that the usual batch sizes share chunks.
    image_bytes = 3 * resolution * (width or resolution)
    fitting = 1 << max(CHUNK_BYTES // image_bytes, 1).bit_length() - 1
    chunk = max(fitting // batch, 1) * batch
    top1: list[bool] = []
    top5: list[bool] = []
    with step("scoring", len(images), "images") as scoring:
        for number, start in enumerate(range(0, len(images), chunk)):
            paths, labels = zip(*images[start : start + chunk], strict=True)
            scores = classify(read_images(paths, resolution, width, crop), number >= KEPT_CHUNKS)[: len(paths)]
            if len(scores) != len(paths) or not np.isfinite(scores).all():
                raise WrongResult("some images have no finite scores")
            # Files with 1,001 classes put a background class first.
            truth = np.array(labels) + scores.shape[1] - 1000
            hits = np.argsort(-scores, axis=1, kind="stable")[:, :5] == truth[:, np.newaxis]
            top1 += hits[:, 0].tolist()
            top5 += hits.any(axis=1).tolist()
            scoring.advance(len(paths))
    cases = [f"{PurePath(str(path)).name} {label}" for path, label in images]
    return {"top1": Share(top1, cases), "top5": Share(top5, cases), "images": len(images)}

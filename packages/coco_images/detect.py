"""Finds image sets in COCO's layout, and writes each one's list of files and boxes."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ckflow.detect import Found, InputError, Search, log


class _Image(msgspec.Struct):
    id: int
    file_name: str
    width: int
    height: int


class _Object(msgspec.Struct):
    image_id: int
    category_id: int
    bbox: tuple[float, float, float, float]
    area: float = 0
    iscrowd: int | bool = 0


class _Category(msgspec.Struct):
    id: int


class _Annotations(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Category]


def detect(search: Search) -> Iterator[Found]:
    """Each set that the search reaches."""
    for folder, children, _ in search.folders():
        files = sorted(folder.glob("annotations/instances_*.json"))
        # Networks have seen the training images, so scores on them would mislead.
        for file in [file for file in files if "train" not in file.name] or files:
            children.clear()
            try:
                yield _describe(search, folder, file)
            except (InputError, OSError, msgspec.DecodeError) as error:
                log.warning("skipped the image set of %s: %s", file, error)


def _describe(search: Search, root: Path, file: Path) -> Found:
    split = file.stem.removeprefix("instances_")
    folder = root / split if (root / split).is_dir() else root / "images" / split
    read = msgspec.json.decode(file.read_bytes(), type=_Annotations)
    objects: dict[int, list[list[float]]] = {}
    for one in read.annotations:
        objects.setdefault(one.image_id, []).append([one.category_id, *one.bbox, one.area, int(one.iscrowd)])
    # Reading all of a large set would take minutes; sizes and beginnings tell sets apart as well.
    digest = hashlib.sha256()
    images = []
    for image in sorted(read.images, key=lambda image: image.id):
        path = folder / image.file_name
        if path.is_file():
            images.append([image.file_name, image.width, image.height, objects.get(image.id, [])])
            with path.open("rb") as opened:
                digest.update(f"{path.stat().st_size} ".encode() + opened.read(4096))
    if not images:
        raise InputError(f"none of its images is in {root / split}")
    if len(images) < len(read.images):
        log.warning("%s has only %d of the %d images of %s", folder, len(images), len(read.images), file.name)
    text = json.dumps({"categories": sorted({category.id for category in read.categories}), "images": images})
    digest.update(text.encode())
    listing = search.keep("coco.json", text)
    return Found(
        name=f"{root.name}-{split}" if root.name.startswith("coco") else f"coco-{root.name}-{split}",
        path=str(folder),
        watched=(listing, str(file)),
        fingerprint=digest.hexdigest(),
        priority=len(images),
        variables={"COCO_FOLDER": str(folder), "COCO_LIST": listing},
        facts={"images": len(images)},
    )

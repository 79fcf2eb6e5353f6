"""Finds labelled image sets, and writes each one's list of files and labels."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from ckflow.detect import Found, InputError, Search, log

from .labels import CLASS_FOLDER, from_folders, from_list


def detect(search: Search) -> Iterator[Found]:
    """Each labelled image set that the search reaches."""
    synsets = Path(search.deps["synsets"].path) if "synsets" in search.deps else None
    for folder, children, files in search.folders():
        # Networks have seen the training images, so scores on them would mislead.
        if {"train", "val"} <= set(children):
            children.remove("train")
        classes = [child for child in children if CLASS_FOLDER.fullmatch(child)]
        labels = {}
        try:
            if lists := [name for name in files if name.lower() == "val.txt"]:
                labels = from_list(folder / lists[0])
            elif classes and classes == children:
                labels = from_folders(folder, classes, synsets)
        except InputError as error:
            log.warning("skipped an image set: %s", error)
        if labels:
            children.clear()
            yield _describe(search, folder, sorted(labels.items()))


def _describe(search: Search, folder: Path, images: list[tuple[str, int]]) -> Found:
    # Reading all of a large set would take minutes; sizes and beginnings tell sets apart as well.
    digest = hashlib.sha256()
    for name, label in images:
        with (folder / name).open("rb") as file:
            digest.update(f"{label} {(folder / name).stat().st_size} ".encode() + file.read(4096))
    listing = search.keep("images.json", json.dumps(images))
    return Found(
        name=f"images-{folder.parent.name}" if folder.name == "val" else f"images-{folder.name}",
        path=str(folder),
        watched=(listing,),
        fingerprint=digest.hexdigest(),
        priority=len(images),
        variables={"IMAGENET_FOLDER": str(folder), "IMAGENET_LIST": listing},
        facts={"images": len(images)},
    )

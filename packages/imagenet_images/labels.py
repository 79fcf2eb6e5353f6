"""The ways in which image sets give their labels. Classes are numbered 0 to 999."""

import re
from pathlib import Path

from ckflow.detect import InputError, read_text

CLASSES = 1000
SUFFIXES = (".jpeg", ".jpg", ".png", ".bmp", ".webp")
CLASS_FOLDER = re.compile(r"n\d{8}|\d{1,3}")
_IMAGENETTE = {"n01440764": 0, "n02102040": 217, "n02979186": 482, "n03000684": 491, "n03028079": 497,
               "n03394916": 566, "n03417042": 569, "n03425413": 571, "n03445777": 574, "n03888257": 701}  # fmt: skip
_ROW = re.compile(r'"?(.+?)"?[\s,;|]+"?(-?\d+)(?:\.0+)?"?[\s,;]*')


def from_list(path: Path) -> dict[str, int]:
    """Each file's class, from lines of `FILE CLASS`. Lines above the first that name no image are a heading."""
    labels: dict[str, int] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        line = line.strip()
        is_heading = not labels and not any(suffix in line.lower() for suffix in SUFFIXES)
        if is_heading or not line.strip(',;"') or line.startswith("#"):
            continue
        if not (row := _ROW.fullmatch(line)):
            raise InputError(f"{path}, line {number}: expected a file name and a class number, found {line[:80]!r}.")
        name, label = row[1].strip().replace("\\", "/"), int(row[2])
        if not 0 <= label < CLASSES:
            raise InputError(f"{path}, line {number}: the class is {label}, but classes are numbered 0 to 999.")
        if labels.setdefault(name, label) != label:
            raise InputError(f"{path}, line {number}: {name} is listed before, with another class.")
        if not (path.parent / name).is_file():
            raise InputError(f"{path}, line {number}: {name} does not exist.", "Add the image or remove the line.")
    return labels


def from_folders(folder: Path, children: list[str], synsets: Path | None) -> dict[str, int]:
    """Each file's class, from the name of its folder: a number or one of ImageNet's class ids."""
    classes = _IMAGENETTE | {child: int(child) for child in children if child.isdigit()}
    if synsets:
        ids = re.findall(r"^\W*(n\d{8})", read_text(synsets), re.MULTILINE)
        if len(ids) != CLASSES:
            raise InputError(f"{synsets} lists {len(ids)} class ids, not {CLASSES}.")
        classes |= {name: label for label, name in enumerate(ids)}
    elif len(children) == CLASSES and not children[0].isdigit():
        classes = {name: label for label, name in enumerate(sorted(children))}
    images = [path for child in children for path in (folder / child).iterdir() if path.suffix.lower() in SUFFIXES]
    if unknown := {path.parent.name for path in images} - set(classes):
        raise InputError(
            f"{folder}: the label of the class {min(unknown)} is not known.",
            "Put ImageNet's 1,000 class ids, in order, in a synsets.txt beside the folders, and detect again.",
        )
    return {f"{path.parent.name}/{path.name}": classes[path.parent.name] for path in images if path.name[0] != "."}

"""Copies of the bundled programs whose kernels a test may edit."""

import shutil

from tests.support import ROOT


def copy_with_library(folder, *programs):
    """Copy programs into a folder, with each part of ckflow/nn beside them as a shared folder, nn_PART."""
    parts = [path.parent for path in sorted(ROOT.glob("ckflow/nn/*/__init__.py"))]
    for part in parts:
        shutil.copytree(part, folder / f"nn_{part.name}", ignore=shutil.ignore_patterns("__pycache__"))
    for name in programs:
        shutil.copytree(ROOT / "programs" / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        with (folder / name / "program.yaml").open("a") as file:
            file.write(f"shares: [{', '.join(f'nn_{part.name}' for part in parts)}]\n")
    for path in folder.glob("*/*.py"):
        path.write_text(path.read_text().replace("from ckflow.nn.", "from ..nn_"))

"""A model's outputs as a file that `--output` keeps."""

import tempfile
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from ckflow.hooks import Trial
from ckflow.nn.formats.model import Arrays, Model

NAME = "outputs.npz"


def keep_outputs(trial: Trial, model: Model, outputs: Arrays) -> None:
    """Put one run's outputs among its files, if the point is to keep them."""
    if not any(fnmatchcase(NAME, glob.removeprefix("**/")) for glob in trial.outputs):
        return
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, NAME)
        # numpy.savez takes names as keywords, and so refuses an output called "file".
        with zipfile.ZipFile(path, "w") as archive:
            for tensor, array in zip(model.outputs, outputs, strict=True):
                with archive.open(f"{tensor.name}.npy", "w", force_zip64=True) as file:
                    np.save(file, array)
        trial.put_output(path, NAME)

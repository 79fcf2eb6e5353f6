"""Running a model on any number of samples, in memory that does not grow with them."""

import itertools
from collections.abc import Iterable, Iterator, Sequence

from ckflow.hooks import Unsupported
from ckflow.nn.formats.model import Arrays, Model

from .base import Infer
from .image_input import ImageModel
from .images import Crop, read_images
from .inputs import to_real
from .scoring import CHUNK_BYTES


def image_batches(taker: ImageModel, paths: Sequence[str], crop: Crop) -> Iterator[Arrays]:
    """The model's inputs for image files, a batch at a time."""
    for start in range(0, len(paths), taker.batch):
        yield [taker.encode(read_images(paths[start : start + taker.batch], taker.height, taker.width, crop))]


def outputs_by_sample(model: Model, infer: Infer, batches: Iterable[Arrays], batch: int) -> Iterator[Arrays]:
    """Each sample's outputs as real values, as if its batch held it alone. Those that filled a short batch come too."""
    waiting = iter(batches)
    # Only running the model tells how large its outputs are.
    count = 1
    while chunk := list(itertools.islice(waiting, count)):
        results = list(infer(chunk))
        batch_bytes = sum(array.nbytes for array in [*chunk[0], *results[0]])
        count = max(CHUNK_BYTES // max(batch_bytes, 1024), 1)
        del chunk
        while results:
            yield from _split(model, results.pop(0), batch)


def _split(model: Model, outputs: Arrays, batch: int) -> Iterator[Arrays]:
    real = [to_real(array, tensor) for array, tensor in zip(outputs, model.outputs, strict=True)]
    if batch == 1:
        yield real
        return
    for array, tensor in zip(real, model.outputs, strict=True):
        if array.shape[:1] != (batch,):
            raise Unsupported(
                f"the output {tensor.name} has the shape {list(array.shape)}, and so no row for each of a batch of "
                f"{batch}. Score it at batch_size=1"
            )
    for number in range(batch):
        yield [array[number : number + 1] for array in real]

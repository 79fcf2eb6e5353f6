"""Scoring a model on labelled images, both made here."""

import numpy as np
import pytest
from PIL import Image

from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.tasks.images import generated_images, read_images, to_floats
from tests.helpers.references import litert
from tests.support import median, write

RESOLUTION = 32
NETWORK = f"-s multiplier=0.25 -s resolution={RESOLUTION}"


@pytest.fixture
def model(ckflow, tmp_path):
    """The bytes of a small MobileNet, which the workspace has detected as weights."""
    content = tflite_bytes(generate_graph(1, 0.25, RESOLUTION))
    (tmp_path / "model.tflite").write_bytes(content)
    ckflow("detect weights --path model.tflite")
    return content


def save_images(folder, names):
    folder.mkdir(parents=True)
    for name, pixels in zip(names, generated_images(len(names), 48), strict=True):
        Image.fromarray(pixels).save(folder / name)
    return [folder / name for name in names]


@pytest.mark.parametrize("program", ["mobilenets", "mobilenets-litert"])
@pytest.mark.slow
def test_the_scores_are_those_that_the_labels_were_chosen_to_give(ckflow, points, opencl, model, tmp_path, program):
    # Each image's label is the class that LiteRT puts in this place, so two are first and three are in the top five.
    places = [0, 0, 2, 50, 900]
    paths = save_images(tmp_path / "set", [f"{number}.png" for number in range(len(places))])
    lines = []
    for path, scores, place in zip(
        paths, litert(model, to_floats(read_images(paths, RESOLUTION))), places, strict=True
    ):
        label = np.argsort(-scores)[place] - 1  # the first class is the background
        lines.append(f"{path.name} {label}\n")
    write(tmp_path / "set/val.txt", "".join(lines))
    ckflow("detect images --path set")

    # The network and batch size of test_generated.py, so that the driver compiles its kernels once.
    (point,) = points(f"{program} {NETWORK} -s batch_size=2 -s batch_count=all")
    assert [median(point, name) for name in ("images", "top1", "top5")] == [5, 0.4, 0.6]


def test_a_score_on_training_images_is_marked(ckflow, model, tmp_path):
    save_images(tmp_path / "set/0", ["ILSVRC2012_val_00000293.JPEG", "n01440764_10026.JPEG"])
    ckflow("detect images --path set")
    said = ckflow(f"run mobilenets-litert {NETWORK} -s batch_count=1,2 --repetitions 1 --warmup 0").out
    assert "seen images (1 of 2 points): 1 of the 2 images scored" in " ".join(said.split())

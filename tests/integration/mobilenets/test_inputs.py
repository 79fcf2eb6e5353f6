import json
import shutil

import numpy as np
import pytest
import tflite
from PIL import Image

from ckflow.nn.formats import tflite_export
from ckflow.nn.formats.tflite_import import read_graph
from ckflow.nn.mobilenets.generated import generate_graph
from ckflow.nn.tasks.images import read_images
from ckflow.util.errors import InputError, Unsupported
from tests.support import shared, write


def listed(ckflow, folder):
    (env,) = ckflow("detect images --format json --path", folder).json
    with open(ckflow("show env --format json", env["name"]).json["variables"]["IMAGENET_LIST"]) as file:  # noqa: PTH123
        return json.load(file)


@pytest.mark.parametrize(
    ("mode", "suffix"), [("L", "png"), ("RGBA", "png"), ("P", "png"), ("CMYK", "jpg"), ("I;16", "png")]
)
def test_any_colour_mode_gives_rgb(tmp_path, mode, suffix):
    grey = (
        Image.new("I;16", (50, 40), 102 * 257)
        if mode == "I;16"
        else Image.new("RGB", (50, 40), (102,) * 3).convert(mode)
    )
    grey.save(tmp_path / f"a.{suffix}")
    pixels = read_images([tmp_path / f"a.{suffix}"], 32)
    assert pixels.shape == (1, 32, 32, 3)
    assert np.abs(pixels - 102.0).max() <= 2


def test_a_corrupt_image_is_named(tmp_path):
    with pytest.raises(InputError, match=r"broken\.jpg"):
        read_images([write(tmp_path / "broken.jpg", "no image")], 32)


@pytest.mark.parametrize(
    "text", ["a b.jpg 7\nc.jpg 0\n", "\ufeffa b.jpg\t7\r\n\r\nc.jpg  0 ", 'file,class\n"a b.jpg",7\n# x\nc.jpg;0\n,\n']
)
def test_val_txt_as_people_save_it(ckflow, tmp_path, text):
    write(tmp_path / "set/a b.jpg", "x"), write(tmp_path / "set/c.jpg", "y")
    (tmp_path / "set/val.txt").write_bytes(text.encode())
    assert listed(ckflow, "set") == [["a b.jpg", 7], ["c.jpg", 0]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("c.jpg 1000", "0 to 999"),
        ("d.jpg 1", "d.jpg does not exist"),
        ("c.jpg", "line 1"),
        ("c.jpg 1\nc.jpg 2", "another class"),
    ],
)
def test_a_bad_val_txt_names_its_line(ckflow, tmp_path, text, cause):
    write(tmp_path / "set/c.jpg", "y"), write(tmp_path / "set/val.txt", text)
    assert cause in ckflow("detect images --path set", code=1).err


@pytest.mark.system
def test_class_folders_get_the_labels_of_val_txt(ckflow, tmp_path):
    rows = [line.split() for line in shared("imagenet-100/val.txt").read_text().splitlines()[:5]]
    for name, _ in rows:
        write(tmp_path / "set" / name[:9] / name, name)
    assert "synsets.txt" in ckflow("detect images --path set", code=1).err
    shutil.copy(shared("imagenet-synsets.txt"), tmp_path / "set/synsets.txt")
    assert [label for _, label in listed(ckflow, "set")] == [int(label) for _, label in rows]


def test_damaged_weights_and_unknown_operators_are_named(ckflow, tmp_path, monkeypatch):
    graph, path = generate_graph(1, 0.25, 32), tmp_path / "w.tflite"
    path.write_bytes(tflite_export.tflite_bytes(graph)[:20_000])
    assert "w.tflite: it is damaged" in ckflow("detect weights --path .", code=1).err
    with pytest.raises(Unsupported, match=r"w\.tflite is damaged"):
        read_graph(path)
    with monkeypatch.context() as patch:
        patch.setattr(tflite.BuiltinOperator, "AVERAGE_POOL_2D", tflite.BuiltinOperator.MAX_POOL_2D)
        path.write_bytes(tflite_export.tflite_bytes(graph))
    with pytest.raises(Unsupported, match="MAX_POOL_2D is not supported"):
        read_graph(path)

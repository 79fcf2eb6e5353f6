"""Small ONNX models on ONNX Runtime, which is installed if it is not found."""

import numpy as np
from onnx import TensorProto, helper
from PIL import Image

from ckflow.measure.conditions import Conditions
from ckflow.nn.runtimes.base import TimedRun
from ckflow.nn.runtimes.native import NativeSession
from tests.helpers.tiny_models import colour_classifier, embedder, save_onnx
from tests.support import median, write

OPTIONS = "-s threads=1 --yes"


def test_a_change_to_external_data_alone_is_measured_again(points, tmp_path):
    embedder(tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    line = f"m.onnx -s dims=sequence:9 -s batch_size=3 -e words {OPTIONS}"
    (first,), (resumed,) = points(line), points(line)
    (tmp_path / "weights.bin").write_bytes(np.arange(50 * 16, dtype=np.float32).tobytes())
    (changed,) = points(line)
    assert first["uid"] == resumed["uid"] != changed["uid"]
    assert changed["details"]["input_shapes"] == {"input_ids": [3, 9], "attention_mask": [3, 9]}
    assert changed["details"]["output_error"] < 1e-6
    assert changed["details"]["profile"]


def test_classifiers_of_either_layout_and_class_count_are_scored(ckflow, points, tmp_path):
    # The last image is labelled wrongly, with a class that is never among the five highest.
    labels = write(tmp_path / "set/val.txt", "red.png 0\nlime.png 1\nblue.png 2\nnavy.png 500\n")
    for name in labels.read_text().split()[::2]:
        Image.new("RGB", (20, 20), name.removesuffix(".png")).save(tmp_path / "set" / name)
    ckflow("detect images --path set")
    colour_classifier(tmp_path / "nchw.onnx", (3, 3, 8, 12))
    colour_classifier(tmp_path / "nhwc.onnx", ("N", 8, 12, 3), 1001)
    nchw, nhwc = points(f"inference -s model=nchw.onnx,nhwc.onnx -s task=classify -s preprocess=torchvision {OPTIONS}")
    for point in (nchw, nhwc):
        assert [median(point, name) for name in ("top1", "top5", "images")] == [0.75, 0.75, 4]
    assert (nchw["choices"]["batch_size"], nhwc["choices"]["batch_size"]) == (3, 1)


def test_outputs_that_differ_from_the_hosts_are_a_wrong_result(points, tmp_path):
    node = helper.make_node("RandomNormalLike", ["x"], ["y"])
    save_onnx(tmp_path / "m.onnx", [node], [("x", TensorProto.FLOAT, [64])], [("y", TensorProto.FLOAT, [64])], {})
    (point,) = points(f"m.onnx {OPTIONS}", code=1)
    assert point["status"] == "wrong_result"
    assert "the output y is off the host's reference" in point["message"]


def test_a_point_says_when_the_host_gave_no_reference(points, tmp_path, monkeypatch):
    script = write(tmp_path / "broken.py", "raise SystemExit('no such operator')")
    monkeypatch.setattr("ckflow.nn.formats.bundled.SCRIPT", script)
    embedder(tmp_path / "m.onnx")
    (point,) = points(f"m.onnx -s dims=sequence:2 {OPTIONS}")
    assert "output_error" not in point["details"]
    assert point["warnings"][0].startswith("outputs not checked:")
    assert "no such operator" in point["warnings"][0]


def test_the_energy_of_loading_is_taken_off_that_of_a_run(points, tmp_path, monkeypatch):
    """The sensor is a stand-in, which reads 2 J for the process that only loads, and then 5 J."""
    read = NativeSession.read

    def read_600_inferences(session, output):
        run = read(session, output)
        return TimedRun(run.latencies_ms[:500], run.load_ms, run.first_ms, 600, run.outputs)

    monkeypatch.setattr(NativeSession, "idle_energy_j", lambda _: 2.0)
    monkeypatch.setattr(NativeSession, "read", read_600_inferences)
    monkeypatch.setattr(Conditions, "energy_of", lambda *_: 5.0)
    embedder(tmp_path / "m.onnx")
    (point,) = points(f"m.onnx -s dims=sequence:2 {OPTIONS}")
    assert median(point, "inference_mj") == 5

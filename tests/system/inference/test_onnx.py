"""Small ONNX models on ONNX Runtime, which is installed if it is not found."""

import itertools
import json

import numpy as np
import pytest
from onnx import TensorProto, helper
from PIL import Image

from ckflow.measure.conditions import Conditions
from ckflow.nn.runtimes.base import TimedRun
from ckflow.nn.runtimes.native import NativeSession
from ckflow.nn.runtimes.onnxruntime import OnnxRuntimeSession
from tests.helpers.tiny_models import colour_classifier, embedder, save_onnx
from tests.support import median, write

OPTIONS = "-s threads=1 --yes"


@pytest.mark.parametrize("is_large", [False, True])
def test_a_change_to_external_data_alone_is_measured_again(points, tmp_path, monkeypatch, is_large):
    if is_large:
        monkeypatch.setattr("ckflow.util.hashing.LARGE_BYTES", 3000)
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


def noisy(path):
    nodes = [helper.make_node("RandomNormalLike", ["x"], ["noise"]), helper.make_node("Neg", ["x"], ["y"])]
    noise, x, y = ((name, TensorProto.FLOAT, [64]) for name in ("noise", "x", "y"))
    return save_onnx(path, nodes, [x], [noise, y], {})


def test_a_random_output_is_named_and_held_to_its_own_spread(points, tmp_path):
    noisy(tmp_path / "m.onnx")
    (point,) = points(f"m.onnx {OPTIONS}")
    assert "weak check: runs of the host's reference differ in noise, so" in point["warnings"][0]
    # Two independent draws are the root of 2 apart.
    assert 0.7 < point["details"]["output_error"] < 2.5 < point["details"]["output_tolerance"] < 9
    assert not {"check", "signature"} & set(point["choices"])


def test_outputs_that_differ_from_the_hosts_are_a_wrong_result_unless_check_is_off(points, tmp_path, monkeypatch):
    text = "import sys, numpy as n; n.savez(sys.argv[4], *n.float32([n.random.rand(64), n.arange(64)]))"
    monkeypatch.setattr("ckflow.nn.formats.bundled.SCRIPT", write(tmp_path / "other.py", text))
    noisy(tmp_path / "m.onnx")
    checked, unchecked = points(f"m.onnx -s check=on,off {OPTIONS}", code=1)
    assert checked["status"] == "wrong_result"
    assert "the output y is off the host's reference" in checked["message"]
    assert (unchecked["status"], unchecked["choices"]["check"]) == ("ok", False)
    assert unchecked["warnings"][0].startswith("outputs not checked: check is off")


def test_four_bit_weights_show_the_arithmetic_that_they_ask_for(points, tmp_path):
    weights = {"w": np.random.default_rng(0).integers(0, 256, (32, 1, 16), np.uint8), "s": np.ones(32, np.float32)}
    ends = [[(name, TensorProto.FLOAT, [1, 32])] for name in "xy"]
    for level in (0, 4):
        sizes = {"K": 32, "N": 32, "bits": 4, "block_size": 32, "accuracy_level": level}
        node = helper.make_node("MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", **sizes)
        save_onnx(tmp_path / f"{level}.onnx", [node], *ends, weights)
    found = [point["details"] for point in points(f"inference -s model=0.onnx,4.onnx {OPTIONS}")]
    assert [(details["weight_type"], details["precision"]) for details in found] == [("int4", "fp32"), ("int4", "int8")]


def test_a_profile_that_cannot_be_parsed_costs_only_the_profile(points, tmp_path, monkeypatch):
    monkeypatch.setattr(OnnxRuntimeSession, "layers", lambda *_: json.loads('[{"name": "heads["a"]"}]'))
    embedder(tmp_path / "m.onnx")
    (point,) = points(f"m.onnx -s dims=sequence:2 {OPTIONS}")
    assert not point["details"].get("profile")
    assert point["warnings"][0].startswith("no profile:")
    assert median(point, "latency_ms") > 0


def test_a_point_says_when_the_host_gave_no_reference(points, tmp_path, monkeypatch):
    script = write(tmp_path / "broken.py", "raise SystemExit('no such operator')")
    monkeypatch.setattr("ckflow.nn.formats.bundled.SCRIPT", script)
    embedder(tmp_path / "m.onnx")
    (point,) = points(f"m.onnx -s dims=sequence:2 {OPTIONS}")
    assert "output_error" not in point["details"]
    assert point["warnings"][0].startswith("outputs not checked:")
    assert "no such operator" in point["warnings"][0]


def test_the_energy_of_loading_is_taken_off_that_of_a_run(points, tmp_path, monkeypatch):
    """The sensor is a stand-in, which reads 2 J for the process that only loads, and then 5 J and 0.5 J in turn."""
    read = NativeSession.read

    def read_600_inferences(session, output):
        run = read(session, output)
        return TimedRun(run.latencies_ms[:500], run.load_ms, run.first_ms, 600, run.outputs)

    monkeypatch.setattr(NativeSession, "idle_energy_j", lambda _: 2.0)
    monkeypatch.setattr(NativeSession, "read", read_600_inferences)
    readings = itertools.cycle([5.0, 0.5])
    monkeypatch.setattr(Conditions, "energy_of", lambda *_: next(readings))
    embedder(tmp_path / "m.onnx")
    (point,) = points(f"m.onnx -s dims=sequence:2 {OPTIONS} --repetitions 2")
    assert sorted(point["characteristics"]["inference_mj"]["samples"]) == [-2.5, 5]
    assert any(warning.startswith("coarse sensor") for warning in point["warnings"])

    monkeypatch.setattr(Conditions, "energy_lacks_gpu", lambda *_: True)
    (point,) = points(f"m.onnx -s dims=sequence:2 {OPTIONS}")
    assert "inference_mj" not in point["characteristics"] and "GPU energy: " in "".join(point["warnings"])

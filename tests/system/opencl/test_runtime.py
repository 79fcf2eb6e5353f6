"""The opencl runtime against LiteRT's Python API."""

import dataclasses

import numpy as np
import pytest

from ckflow.compat.winners import ReleasedKey
from ckflow.hooks import Output, Trial, Unsupported, describe
from ckflow.nn.formats.reading import read_model
from ckflow.nn.formats.tflite_export import tflite_bytes
from ckflow.nn.formats.tflite_import import read_graph
from ckflow.nn.graph.reference import logits_of, softmax
from ckflow.nn.runtimes.base import RUNTIMES, Options
from ckflow.nn.runtimes.opencl import record_winners
from ckflow.nn.tasks.images import labelled_images, to_floats
from ckflow.nn.tasks.scoring import score
from ckflow.schema.requirement import Requirement
from ckflow.tuning.winners import Winner, Winners
from tests.helpers.references import litert
from tests.helpers.tflite_models import RELU6, VALID, Builder
from tests.support import shared

SIGNED = (np.int8, 8 / 255, 3)
#: Stands for a ReLU6 that the converter dropped.
TO_SIX = (np.int8, 6 / 255, -128)


def keras_like():
    """Floats, with explicit padding, a residual, and a shape worked out as the model runs."""
    file = Builder([1, 9, 8, 3])
    x = file.conv(file.pad(0, (2, 0), (1, 3)), 8, 3, 2, Padding=VALID)
    x = file.conv(file.pad(file.same("RELU", [x]), (1, 1), (0, 1)), None, 3, 2, Padding=VALID)
    x = file.conv(x, 8, FusedActivationFunction=RELU6)
    x = file.mean(file.same("ADD", [x, file.conv(x, 8)]))
    shape = file.op("SHAPE", [x], [2], "Shape", (np.int32, None, 0), OutType=2)
    x = file.dense(file.op("RESHAPE", [x, shape], [1, 8], "Reshape"), 21)
    return file, file.same("SOFTMAX", [x], Beta=1.0)


def int8_by_channel():
    """Bytes in and out. The mean's range is narrow, so that it saturates."""
    file = Builder([1, 6, 6, 3], (np.uint8, 1 / 64, 127))
    x = file.same("QUANTIZE", [0], (np.int8, 1 / 64, -1))
    x = file.conv(file.pad(x, (0, 1), (0, 1)), 8, 3, 2, TO_SIX, Padding=VALID)
    x = file.mean(file.conv(x, None, 3, stored=TO_SIX), stored=(np.int8, 0.3 / 255, -128))
    x = file.dense(x, 5, (np.int8, 1 / 128, 3))
    return file, file.same("QUANTIZE", [x], (np.uint8, 1 / 128, 131))


def floats_around_int8():
    """A QUANTIZE that saturates, and an image as the output."""
    file = Builder([1, 4, 5, 2])
    x = file.conv(file.same("QUANTIZE", [0], (np.int8, 1 / 256, 0)), 3, 3, stored=(np.int8, 1 / 100, -9))
    return file, file.same("DEQUANTIZE", [x])


def halves():
    """A dense layer over an image, with fp16 weights and no bias, and a softmax with its own beta."""
    file = Builder([1, 2, 3, 4])
    weights = file.same("DEQUANTIZE", [file.raw(file.random.normal(0, 0.3, (7, 24)).astype(np.float16))])
    x = file.op("FULLY_CONNECTED", [0, weights, -1], [1, 7], "FullyConnected")
    return file, file.same("SOFTMAX", [x], Beta=2.5)


def softmax_of_each_pixel():
    file = Builder([1, 3, 2, 4], SIGNED)
    return file, file.same("SOFTMAX", [file.conv(0, 5, stored=SIGNED)], (np.int8, 1 / 256, -128), Beta=1.0)


#: The error allowed. A quantised model's is a few steps of its output, because LiteRT rounds after each layer.
MODELS = {keras_like: 1e-5, int8_by_channel: 2, floats_around_int8: 0.021, halves: 1e-5, softmax_of_each_pixel: 3}


def saved(make, folder):
    file, output = make()
    return file.save(folder / f"{make.__name__}.tflite", output)


def trial_on(runner, form=None):
    def run_job(job):
        (run,) = runner.machine.stopwatch.run(job)
        assert runner.device.type != "simulator" or run.log == "", "Oclgrind found a fault"
        return run

    offer = dataclasses.replace(runner.offer, device=runner.posing_as(form)) if form else runner.offer
    folder = runner.machine.stopwatch.scratch
    return Trial({}, {}, offer, locked=runner.machine, folder=folder, timeout_s=600, run_job=run_job)


def random_input(tensor, seed=0):
    random = np.random.default_rng(seed)
    if tensor.dtype.kind == "f":
        return random.normal(size=tensor.shape).astype(tensor.dtype)
    limits = np.iinfo(tensor.dtype)
    return random.integers(limits.min, limits.max, tensor.shape, tensor.dtype, endpoint=True)


def assert_agrees(trial, make, folder, batch):
    model = read_model(saved(make, folder))
    tensor = dataclasses.replace(model.inputs[0], shape=(batch, *model.inputs[0].shape[1:]))
    session = RUNTIMES.get("opencl").open(trial, dataclasses.replace(model, inputs=(tensor,)), Options())
    inputs = [[random_input(tensor, seed)] for seed in (0, 1)]
    for (values,), (ours,) in zip(inputs, session.infer(inputs), strict=True):
        theirs = litert(model.path.read_bytes(), values)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert np.abs(ours.astype(float) - theirs).max() <= MODELS[make] < np.ptp(theirs.astype(float)) / 10


@pytest.mark.parametrize("form", ["neon", "mali"])
@pytest.mark.parametrize("make", MODELS)
def test_each_operator_agrees_with_litert_and_is_clean_under_oclgrind(oclgrind, tmp_path, make, form):
    assert_agrees(trial_on(oclgrind, form), make, tmp_path, batch=2)


def test_a_batch_that_goes_through_in_slices(oclgrind, tmp_path, monkeypatch):
    monkeypatch.setattr("ckflow.nn.network.device_graph.images_at_once", lambda *_: 1)
    for make in (halves, int8_by_channel):
        assert_agrees(trial_on(oclgrind, "neon"), make, tmp_path, batch=3)


def test_a_timed_run_with_its_profile_warning_and_tuned_settings(device, workspace, tmp_path):
    trial, model = trial_on(device), read_model(saved(softmax_of_each_pixel, tmp_path))
    problem = {
        "kind": "conv", "input": "3x2x4", "channels": 5, "window": 1, "stride": 1, "images": 1, "conv_method": "direct",
        "precision": "fp32", "depthwise_stride": 0,
    }  # fmt: skip
    winners = Winners(workspace, device.device, str, lambda: ReleasedKey("kernels"))
    winners.set("convolution", problem, Winner("convolution", problem, {"m0": 3}, "uid"))
    trial.winners_of = lambda _: winners
    record_winners(trial, model)
    assert trial.details["tuned"]["settings"] == {describe(problem): {"m0": 3}}
    session, inputs = RUNTIMES.get("opencl").open(trial, model, Options()), [random_input(model.inputs[0])]
    assert session.precision == "fp32"
    assert "int8 model in fp32" in session.warnings[0]
    assert [row["layer"] for row in session.profile(inputs)] == ["input", "0 conv 1x1", "1 softmax"]
    plan = session.prepare(inputs)
    assert b"-DM0=3 " in plan.write(tmp_path)[0].read_bytes()
    run = session.read(Output("", trial.execute(plan)))
    assert min(*run.latencies_ms, run.load_ms, run.first_ms) > 0
    assert run.inferences > len(run.latencies_ms)
    assert np.abs(run.outputs[0].astype(int) - litert(model.path.read_bytes(), inputs[0])).max() <= 3
    trial.energy_of = lambda _run: 1.5
    assert session.idle_energy_j() == 1.5


def test_a_keras_classifier_survives_import_and_export(tmp_path):
    path = saved(keras_like, tmp_path)
    graph, images = read_graph(path), np.random.default_rng(0).normal(size=(2, 9, 8, 3)).astype(np.float32)
    expected = litert(path.read_bytes(), images)
    assert np.abs(softmax(logits_of(graph, images)) - expected).max() < 1e-5
    assert np.abs(litert(tflite_bytes(graph), images) - expected).max() < 1e-5


def read_twice(file):
    x = file.conv(0, 4)
    return file.same("ADD", [file.conv(file.same("ADD", [x, 0]), 4), x])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda file: file.same("MUL", [0, 0]), "operator MUL is not"),
        (lambda file: file.mean(0, axes=(3,)), "MEAN is supported only over"),
        (lambda file: file.conv(file.pad(0, (0, 0), (0, 0), (1, 1)), 4, 3), "PAD is supported only on"),
        (lambda file: file.pad(file.conv(0, 4), (1, 1), (1, 1)), "PAD is supported only before"),
        (lambda file: file.mean(file.pad(0, (1, 1), (1, 1))), "MEAN is not supported after PAD"),
        (lambda file: file.conv(file.pad(0, (1, 1), (1, 1)), 4), "CONV_2D of 1x1"),
        (lambda file: file.conv(0, 4, 3, DilationHFactor=2), "CONV_2D must be square, with no dilation"),
        (lambda file: file.conv(file.same("SOFTMAX", [0], Beta=1.0), 4), "CONV_2D is not supported after SOFTMAX"),
        (lambda file: file.same("ADD", [file.conv(0, 4)] * 2), "ADD is supported only"),
        (lambda file: file.same("ADD", [file.conv(0, 4, FusedActivationFunction=RELU6), 0]), "ADD is supported only"),
        (lambda file: file.same("ADD", [0, file.conv(0, 1)]), "ADD is not supported on tensors of different"),
        (lambda file: file.same("ADD", [0, file.raw(np.ones(4, np.float32))]), "ADD is not supported on a constant"),
        (read_twice, "an ADD also reads"),
        (lambda file: file.op("RESHAPE", [0, file.ints([16, 4])], [16, 4], "Reshape"), "RESHAPE needs .* batch first"),
        (lambda file: file.op("PACK", [0], [1, 1, 4, 4, 4], "Pack"), "PACK is supported only"),
        (lambda file: file.same("SOFTMAX", [0], Beta=1.0), "it has SOFTMAX"),
    ],
)
def test_what_the_kernels_cannot_compute_is_refused_by_name(tmp_path, build, message):
    file = Builder([1, 4, 4, 4])
    model = read_model(file.save(tmp_path / "m.tflite", build(file)))
    with pytest.raises(Unsupported, match=message):
        RUNTIMES.get("opencl").open(None, model, Options())


@pytest.mark.parametrize(
    ("name", "operators"),
    [
        ("deeplabv3_mnv2_dm05_pascal_quant", "ARG_MAX, CONCATENATION, RESIZE_BILINEAR"),
        ("split_concat", "CONCATENATION, SPLIT"),
        ("split_concat_edgetpu", "edgetpu-custom-op"),
    ],
)
def test_real_models_are_refused_with_every_missing_operator(name, operators):
    with pytest.raises(Unsupported, match=operators):
        RUNTIMES.get("opencl").open(None, read_model(shared(f"../samples/models/{name}.tflite")), Options())


def test_an_int8_mobilenet_scores_as_it_does_in_litert(device, ckflow):
    model = read_model(shared("../samples/models/tf2_mobilenet_v2_1.0_224_ptq.tflite"))
    (tensor,) = model.inputs
    ckflow("detect images --path", shared("imagenet-100"))
    (images,) = device.machine.resolver.matches(Requirement(("images", "imagenet")))
    session = RUNTIMES.get("opencl").open(trial_on(device), model, Options())

    def classify(pixels, _transient):
        stored = np.clip(np.round(to_floats(pixels) / tensor.scale) + tensor.zero_point, 0, 255).astype(tensor.dtype)
        outputs = session.infer([[image[np.newaxis]] for image in stored])
        return np.array([scores[0] for (scores,) in outputs], np.float32)

    scores = score(labelled_images(images, 0, None), 224, 1, classify)
    assert scores == pytest.approx({"top1": 0.87, "top5": 0.96, "images": 100}, abs=0.021)


def test_a_damaged_file_is_read_or_refused_and_never_a_traceback(tmp_path):
    content, random, refusals = saved(keras_like, tmp_path).read_bytes(), np.random.default_rng(3), 0
    for _ in range(150):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(8, len(content), 3)] = random.integers(0, 256, 3)
        (tmp_path / "damaged.tflite").write_bytes(damaged.tobytes())
        try:
            read_graph(tmp_path / "damaged.tflite")
        except Unsupported:
            refusals += 1
    assert refusals > 30

"""The choice `options`, from its text to what a runtime is given."""

import pytest

from ckflow.hooks import InputError, Unsupported
from ckflow.nn.inference.choices import with_effective_options
from ckflow.nn.runtimes.armnn import _float_types
from ckflow.nn.runtimes.options import applicable_options


def selected(runtime, **choices):
    return with_effective_options({"runtime": runtime, "threads": 1, "backend": "", "options": ""} | choices)


@pytest.mark.parametrize("backend", ["", "CPU", "CpuAcc", "WebGpu"])
@pytest.mark.parametrize("options", ["", "none"])
def test_the_defaults_give_the_choices_that_stored_points_have(backend, options):
    assert selected("litert", backend=backend, options=options) == {"runtime": "litert", "threads": 1}


def test_all_spellings_are_one_point():
    for text in ("spinning:OFF+opt_level:all", "opt_level: all + spinning:off"):
        assert selected("onnxruntime", options=text)["options"] == "opt_level:all+spinning:off"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("spining:on", "onnxruntime: spinning:on|off"),
        ("provider.:1", "no runtime has the option"),
        ("opt_level:3", "disable, basic, extended, all"),
        ("fp16:maybe", "on, off"),
        ("spinning", "not KEY:VALUE"),
        ("spinning:on+", "not KEY:VALUE"),
        ("spinning:on+spinning:off", "twice"),
    ],
)
def test_a_bad_option_is_refused_with_the_good_ones(text, said):
    with pytest.raises(InputError) as raised:
        selected("onnxruntime", options=text)
    assert said in f"{raised.value.message} {raised.value.fix}"


def test_an_option_without_effect_is_named():
    used, ignored = applicable_options("fp16:on+fast_math:on+spinning:on", "armnn", "CpuRef")
    assert used == {"fp16": "on"}
    assert "fast_math has no effect on armnn's CpuRef" in ignored[0] and "no option spinning" in ignored[1]


@pytest.mark.parametrize("runtime", ["onnxruntime", "armnn", "opencl"])
def test_litert_s_gpu_stands_for_nothing_on_another_runtime(runtime):
    with pytest.raises(Unsupported, match=f"{runtime} has no backend GPU"):
        selected(runtime, backend="gpu")
    assert selected("litert", backend="gpu")["backend"] == "GPU"


def test_armnn_layers_between_conversions_are_fp32():
    down, up = "ConvertFp32ToFp16", "ConvertFp16ToFp32"
    chain = ["Input", down, "Convolution2d", "Activation", "Pooling2d", up, "Softmax", down, up, "Output"]
    log = [f"ckflow-node: {number} {kind}" for number, kind in enumerate(chain)]
    log += [f"ckflow-edge: {number} {number + 1}" for number in range(len(chain) - 1)]
    assert _float_types("\n".join(log)) == {"fp16": 3, "fp32": 1}

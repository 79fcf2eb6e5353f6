"""The check of a model whose reference outputs differ from run to run."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from ckflow.hooks import WrongResult
from ckflow.nn.formats.model import Model, Tensor
from ckflow.nn.inference.output_check import OutputCheck
from ckflow.nn.runtimes.base import FULL

MODEL = Model(Path("m.onnx"), "onnx", (), (Tensor("y", np.dtype(float), (-1,)),), "fp32")


def warnings_of(draw, actual):
    """Check one output, where `draw` stands for the host's reference."""

    class Check(OutputCheck):
        def _reference(self, *, again):
            return [draw()]

    warnings = []
    check = Check(SimpleNamespace(choices={}, details={}), MODEL, [], None, warnings.append)
    check.check(SimpleNamespace(precision="fp32", least_tolerances=FULL), [actual])
    return warnings


@pytest.mark.parametrize("noise", [0.0002, 0.01, 0.1])
@pytest.mark.parametrize("factor", [0, 2, np.nan, np.inf])
def test_some_noise_excuses_no_gross_error(noise, factor):
    random = np.random.default_rng(0)
    with pytest.raises(WrongResult):
        warnings_of(lambda: random.normal(1, noise, 64), np.full(64, factor, float))


@pytest.mark.parametrize("size", [1, 2, 64])
@pytest.mark.parametrize("mean", [0, 10])
def test_chance_fails_no_right_run(size, mean):
    random = np.random.default_rng(0)
    said = [warnings_of(lambda: random.normal(mean, 1, size), random.normal(mean, 1, size)) for _ in range(100)]
    assert "weak check: runs of the host's reference differ in y" in str(said)


def test_an_output_of_a_random_size_must_still_be_finite():
    sizes = iter(range(10, 99))
    assert warnings_of(lambda: np.arange(next(sizes), dtype=float), np.arange(7.0))
    with pytest.raises(WrongResult, match="finite"):
        warnings_of(lambda: np.arange(next(sizes), dtype=float), np.array([1, np.nan]))

"""Search in spaces that were measured on real GPUs."""

import statistics

import pytest

from tests.helpers.recorded import Recorded
from tests.support import shared


@pytest.mark.parametrize(("file", "at_once"), [("gemm.csv", 8), ("convolution.csv", 8), ("convolution.csv", 1)])
def test_guided_search_finds_most_of_the_best_speed_in_recorded_spaces(file, at_once):
    recorded = Recorded(shared("spaces") / file)
    assert statistics.median(recorded.share_found("guided", seed, at_once) for seed in range(20)) >= 0.92

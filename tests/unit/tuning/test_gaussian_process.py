"""The guided search's model, against the textbook's formulas."""

import math

import numpy as np
import pytest

from ckflow.tuning.guided import NOISE, REACH, GaussianProcess


def likeness(first, second):
    return np.array([[math.exp(-(math.dist(a, b) ** 2) / REACH) for b in second] for a in first])


@pytest.mark.parametrize("trials", [2, 12, 60])
def test_predictions_are_those_of_a_conditioned_normal_distribution(trials):
    chance = np.random.default_rng(trials)
    seen, scores = chance.integers(0, 3, (trials, 4)) / 2, chance.random(trials)  # some rows repeat
    asked = np.vstack([seen[:2], chance.random((8, 4))])
    gain = likeness(asked, seen) @ np.linalg.inv(likeness(seen, seen) + NOISE * np.eye(trials))
    covariance = scores.var() * (likeness(asked, asked) - gain @ likeness(seen, asked))

    model = GaussianProcess(seen, scores)
    means, deviations = model.predict(asked)
    assert means == pytest.approx(scores.mean() + gain @ (scores - scores.mean()), abs=1e-9)
    assert deviations**2 == pytest.approx(np.diag(covariance), abs=1e-9)
    assert model.covariance(asked) == pytest.approx(covariance, abs=1e-9)


def test_equal_scores_leave_more_doubt_far_from_the_trials():
    means, (near, far) = GaussianProcess(np.eye(3), np.full(3, 0.1)).predict(np.array([[1, 0, 0], [5.0, 5, 5]]))
    assert means == pytest.approx([0.1, 0.1])
    assert near < 0.1 and far > 0.9

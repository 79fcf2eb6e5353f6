"""The change-point method, in seeded simulations."""

import itertools
import math

import numpy as np
import pytest

from ckflow.analysis.history.record import Record, history_of
from ckflow.analysis.history.steps import find_shifts, partition
from ckflow.analysis.rows import Rows
from tests.helpers.histories import points_over

NOISES = {
    "normal": lambda random: random.normal(0, 0.03, 200),
    "long tails": lambda random: random.standard_t(4, 200) * 0.03 / math.sqrt(2),
}


def shifts_in(values):
    return find_shifts(values, np.zeros(len(values)))


def steps_in(table):
    """Each step's row and place, in a table with a row for each result and a column for each commit."""
    points = [point for row, figures in enumerate(table) for point in points_over(figures, str(row))]
    steps = history_of(Record(Rows(points)), points).steps
    return {(int(step.series.benchmark), step.shift.after[0]): step for step in steps}


def test_the_partition_is_the_best_of_all():
    random = np.random.default_rng(0)
    for values in random.normal(0, 2, (10, 7)):
        every = [list(starts) for size in range(7) for starts in itertools.combinations(range(1, 7), size)]
        costs = [sum(part.var() * len(part) + 3 for part in np.split(values, starts)) for starts in every]
        assert partition(values, 3) == every[np.argmin(costs)]


@pytest.mark.parametrize("noise", NOISES)
def test_steps_of_a_tenth_are_found_within_one_commit_and_their_intervals_hold(noise):
    random, found, covered = np.random.default_rng(1), 0, 0
    for place in range(1, 200):
        values = NOISES[noise](random)
        values[place:] += math.log(1.1)
        near = [shift for shift in shifts_in(values) if abs(shift.after[0] - place) <= 1]
        found += bool(near)
        covered += bool(near) and abs(near[0].size - math.log(1.1)) <= near[0].margin
    assert found >= 0.9 * 199 and covered >= 0.92 * found


@pytest.mark.parametrize("noise", NOISES)
def test_flat_series_seldom_have_a_step(noise):
    random = np.random.default_rng(2)
    assert sum(bool(shifts_in(NOISES[noise](random))) for _ in range(300)) <= 0.05 * 300


def test_a_short_history_on_a_wandering_machine_names_its_step_and_few_others():
    random, found, false = np.random.default_rng(3), 0, 0
    for commits in [8, 10, 12] * 5:
        place = random.integers(2, commits - 1)
        logs = random.normal(0, 0.02, (30, commits)) + random.normal(0, 0.05, commits)
        logs[0, place:] += math.log(1.15)
        steps = steps_in(np.exp(logs)[:, :, None] * random.normal(1, 0.005, (30, commits, 6)))
        found += (0, place) in steps
        false += len(steps.keys() - {(0, place)})
    assert found >= 14 and false <= 5


@pytest.mark.parametrize(
    ("figures", "places"),
    [
        ([1] * 9 + [1.15], [9]),
        ([1] * 4 + [1.5] + [1] * 4, []),
        ([1, 1, 1, 2, 1, 2, 1, 1, 1], []),
        ([1] * 4 + [1.5] * 2 + [1] * 4, [4, 6]),
        ([1] * 4 + [1.5] + [2] * 4, [4, 5]),
        ([1, 1, 3, 1, 1, 1.15, 1.15, 1.15], [5]),
        ([1] * 100 + [1.01] * 100, []),
        ([1, 1.5], [1]),
        ([1], []),
    ],
)
def test_last_commits_outliers_and_reverts(figures, places):
    values = np.log(figures) + np.random.default_rng(4).normal(0, 0.005, len(figures))
    assert [shift.after[0] for shift in shifts_in(values)] == places


def test_runs_that_wander_do_not_hide_a_step_that_the_commits_show():
    table = np.random.default_rng(6).normal(1, 0.02, (30, 9))
    table[7, 5:] *= 1.15
    assert steps_in(table[:, :, None] * np.linspace(0.88, 1.12, 6)).keys() == {(7, 5)}


def test_a_commit_that_slows_the_whole_suite_is_not_taken_for_the_machine():
    table = np.random.default_rng(5).normal(1, 0.01, (12, 10))
    table[1:, 6:] *= 1.2
    steps = steps_in(table)
    assert steps.keys() == {(row, 6) for row in range(1, 12)}
    assert all(step.is_shared and step.ratio.value == pytest.approx(1.2, abs=0.03) for step in steps.values())

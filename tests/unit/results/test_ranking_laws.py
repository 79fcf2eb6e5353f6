"""What holds of every ranking."""

import random

from hypothesis import given, settings
from hypothesis import strategies as st

from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.compare.metric_choice import MetricChoice
from ckflow.analysis.current import current_points
from ckflow.analysis.entrants import Entrants
from ckflow.analysis.ranking import Objective, costs_of
from ckflow.analysis.rows import Rows
from ckflow.analysis.standings import UNCONFIRMED, rank
from tests.helpers.rivals import rivals

MS, TOP1, BYTES = Objective("ms", 1), Objective("top1", -1), Objective("bytes", 1)
experiments = st.builds(lambda seed, size: rivals(random.Random(seed), size), st.integers(0, 999), st.integers(1, 50))
objectives = st.sampled_from([MS, TOP1, BYTES])
few = settings(max_examples=25)


def ranked(points, *goals):
    entrants = Entrants(Rows(points))
    return rank(entrants, entrants.rows, goals)


def uids(points):
    return [point.uid for point in points]


def outline(standings):
    problems = [[uids(one.points) for one in (problem.overall, *problem.groups)] for problem in standings.problems]
    return problems, {reason: uids(points) for reason, points in standings.left_out.items()}


@few
@given(experiments, objectives, st.integers(0, 999))
def test_the_order_of_the_points_does_not_matter(points, goal, seed):
    shuffled = random.Random(seed).sample(points, len(points))
    assert outline(ranked(shuffled, goal)) == outline(ranked(points, goal))


@few
@given(experiments, objectives)
def test_every_point_is_ranked_once_or_left_out_with_a_reason(points, goal):
    standings = ranked(points, goal)
    placed = [point for problem in standings.problems for group in problem.groups for point in group.points]
    left_out = [point for own in standings.left_out.values() for point in own]
    assert sorted(uids(placed + left_out)) == sorted(uids(points)) and all(standings.left_out)
    rows = Rows(points)
    sound = [one for one in current_points(rows).points if goal.cost(one) and one.uid not in rows.suspects]
    assert sorted(uids(placed + standings.left_out.get(UNCONFIRMED, []))) == sorted(uids(sound))


@few
@given(experiments, objectives)
def test_the_winner_is_the_best_of_the_groups_winners_and_no_ranked_point_beats_it(points, goal):
    for problem in ranked(points, goal).problems:
        winner = problem.overall.winner
        assert winner is problem.groups[0].winner
        assert goal.cost(winner) == min(goal.cost(group.winner) for group in problem.groups)
        for standing in (problem.overall, *problem.groups):
            assert goal.cost(standing.winner) == min(map(goal.cost, standing.points))
        assert len({point.choices["size"] for point in problem.overall.points}) == 1
        assert all(len({point.target for point in group.points}) == 1 for group in problem.groups)


@few
@given(experiments, objectives)
def test_the_winner_is_told_from_just_those_that_compare_finds_worse(points, goal):
    for problem in ranked(points, goal).problems[:1]:
        winner, *others = problem.overall.points
        for other in others[:4]:
            sides = [Selection(point.uid, Rows([point]), is_point=True) for point in (winner, other)]
            (judgement,) = compare(*sides, MetricChoice([goal.metric])).judgements
            assert (judgement.verdict == "worse") == (other.uid not in uids(problem.overall.tied))


@few
@given(experiments)
def test_the_front_is_all_that_no_ranked_point_beats(points):
    for problem in ranked(points, MS, BYTES).problems:
        costs = {point.uid: costs_of(point, [MS, BYTES]) for point in problem.overall.points}
        beaten = set()
        for uid, (ms, size) in costs.items():
            if any(other[0] <= ms and other[1] <= size and other != [ms, size] for other in costs.values()):
                beaten.add(uid)
        assert set(uids(problem.overall.front)) == costs.keys() - beaten
        assert set(uids(problem.overall.near_front())) <= beaten

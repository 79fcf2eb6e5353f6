"""What must hold of every search. The program reads its cost and checksum from a table, so nothing is timed."""

import itertools
import random

import pytest

import ckflow as api
from ckflow.execute.executor import Executor
from ckflow.store.experiments import Store
from ckflow.tuning.results import stored_results
from tests.support import median

RIGHT, WRONG, FAILS = 7, 8, None
#: Its runs cost 600 and 1300 by turns: the median beats a default of 1000, but not surely.
NOISY = "noisy"
PROGRAM = r"""
choices: {n: {default: 0, values: VALUES}}
run: {command: [sh, job.sh, '{n}']}
metrics:
  cost: {better: lower, pattern: 'cost (\d+)'}
  size: {better: lower, pattern: 'size (\d+)'}
  sum: {exact: true, pattern: 'sum (\d+)'}
"""
TUNE = "tune p -e t --repetitions 1 --warmup 0 --strategy grid"
QUICKLY = {"experiment": "t", "repetitions": 1, "warmup": 0}


@pytest.fixture
def table(program):
    """Makes the program. Each row is a cost and a checksum, and the first is the default."""

    def make(rows, text=PROGRAM):
        job = "case $1 in\n"
        for n, (cost, checksum) in enumerate(rows):
            if checksum is FAILS:
                job += f"{n}) exit 1;;\n"
            elif cost == NOISY:
                turn = f"if rm turn{n}; then cost=1300; else touch turn{n}; cost=600; fi"
                job += f"{n}) {turn}; echo cost $cost size {n} sum {checksum};;\n"
            else:
                job += f"{n}) echo cost {cost} size {n} sum {checksum};;\n"
        program(text.replace("VALUES", str([*range(len(rows))])), job_sh=job + "esac")

    return make


def random_rows(chance):
    costs = chance.sample([500, 700, 900, 992, 995, 1005, 1200], 4)
    if chance.random() < 0.3:
        costs = [NOISY, 995, 1005, 1200]
    rivals = [(cost, chance.choice([RIGHT, RIGHT, WRONG, FAILS])) for cost in costs] + [(100, WRONG)]
    chance.shuffle(rivals)
    return [(1000, RIGHT), *rivals]


def right_winner(rows):
    """The cheapest right row if it is surely 1% better than the default, and otherwise the default."""
    winner = 0
    for n, (cost, checksum) in enumerate(rows):
        if checksum == RIGHT and cost != NOISY and cost * 1.01 <= 1000 and cost < rows[winner][0]:
            winner = n
    return winner


def interrupt_after(patch, results):
    """End ckflow as soon as it has stored this many results."""
    record, stored = Executor._record, itertools.count(1)

    def record_and_stop(*arguments):
        record(*arguments)
        if next(stored) == results:
            raise KeyboardInterrupt

    patch.setattr(Executor, "_record", record_and_stop)


def check_that_nothing_wrong_is_ranked(ckflow, rows):
    for listing in ("points t", "best t --tolerance 1000", "pareto t --minimize cost"):
        for point in ckflow(f"show experiment {listing} --format json").json:
            is_right = rows[point["choices"]["n"]][1] == RIGHT
            assert is_right or (listing == "points t" and not point["characteristics"])
    assert set(api.load("t")["sum"].dropna()) == {RIGHT}


@pytest.mark.parametrize("seed", range(8))
def test_an_interrupted_search_ranks_nothing_wrong_and_resumes_to_the_right_winner(ckflow, table, workspace, seed):
    chance = random.Random(seed)
    table(rows := random_rows(chance))
    search = QUICKLY | {"strategy": chance.choice(["grid", "random"]), "seed": seed}
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_after(patch, chance.randint(2, len(rows) + 1))
        api.tune("p", **search)
    check_that_nothing_wrong_is_ranked(ckflow, rows)

    assert api.tune("p", **search).best == {"n": right_winner(rows)}
    check_that_nothing_wrong_is_ranked(ckflow, rows)
    points = Store(workspace).open("t").points()
    (in_the_report,) = stored_results(points)
    assert in_the_report.winner.choices == {"n": right_winner(rows)}

    assert api.tune("p", **search).best == {"n": right_winner(rows)}
    assert Store(workspace).open("t").points() == points


def test_a_front_holds_no_wrong_candidate_and_says_so(ckflow, table):
    table([(1000, RIGHT), (100, WRONG), (900, RIGHT)])
    said = " ".join(ckflow(f"{TUNE} --minimize cost --minimize size").out.split())
    assert "1 candidate could not win" in said and "`checksum: false`" in said
    front = api.tune("p", minimize=["cost", "size"], strategy="grid", **QUICKLY).winners
    assert sorted(front["n"]) == [0, 2]


def test_a_candidate_that_goes_wrong_only_in_the_contest_loses(program):
    job = "sum=7; [ $1 = 1 ] && { [ -e ran ] && sum=8; touch ran; }; echo cost $((9 - $1)) size 1 sum $sum"
    program(PROGRAM.replace("VALUES", "[0, 1]"), job_sh=job)
    result = api.tune("p", strategy="grid", **QUICKLY)
    assert (result.best, [*result.points["status"]]) == ({"n": 0}, ["ok", "ok"])


def test_a_resumed_search_judges_stored_points_against_its_own_default(ckflow, table):
    """A choice that is given one value has it in the default too."""
    table([(1000, RIGHT), (100, WRONG)], PROGRAM.replace("choices: {", "choices: {unused: [1, 2], "))
    for values, best in [("1", 1), ("0,1", 0), ("1", 1)]:
        ckflow(f"{TUNE} -s n={values}")
        assert {point["choices"]["n"] for point in ckflow("show experiment best t --format json").json} == {best}


@pytest.mark.parametrize("way_out", ["checksum: false", "sought"])
def test_a_metric_that_rightly_follows_a_choice_need_not_be_compared(table, way_out):
    rows = [(1000, RIGHT), (100, WRONG)]
    table(rows, PROGRAM if way_out == "sought" else PROGRAM.replace("exact: true", f"exact: true, {way_out}"))
    assert api.tune("p", maximize=["sum"] if way_out == "sought" else [], strategy="grid", **QUICKLY).best == {"n": 1}


@pytest.mark.parametrize(
    ("default", "more", "reason"),
    [(FAILS, "", "the default ended as"), (RIGHT, "constraints: [n != 0]", "the constraints forbid the default")],
)
@pytest.mark.parametrize("last", [RIGHT, WRONG])
def test_without_a_working_default_the_candidates_must_agree(ckflow, table, default, more, reason, last):
    table([(1000, default), (900, RIGHT), (100, last)], PROGRAM + more)
    said = " ".join(ckflow(TUNE, code=0 if last == RIGHT else 1).out.split())
    assert f"The right sum is not known, because {reason}" in said
    assert ("none wins" in said) == (last == WRONG)
    best = ckflow("show experiment best t --format json").json[0]
    assert median(best, "cost") == 100 and any(text.startswith("checksum unchecked") for text in best["warnings"])


@pytest.mark.parametrize("right", [2**53, 2**63 + 1, 2**64 - 1, 10**30])
def test_checksums_that_differ_in_the_last_digit_differ(ckflow, table, right):
    table([(1000, right), (100, right + 1), (900, right)])
    assert api.tune("p", strategy="grid", **QUICKLY).best == {"n": 2}
    points = ckflow("show experiment points t --format json").json
    (message,) = {point["message"] for point in points if point["status"] == "wrong_result"}
    assert message == f"its sum is {right + 1}, and the default's is {right}"


def test_replay_tells_long_checksums_apart(ckflow, table):
    table([(1000, 2**63)])
    (point,) = ckflow("run p -e r --repetitions 2 --format json").json
    ckflow(f"replay {point['uid']} --yes")
    table([(1000, 2**63 + 1)])
    said = ckflow(f"replay {point['uid']} --yes")
    assert f"sum {2**63} then, {2**63 + 1} now" in " ".join((said.out + said.err).split())


def test_a_wrong_winner_of_other_sources_is_judged_by_the_default_of_those(ckflow, table):
    rows = [(1000, RIGHT), (100, WRONG), (900, RIGHT)]
    table(rows, PROGRAM.replace("exact: true", "exact: true, checksum: false"))
    assert api.tune("p", strategy="grid", **QUICKLY).best == {"n": 1}
    table(rows)
    assert api.tune("p", strategy="grid", **QUICKLY).best == {"n": 2}
    check_that_nothing_wrong_is_ranked(ckflow, rows)

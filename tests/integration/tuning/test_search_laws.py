"""What must hold of every search. The program reads its cost and checksum from a table, so nothing is timed."""

import csv
import itertools
import json
import random

import pytest

import ckflow as api
from ckflow.execute.executor import Executor
from ckflow.store.experiments import Store
from ckflow.tuning.results import stored_results
from ckflow.util.workspace import Workspace
from tests.support import median, write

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
    assert (result.best, [*result.points["status"]]) == ({"n": 0}, ["ok", "wrong_result"])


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


@pytest.mark.parametrize("start", ["0.1234567890123456789", "1674865327614801894"])
@pytest.mark.parametrize("end", ["", ".0"])
@pytest.mark.parametrize("in_json", [False, True])
def test_long_decimals_are_compared_in_all_their_digits(table, program, start, end, in_json):
    right, wrong = (f"{start}{digit}{end if '.' not in start else ''}" for digit in "12")
    text = PROGRAM.replace(r"sum (\d+)", r"sum (\S+)")
    rows = [(1000, right), (100, wrong), (900, right)]
    if in_json:
        text = text.replace(r", pattern: 'sum (\S+)'", "")
        rows = [(cost, f"""; echo '{{"sum": {value}}}' > "$CKFLOW_RESULT" """) for cost, value in rows]
    table(rows, text)
    assert api.tune("p", strategy="grid", **QUICKLY).best == {"n": 2}


def test_filters_exports_and_frames_keep_every_digit_of_a_long_integer(ckflow, table):
    long = 16748653276148018949
    table([(1000, long), (100, long + 1), (900, FAILS)])
    ckflow("run p -e r -s n=all --repetitions 2", code=1)
    (point,) = ckflow(f"show experiment points r --where 'sum == {long + 1}' --format json").json
    assert point["choices"] == {"n": 1}
    rows = list(csv.DictReader(ckflow("show experiment points r --format csv").out.splitlines()))
    assert [row["sum"] for row in rows] == [row["sum_max"] for row in rows] == [str(long), str(long + 1), ""]
    assert list(api.load("r")["sum"])[:2] == [long, long + 1]
    assert list(api.load("r", samples=True)["sum"])[:4] == [long, long, long + 1, long + 1]


def test_a_run_of_a_rejected_candidate_is_not_ranked_beside_the_search(ckflow, table):
    table([(1000, RIGHT), (100, WRONG), (900, RIGHT)])
    ckflow(TUNE)
    ckflow("run p -e t -s n=1 --repetitions 2 --retry-failed")
    assert 1 not in [row["choices"]["n"] for row in ckflow("show experiment best t --format json").json]
    assert "tune rejected the same choices" in " ".join(ckflow("show experiment points t").out.split())


@pytest.mark.slow
def test_a_winner_is_doubted_when_its_checksum_is_not_the_confirmed_one(ckflow, program, tmp_path, workspace):
    header = write(tmp_path / "k.h", "#define K 1\n")
    program(
        r"""
        deps: {compiler: {tags: [compiler, lang-c]}}
        choices: {flags: -O2}
        build: {sources: [main.c], flags: ["{flags}"]}
        run: {command: ["{binary}"]}
        metrics: {cost: {better: lower, pattern: 'cost (\d+)'}, sum: {exact: true, pattern: 'sum (\d+)'}}
        """,
        main_c=f'#include <stdio.h>\n#include "{header}"\nint main(void) {{\n#ifdef __OPTIMIZE_SIZE__\n'
        'printf("cost 1 sum %d", K);\n#else\nputs("cost 10 sum 1");\n#endif\n}\n',
    )

    def is_doubted():
        (point,) = ckflow("run p --repetitions 1 --format json").json
        assert point["choices"]["flags"] == "-Os"
        return any(warning.startswith("checksum unchecked") for warning in point.get("warnings", []))

    ckflow("tune p --budget 5 --repetitions 1 --warmup 0")
    assert not is_doubted()
    header.write_text("#define K 2\n")
    assert is_doubted()
    header.write_text("#define K 1\n")
    (stored,) = workspace.root.glob("tuned/*/*.json")
    as_of_the_last_release = {key: value for key, value in json.loads(stored.read_text()).items() if key != "checksums"}
    stored.write_text(json.dumps(as_of_the_last_release))
    assert is_doubted()
    said = ckflow("tune p --budget 1 --repetitions 1 --warmup 0 --maximize cost").err
    assert "no longer use the earlier winner, flags=-Os" in said


def test_compare_keeps_every_digit_of_a_long_integer(ckflow, table):
    long = 17375196306492635957
    table([(1000, long), (1000, hex(long + 1))], PROGRAM.replace(r"sum (\d+)", r"sum (\w+)"))
    ckflow("run p -e r -s n=all --repetitions 2")
    (row,) = csv.DictReader(ckflow("compare n=0 n=1 -e r --minimize sum --format csv").out.splitlines())
    assert (row["a"], row["b"], row["verdict"]) == (str(long), str(long + 1), "worse")


def test_a_search_space_needs_no_opencl(table, caplog):
    table([(1000, RIGHT), (100, RIGHT), (900, RIGHT)], PROGRAM + "hooks: hooks.py")
    hooks = "from ckflow.hooks import Space\ndef search_space(setting): return Space({'n': [0, 2]})"
    write(Workspace.find().root / "programs/p/hooks.py", hooks)
    assert api.tune("p", strategy="grid", **QUICKLY).best == {"n": 2}
    assert "winners are kept only for an OpenCL device" in caplog.text


def test_a_search_space_can_depend_on_a_choice_that_was_given_one_value(ckflow, table):
    text = PROGRAM.replace("choices: {", "choices: {most: {default: 1, values: [1, 2]}, ") + "hooks: hooks.py"
    table([(1000, RIGHT), (900, RIGHT), (100, RIGHT)], text)
    space = "Space({'most': [1], 'n': [0, setting.choices['most']]})"
    hooks = f"from ckflow.hooks import Space\ndef search_space(setting): return {space}"
    write(Workspace.find().root / "programs/p/hooks.py", hooks)
    assert "n=2" in ckflow(f"{TUNE} -s most=2").out


def test_several_checksums_in_one_run_are_compared_together(table):
    table([(1000, "11 sum 22"), (100, "22 sum 11"), (200, "11 sum 23"), (900, "11 sum 22")])
    assert api.tune("p", strategy="grid", **QUICKLY).best == {"n": 3}


def test_a_long_checksum_that_varies_is_not_shown_as_steady(ckflow, table):
    table([(1000, "1844674407370955161$(echo >> runs; wc -l < runs)")])
    (point,) = ckflow("run p --repetitions 3 --format json").json
    assert any(warning.startswith("not exact: the runs differ in sum") for warning in point["warnings"])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("7 7 7 7", "7"), ("7", "7 7"), ("1 2 1 2", "1 2"), ("1 1 2", "1 2 2"), (f"{2**63} {2**63}", f"{2**63}")],
)
def test_a_checksum_must_come_as_often_and_in_the_same_order_as_the_defaults(table, right, wrong):
    right, wrong = (" sum ".join(text.split()) for text in (right, wrong))
    table([(1000, right), (100, wrong), (900, right)])
    result = api.tune("p", strategy="grid", **QUICKLY)
    assert (result.best, [*result.points["status"]]) == ({"n": 2}, ["ok", "wrong_result", "ok"])


def test_a_checksum_whose_count_varies_in_the_default_is_compared_by_value(ckflow, table):
    varying = "7 $(echo sum 7 >> seen; cat seen)"
    table([(1000, varying), (100, WRONG), (900, varying)])
    said = " ".join(ckflow("tune p -e t --repetitions 2 --warmup 0 --strategy grid").out.split())
    assert "only its value was compared" in said
    assert {point["choices"]["n"] for point in ckflow("show experiment best t --format json").json} == {2}

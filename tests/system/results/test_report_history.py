"""The page finds the same history as `show history`, under generated filters, in Chromium and Firefox."""

import random
from urllib.parse import urlencode

import msgspec
import pytest

from ckflow.analysis.history.accepted import Acceptances
from ckflow.analysis.history.record import Record, history_of
from ckflow.analysis.policy import accepting_policy
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.summary import summarise
from ckflow.report.text.history import history_table
from ckflow.schema.program import Metric
from tests.helpers.histories import commit, point_at, points_over
from tests.helpers.made import store, timing
from tests.system.results.test_report import browser, report  # noqa: F401 - fixtures

#: Sets the state, and reads what the page then says.
ANSWER = """(state) => {
    history.replaceState(null, "", `#${state}`);
    dispatchEvent(new Event("statechange"));
    const texts = (within, selector) => [...within.querySelectorAll(selector)].map((node) => node.textContent);
    return {
        title: document.querySelector("#headline h2").textContent,
        text: document.querySelector("#headline p").textContent,
        rows: [...document.querySelectorAll("#steps tr")].map((row) => texts(row, "th, td")),
        notes: texts(document, "#steps > p"),
    };
}"""
COMMITS = 18
BENCHMARKS = [f"b{number}" for number in range(10)]


@pytest.fixture
def ask(report):  # noqa: F811
    """Opens a report, and gives a function from a state to the page's answer."""

    def opened(*names):
        page = report(*names)
        return lambda state: page.evaluate(ANSWER, urlencode(state, doseq=True))

    return opened


def assert_agrees(answer, record, chosen, metrics=()):
    found = history_of(record, chosen, metrics)
    table = history_table("", found, False, Acceptances(accepting_policy(), record, found.series))
    steps, _, rest = table.title.removeprefix(": ").partition(f" in {len(found.series)} series of ")
    assert answer["title"].lower() == f"{steps} in {rest}"
    if found.steps:
        cells = zip(*(column.cells() for column in table.columns), strict=True)
        assert answer["rows"] == [[column.key for column in table.columns], *map(list, cells)]
        assert answer["notes"] == table.notes
    else:
        assert answer["rows"] == [] and f"{len(found.series)} series. {' '.join(table.notes)}".strip() in answer["text"]
    return found


def generated_points(chance):
    """A suite on a wandering machine, with steps, outliers, a rebase, a new compiler, and points that do not stand."""
    parents = {number: number - 1 for number in range(2, COMMITS + 1)} | {11: 7}
    starts = {name: chance.randrange(2, 2 * COMMITS) for name in BENCHMARKS}
    slow_from, clang_from = chance.randrange(2, COMMITS), chance.randrange(12, COMMITS)
    accuracies = [chance.choice([0.79, 0.76, 0.41]) for _ in range(COMMITS)]
    points = []
    for number in range(1, COMMITS + 1):
        machine = chance.gauss(1, 0.02) * (1.3 if number >= slow_from else 1)
        deps = {"compiler": {"name": "clang" if number >= clang_from else "gcc", "version": "1"}}
        for name in BENCHMARKS:
            level = 10 * machine * chance.gauss(1, 0.015) * (1.15 if number >= starts[name] else 1)
            level *= 2 if chance.random() < 0.04 else 1
            runs = [level * chance.gauss(1, 0.01) for _ in range(chance.choice([1, 4, 6, 6, 6, 12]))]
            figures = {
                "ms": timing(runs),
                "slack": timing([run - 12 for run in runs], "higher"),
                "bytes": summarise(Metric("B", "lower", exact=True), [[number // 6 * 1001 + (name == "b1")]]),
                "top1": summarise(Metric("", "higher", exact=True, out_of="images"), [[accuracies[number // 3]]]),
                "images": summarise(Metric("", exact=True), [[100]]),
            }
            point = point_at(number, 1, name, deps=deps, characteristics=figures, dirty=chance.random() < 0.03)
            point.source.revision.parents = [commit(parents[number])] if number in parents else []
            if chance.random() < 0.02:
                point = msgspec.structs.replace(point, status="crashed", characteristics={})
            points.append(point)
    return points


@pytest.mark.parametrize("seed", [0, 1])
def test_the_page_and_the_command_line_agree_under_any_filter(workspace, ask, seed):
    chance = random.Random(seed)
    points = store(workspace, "x", generated_points(chance))
    answer_to, rows = ask(), Rows(points)
    record, seen = Record(rows), set()
    for _ in range(40):
        commits = [commit(number) for number in chance.sample(range(1, COMMITS + 1), chance.choice([3, 4, 9, 14, 18]))]
        names = chance.sample(BENCHMARKS, chance.choice([1, 2, 9, 10]))
        most, metrics = chance.choice([99, 99, 15]), chance.choice([[], [], [], ["slack"], ["bytes"], ["top1"]])
        state = {"is.commit": [one[:8] for one in commits], "is.benchmark": names, "metric": metrics}
        where = [f"commit in {commits}", f"benchmark in {names}"]
        if most < 99:
            state["q"] = f"ms<{most}"
            where.append(f"ms < {most}")
        chosen = rows.where(*where).points
        if len({point.source.commit for point in chosen if point.status == "ok" and not point.source.dirty}) > 1:
            found = assert_agrees(answer_to(state), record, chosen, metrics)
            seen |= {name for name, value in vars(found).items() if value}
            seen |= {step.verdict for step in found.steps}
    assert seen >= {"steps", "unsure", "breaks", "left_out", "failed", "off_line", "worse", "better", "no evidence"}


@pytest.mark.parametrize("chosen", [True, False])
def test_two_ticked_commits_get_the_change_between_them(workspace, ask, chosen):
    store(workspace, "x", points_over([10] * 5 + [11.5] * 5, chosen=chosen))
    answer_to = ask()
    ends = answer_to({"is.commit": [commit(1)[:8], commit(10)[:8]]})
    assert ends["title"] == "1 step in ms over 2 commits" and "+15.0%" in ends["rows"][1]
    assert answer_to({"is.commit": [commit(6)[:8], commit(7)[:8]]})["title"] == "No step in ms over 2 commits"


def test_the_page_marks_the_same_accepted_steps(workspace, ask, tmp_path):
    entries = [
        f"{{benchmark: 'b{number % 10}', commit: {commit(number)}, reason: '<i>why</i> {number}', up_to: 20}}"
        for number in range(1, COMMITS + 1)
    ]
    entries += [f"{{benchmark: '*', metric: ms, commit: {commit(number)}, reason: all}}" for number in (3, 6, 12, 16)]
    (tmp_path / "ckflow.yaml").write_text(f"gate: {{accepted: [{', '.join(entries)}]}}")
    points = store(workspace, "x", generated_points(random.Random(1)))
    answer_to, marks = ask(), set()
    for metrics in ([], ["bytes"], ["slack"]):
        answer = answer_to({"metric": metrics})
        assert_agrees(answer, Record(Rows(points)), points, metrics)
        marks |= {row[-1] for row in answer["rows"]}
    assert marks >= {"accepted", "", "<i>why</i> 6 (up to 20%)"}


def test_one_experiment_of_several_has_its_own_history(workspace, ask):
    old, new = store(workspace, "x", points_over([10] * 4 + [12] * 4)), store(workspace, "y", points_over([10] * 8))
    answer_to = ask("x", "y")
    assert assert_agrees(answer_to({"is.experiment": "x"}), Record(Rows(old)), old).steps
    assert not assert_agrees(answer_to({}), Record(Rows(old + new)), old + new).steps


def test_points_that_the_page_does_not_hold_still_count(workspace, ask, monkeypatch):
    monkeypatch.setattr("ckflow.report.html.data.MOST_POINTS", 5)
    points = store(workspace, "x", generated_points(random.Random(2)))
    assert assert_agrees(ask()({}), Record(Rows(points)), points).steps


def test_units_that_cannot_be_converted_give_no_history(workspace, ask):
    cycles = {"ms": msgspec.structs.replace(timing([900] * 8), unit="cycles")}
    store(workspace, "x", [*points_over([10] * 4), point_at(5, 1, characteristics=cycles)])
    assert ask()({})["title"] == "No history of ms"

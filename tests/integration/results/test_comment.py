"""Readable times, and a suite's comparison as a pull request's comment."""

import json
import random

import pytest
from markdown_it import MarkdownIt

from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.summary import summarise
from ckflow.report.text.points import time_text
from ckflow.schema.program import Metric
from tests.helpers.made import STEADY, made_point, store

OF_A_SUITE = {"result": {"identity": "", "uid": "", "points": 1, "by": "benchmark"}}
NAMES = ["BM_Sort<int>/1024|x", "a`b``", "*x* _y_ [z](w)", "</details>", "@team #12 :smile: $a$", "a\\|b", "&amp;"]


def result(name, seconds, **fields):
    figure = summarise(Metric("s", "lower"), [[seconds * share] for share in STEADY])
    return made_point(1, {"benchmark": name}, characteristics={"time_s": figure, "cpu_s": figure}, **fields)


def first_cells(markdown):
    """The first cell of each row of each table, as a Markdown parser reads it."""
    tokens = MarkdownIt().enable("table").parse(markdown)
    tables = []
    for number, token in enumerate(tokens):
        if token.type == "tbody_open":
            tables.append([])
        if token.type == "tr_open" and tokens[number + 1].type == "td_open":
            (code,) = tokens[number + 2].children
            assert code.type == "code_inline"
            tables[-1].append(code.content)
    return tables


def test_a_time_reads_back_as_itself():
    assert [time_text(seconds) for seconds in (0, 2.5e-10, 1e-6, 0.99996e-3, 0.0123, -0.5, 4321.4)] == [
        "0 s", "0.2500 ns", "1.000 µs", "1.000 ms", "12.30 ms", "-500.0 ms", "4321 s",
    ]  # fmt: skip
    generator = random.Random(1)
    for _ in range(2000):
        seconds = 10 ** generator.uniform(-9, 3)
        figure, unit = time_text(seconds).split()
        assert 1 <= float(figure) <= 1000
        assert float(figure) * {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1}[unit] == pytest.approx(seconds, rel=6e-4)


@pytest.mark.parametrize(
    "line",
    ["show experiment points a", "show experiment best a", "show experiment points a --pivot benchmark,target",
     "show experiment points a --columns time_s_max", "compare a a"],
)  # fmt: skip
def test_people_get_readable_times_and_programs_get_seconds(ckflow, workspace, line):
    source = {"problem": ["benchmark"]}
    store(workspace, "a", [result("quick", 2e-8, source=source), result("slow", 2, source=source)])
    text = ckflow(line).out
    assert " ns" in text and "e-08" not in text and "(s)" not in text
    assert "e-08" in ckflow(f"{line} --format csv").out


@pytest.mark.parametrize("flags", ["", "--metric all"])
@pytest.mark.parametrize("slower", [0, 3, 30])
def test_thirty_results_fit_in_fifty_lines(ckflow, workspace, slower, flags):
    warnings = [f"kind {number}: some advice" for number in range(20)]
    store(workspace, "a", [result(f"r{n}", 1e-6, warnings=warnings) for n in range(30)] + [result("gone", 1)])
    store(workspace, "b", [result(f"r{n}", 1e-6 * (1.2 + n / 10 if n < slower else 1)) for n in range(30)])
    text = ckflow(f"compare a b --fail-if-worse 5 --format markdown {flags}", code=int(slower > 0)).out
    lines = text.splitlines()
    assert len(lines) <= 50 and "kind 19 (" in text
    assert lines[0].startswith(f"**The 5% gate {'fails' if slower else 'passes'}.**") and "1 only in A" in lines[0]
    assert ("could have missed" in lines[0]) == (slower == 0) and "did not take turns" in lines[0]
    assert ("did not fit" in text) == bool(flags)
    if not flags:
        worst_first = [f"r{n}" for n in reversed(range(slower))]
        assert first_cells(text.partition("<details>")[0]) == ([worst_first] if slower else [])
        assert sum(map(len, first_cells(text))) == 30


def test_names_stay_text(ckflow, workspace):
    store(workspace, "a", [result(name, 1) for name in NAMES])
    store(workspace, "b", [result(name, 9 - number) for number, name in enumerate(NAMES)])
    assert first_cells(ckflow("compare a b --format markdown").out) == [NAMES]


def test_the_plain_table_starts_with_the_answer(ckflow, workspace):
    times = {"same": 1, "faster": 0.5, "slower": 2}
    store(workspace, "e", [result(name, 1, target="one") for name in times])
    store(workspace, "e", [result(name, seconds, target="two") for name, seconds in times.items()])
    text = ckflow("compare target=one target=two").out
    assert text.startswith("Verdict on B in 3 pairs: 1 worse, 1 better, 1 no evidence.\n")
    assert text.index("slower") < text.index("faster") < text.index("same") and "two" not in text


@pytest.mark.parametrize(
    ("a", "b", "code", "broken"), [("aaaa", "bbbb", 1, "B"), ("bbbb", "aaaa", 2, "A"), ("cccc", "bbbb", 2, "B")]
)
def test_a_commit_that_does_not_build_never_passes(ckflow, workspace, a, b, code, broken):
    def at(letter):
        return {"commit": letter * 40, "revision": {"chosen": True}}

    failed = {"status": "build_failed", "characteristics": {}, "log": "no <main>"}
    points = [result(name, 1, source=at("a")) for name in NAMES]
    store(workspace, "e", points + [made_point(1, source=at(letter), **failed) for letter in "bc"])
    line = f"compare commit={a} commit={b} --fail-if-worse 5 --format"
    for form in ("table", "markdown"):
        printed = ckflow(line, form, code=code)
        assert f"{broken}, commit bbbbbbbb, does not build." in printed.out.splitlines()[0]
        assert "no <main>" in printed.out and "does not build" in printed.err
    ckflow(line, "csv", code=code)
    assert json.loads(ckflow(line, "json", code=code).out)["b"] == f"commit={b}"


@pytest.mark.parametrize(("factor", "fewest", "most"), [(1, 0, 1), (2, 29, 30)])
def test_noise_that_a_process_shares_is_no_verdict_on_the_suite(factor, fewest, most):
    generator = random.Random(1)

    def side(scale):
        luck = [scale * generator.lognormvariate(0, 0.15) for _ in range(12)]
        points = []
        for number in range(10):
            runs = [[share * generator.lognormvariate(0, 0.01)] for share in luck]
            figures = {"time_s": summarise(Metric("s", "lower"), runs)}
            points.append(
                made_point(
                    1,
                    {"benchmark": number},
                    characteristics=figures,
                    source=OF_A_SUITE,
                )
            )
        return Selection("", Rows(points))

    verdicts = [compare(side(1), side(factor)).overall[0].verdict for _ in range(30)]
    assert fewest <= 30 - verdicts.count("no evidence") <= most

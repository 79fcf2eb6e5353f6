"""The page ranks as the command line does, in Chromium and Firefox."""

import random
import re
from collections import Counter

import pytest

from ckflow.analysis.entrants import Entrants
from ckflow.analysis.ranking import Objective
from ckflow.analysis.rows import Rows, figure
from ckflow.analysis.standings import lead_of, rank, trades_problems
from ckflow.report.text.points import ratio_text
from ckflow.report.text.rankings import left_out_notes
from tests.helpers.made import made_point, store
from tests.helpers.rivals import exact, rivals, two_runtimes
from tests.support import median, shared
from tests.system.results.test_report import browser, findings, listed, report  # noqa: F401

# ruff: noqa: F811

MS, TOP1, BYTES = Objective("ms", 1), Objective("top1", -1), Objective("bytes", 1)
#: Each term of the filter, and the same for --where.
TERMS = {
    "size=1": "size == 1",
    "runtime=a": "runtime == 'a'",
    "precision!=fp32": "precision != 'fp32'",
    "precision=fp16": "precision == 'fp16'",
    "tile!=2": "tile != 2",
    "tile>1": "tile > 1",
    "target=two": "target == 'two'",
    "source!=cccccc": "source != 'cccccc'",
    "source=aaaaaa": "source == 'aaaaaa'",
    "top1>=0.6": "top1 >= 0.6",
    "top1!=0.6": "top1 != 0.6",
    "bytes<105": "bytes < 105",
    "status!=crashed": "status != 'crashed'",
}
#: Sets the page's state, and gives what it then shows.
SHOWN = """(pairs) => {
    history.replaceState(null, "", `#${new URLSearchParams(pairs)}`);
    dispatchEvent(new Event("statechange"));
    const cards = [...document.querySelectorAll(".findings li")];
    return {
        count: parseInt(document.getElementById("count").textContent),
        notes: document.querySelector("#headline > p").textContent,
        cards: cards.map((card) => [card.dataset.kind, card.dataset.best, card.textContent]),
    };
}"""
FRONTS = """() => {
    const canvas = document.querySelector("figure canvas[aria-label*=' against ']");
    canvas.dispatchEvent(new Event("focus"));
    const lines = Chart.getChart(canvas).data.datasets.filter((set) => !set.data.some((dot) => dot.point));
    return lines.map((set) => set.data.map(({ x, y }) => [x, y]));
}"""


def against_baseline(page):
    listed(page)
    rows = page.locator("#points tbody tr").evaluate_all(
        "rows => rows.map((row) => [row.dataset.uid, row.querySelector('[data-heading^=against]').textContent])"
    )
    return dict(rows)


def verdict_in(text):
    return "no evidence" if text.startswith("no evidence") else text.split()[-1]


def numbers_in(text):
    return [float(number) for number in re.findall(r"\d[\d.]*(?:e[-+]\d+)?", text)]


def assert_says_of_winner(text, overall):
    """A card has the doubts of its `Standing`, and no others. Gives their kinds."""
    unjudged = sum(not lead.is_judged for lead in overall.leads.values())
    wanted = {
        "tied": (r"cannot be told from (\d+)", str(len(overall.tied) - unjudged or "")),
        "one run": (r"A verdict on (\d+)", str(unjudged or "")),
        "scores": (r"a rival has a better (.*?)\.", " and ".join(overall.better_scores())),
        "checksums": (r"differ in (.*?), so", ", ".join(overall.differing_checksums())),
        "turns": (r"did not take (turns)", "turns" * overall.may_owe_lead_to_machine()),
    }
    for pattern, words in wanted.values():
        assert "".join(re.findall(pattern, text)) == words, text
    assert ("Ahead of" in text) == (not overall.tied)
    return [kind for kind, (_, words) in wanted.items() if words]


def test_generated_filters_get_pythons_ranking(workspace, report):
    chance = random.Random(0)
    points = rivals(chance, 130)
    for point in points:
        point.characteristics["sum"] = exact(chance.choice([2**63] * 15 + [2**63 + 1]))
    entrants = Entrants(Rows(store(workspace, "e", points)))
    page, seen = report(), Counter()
    for _ in range(50):
        terms = chance.sample(sorted(TERMS), chance.randint(0, 3))
        goal, pooled = chance.choice([MS, MS, TOP1, BYTES]), chance.random() < 0.3
        per = chance.sample(["runtime", "size", "precision"], chance.choice([0, 0, 1]))
        state = [("q", " ".join(terms)), ("metric", goal.metric), *(("per", key) for key in per)]
        shown = page.evaluate(SHOWN, state + [("pool", "1")] * pooled)
        chosen = entrants.rows.where(*map(TERMS.get, terms))
        assert shown["count"] == len(chosen.points), state
        if not chosen.metrics:
            continue
        standings = rank(entrants, chosen, [goal], per, pooled)
        assert re.findall(r"Left out: .*?\.", shown["notes"]) == left_out_notes(standings.left_out, []), state
        cards = {(kind, uid): text for kind, uid, text in shown["cards"]}
        for problem in standings.problems:
            overall = problem.overall
            text = cards.pop(("overall", overall.winner.uid))
            if len(overall.points) > 1:
                seen.update(assert_says_of_winner(text, overall))
            for group in problem.groups if len(problem.groups) > 1 else []:
                text = cards.pop(("group", group.winner.uid))
                if group.winner is not overall.winner:
                    lead = overall.leads[group.winner.uid]
                    assert ("behind the best overall." in text) == lead.is_sure and "Ahead" not in text
                    assert ("behind the best overall, by one run" in text) == (not lead.is_judged)
                    assert ("cannot be told" in text) == (lead.is_judged and not lead.is_sure)
                    seen["behind"] += lead.is_sure
        assert not cards, state
    assert seen["behind"] > 20 and all(seen[kind] > 3 for kind in ("tied", "one run", "scores", "checksums"))


def test_a_small_lead_without_turns_gets_pythons_caveat(workspace, report):
    in_turns = {"method": {"interleave": True, "turn": "t"}}
    cases = {
        "small": ({}, 11, {}),
        "large": ({}, 20, {}),
        "tied": ({}, 10.001, {}),
        "one run": ({}, [11], {}),
        "in turns": (in_turns, 11, in_turns),
        "other turns": (in_turns, 11, {"method": {"interleave": True, "turn": "u"}}),
        "two targets": ({}, 11, {"target": "other"}),
        "imported": ({}, 11, {"source": {"problem": ["case"], "origin": "ck"}}),
    }
    points, usual = [], {"source": {"problem": ["case"]}}
    for case, (first, ms, second) in cases.items():
        points.append(made_point(10, {"case": case, "x": 0}, **usual | first))
        points.append(made_point(ms, {"case": case, "x": 1}, **usual | second))
    entrants = Entrants(Rows(store(workspace, "e", points)))
    cards = {uid: text for kind, uid, text in report().evaluate(SHOWN, [])["cards"] if kind == "overall"}
    doubted = set()
    for problem in rank(entrants, entrants.rows, [MS]).problems:
        if "turns" in assert_says_of_winner(cards[problem.overall.winner.uid], problem.overall):
            doubted.add(problem.overall.winner.choices["case"])
    assert doubted == {"small", "other turns"}


def test_fronts_and_gains_over_a_baseline_are_pythons(workspace, report):
    entrants = Entrants(Rows(store(workspace, "e", rivals(random.Random(5), 120))))
    page = report()
    for state, pooled in [([], trades_problems(entrants.rows, [MS, TOP1])), ([("pool", "1")], True)]:
        page.evaluate(SHOWN, state)
        fronts = []
        for problem in rank(entrants, entrants.rows, [MS, TOP1], pooled=pooled).problems:
            for group in problem.groups:
                fronts.append([[figure(point, goal.metric).median for goal in (MS, TOP1)] for point in group.front])
        lines = sorted(page.evaluate(FRONTS))
        assert lines == sorted(front for front in fronts if len(front) > 1)
    assert lines

    for goal in (MS, TOP1):
        baseline, *others = [one for one in entrants.rows.points if goal.cost(one) and one.choices["size"] == 1][2:]
        page.evaluate(SHOWN, [("metric", goal.metric), ("baseline", baseline.uid)])
        cells = against_baseline(page)
        assert not any(cells[point.uid] for point in entrants.rows.points if point.choices["size"] == 2)
        for point in others:
            ahead, behind = lead_of(point, baseline, goal), lead_of(baseline, point, goal)
            verdict = verdict_in(cells[point.uid])
            assert (verdict == "better", verdict == "worse") == (ahead.is_sure, behind.is_sure)
            if verdict != "same" and (verdict != "worse" or goal is MS):
                expected = ratio_text(behind.gain if behind.is_sure else ahead.gain)
                assert numbers_in(cells[point.uid]) == pytest.approx(numbers_in(expected), rel=0.011)


def test_the_readmes_sweep_has_one_winner_and_a_filter_keeps_what_lacks_a_choice(workspace, report):
    one, four, opencl = (point.uid for point in store(workspace, "e", two_runtimes()))
    page = report()
    assert findings(page) == [opencl] and page.inner_text("#headline h2").startswith("Lowest ms: 0.28")
    assert re.search(r"runtime=opencl.*Ahead of 2 others.*runtime=litert", page.inner_text(".findings"), re.DOTALL)
    page.click("summary:has-text('Best for each')")
    page.locator(".menu[open]").get_by_label("runtime").check()
    assert findings(page) == [opencl, opencl, four] and page.inner_text("#headline").count("Ahead") == 1
    for text, kept in [("precision!=fp32", {one, four}), ("threads!=1", {four, opencl}), ("threads>1", {four})]:
        page.fill("#filter", text)
        assert set(listed(page)) == kept


def test_two_experiments_are_rivals_and_problems_can_be_pooled(workspace, report):
    before, after = (
        store(workspace, name, [made_point(ms * size, {"size": size}, source={"problem": ["size"]}) for size in (1, 2)])
        for name, ms in [("before", 1), ("after", 3)]
    )
    page = report("before", "after")
    assert findings(page) == [point.uid for point in before]
    page.fill("#filter", "experiment=after")
    page.get_by_label("Rank across size").check()
    assert findings(page) == [after[0].uid]


def test_a_brief_trial_that_leads_is_not_called_tunes_decision(workspace, report):
    store(workspace, "e", [made_point(n, {"n": n}, method={"purpose": "search"}) for n in (1, 2)])
    assert "partly luck. It is not tune's decision" in report().inner_text("#headline")


def test_a_tuning_report_ranks_every_trial_by_the_size_of_its_binary(ckflow, report):
    ckflow("tune sum -s size=100000 -s opt=-O0,-O1,-O2,-O3,-Os -s extra= --strategy grid --repetitions 2 -e t")
    points = ckflow("show experiment points t --format json").json
    page = report()
    page.get_by_label("Metric").select_option("binary_bytes")
    (uid,) = findings(page)
    sizes = {point["uid"]: median(point, "binary_bytes") for point in points}
    assert sizes[uid] == min(sizes.values())
    assert ckflow("show experiment best t --minimize binary_bytes --format json").json[0]["uid"] == uid


def test_a_local_run_does_not_split_the_published_study(ckflow, report, opencl):
    ckflow("run mobilenets -s multiplier=0.25 -s resolution=128 -e local --repetitions 1")
    ckflow("import -e study", shared("ck/request18-mobilenets.tar.xz"))
    page = report("local", "study")
    page.fill("#filter", "experiment=study top1>=0.6")
    assert "Lowest latency_ms: 25.79 ms" in page.inner_text("#headline h2")
    best = ckflow("show experiment best study --where 'top1 >= 0.6' --tolerance 0 --format json").json
    assert findings(page) == [point["uid"] for point in [best[0], *best]]

    # Wilson's interval for 0.6 of 500 images reaches 0.043 below it.
    accuracy = re.compile(r"0\.6\d* ±0\.04\d")
    assert accuracy.search(page.inner_text(".findings .also")) and accuracy.search(page.inner_text("#points tbody"))
    page.click(".findings .link")
    assert accuracy.search(page.inner_text("#panel"))
    page.evaluate("dispatchEvent(new Event('beforeprint'))")  # which draws the charts below the screen
    low, high = page.evaluate("Object.values(Chart.instances)[0].data.datasets[0].data[0].yRange")
    assert 0.07 < high - low < 0.09


def test_the_raspberry_pi_study_gets_compares_verdicts_and_a_gain_over_a_baseline(ckflow, report):
    ckflow("import -e pi", shared("ck/rpi3-compiler-flags.tar.xz"))
    where = "--where \"program == 'cbench-automotive-susan'\" --format json"
    best, *others = ckflow(f"show experiment best pi --tolerance 1000 {where}").json
    pairs = {one["uid"]: ckflow("compare --format json", one["uid"], best["uid"]).json["pairs"][0] for one in others}
    assert pairs[others[-1]["uid"]]["verdict"] == "better" and median(others[-1], "execution_time") > 0.1
    tied = [one for one in others if pairs[one["uid"]]["verdict"] != "better"]
    (unjudged,) = [one for one in others if one["overall"].endswith("by one run")]
    assert [one for one in others if one["overall"] == "within noise" or one is unjudged] == tied
    page = report()
    assert findings(page) == [best["uid"]] and "zlib (5 points)" in page.inner_text("#headline")
    assert f"cannot be told from {len(tied) - 1} of {len(others)} others" in page.inner_text(".findings")
    assert "A verdict on 1 more needs several runs" in page.inner_text(".findings")

    for text in ("zlib", "program=zlib"):
        page.fill("#filter", text)
        assert "found in zlib (5 points): choose under Program" in page.inner_text("#filter-error")
    page.click("#reset")
    assert page.locator(".tag:text-is('replaced')").count() == 4  # -O3 was measured five times

    plain = others[-1]["uid"]
    page.get_by_label("Baseline").select_option(plain)
    gain = page.inner_text(".gain b")
    assert verdict_in(gain) == pairs[plain]["verdict"]
    assert numbers_in(gain) == pytest.approx([1 / pairs[plain][key] for key in ("ratio", "high", "low")], rel=0.005)
    page.click(".findings .link")
    page.get_by_text("Use as the baseline").click()
    cells = against_baseline(page)
    assert [one for one in others if verdict_in(cells[one["uid"]]) != "worse"] == tied


def test_only_a_filter_on_versions_brings_an_older_point_back(workspace, report):
    clean, dirty = (made_point(ms, source={"commit": "a" * 40, "dirty": ms > 1, "hash": str(ms)}) for ms in (1, 2))
    store(workspace, "e", [clean, dirty, made_point(3, source={"commit": "b" * 40, "dirty": False, "hash": "3"})])
    page = report()
    for terms, winners in {"commit=aaaaaaaa": [clean.uid], "aaaaaaaa": [clean.uid], "ms<2.5": []}.items():
        assert [card[1] for card in page.evaluate(SHOWN, [("q", terms)])["cards"]] == winners, terms

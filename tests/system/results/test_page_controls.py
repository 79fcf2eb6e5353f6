"""The page's filter, menus, panel and history, in Chromium and Firefox."""

import random

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from ckflow.analysis.entrants import Entrants
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.summary import summarise
from ckflow.schema.program import Metric
from ckflow.store.experiments import Store
from ckflow.util.errors import InputError
from tests.helpers.histories import commit, points_over
from tests.helpers.made import made_point, store
from tests.support import shared
from tests.system.results.test_report import DESKTOP, PHONE, browser, listed, report  # noqa: F401 - fixtures

# ruff: noqa: F811

#: For each text of the filter: the ids in the table, the error, and what the text was read as.
FILTERED = """(texts) => texts.map((q) => {
    history.replaceState(null, "", `#${new URLSearchParams({ q })}`);
    dispatchEvent(new Event("statechange"));
    const text = (id) => document.getElementById(id).textContent;
    if (!document.getElementById("more").hidden) document.getElementById("more").onclick();
    const uids = [...document.querySelectorAll("#points tbody tr")].map((row) => row.dataset.uid);
    return { uids: uids.sort(), error: text("filter-error"), meaning: text("filter-meaning") };
})"""
#: Each choice's values. A point lacks it for None.
CHOICES = {
    "benchmark": ["sort/8", "sort/64", "find"],
    "size": [1, 2, 8, -3],
    "share": [0.25, 0.5, 1.0, None],
    "version": ["1.10", "1.9", "007", None],
    "opt": ["-O2", "-O2 -g", "", None],
    "fast": [True, False, None],
    "seed": [2**63 + 1, 2**63 + 2],
}
NUMBERS = ["size", "size", "share", "ms", "top1", "version", "fast", "2", "0.5", "1.1", "-3", "1e1", "0", "true"]
TEXTS = ["opt", "benchmark", "status", "version", "'-O2'", "'find'", '"sort"', "''", "'1.1'", "'ok'"]
SIGNS = ["==", "!=", "<", "<=", ">", ">="]


def filtered(page, *texts):
    return page.evaluate(FILTERED, list(texts))


def uids_of(points):
    return sorted(point.uid for point in points)


def assert_finds(page, wanted):
    for (text, points), answer in zip(wanted.items(), filtered(page, *wanted), strict=True):
        assert points and answer["uids"] == uids_of(points), (text, answer["error"], answer["meaning"])


def points_with_gaps(chance):
    points = []
    for number in range(16):
        choices = {name: chance.choice(values) for name, values in CHOICES.items()}
        choices = {name: value for name, value in choices.items() if value is not None}
        source = {"commit": commit(number % 3), "revision": {"names": [f"v{number % 3}"]}}
        status = "crashed" if number % 7 == 0 else "ok"
        if number == 0:  # a suite that failed as a whole
            del choices["benchmark"]
            source["results"] = "out.json"
        top1 = chance.choice([0.5, 0.75, None])
        points.append(made_point([chance.choice([2, 9.5, 10])], choices, top1, status=status, source=source))
    return points


def generated_number(chance, depth):
    if depth == 0 or chance.random() < 0.5:
        return chance.choice(NUMBERS)
    one, other = generated_number(chance, depth - 1), generated_number(chance, depth - 1)
    sign = chance.choice(["+", "-", "*", "/", "//", "%"])
    return chance.choice(
        [f"{one} {sign} {other}"] * 3
        + [f"({one}{sign}{other})", f"-size ** 2 + {one}", f"min(size, ms) * {one}", "abs(size)"]
        + [f"({one} if fast else {other})", f"(size or {one})"]
    )


def generated_condition(chance, depth):
    if depth and chance.random() < 0.6:
        one, other = generated_condition(chance, depth - 1), generated_condition(chance, depth - 1)
        return chance.choice([f"{one} and {other}", f"{one} or {other}", f"not {one}", f"not ({one} or {other})"])
    sign, within, equal = chance.choice(SIGNS), chance.choice(["in", "not in"]), chance.choice(SIGNS[:2])
    name, text = chance.choice(TEXTS[:4]), chance.choice(TEXTS)
    number = generated_number(chance, 2)
    return chance.choice(
        [
            f"{chance.choice(NUMBERS[:7])} {sign} {number}",
            f"{number} {sign} size {chance.choice(SIGNS)} ms",
            f"{name} {sign} {text}",
            f"{name}{sign}{chance.choice(NUMBERS)}",
            f"{text} {within} {name}",
            f"{chance.choice(list(CHOICES))} {within} [{text}, {chance.choice(NUMBERS)}, 1]",
            f"benchmark {within} ('find',)",
            f"seed {sign} {2**63 + 1}",
            f"commit {equal} '{chance.choice(['v1', commit(2)[:6], commit(0)])}'",
            "fast",
        ]
    )


def test_generated_expressions_choose_what_where_does(workspace, report, browser):
    chance = random.Random(0)
    rows = Entrants(Rows(store(workspace, "e", points_with_gaps(chance)))).rows
    texts = [generated_condition(chance, 2) for _ in range(300 if browser.browser_type.name == "chromium" else 100)]
    refused, partial = 0, 0
    for text, answer in zip(texts, filtered(report(), *texts), strict=True):
        try:
            wanted = uids_of(rows.where(text).points)
        except InputError:
            refused += 1
            assert answer["error"] and not answer["uids"], text
        else:
            partial += 0 < len(wanted) < len(rows.points)
            assert (answer["error"], answer["uids"]) == ("", wanted), text
    assert refused > 3 and partial > len(texts) / 2


def test_what_the_page_cannot_evaluate_gets_a_message(workspace, report):
    points = store(workspace, "e", points_with_gaps(random.Random(0)))
    page = report()
    messages = {
        "size & 1 == 1": "cannot read",
        "size << 1 > 3": "cannot read",
        "size != ~1": "cannot read",
        "size==1|2": "cannot read",
        "seed + 1 > 5": "16 digits",
        "opt == 'a\\n'": "backslash",
        "ms_min > 3": "filters by medians",
        "size is 1": "cannot read",
        "size == 1 or benchmark == find": "needs quotes",
        "size=1 or size=2": "as in Python",
        "(size > 1": "as in Python",
        "size in [1, 2": "as in Python",
        "sizee > 1 or fast": "no “sizee”",
        "commit == 'main'": "named “main”",
        "size / 0 > 1": "has no value",
        "ms<3kg": "is in ms",
        "<3W": "No metric",
        "nowhere": "No point has “nowhere”",
    }
    for (text, message), answer in zip(messages.items(), filtered(page, *messages), strict=True):
        assert message in answer["error"] and not answer["uids"], text
    found = [point for point in points if point.choices.get("benchmark", "find") == "find"]
    assert_finds(page, {"benchmark=find": found, "benchmark==find": found})


def test_text_on_the_screen_is_found_and_limits_take_units(ckflow, workspace, report):
    ckflow("import -e study", shared("ck/request18-mobilenets.tar.xz"))
    page, rows = report(), Rows(Store(workspace).open("study").points())

    def where(expression):
        return uids_of(rows.where(expression).points)

    uid = listed(page)[0]
    old, quick = where("'17.12' in library"), where("latency_ms < 31")
    wanted = {
        "17.12": old,
        "ArmCL 17.12": old,
        "HiKey960": where("resolution > 0"),
        "library=ArmCL 17.12-48bc34ea 224": where("'17.12' in library and resolution == 224"),
        uid[:8]: [uid],
        "15.89 ms": where("15.885 < latency_ms < 15.895"),
        "<31ms": quick,
        "latency_ms < 0.031 s": quick,
        "tensorflow <31000us": where("'Tensor' in library and latency_ms < 31"),
        ">60%": where("top1 > 0.6"),
        "top1>60% latency_ms<31": where("top1 > 0.6 and latency_ms < 31"),
    }
    answers = dict(zip(wanted, filtered(page, *wanted), strict=True))
    for text, uids in wanted.items():
        assert uids and answers[text]["uids"] == uids, (text, answers[text])
    assert answers[">60%"]["meaning"] == "Read as: top1 > 0.6"


def test_subjects_tags_and_verdicts_are_found(workspace, report):
    points = points_over([10, 10, 20, 30])
    points[1].source.revision.subject = "Keep size > 3 in the cache, or not (again)"
    points[2] = replace(points[2], warnings=["noisy: it is"])
    points[3].characteristics["wall_s"] = summarise(Metric("s", "lower"), [[0.002]])
    older = replace(points[0], uid="1234567812345678", created="2020-01-01T00:00:00+00:00")
    store(workspace, "x", [older, *points])
    page = report()
    wanted = {
        "change <b>3</b>": [points[2]],
        "Keep size > 3 in the cache, or not (again)": [points[1]],
        "in the cache": [points[1]],
        commit(4): [points[3]],
        commit(4)[:8]: [points[3]],
        "noisy": [points[2]],
        "replaced": [older],
        "12345678": [older],
        "wall_s<=2ms": [points[3]],
    }
    assert_finds(page, wanted)
    page.click("#reset")
    page.get_by_label("Baseline").select_option(points[0].uid)
    page.fill("#filter", "worse")
    assert sorted(listed(page)) == uids_of(points[2:])


def test_titles_cut_labels_and_failures_are_found(workspace, report):
    flags = [" ".join(f"-f{'no-' * (bit == own)}pass={bit}" for bit in range(40)) for own in (5, 20, 21)]
    problems = [{"data": data, "size": size} for data, size in [("a, b", 1), ("a", 1), ("", 16)]]
    source = {"problem": ["data", "size"]}
    points = [
        made_point(1 + place, problem | {"flags": own}, source=source)
        for problem in problems
        for place, own in enumerate(flags)
    ]
    failed = [made_point(1, {"size": 2, "data": status}, status=status) for status in ("crashed", "timeout")]
    store(workspace, "e", points + failed)
    page = report()
    wanted = {"failed": failed}
    for card in page.locator(".findings li").all():
        place = [point.uid for point in points].index(card.get_attribute("data-uid"))
        wanted[card.locator("h3").inner_text()] = points[place : place + 3]
        wanted[card.locator(".link").inner_text()] = points[::3]
    for place, point in enumerate(points[:3]):
        cell = page.inner_text(f"tr[data-uid='{point.uid}'] [data-heading=flags]")
        wanted |= {cell: points[place::3], f"size=16  flags={cell}": [points[6 + place]]}
    assert sum("…" in text for text in wanted) == 7 and "data=a, b, size=1" in wanted
    assert_finds(page, wanted)


def test_the_filters_examples_find_points(workspace, report):
    figures = [("s", "lower", 1.811e-8), ("ms", "lower", 10), ("1/s", "higher", 995.1), ("", "lower", 0)]
    for number, (unit, better, value) in enumerate(figures):
        measured = {"speed": summarise(Metric(unit, better), [[value]])}
        store(workspace, "e", [made_point(1, {"n": n}, program=f"p{number}", characteristics=measured) for n in (1, 2)])
    page = report()
    for number in range(len(figures)):
        page.get_by_label("Program").select_option(f"p{number}")
        _, choice, limit = page.get_attribute("#filter", "placeholder").split(", ")
        for text, found in [(choice, 1), (limit, 2)]:
            page.fill("#filter", text)
            assert len(listed(page)) == found, text


def test_rows_and_cards_name_their_experiment(workspace, report):
    for name, ms in [("before", 2), ("after", 1)]:
        store(workspace, name, [made_point(ms * n, {"n": n}) for n in (1, 2)])
    page = report("before", "after")
    rows = [row.split("\t")[1:4] for row in page.locator("#points tbody tr").all_inner_texts()]
    assert [[cell.split()[0] for cell in row] for row in rows] == [
        ["after", "1", "1"], ["after", "2", "2"], ["before", "1", "2"], ["before", "2", "4"],
    ]  # fmt: skip
    assert "experiment=after" in page.inner_text(".findings")
    store(workspace, "apart", [made_point(1, program=f"q{n}") for n in (1, 2)])
    assert report("before", "apart").locator("#points td[data-heading=experiment]").all_inner_texts() == ["before"] * 2


def test_back_undoes_a_filter_and_selecting_text_closes_nothing(workspace, report):
    store(workspace, "e", [made_point(n, {"n": n}) for n in range(1, 6)])
    page = report()
    page.fill("#filter", "n>1")
    for row in range(3):
        page.locator("#points tbody tr").nth(row).click()
        page.click("#close")
    page.click("#points tbody tr")
    page.get_by_text("Use as the baseline").click()
    # In Firefox, go_back() waits in vain for a page to load.
    page.evaluate("history.back()")
    expect(page.get_by_label("Baseline")).to_have_value("")
    assert not page.is_visible("#panel")
    page.evaluate("history.back()")
    expect(page.locator("#filter")).to_have_value("")

    def drag_left(selector, end):
        page.locator(selector).first.scroll_into_view_if_needed()
        box = page.locator(selector).first.bounding_box()
        page.mouse.move(box["x"] + box["width"] - 10, box["y"] + box["height"] / 2)
        page.mouse.down()
        page.mouse.move(end, box["y"] + box["height"] / 2, steps=3)
        page.mouse.up()

    drag_left("#points td[data-heading^=ms]", 200)
    assert "±" in page.evaluate("String(getSelection())") and not page.is_visible("#panel")
    page.click("#points td button")
    drag_left("#panel dd", 100)
    assert page.is_visible("#panel")
    page.mouse.click(100, 400)
    assert not page.is_visible("#panel")


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_long_values_stay_apart_and_controls_stay_in_view(workspace, report, width):
    flags = [" ".join(f"-f{'no-' * (bit == own)}pass-{bit}" for bit in range(80)) for own in range(80)]
    points = store(workspace, "e", [made_point(1 + place, {"flags": own}) for place, own in enumerate(flags)])
    page = report(width=width)
    listed(page)
    cells = page.locator("#points td.text span")
    assert len(set(cells.all_inner_texts())) == len(flags)
    assert cells.evaluate_all("spans => spans.every((span) => span.scrollHeight <= span.clientHeight + 1)")
    cells.last.scroll_into_view_if_needed()
    expect(page.locator("#filter")).to_be_in_viewport(ratio=1)
    cells.last.click()
    page.locator("#panel").evaluate("panel => { panel.scrollTop = 1e4 }")
    expect(page.locator("#close")).to_be_in_viewport(ratio=1)
    page.click("#close")

    page.click("#facets summary")
    menu = page.locator(".menu[open] > div")
    labels = menu.locator("label span").all_inner_texts()
    assert len(set(labels)) == len(labels) > 10 and menu.evaluate("list => list.scrollHeight") < 2500
    menu.get_by_role("searchbox").fill("no-pass-71")
    menu.get_by_role("checkbox").check()
    assert listed(page) == [points[71].uid]


def test_the_layers_sum_stands_beside_the_points_time_and_the_slowest_is_marked(workspace, report):
    profile = [{"layer": name, "ms": ms} for name, ms in [("first", 0.12), ("second", 0.3), ("third", 0.06)]]
    store(workspace, "e", [made_point(0.27, details={"profile": profile})])
    page = report()
    text = page.inner_text("#layers")
    assert "add up to 0.48 ms. The point's ms is 0.27" in text and "“second”, with 62.5%" in text
    assert page.locator("#layers td:has(.tag)").all_inner_texts() == ["second slowest"]

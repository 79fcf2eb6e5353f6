"""The report's flame graphs, in Chromium and Firefox."""

import re

import pytest

from tests.helpers.browsers import browser  # noqa: F401 - a fixture
from tests.helpers.flames import BEFORE, profiled, stack, store_profiled
from tests.system.results.test_report import PHONE, report  # noqa: F401 - a fixture

# ruff: noqa: F811

#: Each box's name, and its share of the graph's width as it is laid out.
WIDTHS = """(boxes) => boxes.map((box) =>
    [box.textContent, box.getBoundingClientRect().width / box.parentNode.getBoundingClientRect().width])"""
MARKUP = "</script><img src=x>"


def widths(page):
    return [(name, pytest.approx(share, abs=0.01)) for name, share in page.locator(".flame .box").evaluate_all(WIDTHS)]


def names(page, colour):
    return page.locator(f".flame .{colour}").all_text_contents()


def test_a_flame_graph_and_one_of_the_difference(workspace, report):
    after = BEFORE | {stack("main parse lex"): 40, stack("main write"): 0, stack("main solve solve"): 20.1}
    old, new = store_profiled(workspace, [profiled(BEFORE, 1), profiled(after, 2)])
    page = report()
    assert widths(page) == [
        *[("all", 1), ("main", 1), ("parse", 0.3), ("lex", 0.2)],
        *[("solve", 0.5), ("solve", 0.2), ("write", 0.15)],
    ]
    page.get_by_label("Find in the graph").fill("SOLV")
    assert names(page, "found") == ["solve", "solve"]
    assert float(re.search(r"hold ([\d.]+)%", page.inner_text("#layers output"))[1]) == pytest.approx(50, abs=1)

    page.focus(".flame")
    for key in ["ArrowDown", "ArrowDown", "ArrowLeft", "Enter"]:
        page.keyboard.press(key)
    assert widths(page) == [("main", 1), ("all", 1), ("parse", 1), ("lex", 2 / 3)]
    assert page.inner_text(".flame-status").startswith("parse (app): ")
    page.keyboard.press("Escape")
    page.locator(".flame .box", has_text="write").click()
    assert [name for name, _ in widths(page)] == ["main", "all", "write"]

    page.select_option('#layers [aria-label="Point"]', new.uid)
    page.get_by_label("Change from").select_option(old.uid)
    assert names(page, "gained") == ["lex"] and names(page, "plain") == ["all", "main", "parse", "solve", "solve"]
    assert page.locator(".changes .tag").all_inner_texts() == ["more time", "gone"]
    page.get_by_label("Widths").select_option("before")
    page.reload()
    assert names(page, "gone") == ["write"] and names(page, "gained") == ["lex"]


def test_no_member_of_a_group_takes_its_verdict(workspace, report):
    after = BEFORE | {stack("main write"): 0, stack("main save"): 45}
    old, new = store_profiled(workspace, [profiled(BEFORE, 1), profiled(after, 2)])
    page = report()
    page.select_option('#layers [aria-label="Point"]', new.uid)
    page.get_by_label("Change from").select_option(old.uid)
    assert names(page, "together") == ["save"] and names(page, "gained") == []
    assert "[together] save + write" in page.inner_text(".changes")


def test_operators_are_shown_once_by_type_and_names_stay_text(workspace, report):
    times = {stack(name, type=kind): ms for name, kind, ms in [("a", "Conv", 5), ("b", "Conv", 3), ("c", MARKUP, 2)]}
    rows = [{"layer": "a", "ms": 5}]
    store_profiled(workspace, [profiled(times, 1, kind="operators", details={"profile": rows})])
    page = report(width=PHONE, color_scheme="dark")
    assert widths(page) == [("all", 1), (MARKUP, 0.2), ("c", 0.2), ("Conv", 0.8), ("a", 0.5), ("b", 0.3)]
    assert page.locator("#charts table").count() == page.locator("#layers select").count() == 1
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE

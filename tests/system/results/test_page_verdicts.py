"""The page's statistics, in Chromium and Firefox, against those of Python."""

import random

import pytest
from msgspec.structs import replace
from scipy.special import stdtrit

from ckflow.analysis.stats.ratio import is_positive, shift_between
from ckflow.report.html.page import WEB
from tests.helpers.browsers import browser  # noqa: F401 - a fixture
from tests.helpers.made import made_point


@pytest.fixture(scope="module")
def page(browser):  # noqa: F811
    with browser.new_page(offline=True) as page:
        page.add_script_tag(content=(WEB / "verdicts.js").read_text().replace("\nexport ", "\n"))
        yield page


def test_students_quantile_is_scipys(page):
    cases = [(freedom, p) for freedom in (1, 1.5, 2, 7.3, 30, 400, 2e5) for p in (1e-9, 1e-4, 0.015, 0.4, 0.5, 0.975)]
    found = page.evaluate("cases => cases.map(([freedom, p]) => studentQuantile(freedom, p))", cases)
    assert found == pytest.approx([stdtrit(*case) for case in cases], rel=1e-7, abs=1e-12)


def test_counts_within_their_tolerance_are_the_same(page):
    figures = [{"median": n, "samples": [n], "exact": True, "tolerance": 0.001} for n in (10000, 10009, 10011)]
    lows = page.evaluate("([first, ...others]) => others.map((other) => shiftBetween(other, first).low)", figures)
    assert lows == [0, pytest.approx(0.0011, rel=0.01)]


def test_a_shift_is_pythons(page):
    chance, cases, expected = random.Random(0), [], []
    for _ in range(600):
        level, noise, trend = chance.choice([10, 10, 0, -5]), chance.choice([0, 0.01, 1]), chance.choice([0, 0.05])
        points, sides = [], []
        for gap in (0, chance.choice([0, 0.1, 3])):
            runs = range(chance.choice([1, 2, 3, 6, 10, 25]))
            samples = [level + gap + trend * run + chance.gauss(0, noise) for run in runs]
            points.append(replace(made_point(samples), created=f"2026-01-0{chance.randint(1, 3)}"))
            median = points[-1].characteristics["ms"].median
            sides.append({"median": median, "samples": samples, "created": points[-1].created})
        options = {"alpha": chance.choice([0.03, 1e-4]), "paired": chance.random() < 0.3}
        shift = shift_between(*points, "ms", **options)
        cases.append([*sides, options])
        expected.append({**vars(shift), "isRatio": is_positive(*points, "ms")})
    found = page.evaluate("cases => cases.map((one) => shiftBetween(...one))", cases)
    for own, wanted in zip(found, expected, strict=True):
        for key, value in wanted.items():
            assert own[key] == (pytest.approx(value, rel=1e-6, abs=1e-9) if isinstance(value, float) else value)

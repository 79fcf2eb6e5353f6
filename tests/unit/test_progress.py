"""The time left, which must rest on something measured."""

import pytest

from ckflow.util import progress
from ckflow.util.progress import BYTES, duration, step


@pytest.fixture
def clock(monkeypatch):
    class Clock:
        now = 1000.0

        def monotonic(self):
            return self.now

    made = Clock()
    monkeypatch.setattr(progress, "time", made)
    return made


def test_the_time_left_follows_the_pace_and_is_never_a_guess(clock):
    with step("scoring", 500, "images") as scoring:
        clock.now += 20
        assert scoring.words() == "0 of 500 images, 20 s so far"
        scoring.advance(100)
        clock.now += 5
        assert scoring.words() == "100 of 500 images, 25 s so far, about 1 min 15 s left"
        clock.now += 100
        assert "left" not in scoring.words()
        scoring.count(4e6, BYTES)
        clock.now += 2
        scoring.advance(1e6)
        assert scoring.words() == "1.0 of 4.0 MB, 2 min 7 s so far, about 6 s left"


def test_a_step_is_expected_to_take_as_long_as_the_last_of_its_kind_that_ended_well(clock):
    kind = object()
    with step("building", kind=kind) as building:
        clock.now += 40
        assert building.words() == "40 s so far"
    with pytest.raises(ValueError), step("building", kind=kind):
        raise ValueError
    with step("building", kind=kind) as building:
        assert building.words() == "about 40 s left"


def test_durations_are_rounded_as_a_whole():
    assert list(map(duration, [59.6, 200, 1500, 7500])) == ["1 min 0 s", "3 min 20 s", "25 min", "2 h 5 min"]

"""Throttling that comes and goes regularly. Long cycles show as spells, short ones as a series that repeats itself."""

import numpy as np

from ckflow.analysis.sustained.noise import Floats

#: A series goes in cycles if its correlation with itself rises again by this much. A sine's does by 2.
CYCLE_RISE = 1.0
FEWEST_FOR_CYCLES = 24
#: Cycles are regular if none is over this many times as long as another. A switch is overdue by the same factor.
UNEVEN = 1.5
#: The quantiles that cycles are said to swing between.
SWING = (0.05, 0.95)


def cycle_length(values: Floats) -> int:
    """After how many values a series repeats itself, if it does at least twice over. Otherwise 0."""
    centred = values - values.mean()
    size, squares = len(values), float(centred @ centred)
    if size < FEWEST_FOR_CYCLES or not squares:
        return 0
    lags = np.arange(size // 2 + 1)
    # Long lags have fewer pairs and so more chance in them, for which only half is made up.
    correlations = np.correlate(centred, centred, "full")[size - 1 + lags] / squares / np.sqrt(1 - lags / size)
    rises = correlations - np.minimum.accumulate(correlations)
    repeats = (rises > CYCLE_RISE) & (correlations > CYCLE_RISE / 2)
    return int(np.argmax(correlations * repeats)) if repeats.any() else 0


def cycle_edges(spells: list[slice], edges_s: Floats) -> list[int]:
    """The places between whole cycles, up to the last switch. Empty unless regular ones fill the later half."""
    if len(spells) < 2 or edges_s[spells[0].start] > edges_s[-1] / 2:
        return []
    size = len(edges_s) - 1
    switches = [place for spell in spells for place in (spell.start, spell.stop) if place < size]
    times_s = edges_s[switches]
    periods_s = times_s[2:] - times_s[:-2]
    is_overdue = edges_s[-1] - times_s[-1] > UNEVEN * (times_s[-2] - times_s[-3])
    if is_overdue or len(periods_s) < 2 or periods_s.max() > UNEVEN * periods_s.min():
        return []
    return switches[::-2][::-1]

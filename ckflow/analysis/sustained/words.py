"""Times and changes, as a verdict words them."""

from ckflow.analysis.stats.warnings import LARGE_CHANGE


def seconds_text(seconds: float) -> str:
    """A time within a run, such as "2.8 s" or "12 min"."""
    if seconds >= 7200:
        return f"{seconds / 3600:.3g} h"
    if seconds >= 180:
        return f"{seconds / 60:.3g} min"
    return f"{seconds:.0f} s" if seconds >= 10 else f"{seconds:.2g} s"


def change_text(earlier: float, later: float) -> str:
    """The size of a change between two figures above 0: a factor if it is large, or else a share of the earlier."""
    factor = max(earlier, later) / min(earlier, later)
    return f"{factor:.1f} times" if factor >= LARGE_CHANGE else f"{abs(later / earlier - 1):.0%}"

"""Which metrics are rates: work over time, whose mean is all the work over all the time."""

import re
from typing import Literal

_WORDS = r"fps|[qrit]ps|[kmgt]?(flops|ops|bps|hz)|d?mips|throughput|bandwidth|speed"
_UNIT = re.compile(rf"(/|\bper[ _]) ?([mun]?s|sec(ond)?|min(ute)?|h(our)?)$|^({_WORDS})$", re.IGNORECASE)
_NAME = re.compile(rf"per_s(ec(ond)?)?$|(^|_)({_WORDS})($|_)|^(frame_?|bit_?|data_)?rate$", re.IGNORECASE)


def is_rate(name: str, unit: str, better: Literal["lower", "higher"] | None) -> bool:
    """The unit says so, or else the name. That higher is better does not, since that holds for a score too."""
    if better == "lower":
        return False
    return bool(_UNIT.search(unit) or _NAME.search(name))

"""The report's findings that no filter changes: the results of `tune`."""

from typing import Any

from ckflow.analysis.rows import figure
from ckflow.report.text.points import figure_cell, heading_unit, ratio_text
from ckflow.tuning.results import TuneResult
from ckflow.util.notices import count


def tuning_data(result: TuneResult) -> dict[str, Any]:
    """What `tune` decided, in words."""
    assert result.winner
    metrics = [objective.metric for objective in result.objectives]
    gain = result.gain
    is_sure = bool(gain and gain.exceeds(1))
    if len(metrics) > 1:
        title = f"tune found a front of {count(len(result.front), 'point')}"
        text = f"No other in the final round beat them in {' and '.join(metrics)}."
    elif result.winner is result.default:
        title = "tune kept the default"
        text = "Nothing beat it in the final round."
        if gain and gain.value > 1:
            reason = "too little to leave it for" if is_sure else "within the noise"
            text = f"The best rival measured {ratio_text(gain)}, which is {reason}."
    elif not result.default:
        title, text = "tune chose a winner", "There was no working default to compare it with."
    else:
        default = figure(result.default, metrics[0]) if metrics else None
        title = "tune chose a winner"
        text = f"The default gave {figure_cell(default)} {heading_unit(default.unit) if default else ''}".strip() + "."
        if gain and is_sure:
            title = f"tune gained {ratio_text(gain)} over the default"
        elif gain:
            text += f" The gain of {ratio_text(gain)} may be noise."
    return {
        "metrics": metrics,
        "title": title,
        # The cards are in this order. A gain that may be noise, or that was not taken, counts as none.
        "gain": gain.value if gain and is_sure and result.winner is not result.default else 1,
        "text": " ".join([text, *result.notes]),
        "front": [point.uid for point in result.front] if len(metrics) > 1 else [],
    }

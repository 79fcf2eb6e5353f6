"""What the profiles of a comparison say, for programs: as JSON and as CSV."""

from typing import Any

from ckflow.analysis.compare.comparison import Comparison
from ckflow.analysis.compare.explanation import Explanation, Explanations, Unexplained
from ckflow.analysis.profiles.changes import FrameChange
from ckflow.analysis.stats.ratio import Shift
from ckflow.report.text.comparison import MOST_LISTED
from ckflow.report.text.explanation import lacking_notes, pair_labels, pair_notes
from ckflow.report.text.table import Column, Table, labelled

_CSV_KEYS = (
    "name", "module", "file", "type", "a_ms", "b_ms", "change_ms", "low_ms", "high_ms", "verdict", "explained_share",
    "called_from", "counted_with", "kind", "per", "a_uid", "b_uid",
)  # fmt: skip


def explanation_records(found: Explanations) -> list[dict[str, Any]]:
    """One JSON object for each pair."""
    records = []
    for one in found.everything:
        before, after = one.pair
        record: dict[str, Any] = {"choices": before.choices | after.choices, "a_uid": before.uid, "b_uid": after.uid}
        if isinstance(one, Unexplained):
            records.append(record | {"not_compared": one.reason, "frames": []})
            continue
        records.append(
            record
            | {
                "not_compared": None,
                "kind": one.kind,
                "other_kinds": list(one.other_kinds),
                "per": one.per,
                "is_cpu_time": one.is_cpu_time,
                "total": _times_record(one.changes.before_ms, one.changes.after_ms, one.changes.change),
                "explained_share": one.share_of(one.changes.findings),
                "share_of": one.whole.metric or "total",
                "frames": [_frame_record(one, row) for row in one.changes.listed],
                "notes": pair_notes(one),
            }
        )
    return records


def explanation_csv(comparison: Comparison, found: Explanations) -> Table:
    """A row for each frame that changed, in each pair."""
    explained = [one for one in found.everything if isinstance(one, Explanation)]
    rows = [(one, row) for one in explained for row in one.changes.listed]
    records = [
        {"a_uid": one.pair[0].uid, "b_uid": one.pair[1].uid, "kind": one.kind, "per": one.per} | _frame_record(one, row)
        for one, row in rows
    ]
    columns = [Column(key, [record[key] for record in records]) for key in _CSV_KEYS]
    labels = pair_labels(comparison, (one for one, _ in rows))
    return Table(labelled(labels, columns))


def csv_notes(found: Explanations) -> list[str]:
    """What limits the rows of `explanation_csv`, which has no place for it."""
    notes = [note for one in found.everything if isinstance(one, Explanation) for note in pair_notes(one)]
    return [*lacking_notes(found), *[*dict.fromkeys(notes)][:MOST_LISTED]]


def _times_record(before_ms: float, after_ms: float, change: Shift) -> dict[str, float | None]:
    ends = {"low_ms": change.low, "high_ms": change.high}
    return {"a_ms": before_ms, "b_ms": after_ms, "change_ms": change.value, **ends}


def _frame_record(one: Explanation, row: FrameChange) -> dict[str, Any]:
    frame = row.frame
    return {
        "name": frame.name,
        "module": frame.module,
        "file": frame.file,
        "type": frame.type,
        **_times_record(row.before_ms, row.after_ms, row.change),
        "verdict": row.verdict,
        "explained_share": one.share_of([row]) if row.is_finding else None,
        "called_from": [caller.name for caller in one.callers[frame]],
        "counted_with": [other.name for other in row.counted_with],
    }

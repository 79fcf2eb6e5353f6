"""One profile as tables."""

from collections.abc import Sequence
from typing import Any

from ckflow.analysis.profiles.labels import place_of
from ckflow.analysis.profiles.reading import kinds_of
from ckflow.analysis.profiles.summary import FrameTime, Summary, Time, frame_record, time_record, warnings_of
from ckflow.report.text.points import SHORT_UID, number, time_unit
from ckflow.report.text.table import Column, Table
from ckflow.schema.point import Point
from ckflow.schema.profile import Profile
from ckflow.util.notices import count


def profile_title(point: Point, profile: Profile) -> str:
    """What tables and files call a profile."""
    return f"Profile of {point.uid[:SHORT_UID]} ({profile.kind}): {point.program} on {point.target}"


def times_text(profile: Profile) -> str:
    """What a profile's times are, such as "elapsed time for each inference"."""
    clock = "CPU time, over all threads," if profile.is_cpu_time else "elapsed time"
    return f"{clock} for each {profile.per}"


def profile_json(point: Point, profile: Profile, summary: Summary, rows: Sequence[FrameTime]) -> dict[str, Any]:
    """All that the tables say, for programs."""
    return {
        "uid": point.uid,
        "kind": profile.kind,
        "per": profile.per,
        "is_cpu_time": profile.is_cpu_time,
        "rounds": len(profile.rounds),
        "total": time_record(summary.total),
        "unresolved_share": summary.unresolved_share,
        "warnings": warnings_of(profile, point),
        "types": [{"type": name, **time_record(time)} for name, time in summary.types.items()],
        "frames": list(map(frame_record, rows)),
    }


def profile_tables(point: Point, profile: Profile, summary: Summary, rows: Sequence[FrameTime]) -> list[Table]:
    """The tables of some of a profile's frames and of its types, for people."""
    unit, factor = time_unit(summary.total.ms / 1000)
    per_ms = factor / 1000
    columns = [
        *_time_columns([row.own for row in rows], "own", unit, per_ms),
        # Last, since a name can be of any length.
        Column("name", [row.frame.name for row in rows]),
    ]
    if any(len(stack) > 1 for stack in profile.stacks):
        shares = [f"{row.inclusive.share:.1%}" for row in rows]
        legend = "own is the time in a frame itself. inclusive is its share with all that it called."
        columns.insert(-1, Column("inclusive", shares, is_number=True, is_figure=True, legend=legend))
    places, types = [place_of(row.frame) for row in rows], [row.frame.type for row in rows]
    columns += [Column(key, values) for key, values in (("in", places), ("type", types)) if any(values)]
    frames = Table(columns if rows else [], profile_title(point, profile))
    frames.answers.append(_total_sentence(profile, summary.total, unit, per_ms))

    if left_out := len(summary.frames) - len(rows):
        share = max(sum(row.own.share for row in summary.frames) - sum(row.own.share for row in rows), 0)
        frames.notes.append(f"Not shown: {count(left_out, 'frame')}, with {share:.1%} of the time. Use --top.")
    tables = [frames]
    if summary.types:
        names = Column("type", [name or "(none)" for name in summary.types])
        tables.append(Table([*_time_columns([*summary.types.values()], "time", unit, per_ms), names], "By type"))
    if summary.unresolved_share:
        share_text = f"{summary.unresolved_share:.1%}" if summary.unresolved_share >= 0.001 else "Under 0.1%"
        tables[-1].notes.append(f"{share_text} of the time is unresolved: its code has no symbol.")
    tables[-1].notes += [f"Warning: {warning}" for warning in warnings_of(profile, point)]
    if others := [kind for kind in kinds_of(point) if kind != profile.kind]:
        tables[-1].ending = f"The point also has: {', '.join(f'--kind {kind}' for kind in others)}."
    return tables


def _time_columns(times: Sequence[Time], key: str, unit: str, per_ms: float) -> list[Column]:
    columns = [
        Column("share", [f"{time.share:.1%}" for time in times], is_number=True, is_figure=True),
        Column(key, [number(time.ms * per_ms) for time in times], unit, is_number=True, is_figure=True),
    ]
    intervals = [_interval_text(time, per_ms) if time.ms else "" for time in times]
    if any(intervals):
        columns.append(Column("interval", intervals, unit, is_number=True, is_figure=True))
    return columns


def _interval_text(time: Time, per_ms: float) -> str:
    if time.low is None or time.high is None:
        return ""
    return f"{number(time.low * per_ms)} to {number(time.high * per_ms)}"


def _total_sentence(profile: Profile, total: Time, unit: str, per_ms: float) -> str:
    interval = f" ({text})" if (text := _interval_text(total, per_ms)) else ""
    basis = count(len(profile.rounds), "round")
    if profile.sample_ms:
        basis += f" and about {count(round(total.ms * len(profile.rounds) / profile.sample_ms), 'sample')}"
    return f"{number(total.ms * per_ms)} {unit}{interval} of {times_text(profile)}, from {basis}."

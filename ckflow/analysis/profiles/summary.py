"""The time of each frame of a profile, and what limits the profile."""

from dataclasses import dataclass

import numpy as np

from ckflow.analysis.profiles.rounds import mean_time, times_by, total_ms
from ckflow.analysis.rows import figure
from ckflow.analysis.stats.ratio import Runs
from ckflow.analysis.stats.summary import CONFIDENCE
from ckflow.analysis.units import factor_between
from ckflow.schema.point import Point
from ckflow.schema.profile import Frame, Profile, rounds_of

#: A total that is this many times the point's own time, or the other way round, is far from it.
FAR = 1.25


@dataclass(frozen=True)
class Time:
    """The mean over the rounds, for one unit of work. One round gives no interval."""

    ms: float
    #: Of the profile's total, from 0 to 1.
    share: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class FrameTime:
    """The time in a frame itself, and with all that it called."""

    frame: Frame
    own: Time
    inclusive: Time


@dataclass(frozen=True)
class Summary:
    """What a profile comes to. The largest own time is first, in `frames` and in `types`."""

    total: Time
    frames: list[FrameTime]
    #: Empty if no frame has a type. Otherwise those without one are under "".
    types: dict[str, Time]
    #: The share of the time that is in code without a name.
    unresolved_share: float


def summarise(profile: Profile) -> Summary:
    """The own and inclusive time of each frame, and the totals by type."""
    rounds = rounds_of(profile)
    totals = np.array([sum(times.values()) for times in rounds], dtype=float)
    whole_ms = float(totals.mean())

    def time_of(times: Runs) -> Time:
        ms = float(times.mean())
        share = ms / whole_ms if whole_ms else 0
        if len(times) < 2:
            return Time(ms, share)
        low, high = mean_time(times, profile.sample_ms).interval(1 - CONFIDENCE)
        return Time(ms, share, max(low - profile.tick_ms, 0), high + profile.tick_ms)

    own = times_by(rounds, lambda stack: stack[-1:])
    none = time_of(np.zeros(len(rounds)))
    frames = []
    for frame, inclusive in times_by(rounds, lambda stack: stack).items():
        frames.append(FrameTime(frame, time_of(own[frame]) if frame in own else none, time_of(inclusive)))
    frames.sort(key=lambda row: (-row.own.ms, -row.inclusive.ms))

    types = []
    if any(frame.type for frame in own):
        types = [(name, time_of(times)) for name, times in times_by(rounds, lambda stack: [stack[-1].type]).items()]
    types.sort(key=lambda pair: -pair[1].ms)
    unresolved = sum(row.own.share for row in frames if row.frame.is_unresolved)
    return Summary(time_of(totals), frames, dict(types), unresolved)


def time_record(time: Time) -> dict[str, float | None]:
    """A time under the keys that CSV, JSON and DataFrames give it."""
    return {"ms": time.ms, "share": time.share, "low_ms": time.low, "high_ms": time.high}


def frame_record(row: FrameTime) -> dict[str, str | float | None]:
    """A frame and its times under the keys that CSV, JSON and DataFrames give them."""
    frame = row.frame
    names = {"name": frame.name, "module": frame.module, "file": frame.file, "type": frame.type}
    inclusive = {f"inclusive_{key}": value for key, value in time_record(row.inclusive).items()}
    return {**names, **time_record(row.own), **inclusive}


def warnings_of(profile: Profile, point: Point) -> list[str]:
    """All that limits a point's profile, each as "kind: explanation"."""
    warnings = list(profile.warnings)
    if len(profile.rounds) < 2 and not any(warning.startswith("one round:") for warning in warnings):
        warnings.append("one round: its times have no intervals, and may be noise. Measure the point with --profile.")
    if warning := total_warning(profile, point):
        warnings.append(warning)
    return warnings


def total_warning(profile: Profile, point: Point) -> str:
    """A warning if a profile adds up to much more or less than the point's timed runs took. Otherwise empty."""
    timed = timed_ms(profile, point)
    if timed is None:
        return ""
    metric, ms = timed
    total = total_ms(profile)
    if ms / FAR <= total <= ms * FAR:
        return ""
    if total > ms:
        cause = "Profiling or a busy machine slowed the work, or parts of it ran at the same time"
    else:
        cause = "The rest is in work or waiting that this profile does not see, or the machine's speed changed"
    return (
        f"far from the timed runs: the {profile.kind} add up to {total:.4g} ms for each {profile.per}, "
        f"but {metric} is {ms:.4g} ms. {cause}. The shares may not hold for the timed runs."
    )


def timed_ms(profile: Profile, point: Point) -> tuple[str, float] | None:
    """The metric of the timed runs that a profile should add up to, and its median in ms."""
    name = profile.metric
    if not name and profile.per == "run":
        name = "cpu_s" if profile.is_cpu_time else "wall_s"
    measured = figure(point, name)
    factor = factor_between(measured.unit, "ms") if measured else None
    if measured and factor and measured.median > 0:
        return name, measured.median * factor
    return None

"""Why a figure changed: what gained or lost time in the profiles of a pair, and how much of the change that is."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ckflow.analysis.compare.comparison import CHANGES, Comparison, Judgement
from ckflow.analysis.compare.gate import Gate
from ckflow.analysis.compare.losses import worst_first
from ckflow.analysis.compare.pairing import Pair
from ckflow.analysis.profiles.callers import callers_of
from ckflow.analysis.profiles.changes import FrameChange, ProfileChanges, compare_profiles
from ckflow.analysis.profiles.reading import kinds_of, profile_of
from ckflow.analysis.profiles.summary import timed_ms, warnings_of
from ckflow.analysis.rows import figure
from ckflow.analysis.stats.ratio import ALPHA, shift_between, were_interleaved
from ckflow.analysis.units import factor_between
from ckflow.schema.point import Point
from ckflow.schema.profile import NO_PROFILE, Frame, Profile, Stack
from ckflow.store.contents import ContentStore
from ckflow.util.errors import InputError

_OF_THE_PROCESS = ("wall_s", "cpu_s", "build_s")


@dataclass(frozen=True)
class TimeChange:
    """How a time changed from A to B, for the profiles' unit of work."""

    #: A metric of the timed runs. Empty for the profiles' own total.
    metric: str
    before_ms: float
    after_ms: float
    #: Whether it is beyond the noise.
    is_sure: bool

    @property
    def ms(self) -> float:
        return self.after_ms - self.before_ms


@dataclass(frozen=True)
class Explanation:
    """What the profiles of one pair say."""

    pair: Pair
    kind: str
    per: str
    is_cpu_time: bool
    changes: ProfileChanges
    #: The change that those of the frames should add up to.
    whole: TimeChange
    #: A change of the elapsed time that is far from that of the CPU time, and so that the profiles do not show.
    unseen: TimeChange | None = None
    #: As `callers_of` gives them.
    callers: dict[Frame, Stack] = field(default_factory=dict)
    #: What limits either profile, by the letter of its side.
    warnings: dict[str, list[str]] = field(default_factory=dict)
    #: The further kinds that both points have.
    other_kinds: Sequence[str] = ()

    def share_of(self, rows: Sequence[FrameChange]) -> float | None:
        """The share of the whole change that lies in some frames. A change within the noise has no shares."""
        return sum(row.change.value for row in rows) / self.whole.ms if self.whole.is_sure and self.whole.ms else None


@dataclass(frozen=True)
class Unexplained:
    """A pair whose profiles cannot be compared."""

    pair: Pair
    #: The cause and the fix, in sentences.
    reason: str


@dataclass(frozen=True)
class Explanations:
    """What the profiles say of each pair of a comparison, the worst pair first."""

    #: Of the pairs that are better or worse, or that fail the gate.
    changed: list[Explanation | Unexplained]
    others: list[Explanation | Unexplained]

    @property
    def everything(self) -> list[Explanation | Unexplained]:
        return [*self.changed, *self.others]


def were_profiled(comparison: Comparison) -> bool:
    """Whether both points of some pair were measured with --profile."""
    return any(all(point.method.profile for point in pair) for pair in comparison.pairing.pairs)


def explain(comparison: Comparison, kind: str = "", gate: Gate | None = None) -> Explanations:
    """Compare the profiles of each pair. A pair that fails the `gate` counts as changed."""
    breaches = gate.failing if gate else set()
    changed: dict[tuple[str, str], Judgement] = {}
    others: dict[tuple[str, str], Judgement] = {}
    for one in worst_first(comparison.judgements):
        group = changed if one.verdict in CHANGES or id(one) in breaches else others
        group.setdefault((one.before.uid, one.after.uid), one)
    others = {uids: one for uids, one in others.items() if uids not in changed}
    before, after = comparison.before.contents, comparison.after.contents
    assert before and after, "both sides come from find_selection"
    # Each group has its own part of the chance of a false alarm, so many steady results do not hide one's cause.
    alpha = ALPHA / 2 if changed and others else ALPHA

    def explained(group: Sequence[Judgement]) -> list[Explanation | Unexplained]:
        return [
            explain_pair((one.before, one.after), (before, after), one.objective.metric, kind, alpha / len(group))
            for one in group
        ]

    return Explanations(explained([*changed.values()]), explained([*others.values()]))


def explain_pair(
    pair: Pair, stores: tuple[ContentStore, ContentStore], metric: str, kind: str = "", alpha: float = ALPHA
) -> Explanation | Unexplained:
    """Compare a pair's profiles of one kind: by default the first that both have. `metric` is what it is judged by."""
    shared = [one for one in kinds_of(pair[1]) if one in kinds_of(pair[0])]
    if not shared or (kind and kind not in shared):
        return Unexplained(pair, _why_none(pair, kind))
    kind = kind or shared[0]
    try:
        old, new = (profile_of(store, point, kind) for store, point in zip(stores, pair, strict=True))
        changes = changes_between(pair, old, new, alpha)
    except InputError as error:
        return Unexplained(pair, f"{error.message[:1].upper()}{error.message[1:]} {error.fix}".strip())
    total = TimeChange("", changes.before_ms, changes.after_ms, changes.change.sure_sign != 0)
    # The timed runs are more, and may have taken turns, so they know the size of the change better.
    whole = _timed_change(pair, old, new) or total
    return Explanation(
        pair,
        kind,
        new.per,
        new.is_cpu_time,
        changes,
        whole,
        _unseen(pair, new, metric, whole),
        callers_of(old, new, changes),
        {"A": warnings_of(old, pair[0]), "B": warnings_of(new, pair[1])},
        [other for other in shared if other != kind],
    )


def changes_between(pair: Pair, old: Profile, new: Profile, alpha: float = ALPHA) -> ProfileChanges:
    """What changed in two points' profiles. Timed runs that took turns tell the code's part from the machine's."""
    timed, ratio = _timed_change(pair, old, new), None
    if timed and were_interleaved(*pair):
        ratio = timed.after_ms / timed.before_ms if timed.is_sure else 1  # their noise must not confirm anything
    return compare_profiles(old, new, ratio, alpha)


def _why_none(pair: Pair, kind: str) -> str:
    def lacks(point: Point) -> bool:
        return kind not in kinds_of(point) if kind else not kinds_of(point)

    lacking = {letter: point for letter, point in zip("AB", pair, strict=True) if lacks(point)}
    if not lacking:
        old, new = (", ".join(kinds_of(point)) for point in pair)
        return f"A has a profile of {old}, and B of {new}. Measure both again with --profile."
    fixes = []
    for letter, point in lacking.items():
        troubles = [warning.partition(": ")[2] for warning in point.warnings if warning.startswith(NO_PROFILE)]
        if point.status != "ok":
            fixes.append(f"The status of {letter} is {point.status}.")
        elif troubles:
            fixes += [f"{trouble[:1].upper()}{trouble[1:]}" for trouble in troubles]
        elif kinds_of(point):
            fixes.append(f"The kinds are: {', '.join(kinds_of(point))}.")
        else:
            fixes.append("Measure with --profile.")
    subject = "A and B have" if len(lacking) == 2 else f"{next(iter(lacking))} has"
    return " ".join([f"{subject} no profile{f' of {kind}' if kind else ''}.", *dict.fromkeys(fixes)])


def _timed_change(pair: Pair, old: Profile, new: Profile) -> TimeChange | None:
    """The change of the metric that both profiles should add up to."""
    before, after = timed_ms(old, pair[0]), timed_ms(new, pair[1])
    return _change_of(pair, after[0]) if before and after and before[0] == after[0] else None


def _change_of(pair: Pair, metric: str) -> TimeChange | None:
    """None unless both points have the metric, in one unit of time, from enough runs for an interval."""
    before, after = (figure(point, metric) for point in pair)
    if not before or not after or before.unit != after.unit or not (to_ms := factor_between(after.unit, "ms")):
        return None
    shift = shift_between(pair[1], pair[0], metric)
    if shift.low is None:
        return None
    return TimeChange(metric, before.median * to_ms, after.median * to_ms, shift.sure_sign != 0)


def _unseen(pair: Pair, profile: Profile, metric: str, whole: TimeChange) -> TimeChange | None:
    """The change in elapsed time, if under half of it is CPU time. A whole process says nothing of an iteration."""
    if not profile.is_cpu_time or (profile.per != "run" and metric in _OF_THE_PROCESS):
        return None
    elapsed = _change_of(pair, "wall_s" if profile.per == "run" else metric)
    return elapsed if elapsed and elapsed.is_sure and elapsed.ms and whole.ms / elapsed.ms < 0.5 else None

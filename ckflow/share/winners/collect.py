"""Finding the confirmed winners of a search, with what each launched."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import msgspec

from ckflow.analysis.rows import known_figure
from ckflow.schema.launches import Launches
from ckflow.schema.point import Point
from ckflow.schema.point_parts import Gain, KernelCandidate
from ckflow.schema.values import Config, describe
from ckflow.schema.winner_file import ShippedWinner
from ckflow.store.contents import ContentStore
from ckflow.store.storable import without_secrets
from ckflow.tuning.results import TuneResult, stored_results

_NO_LAUNCHES = (
    "Its launches are not in this workspace, so it has only its parameters. Archives do not carry them, and "
    "earlier releases did not keep them. Tune here, in a new experiment."
)
_NO_CHECK = "unchecked: its plan compares no output, so a fast candidate may be a wrong one."
_INCLUDES = "Its source includes files that are not shipped with it. Supply those, and mind any -I in its options."
#: The status of a point that says nothing about its configuration.
_LOST = "target_lost"


@dataclass
class Shipment:
    """The winners to write, and a sentence for each problem that has none."""

    winners: list[ShippedWinner] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def add(self, result: TuneResult, contents: ContentStore) -> None:
        """Add the winner of one search, or the reason that it has none."""
        if not result.winner:
            self.left_out.append(f"{_title(result)} has no confirmed winner.")
        elif len(result.objectives) > 1:
            self.left_out.append(f"{_title(result)} has a Pareto front, and no one winner. Tune for one objective.")
        else:
            self.winners.append(_shipped(result, result.winner, contents))

    def with_fields(self, **fields: object) -> "Shipment":
        """A copy in which every winner has these values."""
        return Shipment([msgspec.structs.replace(winner, **fields) for winner in self.winners], self.left_out)

    def add_stored(self, points: Sequence[Point], chosen: Collection[str], contents: ContentStore) -> None:
        """Add what one experiment holds. `chosen` has the ids of the points that the user's filters let through."""
        # A contest that was cut short has no decision, and so no program.
        results = [result for result in stored_results(points) if result.program]
        for result in results:
            winner = result.winner
            if not winner or winner.uid not in chosen:
                continue
            if isinstance(winner.details.candidate, KernelCandidate):
                self.left_out.append(f"{_title(result)} is from tune_kernel. Call write on that function's result.")
            elif failure := _later_failure(winner, points):
                self.left_out.append(f"the winner of {_title(result)} has failed since: {failure.message}")
            else:
                self.add(result, contents)
        for point in points:
            is_trial = point.uid in chosen and bool(point.method.purpose)
            if is_trial and not any(_is_trial_of(point, result) for result in results):
                stated = {name: point.choices[name] for name in point.source.problem if name in point.choices}
                title = _title(TuneResult(program=point.program, target=point.target, objectives=(), fixed=stated))
                self.left_out.append(f"{title} has trials, and no confirmed winner. They failed, or tune was stopped.")


def _title(result: TuneResult) -> str:
    problem = f" ({_problem_name(result.fixed)})" if result.fixed else ""
    return f"{result.program}{problem} on {result.target}"


def _problem_name(fixed: Config) -> str:
    return describe(dict(sorted(fixed.items())))


def _device_name(point: Point) -> str:
    """The OpenCL device as its driver names it. Without one, the machine."""
    device, platform = (point.features.get(part, {}) for part in ("gpgpu", "platform"))
    return str(device.get("name") or platform.get("model") or point.target).strip()


def _is_on_same_device(point: Point, other: Point) -> bool:
    return (point.program, _device_name(point)) == (other.program, _device_name(other))


def _is_trial_of(point: Point, result: TuneResult) -> bool:
    if not result.winner or (point.status != _LOST and not _is_on_same_device(point, result.winner)):
        return False
    # A `select` hook may have changed or dropped some of the choices that state the problem.
    used = result.winner.choices
    return all(point.choices[name] == used[name] for name in result.fixed if name in used and name in point.choices)


def _later_failure(winner: Point, points: Sequence[Point]) -> Point | None:
    """The latest point of the winner's configuration, if that failed."""
    same = [
        point
        for point in points
        if point.choices == winner.choices and point.status != _LOST and _is_on_same_device(point, winner)
    ]
    latest = max(same, key=lambda point: point.created)
    return None if latest.status == "ok" else latest


def _shipped(result: TuneResult, winner: Point, contents: ContentStore) -> ShippedWinner:
    (winner,) = without_secrets([winner])
    notes, launched = list(result.notes), Launches()
    if winner.source.launches and contents.is_whole(winner.source.launches):
        launched = msgspec.json.decode(contents.path(winner.source.launches).read_bytes(), type=Launches)
    elif winner.source.launches or (winner.features.get("gpgpu") and not winner.source.build):
        notes.append(_NO_LAUNCHES)
    if launched.launches and not launched.has_check and not any(note.startswith("unchecked") for note in notes):
        notes.append(_NO_CHECK)
    if launched.includes_files:
        notes.append(_INCLUDES)
    gain, metric = result.winners_gain, result.objectives[0].metric
    return ShippedWinner(
        program=winner.program,
        device=_device_name(winner),
        problem=_problem_name(result.fixed),
        driver=str(winner.features.get("gpgpu", {}).get("driver", "")),
        parameters=dict(winner.choices),
        compiler_flags=winner.source.flags or [],
        metric=metric,
        median=known_figure(winner, metric).median,
        gain=Gain(gain.value, gain.low, gain.high) if gain else None,
        point=winner.uid,
        notes=notes,
        buffers=launched.buffers,
        launches=launched.launches,
    )

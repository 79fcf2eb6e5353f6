"""Taking a point's profiles, in runs of their own after the timed ones, and storing them."""

import contextlib
import math
import statistics
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ckflow.board.timing import Job, Run
from ckflow.loading.plugins import one_line
from ckflow.measure.conditions import Conditions
from ckflow.measure.profiled_command import TargetCommand, target_command
from ckflow.measure.trial import Trial
from ckflow.profiling.base import Recorder, WarnsOfShares
from ckflow.profiling.plugins import PROFILERS
from ckflow.schema.point import Point
from ckflow.schema.profile import FUNCTIONS, NO_PROFILE, Profile, Round, make_profile
from ckflow.store.contents import ContentStore
from ckflow.store.profiles import add_profile
from ckflow.util.errors import CkflowError, LinkError, PointError, Unsupported
from ckflow.util.notices import without_colour
from ckflow.util.privacy import public_text
from ckflow.util.progress import step

FEWEST_ROUNDS, MOST_ROUNDS = 5, 10
#: A round is filled up with runs to about this length, so that a short command gives enough samples.
_ROUND_S = 0.25
_MOST_RUNS_IN_A_ROUND = 100
#: Each profiler's rounds take about this share of --max-time.
_SHARE_OF_MAX_TIME = 0.5


def rounds_and_runs(run_s: float, max_time_s: float) -> tuple[int, int]:
    """How many rounds to take of a command that takes `run_s`, and how many runs in each."""
    budget_s, run_s = _SHARE_OF_MAX_TIME * max_time_s, max(run_s, 1e-4)
    rounds = min(max(int(budget_s / max(run_s, _ROUND_S)), FEWEST_ROUNDS), MOST_ROUNDS)
    return rounds, min(max(round(budget_s / rounds / run_s), 1), _MOST_RUNS_IN_A_ROUND)


@dataclass(frozen=True)
class Recorded:
    """What one profiler found. Each round has its times over all its runs, and comes with the last of those."""

    kind: str
    rounds: list[tuple[Round, Run]]
    runs_in_a_round: int
    sample_ms: float
    is_cpu_time: bool
    warnings: list[str]
    #: Gives the further warnings whose shares depend on which stacks are kept.
    share_warnings: Callable[[Sequence[Round]], list[str]] | None = None

    def scaled(self, rounds: Iterable[tuple[Round, float]]) -> Profile:
        """The profile of some rounds, each with what its times are multiplied by."""
        rounds = list(rounds)
        kept = [{stack: ms * factor for stack, ms in times.items()} for times, factor in rounds]
        return make_profile(
            self.kind,
            kept,
            is_cpu_time=self.is_cpu_time,
            sample_ms=self.sample_ms * statistics.fmean(factor for _, factor in rounds),
            warnings=[*self.warnings, *(self.share_warnings(kept) if self.share_warnings else [])],
        )

    def per_run(self) -> Profile:
        return self.scaled((times, 1 / self.runs_in_a_round) for times, _ in self.rounds)


@dataclass
class Profiles:
    """The profiles of one point, and why it lacks others."""

    store: ContentStore
    #: The hash of each one's content, by its kind.
    hashes: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def add(self, profile: Profile) -> None:
        with self.warning_of_trouble(profile.kind):
            self.hashes[profile.kind] = add_profile(self.store, profile)

    def lacks(self, why: str) -> None:
        self.warnings.append(public_text(f"{NO_PROFILE}: {why}"))

    @contextlib.contextmanager
    def warning_of_trouble(self, kind: str) -> Iterator[None]:
        """The timed runs stand whatever becomes of a profile. Only a lost target is left to the sweep."""
        try:
            yield
        except LinkError:
            raise
        except CkflowError as error:
            self.lacks(_explained(error, kind))
        except (Exception, SystemExit) as error:  # a plug-in may raise anything
            self.lacks(f"the {kind} profiler failed: {one_line(error)}. Tell its author.")

    def listed_in(self, point: Point) -> Point:
        """A point with these. Functions come last, as every other kind says more of a command that it suits."""
        kinds = sorted(self.hashes, key=lambda kind: kind == FUNCTIONS)
        source = replace(point.source, profiles={kind: self.hashes[kind] for kind in kinds})
        return replace(point, source=source, warnings=[*point.warnings, *dict.fromkeys(self.warnings)])


def _explained(error: CkflowError, kind: str) -> str:
    cause = " ".join(error.message.split()).rstrip(".")
    if isinstance(error, PointError) and not isinstance(error, Unsupported):
        last_line = without_colour(error.log).strip().rpartition("\n")[2][-200:]
        cause = f"a run under the {kind} profiler failed: {cause}" + (f" ({last_line})" if last_line else "")
    return " ".join([f"{cause}.", *error.fix.split()])


@dataclass(frozen=True)
class Profiling:
    """Runs jobs under each profiler that suits them, in a point's conditions."""

    trial: Trial
    conditions: Conditions

    def take(
        self,
        job: Job,
        rounds: int,
        runs: int,
        into: Profiles,
        profile_of: Callable[[Recorded], Profile] | None = None,
        only: Collection[str] | None = None,
    ) -> None:
        """Add a profile for each profiler, or a warning. It is for one run, unless `profile_of` makes another.

        `only` names the kinds, where it is known which suit.
        """
        earlier: list[Profile] = []
        for kind in PROFILERS.names():
            if kind in into.hashes:  # a hook knows its own work best
                continue
            if only is not None and kind not in only:
                continue
            with into.warning_of_trouble(kind), target_command(job, self.trial, self.conditions, earlier) as command:
                command.is_asked_for = only is not None
                if recorder := PROFILERS.get(kind).start(command):
                    recorded = _record(kind, recorder, command, rounds, runs)
                    per_run = recorded.per_run()
                    earlier.append(per_run)
                    into.add(profile_of(recorded) if profile_of else per_run)


def _record(kind: str, recorder: Recorder, command: TargetCommand, rounds: int, runs: int) -> Recorded:
    taken: list[tuple[Round, Run]] = []
    with step(f"profiling {kind}", rounds, "rounds") as shown:
        for _ in range(rounds):
            before = command.last_run
            times = recorder.record(runs)
            if command.last_run is None or command.last_run is before:
                raise ValueError("its record did not call the command's run")
            if not all(stack and math.isfinite(ms) and ms >= 0 for stack, ms in times.items()):
                raise ValueError("it gave an empty stack, or a time that is negative or not finite")
            taken.append((times, command.last_run))
            shown.advance()
    if not any(times for times, _ in taken):
        raise CkflowError(f"the {kind} profiler took no sample.", "Give the command more work, or raise --max-time.")
    of_shares = recorder.share_warnings if isinstance(recorder, WarnsOfShares) else None
    return Recorded(kind, taken, runs, recorder.sample_ms, recorder.is_cpu_time, recorder.warnings(), of_shares)

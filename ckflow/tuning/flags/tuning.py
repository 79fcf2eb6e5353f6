"""Tuning a compiler's flags for one problem: search, drop those that make no difference, and confirm the rest."""

import dataclasses
import functools
from collections.abc import Callable

from ckflow.analysis.ranking import costs_of
from ckflow.measure.compiler_flags import ASK_ALL_FLAGS, ASK_BINARY, ASK_EXACT_FLAGS, flags_problem
from ckflow.schema.choices import FLAGS
from ckflow.schema.program import Program
from ckflow.schema.values import Config, as_text
from ckflow.tuning.candidates import CandidateEvaluator
from ckflow.tuning.flags.space import Added, FlagSearch, FlagSpace, OfferedFlags, prune
from ckflow.tuning.problems import Problem
from ckflow.tuning.search import TuneResult, Tuning, contest, leaders_of, run_trials
from ckflow.tuning.verdicts import gain_over, is_worth_it
from ckflow.tuning.winners import Winner, Winners
from ckflow.util.errors import InputError
from ckflow.util.notices import count, log

#: Flags stay if their median gain is this large, even where the runs are too noisy to be sure of it.
LIKELY_GAIN = 1.03


class FlagTuner:
    """Tunes the compiler's flags for one problem."""

    def __init__(self, evaluator: CandidateEvaluator, program: Program, problem: Problem, tuning: Tuning) -> None:
        if tuning.strategy == "grid":
            raise InputError("a compiler has too many flags for --strategy grid.", "List some: -s flags=-O2,-O3")
        self._evaluator, self._program, self._tuning = evaluator, program, tuning
        default = {FLAGS: as_text(program.defaults().get(FLAGS, ""))}
        self._is_checked = evaluator.check_against(problem.config(default))
        asked = evaluator.setting(problem.config(default), ASK_ALL_FLAGS if self._is_checked else ASK_EXACT_FLAGS)
        self._compiler, self._owner = asked.details["compiler"], asked.details["owner"]
        self._stated = flags_problem(problem.config(default))
        offered = OfferedFlags(**asked.details["offered"])
        self._space = FlagSpace({FLAGS: [default[FLAGS]]}, default=default[FLAGS], offered=offered)
        self._problem = dataclasses.replace(problem, space=self._space, default=problem.config(default))
        self._admit = problem.space.admit
        self._binary = functools.cache(self._hash_binary)
        self._binaries_tried: set[str] = set()

    def tune(self, seconds: float, winners_of: Callable[[str], Winners]) -> TuneResult:
        """With one objective, the winner is stored among the winners that `winners_of` gives for the compiler."""
        log.info("searching %s of %s", count(len(self._space.offered.flags), "flag"), self._compiler)
        tuning, winners = self._tuning, winners_of(self._owner)
        strategy = FlagSearch(self._space, tuning.seed, self._is_new, is_guided=tuning.strategy == "guided")
        self._is_new(self._space.settings(()))
        tried = run_trials(self._evaluator, self._problem, strategy, tuning, seconds)
        found = [point.choices for point in leaders_of(tried, tuning.objectives)]
        if incumbent := winners.find(self._program.name, self._stated):
            found.append(incumbent.settings)
        entrants = [added for config in found if (added := self._space.added_in(config))]
        if len(tuning.objectives) > 1:
            result = self._contest([self._prune_exactly(added) for added in entrants], len(tried))
        else:
            result = self._prune_winner(self._contest(entrants, len(tried)))
            self._store(result, winners)
            if result.winner is result.default and result.gain and result.gain.value >= LIKELY_GAIN:
                result.notes.append(
                    "Other flags looked better, but within the noise. Try a quieter machine, or --repetitions 30."
                )
        result.tried = tried
        if not self._is_checked:
            result.notes.append("Nothing checks the output, so flags such as -ffast-math were not tried.")
        return result

    def _config(self, added: Added) -> Config:
        return self._problem.config(self._space.settings(added))

    def _contest(self, entrants: list[Added], trials: int) -> TuneResult:
        configs = [self._config(added) for added in entrants]
        return contest(self._evaluator.contest, self._problem, configs, self._tuning.objectives, trials)

    def _hash_binary(self, flags: str) -> str:
        """Empty if the build fails, or its code cannot be told."""
        return str(self._evaluator.setting(self._problem.config({FLAGS: flags}), ASK_BINARY).details["binary"])

    def _binary_of(self, added: Added) -> str:
        return self._binary(self._space.settings(added)[FLAGS])

    def _is_new(self, settings: Config) -> bool:
        """Whether the constraints allow these flags, and they give a binary that has not been tried."""
        if self._admit(self._problem.config(settings)) is None:
            return False
        if self._evaluator.is_shared:  # one board would have to build for all
            return True
        binary = self._binary(settings[FLAGS])
        is_new = not binary or binary not in self._binaries_tried
        self._binaries_tried.add(binary)
        return is_new

    def _prune_exactly(self, added: Added) -> Added:
        """Drop the flags without which the binary is the same."""
        binary = self._binary_of(added)
        if not binary:
            return added
        if binary == self._binary_of(()):
            return ()
        return prune(added, lambda fewer: self._binary_of(fewer) == binary)

    def _prune_winner(self, first: TuneResult) -> TuneResult:
        """Drop the flags without which the winner is no worse, and confirm what is left with new runs."""
        if not first.winner or first.winner is first.default:
            return first
        found = self._space.added_in(first.winner.choices)
        assert found
        effective = self._prune_exactly(found)
        if effective == found and len(found) == 1:
            return first
        log.info("testing which of the winner's flags matter: %s", " ".join(effective))
        needed = prune(effective, lambda fewer: self._is_as_good(fewer, effective))
        # A flag may have changed the binary only together with one that is now gone.
        kept = needed if needed == effective else self._prune_exactly(needed)
        result = self._contest([kept], first.trials)
        if result.replaces_default:
            weak = [flag for flag in effective if flag not in needed]
            idle = [flag for flag in found if flag not in kept and flag not in weak]
            if idle:
                result.notes.append(f"Dropped, as the binary is the same without them: {' '.join(idle)}")
            if weak:
                result.notes.append(f"Dropped, as they made no measurable difference: {' '.join(weak)}")
        return result

    def _is_as_good(self, fewer: Added, best: Added) -> bool:
        """Each test is against the whole winner, so that small losses cannot add up."""
        objectives = self._tuning.objectives
        without, whole = self._evaluator.contest([self._config(fewer), self._config(best)])
        if not costs_of(without, objectives) or not costs_of(whole, objectives):
            return False
        gain = gain_over(without, whole, objectives[0])
        return not is_worth_it(without, whole, objectives[0], 1) and (gain is None or gain.value < LIKELY_GAIN)

    def _store(self, result: TuneResult, winners: Winners) -> None:
        if not result.winner:
            return
        winner = None
        if result.replaces_default:
            settings = {FLAGS: result.winner.choices[FLAGS]}
            winner = Winner(self._program.name, self._stated, settings, result.winner.uid)
        winners.set(self._program.name, self._stated, winner)

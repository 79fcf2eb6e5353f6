"""What a search of a compiler's flags has of its own: its space, its strategy, and the pruning of its winner."""

import dataclasses
import functools

from ckflow.analysis.ranking import costs_of
from ckflow.measure.trial import OUTPUT_UNCHECKED
from ckflow.schema.choices import FLAGS
from ckflow.schema.program import Program
from ckflow.schema.values import Config, as_text
from ckflow.tuning.candidates import CandidateEvaluator
from ckflow.tuning.flags.offered import binary_hash, compiler_offer
from ckflow.tuning.flags.space import Added, FlagSearch, FlagSpace, prune
from ckflow.tuning.problems import Problem
from ckflow.tuning.results import TuneResult, gain_over, is_worth_it
from ckflow.tuning.search import ProblemSearch, Tuning
from ckflow.tuning.strategies import Strategy
from ckflow.util.errors import InputError
from ckflow.util.notices import count, log

#: Flags stay if their median gain is this large, even where the runs are too noisy to be sure of it.
LIKELY_GAIN = 1.03


class FlagTuner(ProblemSearch):
    """The search whose space is the flags that the target's compiler offers."""

    def __init__(self, evaluator: CandidateEvaluator, program: Program, problem: Problem, tuning: Tuning) -> None:
        if tuning.strategy == "grid":
            raise InputError("a compiler has too many flags for --strategy grid.", "List some: -s flags=-O2,-O3")
        flags = as_text(program.defaults().get(FLAGS, ""))
        default = problem.config({FLAGS: flags})
        super().__init__(evaluator, dataclasses.replace(problem, default=default), tuning)
        (trial,) = evaluator.screen([default])
        hook_gave_up = any(text.startswith(OUTPUT_UNCHECKED) for text in trial.warnings)
        hook_checks = evaluator.has_check_hook and not hook_gave_up
        self._is_checked = bool(self.checksums.expected) or hook_checks
        self.offer = evaluator.ask(default, functools.partial(compiler_offer, is_checked=self._is_checked))
        log.info("searching %s of %s", count(len(self.offer.flags.flags), "flag"), self.offer.compiler)
        self._space = FlagSpace({FLAGS: [flags]}, default=flags, offered=self.offer.flags)
        self.problem = dataclasses.replace(self.problem, space=self._space)
        self._admit = problem.space.admit
        self._binary = functools.cache(self._hash_binary)
        self._binaries_tried: set[str] = set()

    def strategy(self) -> Strategy:
        self._is_new(self._space.settings(()))
        return FlagSearch(self._space, self.tuning.seed, self._is_new, is_guided=self.tuning.strategy == "guided")

    def entrants(self, leaders: list[Config]) -> list[Config]:
        """A front has no one winner to prune afterwards, so its entrants lose their idle flags first."""
        entrants = []
        for config in leaders:
            if added := self._space.added_in(config):
                if len(self.tuning.objectives) > 1:
                    added = self._prune_exactly(added)
                entrants.append(self._config(added))
        return entrants

    def pruned(self, result: TuneResult) -> TuneResult:
        if len(self.tuning.objectives) == 1:
            result = self._prune_winner(result)
            if result.winner is result.default and result.gain and result.gain.value >= LIKELY_GAIN:
                result.notes.append(
                    "Other flags looked better, but within the noise. Try a quieter machine, or --repetitions 30."
                )
        if not self._is_checked:
            result.notes.append("Nothing checks the output, so flags such as -ffast-math were not tried.")
        return result

    def _config(self, added: Added) -> Config:
        return self.problem.config(self._space.settings(added))

    def _hash_binary(self, flags: str) -> str:
        return self.evaluator.ask(self.problem.config({FLAGS: flags}), binary_hash)

    def _binary_of(self, added: Added) -> str:
        return self._binary(self._space.settings(added)[FLAGS])

    def _is_new(self, settings: Config) -> bool:
        """Whether the constraints allow these flags, and they give a binary that has not been tried."""
        if self._admit(self.problem.config(settings)) is None:
            return False
        if self.evaluator.is_shared:  # one board would have to build for all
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
        result = self.contest([self._config(kept)])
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
        objectives = self.tuning.objectives
        without, whole = self.evaluator.contest([self._config(fewer), self._config(best)])
        if not costs_of(without, objectives) or not costs_of(whole, objectives):
            return False
        gain = gain_over(without, whole, objectives[0])
        return not is_worth_it(without, whole, objectives[0], 1) and (gain is None or gain.value < LIKELY_GAIN)

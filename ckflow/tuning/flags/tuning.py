"""The search of a compiler's flags, with its space, strategy and pruning, and how other searches use its winners."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from ckflow.analysis.ranking import costs_of
from ckflow.measure.compiler_flags import flags_problem
from ckflow.measure.trial import OUTPUT_UNCHECKED, Setting
from ckflow.schema.choices import AUTO, FLAGS
from ckflow.schema.program import Program
from ckflow.schema.reads import name_some
from ckflow.schema.values import Config, as_text, describe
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
                result.notes.append(f"Other flags looked better, but within the noise. {self.evaluator.more_rounds()}")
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


class SearchWithTunedFlags(ProblemSearch):
    """A search of other choices, whose contest gives each entrant the flags that `run` would.

    Its trials have the default flags, so the right checksums never come from tuned ones.
    """

    def __init__(
        self,
        evaluator: CandidateEvaluator,
        problem: Problem,
        tuning: Tuning,
        tuned: Sequence[Config],
        as_run: Callable[[Config], Setting | None],
        *,
        keeps_winner: bool,
    ) -> None:
        """`tuned` has the choices that flags may be kept under. `as_run` resolves a configuration as `run` does."""
        super().__init__(evaluator, problem, tuning)
        self._tuned, self._as_run, self._keeps_winner = tuned, as_run, keeps_winner

    def contest(self, entrants: Sequence[Config]) -> TuneResult:
        default, changed = self.problem.default, []
        if default and (tuned := self._with_flags(default, default)):
            default = tuned
            changed.append(tuned)
        if self.problem.leaves_flags_open:
            others = [tuned for config in self._tuned_candidates() if (tuned := self._candidate(config))]
            settled = [self._candidate(config) or config for config in entrants]
            changed += [config for config in settled if config not in entrants] + others
            entrants = [*settled, *others]
        result = self._contest(default, entrants)
        if changed:
            shown = [name for name, values in self.problem.space.axes.items() if len(values) > 1] + [FLAGS]
            named = name_some(describe({name: one[name] for name in shown if name in one}) for one in changed)
            result.notes.append(
                f"The final rounds used the flags that tune found, as run does: {named}. "
                "The trials did not. --no-tuned ignores those flags."
            )
        return result

    def _tuned_candidates(self) -> list[Config]:
        """Those of the space that may have flags. A trial without them says nothing of how they do."""
        problem, found = self.problem, []
        unsearched = {name: values[0] for name, values in problem.space.axes.items() if len(values) == 1}
        for stated in [] if self._keeps_winner else self._tuned:
            settings = problem.settings({**unsearched, **stated})
            if settings is not None and problem.space.holds(settings):
                config = problem.config(settings)
                if flags_problem(config) == stated:
                    found.append(config)
        return found

    def _candidate(self, config: Config) -> Config | None:
        # A winner that is kept serves later runs of the default, and so gets the flags of that.
        asked = self.problem.default if self._keeps_winner and self.problem.default else config
        return self._with_flags(config, {**asked, FLAGS: AUTO})

    def _with_flags(self, config: Config, asked: Config) -> Config | None:
        """`config` with the tuned flags that a run of `asked` uses, if there are any."""
        setting = self._as_run(asked)
        if setting and "tuned_flags" in setting.details:
            return {**config, FLAGS: setting.choices[FLAGS]}
        return None

"""The choice `flags` on a target: the tuned flags that replace its default."""

from ckflow.deps.env import Env
from ckflow.measure.locked_target import LockedTarget
from ckflow.measure.trial import Setting
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.choices import AUTO, CONDITIONS, FLAGS, DefaultFlags
from ckflow.schema.method import Method
from ckflow.schema.program import Program
from ckflow.schema.reads import name_some
from ckflow.schema.values import Config, Scalar, as_text, describe
from ckflow.tuning.winners import Winners
from ckflow.util.hashing import hash_of


def flags_problem(config: Config) -> dict[str, Scalar]:
    """The choices that tuned flags are kept under."""
    return {name: config[name] for name in sorted(config) if name != FLAGS and name not in CONDITIONS}


def is_left_open(flags: Scalar) -> bool:
    """Whether tuned flags may replace this value of the choice, because the user did not give it."""
    return flags == AUTO or isinstance(flags, DefaultFlags)


class CompilerFlags:
    """The flags of one compiled program on one target."""

    def __init__(self, program: Program, sources: ProgramSources, locked: LockedTarget) -> None:
        self._program, self._sources, self._locked = program, sources, locked
        self._winners: dict[str, Winners] = {}

    def settle(self, setting: Setting, method: Method) -> None:
        """Where the user gave no flags, put the tuned ones in the setting, or else the default."""
        if not is_left_open(setting.choices.get(FLAGS, AUTO)):
            return
        default = self._program.choices[FLAGS].default
        if default is None:
            setting.choices.pop(FLAGS, None)
        else:
            setting.choices[FLAGS] = default
        compiler = compiler_of(setting)
        # Commits are compared with each other, so all get the same flags.
        if not compiler or not method.tuned or self._program.chosen_commit:
            return
        owner = flags_owner(compiler, self._locked)
        if owner not in self._winners:
            self._winners[owner] = Winners.of_flags(self._locked.workspace, owner, self._sources)
        if winner := self._winners[owner].find(self._program.name, flags_problem(setting.choices)):
            setting.choices[FLAGS] = winner.settings[FLAGS]
            setting.applied_winners.append(winner)
            setting.details["tuned_flags"] = winner.uid
            setting.note(
                f"using the flags that tune found: {as_text(winner.settings[FLAGS])}. --no-tuned ignores them."
            )
        elif self._winners[owner].has_any(self._program.name) and (others := self._winners[owner].all):
            tuned = name_some(describe(other.problem) for other in others.values())
            setting.note(f"using the default flags, as tune has found better ones only for {tuned}.")


def flags_owner(compiler: Env, locked: LockedTarget) -> str:
    """The hash of the compiler and platform that tuned flags are kept for."""
    return hash_of(compiler.fingerprint, locked.platform_key())


def compiler_of(setting: Setting) -> Env | None:
    """The first dependency that is a compiler."""
    return next((env for env in setting.deps.values() if "compiler" in env.tags), None)

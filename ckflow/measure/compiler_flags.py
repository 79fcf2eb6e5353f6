"""The choice `flags` on a target: the tuned flags that replace its default, and what `tune` asks about a build."""

from typing import Any

from ckflow.build.programs import Builder
from ckflow.build.recipes import Recipe
from ckflow.build.tools import is_cross
from ckflow.deps.env import Env
from ckflow.measure.locked_target import LockedTarget
from ckflow.measure.trial import Setting
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.choices import AUTO, CONDITIONS, FLAGS, DefaultFlags
from ckflow.schema.method import Method
from ckflow.schema.program import Program
from ckflow.schema.values import Config, Scalar, as_text
from ckflow.tuning.flags.offered import offered_flags
from ckflow.tuning.winners import Winners
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_of

#: The purposes of requests that are resolved and never measured. The answer is in their Setting's details.
ASK_BINARY, ASK_EXACT_FLAGS, ASK_ALL_FLAGS = "binary", "exact flags", "all flags"


def flags_problem(config: Config) -> dict[str, Scalar]:
    """The choices that tuned flags are kept under."""
    return {name: config[name] for name in sorted(config) if name != FLAGS and name not in CONDITIONS}


class CompilerFlags:
    """The flags of one compiled program on one target."""

    def __init__(self, program: Program, sources: ProgramSources, locked: LockedTarget) -> None:
        self._program, self._sources, self._locked = program, sources, locked
        self._winners: dict[str, Winners] = {}

    def settle(self, setting: Setting, method: Method) -> None:
        """Where the user gave no flags, put the tuned ones in the setting, or else the default."""
        given = setting.choices.get(FLAGS, AUTO)
        if given != AUTO and not isinstance(given, DefaultFlags):
            return
        default = self._program.choices[FLAGS].default
        if default is None:
            setting.choices.pop(FLAGS, None)
        else:
            setting.choices[FLAGS] = default
        compiler = _compiler_of(setting)
        # Commits are compared with each other, so all get the same flags.
        if not compiler or not method.tuned or self._program.chosen_commit:
            return
        owner = self._owner(compiler)
        if owner not in self._winners:
            self._winners[owner] = Winners.of_flags(self._locked.workspace, owner, self._sources)
        if winner := self._winners[owner].find(self._program.name, flags_problem(setting.choices)):
            setting.choices[FLAGS] = winner.settings[FLAGS]
            setting.details["tuned_flags"] = winner.uid
            setting.note(
                f"using the flags that tune found: {as_text(winner.settings[FLAGS])}. --no-tuned ignores them."
            )

    def answer(self, purpose: str, setting: Setting, recipe: Recipe, builder: Builder) -> dict[str, Any]:
        """What a request with this purpose asks for. Nothing, if it is one to be measured."""
        if purpose == ASK_BINARY:
            return {"binary": builder.code_hash(recipe)}
        if purpose not in (ASK_EXACT_FLAGS, ASK_ALL_FLAGS):
            return {}
        compiler = _compiler_of(setting)
        if compiler is None:
            raise InputError(
                f"{self._program.name} names no compiler, so there is none to ask for its flags.",
                "Add deps: {compiler: {tags: [compiler, lang-c]}}",
            )
        is_native = not is_cross(compiler, self._locked.link)
        offered = offered_flags(compiler, recipe, is_native=is_native, is_checked=purpose == ASK_ALL_FLAGS)
        if not offered.levels:
            raise InputError(
                f"{compiler.name} builds no program without a complaint, so its flags cannot be searched.",
                "Choose another with --dep compiler=NAME, or list flags to try: -s flags=-O2,-O3",
            )
        return {
            "offered": {"levels": offered.levels, "major": offered.major, "minor": offered.minor},
            "compiler": compiler.name,
            "owner": self._owner(compiler),
        }

    def _owner(self, compiler: Env) -> str:
        return hash_of(compiler.fingerprint, self._locked.platform_key())


def _compiler_of(setting: Setting) -> Env | None:
    return next((env for env in setting.deps.values() if "compiler" in env.tags), None)

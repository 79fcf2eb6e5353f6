"""Loading and calling a program's hooks."""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ckflow.deps.env import Env
from ckflow.measure.hook_reads import reads_of_hooks
from ckflow.measure.program_sources import ProgramSources
from ckflow.measure.trial import Setting
from ckflow.model.errors import CkflowError, Crashed
from ckflow.model.hooks import check_hooks, is_hook
from ckflow.model.plugins import explain_exception, load_plugin
from ckflow.model.program import Program
from ckflow.model.values import Config, Scalar
from ckflow.model.workspace import Workspace


class Hooks:
    """The functions of a program's hooks file. A program without one has none."""

    def __init__(self, program: Program, sources: ProgramSources, workspace: Workspace) -> None:
        self._folder = program.folder
        self._accounted_for: list[Path | str] = [workspace.cache, workspace.root / "env", workspace.root / "tuned"]
        self._accounted_for += sources.all.values()
        self.reads = reads_of_hooks(program.folder / program.hooks, sources.hash)
        self._module = program.live_hooks
        if self._module:
            return
        if program.hooks:
            self.reads.forget_if_changed()
            with self._watching([]):
                self._module = load_plugin(program.folder / program.hooks, sources.hash + self.reads.version)
        check_hooks(self._module, program)

    def has(self, name: str) -> bool:
        return is_hook(self._module, name)

    def call(self, name: str, setting: Setting, *arguments: object) -> Any:
        """What the hook returns, or None if there is no such hook. An exception in it is a crash of the point."""
        return self._call(name, setting.deps.values(), setting, *arguments) if self.has(name) else None

    def select(self, config: Config) -> dict[str, Scalar]:
        """The configuration to measure in place of `config`. Raises Unsupported to leave it out."""
        choices = dict(config)
        if not self.has("select"):
            return choices
        selected = self._call("select", [], choices)
        return choices if selected is None else dict(selected)

    def _call(self, name: str, deps: Iterable[Env], *arguments: object) -> Any:
        try:
            with self._watching(deps):
                return getattr(self._module, name)(*arguments)
        except CkflowError:
            raise
        except Exception as error:
            raise Crashed(f"the {name} hook raised {explain_exception(error, self._folder)}") from error

    def _watching(self, deps: Iterable[Env]) -> contextlib.AbstractContextManager[None]:
        return self.reads.watching([*self._accounted_for, *(env.path for env in deps)])

"""Loading and calling a program's hooks, and checking that each can be called and will be."""

import ast
import contextlib
import difflib
import functools
import inspect
import os
import threading
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from ckflow.compat.hooks import is_helper_named_as_hook
from ckflow.loading import LOADED_PREFIX
from ckflow.loading.files import call_problem, defines_function, explain_exception, forget_loaded_files, load_file
from ckflow.loading.imports import UserImports
from ckflow.measure.trial import Setting
from ckflow.reuse.hook_reads import note_read, reads_of_hooks
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program import Program
from ckflow.schema.values import Config, Scalar
from ckflow.util.errors import CkflowError, Crashed, InputError
from ckflow.util.notices import warn_once
from ckflow.util.workspace import Workspace

#: Each hook, with what it is given.
HOOKS = {
    "select": ("choices",),
    "complete": ("setting",),
    "prepare": ("trial",),
    "steps": ("trial", "plan", "timing"),
    "search_space": ("setting",),
    "parts": ("setting",),
    "check": ("trial", "output"),
}
_ONLY_IN_TUNE = ("search_space", "parts")
_LIST = f"The hooks are: {', '.join(HOOKS)}."


class Hooks:
    """The functions of a program's hooks file. A program without one has none."""

    def __init__(self, program: Program, sources: ProgramSources, workspace: Workspace) -> None:
        self._program, self._folder = program, program.folder
        self._accounted_for: list[Path | str] = [workspace.cache, workspace.root / "env", workspace.root / "tuned"]
        self._accounted_for += sources.all.values()
        self.reads = reads_of_hooks(program.folder / program.hooks, sources.hash)
        self._module = program.live_hooks
        self._imports = UserImports([])
        if self._module:
            return
        if program.hooks:
            self.reads.forget_if_changed()
            self._imports = self.reads.imports = self.reads.imports or UserImports(sources.with_suffix(".py"))
            with self._watching(None):
                self._module = load_file(program.folder / program.hooks, sources.hash + self.reads.version)
        check_hooks(self._module, program)

    def has(self, name: str) -> bool:
        return is_hook(self._module, name)

    def call(self, name: str, setting: Setting, *arguments: object) -> Any:
        """What the hook returns, or None if there is no such hook. An exception in it is a crash of the point."""
        return self._call(name, setting, setting, *arguments) if self.has(name) else None

    def select(self, config: Config) -> dict[str, Scalar]:
        """The configuration to measure in place of `config`. Raises Unsupported to leave it out."""
        choices = dict(config)
        selected = self._call("select", None, choices) if self.has("select") else None
        return self._program.without_unused(choices if selected is None else selected)

    def _call(self, name: str, setting: Setting | None, *arguments: object) -> Any:
        try:
            with self._watching(setting):
                return getattr(self._module, name)(*arguments)
        except CkflowError:
            raise
        except (Exception, SystemExit) as error:
            raise Crashed(f"the {name} hook raised {explain_exception(error, self._folder)}") from error

    @contextlib.contextmanager
    def _watching(self, setting: Setting | None) -> Iterator[None]:
        deps = [env.path for env in setting.deps.values()] if setting else []
        with (
            self.reads.watching([*self._accounted_for, *deps], setting.opened if setting else set()),
            self._imports.in_effect(note_read),
        ):
            yield


class _Calls:
    """The calls of the Python API that are going on, in any thread."""

    lock = threading.Lock()
    count = 0
    #: As it was before the first of them.
    environment: ClassVar[dict[str, str]] = {}


@contextlib.contextmanager
def fresh_hooks() -> Iterator[None]:
    """Load hooks afresh for the block, as a new process would, and then undo their changes to the environment.

    Blocks that overlap count as one.
    """
    with _Calls.lock:
        if not _Calls.count:
            _Calls.environment = dict(os.environ)
            forget_loaded_files()
            reads_of_hooks.cache_clear()
        _Calls.count += 1
    try:
        yield
    finally:
        with _Calls.lock:
            _Calls.count -= 1
            if not _Calls.count:
                for name in os.environ.keys() - _Calls.environment.keys():
                    del os.environ[name]
                os.environ.update(_Calls.environment)


def is_hook(module: ModuleType | None, name: str) -> bool:
    """Whether a hooks file defines a hook."""
    return hasattr(module, name) and not is_helper_named_as_hook(name, getattr(module, name))


def check_hooks(module: ModuleType | None, program: Program) -> None:
    """Refuse a hook that is surely wrong, and warn of a function that looks like one and is never called."""
    if module is None:
        unnamed = program.folder / "hooks.py"
        if not program.is_bare and defines_function(unnamed, HOOKS):
            warn_once(f"the hooks in {unnamed} are never called. Add to program.yaml: hooks: hooks.py")
        return
    path = program.folder / program.hooks
    defined = [name for name in HOOKS if hasattr(module, name)]
    for name in defined:
        if is_hook(module, name):
            _check_signature(path, name, getattr(module, name))
        elif _is_own_callable(getattr(module, name)):
            warn_once(
                f"{path}: '{name}' is not called as a hook, because of its parameters. "
                f"Write def {name}({', '.join(HOOKS[name])}) or, if it is a helper, name it _{name}."
            )
    _check_other_functions(path, module)
    if not program.command and "prepare" not in defined and "steps" not in defined:
        raise InputError(
            f"{program.name} has nothing to run: it has no command, and {path} has no prepare or steps hook.",
            "Add run: {command: [...]}, or one of those hooks.",
        )
    if not defined:
        warn_once(f"{path} has no hook at its top level. {_LIST}")
    if "steps" in defined:
        _check_steps(path, program, defined)
    if "parts" in defined and "search_space" in defined:
        warn_once(f"{path}: with a parts hook, tune calls the search_space of the parts' program, and not this one.")


def _is_own_callable(value: object) -> bool:
    """Whether the program made it. One that it imported from a library, such as numpy.select, is not its own."""
    if isinstance(value, functools.partial):
        return True
    return callable(value) and str(getattr(value, "__module__", "")).startswith(LOADED_PREFIX)


def _check_signature(path: Path, name: str, hook: object) -> None:
    problem = call_problem(hook, len(HOOKS[name]))
    if not problem and inspect.isgeneratorfunction(hook):
        problem = "it uses yield, so its body would not run"
    if not problem:
        return
    message = f"{path}: '{name}' is the name of a hook, but {problem}."
    fix = f"Write def {name}({', '.join(HOOKS[name])}), or give it another name."
    if name not in _ONLY_IN_TUNE:
        raise InputError(message, fix)
    warn_once(f"{message} {fix}")


def _check_steps(path: Path, program: Program, defined: list[str]) -> None:
    if not any("opencl" in requirement.tags for requirement in program.deps.values()):
        raise InputError(
            f"{program.name} has a steps hook, which uses OpenCL, but does not depend on it.",
            "Add deps: {opencl: {tags: [opencl]}}",
        )
    if "prepare" in defined:
        warn_once(f"{path}: steps replaces any plan from prepare, and tune may not call prepare. Keep one of them.")
    if program.command and program.command != ["{binary}"]:
        warn_once(f"{path}: the plan from steps runs in place of the program's command, which never runs.")


def _check_other_functions(path: Path, module: ModuleType) -> None:
    """A helper is told from a misspelt hook by being used somewhere."""
    missing = [name for name in HOOKS if not hasattr(module, name)]
    for name, function in vars(module).items():
        if name in HOOKS or name.startswith("_") or not inspect.isfunction(function):
            continue
        if not function.__module__.startswith(LOADED_PREFIX) or _is_hook_already(function, module):
            continue
        parameters = [parameter.lstrip("_") for parameter in inspect.signature(function).parameters]
        takes_hook_arguments = parameters[:1] in (["setting"], ["trial"])
        close = difflib.get_close_matches(name.lower(), missing, n=1, cutoff=0.75)
        if not (close or takes_hook_arguments) or _is_used(name, path):
            continue
        message = f"{path}: '{name}' is not a hook, and nothing calls it."
        hint = f"Did you mean '{close[0]}'?" if close else _LIST
        fix = f"If it is a helper, name it _{name}."
        if close and tuple(parameters) == HOOKS[close[0]]:
            raise InputError(f"{message} {hint}", fix)
        warn_once(f"{message} {hint} {fix}")


def _is_hook_already(function: object, module: ModuleType) -> bool:
    return any(getattr(module, name, None) is function for name in HOOKS)


def _is_used(name: str, path: Path) -> bool:
    """Whether the hooks file, or a Python file beside it, refers to a name or hands it to a decorator."""
    for file in path.parent.glob("*.py"):
        try:
            tree = ast.parse(file.read_bytes())
        except (SyntaxError, ValueError, OSError):
            continue  # it may be meant for the target's Python
        for node in ast.walk(tree):
            match node:
                case ast.Name(id=found, ctx=ast.Load()) | ast.Attribute(attr=found) | ast.Constant(value=str(found)):
                    if found == name:
                        return True
                case ast.FunctionDef(name=found, decorator_list=[_, *_]) if found == name:
                    return True
    return False

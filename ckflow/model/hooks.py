"""Checking that each of a program's hooks can be called, and will be."""

import ast
import difflib
import inspect
from pathlib import Path
from types import ModuleType

from ckflow.model.errors import InputError
from ckflow.model.notices import warn_once
from ckflow.model.plugins import PLUGIN_PREFIX, call_problem, defines_function
from ckflow.model.program import Program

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


def is_hook(module: ModuleType | None, name: str) -> bool:
    """Whether a hooks file defines a hook.

    Release 0.1.0 had no `select` hook, so that name may be a helper or the standard module. It is a hook only if
    its one parameter is named as the hook's is.
    """
    if name != "select":
        return hasattr(module, name)
    function = getattr(module, name, None)
    return inspect.isfunction(function) and tuple(inspect.signature(function).parameters) == HOOKS[name]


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
        if not function.__module__.startswith(PLUGIN_PREFIX) or _is_hook_already(function, module):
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

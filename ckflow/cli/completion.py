"""What the shell offers on Tab. A broken file gives no suggestions, never an error."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click
from click.shell_completion import CompletionItem

from ckflow.util.errors import CkflowError

if TYPE_CHECKING:
    from ckflow.util.workspace import Workspace

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def _completer(words: Callable[["Workspace", click.Context, str], Iterable[str]], files: bool = False) -> Completer:
    def complete(context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
        from ckflow.util.notices import log
        from ckflow.util.workspace import Workspace

        found = []
        log.disabled = True  # a broken plug-in's warning would land in the line being typed
        with contextlib.suppress(CkflowError, OSError):
            found = [CompletionItem(word) for word in words(Workspace.find(), context, typed) if word.startswith(typed)]
        log.disabled = False
        if files and not found:
            return [CompletionItem(typed, type="file")]
        return found

    return complete


def _programs(workspace: "Workspace", *_: object) -> Iterable[str]:
    from ckflow.formats.ck_programs.entries import detected_programs
    from ckflow.schema.program_file import program_folders

    return [*program_folders(workspace), *detected_programs(workspace)]


def _subjects(workspace: "Workspace", *_: object) -> Iterable[str]:
    return [*_programs(workspace), *(path.name for path in workspace.catalogue("experiments", "*.y*ml"))]


def _experiments(workspace: "Workspace", *_: object) -> Iterable[str]:
    from ckflow.store.experiments import Store

    return [experiment.name for experiment in Store(workspace).all()]


def _targets(workspace: "Workspace", *_: object) -> Iterable[str]:
    from ckflow.schema.target import all_targets

    return dict.fromkeys(name for target in all_targets(workspace) for name in (target.name, *target.tags))


def _packages(workspace: "Workspace", *_: object) -> Iterable[str]:
    from ckflow.deps.package import all_packages

    return [name for name, package in all_packages(workspace).items() if package.install]


def _settings(workspace: "Workspace", context: click.Context, typed: str) -> Iterable[str]:
    from ckflow.formats.programs import open_program
    from ckflow.schema.values import as_text

    # click leaves the arguments unparsed while an option still lacks its value.
    words = context.params.get("words") or context.args
    choices = open_program(workspace, words[-1].removeprefix("program:")).choices if words else {}
    name, equals, listed = typed.partition("=")
    if not equals or name not in choices:
        return [f"{name}=" for name in choices]
    start = typed.removesuffix(listed.rpartition(",")[2])
    return [start + as_text(value) for value in choices[name].values[:100]]


programs, subjects, settings = _completer(_programs), _completer(_subjects, files=True), _completer(_settings)
experiments, targets, packages = _completer(_experiments), _completer(_targets), _completer(_packages)

"""A program's inputs: the host's files and folders that it is given, outside its own sources."""

import os
import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ckflow.schema.program import Program
from ckflow.schema.reads import ABSENT
from ckflow.schema.templates import fill, fill_command
from ckflow.schema.values import Config
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_file, hash_files
from ckflow.util.notices import warn_once

MAX_INPUT_FILES = 200_000
_NO_INPUT = (".git", "__pycache__")
#: Every machine has its own of these, so a path in one means the target's file, and is no input.
_SYSTEM_FOLDER = re.compile(r"/(bin|dev|etc|lib\w*|proc|sbin|sys|system|usr|vendor)(?=/|$)")
#: A folder with one of these is a virtualenv, a conda environment or pyenv's, which works only where it was made.
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta", "shims/python")


@dataclass(frozen=True)
class Input:
    """A file or folder of the host that a run needs."""

    #: The path by which the program knows it. A relative one starts at the working folder.
    name: str
    path: Path
    #: Whether `inputs:` or --input lists it, a choice names it, a word of a bare command does, or an input loads it.
    origin: Literal["declared", "choice", "command", "library"]

    @property
    def is_relative(self) -> bool:
        return not self.name.startswith(("/", "~"))


def inputs_of(program: Program, config: Config, sources: Collection[str] = ()) -> list[Input]:
    """The inputs of one configuration. `sources` names the program's own files, which are no inputs."""
    found: dict[str, Input] = {}
    for template, base in program.inputs.items():
        name = os.path.normpath(fill(template, config))
        path = _locate(program, name, base)
        if not path.is_file() and not path.is_dir():
            raise InputError(f"the input {path} does not exist.", "Correct its path in --input or under inputs:")
        found[name] = Input(name, path, "declared")
    for value in config.values():
        if isinstance(value, str) and (named := _choice_input(program, value, sources)):
            found.setdefault(named.name, named)
    if not program.has_sources:
        for name in words_of(fill_command(program.command, config)):
            path = _locate(program, name, program.folder)
            if not system_folder(name) and os.path.isfile(path):  # noqa: PTH113 - a word may be too long for Path
                found.setdefault(name, Input(name, path, "command"))
    return list(found.values())


def system_folder(path: str) -> str:
    """The folder of the system that a path lies in, such as /usr. Empty if there is none."""
    match = _SYSTEM_FOLDER.match(path)
    return match[0] if match else ""


def installed_in(folder: Path, project: Path | None = None) -> Path | None:
    """The virtualenv or conda environment, or else the folder of the system, that a folder lies in.

    What lies in `project` is not installed just because all of that is, as a checkout in /usr/src is.
    """
    is_in_project = project is not None and folder.is_relative_to(project)
    for parent in (folder, *folder.parents):
        if is_in_project and parent == project:
            return None
        if any(os.path.exists(parent / mark) for mark in _ENVIRONMENT_MARKS):  # noqa: PTH110 - it may be forbidden
            return parent
    system = system_folder(str(folder))
    return Path(system) if system else None


def _locate(program: Program, name: str, base: Path) -> Path:
    return program.moved_inputs.get(name) or base / os.path.expanduser(name)  # noqa: PTH111 - Path refuses ~nobody


def _choice_input(program: Program, value: str, sources: Collection[str]) -> Input | None:
    """A relative name is looked for in the program's folder, and then where the command was typed."""
    name = os.path.normpath(value)
    if str(Path(program.subfolder, name)) in sources or system_folder(name):
        _warn_of_namesake(program, name)
        return None
    for base in (program.folder / program.subfolder, *program.called_from):
        path = _locate(program, name, base)
        if os.path.isfile(path):  # noqa: PTH113 - a value may be too long for Path
            return Input(name, path, "choice")
    return None


def _warn_of_namesake(program: Program, name: str) -> None:
    own = program.folder / program.subfolder / name
    for base in () if program.is_bare or program.chosen_commit else program.called_from:
        if own.is_file() and (base / name).is_file() and hash_file(base / name) != hash_file(own):
            warn_once(f"{name} means the file of {program.name}, and not {base / name}. For that, give its whole path.")


def words_of(command: list[str]) -> list[str]:
    """The words of a command that could be files that it needs."""
    words = command
    if command[:2] == ["sh", "-c"] and len(command) == 3:
        lexer = shlex.shlex(command[2], posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            words = list(lexer)
        except ValueError:
            return []
    names = []
    for previous, word in zip(["", *words], words, strict=False):
        if word and not previous.endswith(">"):
            names.append(os.path.normpath(re.sub(r"^-*\w[\w-]*=", "", word)))
    return names


def files_under(path: Path) -> dict[str, Path]:
    """Every file of a folder, by its path within it."""
    files = {}
    for parent, children, names in os.walk(path, followlinks=True):
        children[:] = sorted(child for child in children if child not in _NO_INPUT)
        for name in sorted(names):
            file = Path(parent, name)
            if file.is_file():
                files[str(file.relative_to(path))] = file
        if len(files) > MAX_INPUT_FILES:
            raise InputError(f"the input {path} holds more than {MAX_INPUT_FILES:,} files.", "Name a part of it.")
    return files


def left_out_of(path: Path) -> list[str]:
    """What a folder has and `files_under` does not give, but for Python's caches: .git and empty folders."""
    names = []
    for parent, children, files in os.walk(path, followlinks=True):
        if ".git" in children:
            names.append(str(Path(parent, ".git").relative_to(path)))
        elif not children and not files and Path(parent) != path:
            names.append(str(Path(parent).relative_to(path)))
        children[:] = [child for child in children if child not in _NO_INPUT]
    return names


def hash_input(path: Path) -> str:
    """A digest of a file's or a folder's content."""
    if path.is_dir():
        return hash_files(files_under(path))
    return hash_file(path) if path.is_file() else ABSENT

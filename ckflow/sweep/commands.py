"""The program that --command, --build, --results and --commits stand for."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from ckflow.formats.suites import SUITES
from ckflow.schema.point import BENCHMARK
from ckflow.schema.program import Build, Program, bare_command
from ckflow.schema.requirement import Requirement
from ckflow.util.errors import InputError
from ckflow.util.git import checkout_root

#: A build for a board needs them, and one in another language does not.
_COMPILERS = {
    "compiler": Requirement(("compiler", "lang-c"), optional=True),
    "cpp_compiler": Requirement(("compiler", "lang-cpp"), optional=True),
}


def command_program(command: str, choices: Iterable[str], folder: Path, build: str, *, has_commits: bool) -> Program:
    """A bare command. With a build or commits, its source is the whole checkout, and it runs in a copy of that."""
    program = bare_command(command, choices, folder)
    if not build and not has_commits:
        return program
    root = checkout_root(folder) or folder
    subfolder = "" if root == folder else str(folder.relative_to(root))
    program = msgspec.structs.replace(program, folder=root, subfolder=subfolder, is_copied=True)
    if not build:
        return program
    bare_command(build, choices, folder)  # checks its quotes and placeholders
    return msgspec.structs.replace(program, build=Build(command=build, static=False), deps=_COMPILERS)


def with_results(program: Program, results: str) -> Program:
    """The program as a suite in this format. Without one, in the format of its program.yaml, if any."""
    results = results or program.results
    if results:
        SUITES.get(results)  # refuses one that is unknown or broken
    if results and BENCHMARK in program.choices:
        raise InputError(f"a suite's results have the choice '{BENCHMARK}'.", "Give yours another name.")
    return msgspec.structs.replace(program, results=results)

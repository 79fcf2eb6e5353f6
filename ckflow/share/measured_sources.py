"""Finding the sources that a stored point was measured from: in their folder, or else in git."""

import contextlib
import os
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ckflow.analysis.history.commits import chosen_commit
from ckflow.compat.points import has_released_form
from ckflow.compat.sources import released_hash
from ckflow.formats.programs import open_program
from ckflow.measure.drivers import runner_hash
from ckflow.reuse.packing import program_files
from ckflow.reuse.sources import ProgramSources, listed_for
from ckflow.schema.point import Point
from ckflow.schema.program import Program
from ckflow.schema.program_file import read_program
from ckflow.share.replaying import is_of_tune_kernel
from ckflow.sweep.commands import command_program
from ckflow.sweep.commits import program_at
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.files import slug
from ckflow.util.git import Revision, checkout_root
from ckflow.util.hashing import hash_file, hash_files, hash_of
from ckflow.util.trees import Tree
from ckflow.util.workspace import Workspace

#: These sources of a program are ckflow's own, and come with ckflow.
_LIBRARY = "ckflow/nn/"


@dataclass(frozen=True)
class MeasuredSources:
    """A program as it was measured, as far as its files can still be found."""

    program: Program
    #: By path from the program's folder.
    files: dict[str, Path] = field(default_factory=dict)
    #: Their `supplied_hash`. Empty if ckflow's part of them may have changed since.
    supplied: str = ""
    #: Their links and empty folders.
    tree: Tree = field(default_factory=Tree)
    #: The sources that have been edited or removed since, and that git does not have either.
    lost: list[str] = field(default_factory=list)
    #: Those of them that are no longer a file in that place, or that a link leads to.
    gone: list[str] = field(default_factory=list)


def find_sources(point: Point, workspace: Workspace) -> MeasuredSources:
    """Look in the program's folder, in the point's commit and in the cache, and take the place that lacks least."""
    found, problems, today = [], [], None
    try:
        today = _program_today(point, workspace)
        found.append(_compare(today, point, workspace))
    except CkflowError as error:
        problems.append(error)
    if today and point.source.commit and all(one.lost for one in found):
        with contextlib.suppress(CkflowError):
            found.append(_compare(_program_in_git(today, point, workspace), point, workspace, also_in=today.folder))
    if all(one.lost for one in found):
        # A program that was translated from another format is in the cache, as it was then.
        home = Path(point.source.folder).expanduser()
        for path in workspace.cache.glob(f"prepared/*/*/{slug(home.name)}/program.yaml"):
            with contextlib.suppress(CkflowError):
                program = msgspec.structs.replace(read_program(path.parent), home=home)
                found.append(_compare(program, point, workspace))
    if not found:
        raise problems[0]
    return min(found, key=lambda one: len(one.lost))


def supplied_hash(sources: ProgramSources) -> str:
    """A hash of the part of a program that comes with ckflow."""
    own = program_files(sources)
    library = {name: path for name, path in sources.all.items() if name not in own}
    return hash_of(hash_files(library), runner_hash() if sources.with_suffix(".py") else "")


def _program_today(point: Point, workspace: Workspace) -> Program:
    folder = Path(point.source.folder).expanduser()
    commit = chosen_commit(point)
    if command := point.source.command:
        if not folder.is_absolute() or not folder.is_dir():
            raise InputError(f"the folder in which it ran, {folder}, is gone.")
        build = point.source.build_command
        program = command_program(command, point.choices, folder, build, has_commits=bool(commit))
    elif is_of_tune_kernel(point):
        raise InputError("tune_kernel's kernel and arrays exist only in your Python script. Share that script.")
    else:
        is_there = folder.is_absolute() and folder.is_dir()
        program = open_program(workspace, str(folder) if is_there else point.program)
    return program_at(workspace, program, Revision(commit)) if commit else program


def _program_in_git(today: Program, point: Point, workspace: Workspace) -> Program:
    root = (checkout_root(today.typed_in) if today.is_bare else None) or today.typed_in
    bare = Program(today.name, root, is_bare=True)
    folder = program_at(workspace, bare, Revision(point.source.commit)).folder
    digest = listed_for(point.source, workspace).get("program.yaml")
    is_todays = today.is_bare or (digest and hash_file(today.folder / "program.yaml").startswith(digest))
    if not is_todays and not (folder / "program.yaml").is_file():
        raise InputError("its program.yaml has changed since it was measured.")
    program = msgspec.structs.replace(today, folder=folder) if is_todays else read_program(folder)
    return msgspec.structs.replace(program, home=today.typed_in)


def _compare(program: Program, point: Point, workspace: Workspace, also_in: Path | None = None) -> MeasuredSources:
    """Compare a program's files with the point's hashes. `also_in` may have those that were never committed."""
    if not program.has_sources:
        return MeasuredSources(program)
    sources = ProgramSources(program, workspace)
    today = released_hash(program, workspace) if has_released_form(point) else sources.hash
    if point.source.hash in (today, hash_of(today, runner_hash())):
        return MeasuredSources(program, program_files(sources), supplied_hash(sources), sources.tree.portable())
    listed = listed_for(point.source, workspace)
    if not listed:
        raise InputError("its source has changed since it was measured.")
    files = {name: path for name, path in program_files(sources).items() if name in listed}  # not those added since
    lost, real = [], set(map(os.path.realpath, sources.all.values()))
    for name, digest in listed.items():
        path = sources.all.get(name, program.folder / name)  # the name may lead through a link
        if name.startswith(_LIBRARY) or (os.path.realpath(path) in real and hash_file(path).startswith(digest)):
            continue
        if also_in and _is_plain_file(also_in, name) and hash_file(also_in / name).startswith(digest):
            files[name] = also_in / name
        else:
            files.pop(name, None)
            lost.append(name)
    supplied = "" if program.hooks else supplied_hash(sources)
    gone = [name for name in lost if not _is_plain_file(also_in or program.folder, name)]
    return MeasuredSources(program, files, supplied, sources.tree.portable(), lost, gone)


def _is_plain_file(folder: Path, name: str) -> bool:
    """Whether a name leads to a file, and through no link."""
    path = os.path.normpath(folder.resolve() / name)
    return Path(path).is_file() and os.path.realpath(path) == path

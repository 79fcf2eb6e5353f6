"""A folder in the cache with each commit's files, and the program as it is there."""

import shutil
import tempfile
from pathlib import Path

import msgspec

from ckflow.schema.program import Program
from ckflow.util.errors import InputError
from ckflow.util.files import rename_unless_there
from ckflow.util.git import GitError, Revision, checkout_root, git
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.notices import warn_once
from ckflow.util.workspace import Workspace

_SUBMODULE_MODE = "160000"


def repository_of(program: Program) -> Path:
    """The top of the checkout whose commits can be measured with a program."""
    root = checkout_root(program.folder)
    if root is None:
        raise InputError(
            f"{program.folder} is not in a git checkout, so it has no commits to measure.",
            "Run --command from within your repository, or keep the program's folder in it.",
        )
    return root


def program_at(workspace: Workspace, program: Program, revision: Revision) -> Program:
    """The program with a commit's files. Its program.yaml and hooks stay today's, so all commits are measured alike."""
    root = repository_of(program)
    todays = [] if program.is_bare else [program.folder / name for name in ("program.yaml", program.hooks) if name]
    kept = {str(path.relative_to(root)): hash_file(path) for path in todays if path.is_relative_to(root)}
    tree = workspace.cache / "commits" / f"{revision.commit[:16]}-{hash_of(kept)[:8]}"
    if not tree.is_dir():
        tree.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=tree.parent) as scratch:
            partial = Path(scratch, "tree")
            _write_files(root, revision.commit, partial)
            for name in kept:
                (partial / name).parent.mkdir(parents=True, exist_ok=True)
                (partial / name).unlink(missing_ok=True)  # it may be a link to a file outside
                shutil.copyfile(root / name, partial / name)
            rename_unless_there(partial, tree)
    folder = tree / program.folder.relative_to(root)
    return msgspec.structs.replace(program, folder=folder, revision=revision, home=program.typed_in)


def _write_files(root: Path, commit: str, folder: Path) -> None:
    """With an index of its own, git writes the files and leaves no trace in the repository."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        own = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_WORK_TREE": str(folder)}
        git(root, "read-tree", "--no-sparse-checkout", "--no-recurse-submodules", commit, variables=own)
        git(root, "checkout-index", "--all", "--force", variables=own)
    for entry in git(root, "ls-tree", "-r", "-z", commit).split("\0"):
        if entry.startswith(_SUBMODULE_MODE):
            facts, _, name = entry.partition("\t")
            _write_submodule(root, name, facts.split()[2], folder)


def _write_submodule(root: Path, name: str, commit: str, folder: Path) -> None:
    if not (root / name / ".git").exists():
        warn_once(f"the submodule {name} is not checked out, so commits are measured without it")
        return
    try:
        _write_files(root / name, commit, folder / name)
    except GitError:
        raise InputError(f"the submodule {name} lacks the commit {commit[:10]}.", "Run git fetch in it.") from None

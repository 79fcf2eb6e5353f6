"""Asking git about the user's repository, without changing its files, index or branches."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from ckflow.util.errors import InputError, did_you_mean

MAX_COMMITS = 5000
#: A git hook sets these for its own repository.
_OVERRIDES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


class Revision(msgspec.Struct, frozen=True, omit_defaults=True):
    """The commit that a program was measured at."""

    commit: str
    subject: str = ""
    #: When it was committed, in seconds since 1970.
    time: int = 0
    #: The number of commits on its line of first parents, which orders a branch's history.
    number: int = 0
    #: Whether tracked files differed from the commit.
    dirty: bool = False
    #: Whether --commits chose it, so that it was built in a folder of its own.
    chosen: bool = False
    #: What the user called it, such as main.
    names: tuple[str, ...] = ()


class GitError(InputError):
    """git is missing, or refused."""


def git(folder: Path, *words: str, variables: Mapping[str, str] | None = None) -> str:
    """What a git command prints."""
    environment = {name: value for name, value in os.environ.items() if name not in _OVERRIDES}
    command = ["git", "--no-optional-locks", "-c", "log.showSignature=false", "-C", str(folder), *words]
    try:
        done = subprocess.run(
            command, capture_output=True, stdin=subprocess.DEVNULL, env={**environment, **(variables or {})}
        )
    except FileNotFoundError:
        raise GitError("git is not on PATH.", "Install it.") from None
    if done.returncode:
        raise GitError(f"git {words[0]} failed in {folder}: {os.fsdecode(done.stderr).strip()[-300:]}")
    return os.fsdecode(done.stdout)


def checkout_root(folder: Path) -> Path | None:
    """The top of the git checkout that a folder is in, if any."""
    return next((parent for parent in (folder, *folder.parents) if (parent / ".git").exists()), None)


def commit_of(folder: Path, name: str) -> str:
    """The full hash of a branch, a tag, or anything else that names a commit."""
    try:
        return git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}").strip()
    except GitError:
        known = git(folder, "for-each-ref", "--format=%(refname:short)").split()
        raise InputError(
            f"the repository at {folder} has no commit '{name}'.{did_you_mean(name, known)}",
            "A shallow clone lacks old commits and other branches: git fetch --unshallow",
        ) from None


def describe_commit(folder: Path, commit: str) -> Revision:
    """A commit's subject, time and number."""
    time, _, subject = git(folder, "log", "-1", "--format=%ct %s", commit, "--").partition(" ")
    number = int(git(folder, "rev-list", "--count", "--first-parent", commit, "--"))
    return Revision(commit, subject.strip().encode(errors="replace").decode()[:200], int(time), number)


def current_revision(folder: Path) -> Revision | None:
    """The commit that a folder has checked out. None outside a repository, or in a folder that git ignores."""
    root = checkout_root(folder)
    if root is None:
        return None
    try:
        revision = describe_commit(root, git(root, "rev-parse", "--verify", "HEAD").strip())
        if folder != root and _is_ignored(root, folder):
            return None
        return msgspec.structs.replace(revision, dirty=bool(git(root, "status", "--porcelain", "-uno")))
    except GitError:
        return None  # there is no git or no commit yet, and measuring needs neither


def _is_ignored(root: Path, folder: Path) -> bool:
    try:
        return bool(git(root, "check-ignore", "--", str(folder)))
    except GitError:
        return False


def commits_between(root: Path, first: str, last: str) -> list[str]:
    """The commits after `first` up to `last`, oldest first. A merged branch counts as its merge commit."""
    ends = f"{commit_of(root, first)}..{commit_of(root, last)}"
    return git(root, "rev-list", "--reverse", "--first-parent", ends, "--").split()


def chosen_revisions(root: Path, items: Sequence[str]) -> list[Revision]:
    """The distinct commits of --commits, whose items are names and ranges such as v1.0..HEAD."""
    names: dict[str, list[str]] = {}
    for item in items:
        first, dots, last = item.partition("..")
        if not dots:
            names.setdefault(commit_of(root, item), []).append(item)
            continue
        if last.startswith(".") or not first:
            raise InputError(f"cannot read the range {item!r}.", "Write OLD..NEW, such as v1.0..HEAD.")
        commits = commits_between(root, first, last or "HEAD")
        if not commits:
            raise InputError(f"there are no commits in {item}.", "Write the older one first. It is itself left out.")
        for commit in commits:
            names.setdefault(commit, [])
        names[commits[-1]].append(last or "HEAD")
    if len(names) > MAX_COMMITS:
        raise InputError(f"these are {len(names):,} commits, and the limit is {MAX_COMMITS:,}.")
    return [
        msgspec.structs.replace(describe_commit(root, commit), chosen=True, names=tuple(own))
        for commit, own in names.items()
    ]

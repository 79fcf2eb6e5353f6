"""Asking git about the user's repository, without changing its files, index or branches."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.util.errors import InputError, did_you_mean

MAX_COMMITS = 5000
#: A git hook sets these for its own repository.
_OVERRIDES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
FULL_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_LAST_STEP = re.compile(r"(?P<start>.+)(?P<sign>[~^])(?P<number>[1-9]\d{0,5})?")
_LFS_POINTER = re.compile(rb"version \S+/spec/v1\r?\n(.*\n)*oid sha256:")


class Revision(msgspec.Struct, frozen=True, omit_defaults=True):
    """The commit that a program was measured at."""

    commit: str
    subject: str = ""
    #: When it was committed, in seconds since 1970.
    time: int = 0
    #: The number of commits on its line of first parents, as far as the clone has them.
    number: int = 0
    #: Whether tracked files differed from the commit.
    dirty: bool = False
    #: Whether --commits chose it, so that it was built in a folder of its own.
    chosen: bool = False
    #: What the user called it, such as main.
    names: tuple[str, ...] = ()
    #: Their hashes, the first parent first. None in the points of earlier releases.
    parents: tuple[str, ...] | None = None
    #: Whether the clone lacked older commits, so that `number` may be too low.
    shallow: bool = False


class GitError(InputError):
    """git is missing, or refused."""


def git(
    folder: Path, *words: str, variables: Mapping[str, str] | None = None, settings: Sequence[str] = (), stdin: str = ""
) -> str:
    """What a git command prints. `settings` are NAME=VALUE, in place of the user's."""
    environment = {name: value for name, value in os.environ.items() if name not in _OVERRIDES}
    environment["LANGUAGE"] = "en"
    if (folder / ".git").exists():  # if that is broken, git must not answer for a repository further up
        environment["GIT_CEILING_DIRECTORIES"] = str(folder.resolve().parent)
    command = ["git", "--no-optional-locks", "-C", str(folder)]
    # Git LFS installs its hooks whenever its filter runs, even for `git status`.
    for setting in ("log.showSignature=false", f"core.hooksPath={os.devnull}", *settings):
        command += ["-c", setting]
    try:
        done = subprocess.run(
            [*command, *words], capture_output=True, input=stdin.encode(), env={**environment, **(variables or {})}
        )
    except FileNotFoundError:
        raise GitError("git is not on PATH.", "Install it.") from None
    said = os.fsdecode(done.stderr).strip()
    if done.returncode and "safe.directory" in said:
        raise GitError(
            f"git refuses {folder}, because it is another user's.",
            f"If you trust it: git config --global --add safe.directory {quote(str(folder))}",
        )
    # When a filter fails, git may write the file unfiltered and still succeed.
    if done.returncode or "error: external filter" in said:
        raise GitError(f"git {words[0]} failed in {folder}: {said[-300:]}", "See what `git status` and `git fsck` say.")
    return os.fsdecode(done.stdout)


def lfs_warnings(files: Mapping[str, Path]) -> list[str]:
    """A warning if some of these files are only Git LFS pointers."""
    names = []
    for name, path in files.items():
        if path.stat().st_size < 1024 and _LFS_POINTER.match(path.read_bytes()):
            names.append(name)
    if not names:
        return []
    others = f" and {len(names) - 1:,} more" if len(names) > 1 else ""
    return [
        f"incomplete tree: it has an LFS pointer in place of {names[0]}{others}. "
        "Run git lfs install --local, git lfs fetch --all and git lfs checkout, and unset GIT_LFS_SKIP_SMUDGE."
    ]


def submodule_warning(name: str) -> str:
    """The warning for a point that was measured without a submodule."""
    return f"incomplete tree: the submodule {name} is not checked out. Run git submodule update --init --recursive."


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


def hash_of_commit(folder: Path, name: str) -> str:
    """As `commit_of`, but also of a parent that a shallow clone names and lacks, such as HEAD~1 at depth 1."""
    try:
        return commit_of(folder, name)
    except InputError:
        step = _LAST_STEP.fullmatch(name)
        if not step:
            raise
        number = int(step["number"] or 1)
        child, place = (f"{step['start']}~{number - 1}", 0) if step["sign"] == "~" else (step["start"], number - 1)
        with contextlib.suppress(InputError, IndexError):
            return _parents(folder, commit_of(folder, child))[place]
        raise


def remote_names(folder: Path) -> list[str]:
    """The git remotes of the checkout that a folder is in, if it is in one."""
    root = checkout_root(folder)
    return git(root, "remote").split() if root else []


def may_be_clone_with(root: Path, commits: Iterable[str]) -> bool:
    """Whether a checkout has one of some commits, or is shallow and so may only lack them."""
    try:
        return _is_shallow(root) or bool(_listed_from(root, commits, "--no-walk"))
    except GitError:
        return False


def describe_commit(folder: Path, commit: str) -> Revision:
    """A commit's subject, time, number and parents."""
    time, _, subject = git(folder, "log", "-1", "--format=%ct %s", commit, "--").partition(" ")
    number = int(git(folder, "rev-list", "--count", "--first-parent", commit, "--"))
    subject = subject.strip().encode(errors="replace").decode()[:200]
    return Revision(commit, subject, int(time), number, parents=_parents(folder, commit), shallow=_is_shallow(folder))


def _parents(folder: Path, commit: str) -> tuple[str, ...]:
    """At the edge of a shallow clone, `git log` shows no parents. The commit's own text still names them."""
    header = git(folder, "cat-file", "commit", commit).partition("\n\n")[0]
    return tuple(re.findall(r"^parent ([0-9a-f]+)$", header, flags=re.MULTILINE))


def _is_shallow(folder: Path) -> bool:
    return git(folder, "rev-parse", "--is-shallow-repository").strip() == "true"


def _listed_from(root: Path, commits: Iterable[str], *options: str) -> list[str]:
    """The lines of `git rev-list`, from those of the commits that the repository has. Nothing is fetched."""
    hashes = "".join(f"{commit}\n" for commit in commits if FULL_HASH.fullmatch(commit))
    words = ["rev-list", "--missing=allow-any", "--ignore-missing", "--stdin", *options, "--"]
    return git(root, *words, stdin=hashes).splitlines()


def parents_of_ancestors(root: Path, commits: Iterable[str]) -> dict[str, list[str]]:
    """The parents of these commits and of all their ancestors, as far as the repository knows them."""
    is_shallow = _is_shallow(root)
    found = {}
    for line in _listed_from(root, commits, "--parents"):
        commit, *parents = line.split()
        if parents or not is_shallow:
            found[commit] = parents
    return found


def abandoned_commits(root: Path, commits: Iterable[str]) -> set[str]:
    """Those of the commits and their ancestors that the repository has, but that no branch, tag or HEAD leads to."""
    return set(_listed_from(root, commits, "--not", "--all"))


def current_revision(folder: Path) -> Revision | None:
    """The commit that a folder has checked out. Raises GitError if git cannot say.

    None outside a repository, before its first commit, or in a folder that git ignores.
    """
    root = checkout_root(folder)
    if root is None or (folder != root and _is_ignored(root, folder)):
        return None
    lines = git(root, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-uno").splitlines()
    commit = next(line.split()[2] for line in lines if line.startswith("# branch.oid "))
    if commit == "(initial)":
        git(root, "symbolic-ref", "HEAD")  # fails if the branch is broken, and not just new
        return None
    is_dirty = any(not line.startswith("#") for line in lines) or _has_hidden_edits(root)
    return msgspec.structs.replace(describe_commit(root, commit), dirty=is_dirty)


def _has_hidden_edits(root: Path) -> bool:
    """`git status` passes over files marked skip-worktree or assume-unchanged, so this asks an index with no marks."""
    marked = []
    for entry in git(root, "ls-files", "-z", "-v").split("\0")[:-1]:
        if (entry[0] == "S" or entry[0].islower()) and os.path.lexists(root / entry[2:]):
            marked.append(entry[2:])
    if not marked:
        return False
    with tempfile.TemporaryDirectory() as scratch:
        index = {"GIT_INDEX_FILE": f"{scratch}/index"}
        settings = ("core.splitIndex=false", "core.sparseCheckout=false", "core.ignoreStat=false")
        git(root, "read-tree", "HEAD", variables=index, settings=settings)
        changed = git(root, "diff", "--name-only", "-z", variables=index, settings=settings).split("\0")
    return not set(changed).isdisjoint(marked)


def _is_ignored(root: Path, folder: Path) -> bool:
    try:
        return bool(git(root, "check-ignore", "--", str(folder)))
    except GitError:
        return False


def commits_between(root: Path, first: str, last: str) -> list[str]:
    """The commits after `first` up to `last`, oldest first. A merged branch counts as its merge commit."""
    ends = f"{commit_of(root, first)}..{commit_of(root, last)}"
    return git(root, "rev-list", "--reverse", "--first-parent", ends, "--").split()


def line_of_descent(root: Path, first: str, last: str) -> list[str]:
    """The commits from `first` to `last`, each a parent of the next. Empty unless `last` descends from `first`.

    Both are full hashes. At a merge, the line takes the first parent that descends from `first`.
    """
    descendants = {}
    for text in git(root, "rev-list", "--ancestry-path", "--parents", f"{first}..{last}", "--").splitlines():
        commit, *parents = text.split()
        descendants[commit] = parents
    if last not in descendants:
        return []
    line = [last]
    while line[-1] != first:
        line.append(next(parent for parent in descendants[line[-1]] if parent == first or parent in descendants))
    return line[::-1]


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

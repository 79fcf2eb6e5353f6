"""A folder in the cache with each commit's files, and the program as it is there."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

import msgspec
from filelock import FileLock

from ckflow.schema.program import Program
from ckflow.util.errors import InputError
from ckflow.util.git import GitError, Revision, checkout_root, current_revision, git, lfs_warnings, submodule_warning
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.trees import Tree, link_text, names_under, way_out
from ckflow.util.workspace import Workspace

_SUBMODULE_MODE, _LINK_MODE = "160000", "120000"
#: With these git writes links as links, adds nothing to the repository, and starts no daemon. An LFS file that cannot
#: be had stays a pointer, so that it costs its own commit a warning and does not stop the others.
_SETTINGS = ("core.symlinks=true", "core.splitIndex=false", "core.fsmonitor=false", "lfs.skipDownloadErrors=true")


def with_current_commit(program: Program) -> Program:
    """The program with the commit that is checked out, or with a warning if git will not say which that is."""
    try:
        return msgspec.structs.replace(program, revision=current_revision(program.typed_in))
    except GitError as error:
        return msgspec.structs.replace(program, tree_warnings=(f"no commit: {error.message} {error.fix}",))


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
    """The program with a commit's files. Its program.yaml and hooks stay today's, so all commits are measured alike.

    git writes the files each time, since they also depend on its settings, its filters and what has been fetched.
    """
    root = repository_of(program)
    todays = [] if program.is_bare else [program.folder / name for name in ("program.yaml", program.hooks) if name]
    kept = {os.path.relpath(path, root): hash_file(path) for path in todays if _is_within(path, root)}
    trees = workspace.cache / "commits"
    trees.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=trees) as scratch:
        written = _CommitTree(root, Path(scratch, "tree"))
        written.write(revision.commit)
        for name in kept:
            written.put_todays(name)
        written.give_one_time()
        changes = hash_of(sorted(written.changes)) if written.changes else ""
        tree = trees / f"{revision.commit[:16]}-{hash_of(kept, changes)}"
        with FileLock(trees / "lock"):
            # One that is the same stays, since another process may be using it.
            if tree.exists() and _content_of(tree) != _content_of(written.folder):
                tree.rename(Path(scratch, "altered"))
            if not tree.exists():
                written.folder.rename(tree)
    return msgspec.structs.replace(
        program,
        folder=tree / program.folder.relative_to(root),
        revision=revision,
        home=program.typed_in,
        tree_changes=changes,
        tree_warnings=tuple(written.warnings),
    )


class _CommitTree:
    """A new folder that git fills with a commit's files, and those of its submodules."""

    def __init__(self, checkout: Path, folder: Path) -> None:
        self._checkout, self.folder = checkout, folder
        #: Each way in which the folder differs from what git stores.
        self.changes: list[str] = []
        self.warnings: list[str] = []
        self._files: dict[str, Path] = {}
        self._links: list[str] = []

    def write(self, commit: str) -> None:
        self._write(self._checkout, commit, "")
        self.warnings += lfs_warnings(self._files)
        self._settle_links()

    def put_todays(self, name: str) -> None:
        """Put one of the user's files in place of the commit's."""
        path = self.folder / name
        if way_out(self.folder, str(Path(name).parent)) is not None:
            raise InputError(f"in one commit, the folder of {name} is a link out of the repository.", "Leave it out.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # it may be a link to a file outside
        shutil.copy(self._checkout / name, path)

    def give_one_time(self) -> None:
        """A commit has no times, and the order in which git wrote its files must not decide what make builds."""
        now = self.folder.stat().st_mtime_ns
        for name in names_under(self.folder):
            os.utime(self.folder / name, ns=(now, now), follow_symlinks=False)

    def _git(self, repository: Path, start: str, *words: str) -> str:
        """With an index and a work tree of its own, git leaves no trace in the repository."""
        index = self.folder.with_name(f"index-{hash_of(ascii(start))}")
        own = {"GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(self.folder / start)}
        return git(repository, *words, variables=own, settings=_SETTINGS)

    def _write(self, repository: Path, commit: str, start: str) -> None:
        (self.folder / start).mkdir(parents=True, exist_ok=True)
        self._git(
            repository, start, "read-tree", "-u", "--reset", "--no-sparse-checkout", "--no-recurse-submodules", commit
        )
        for entry in self._git(repository, start, "ls-tree", "-r", "-z", "--full-tree", commit).split("\0")[:-1]:
            facts, _, own_name = entry.partition("\t")
            mode, _, stored = facts.split()
            name = start + own_name
            if mode == _SUBMODULE_MODE:
                self._write_submodule(self._repositories_of(repository, commit, start, own_name), stored, name)
            elif mode == _LINK_MODE:
                self._links.append(name)
            else:
                self._files[name] = self.folder / name
                if (found := _blob_hash(self.folder / name, like=stored)) != stored:
                    self.changes.append(f"file {name!a} {found}")

    def _repositories_of(self, parent: Path, commit: str, start: str, path: str) -> list[Path]:
        """Where a submodule's commits may be: in its checkout or, if it has since moved or gone, where git keeps it."""
        checkout = self._checkout / start / path
        found = [checkout] if (checkout / ".git").exists() else []
        with contextlib.suppress(GitError):  # a commit need not have a .gitmodules
            listing = self._git(parent, start, "config", "-z", "--blob", f"{commit}:.gitmodules", "--list")
            for setting in listing.split("\0"):
                key, _, value = setting.partition("\n")
                name = key.removeprefix("submodule.").removesuffix(".path")
                if key.endswith(".path") and value == path and ".." not in name.split("/"):
                    kept = parent / self._git(parent, start, "rev-parse", "--git-path", f"modules/{name}").rstrip("\n")
                    if (kept / "HEAD").is_file():
                        found.append(kept)
        return found

    def _write_submodule(self, repositories: list[Path], commit: str, name: str) -> None:
        if not repositories:
            self.changes.append(f"no submodule {name!a}")
            self.warnings.append(submodule_warning(name))
            return
        for repository in repositories:
            if self._git(repository, f"{name}/", "rev-list", "--ignore-missing", "--no-walk", commit, "--"):
                self._write(repository, commit, f"{name}/")
                return
        raise InputError(f"the submodule {name} lacks the commit {commit[:10]}.", "Run git fetch in it.")

    def _settle_links(self) -> None:
        """A link that climbs out of the repository must lead where it does from the user's checkout."""
        texts = {name: link_text(self.folder, name, self._checkout) for name in self._links}
        for name, text in texts.items():
            if Path(text) != (self.folder / name).readlink():
                (self.folder / name).unlink()
                (self.folder / name).symlink_to(text)
                self.changes.append(f"link {name!a} {text!a}")
            if text.startswith("/") and Path(os.path.realpath(text)).is_relative_to(self._checkout.resolve()):
                self.warnings.append(
                    f"own checkout: the link {name} leads to your checkout, and not to the commit. Make it relative."
                )


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.normpath(path)).is_relative_to(folder)


def _blob_hash(path: Path, *, like: str) -> str:
    """The name that git would give a file's content, unfiltered."""
    digest = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _content_of(folder: Path) -> str:
    """A hash of a tree, less what Python adds when it loads the hooks."""
    return Tree.read(folder, [name for name in names_under(folder) if "__pycache__/" not in name]).hash()

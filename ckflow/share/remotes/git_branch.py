"""A remote in a branch of a git repository. Each addition is one commit, so it arrives whole or not at all."""

import os
import random
import re
import shutil
import subprocess
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ckflow.share.remotes.address import DEFAULT_BRANCH, GitAddress, without_login
from ckflow.share.remotes.base import MISSING, NOT_A_FILE, Content, Remote, RemoteError, too_large
from ckflow.share.remotes.git_client import REMOTE, GitClient
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.notices import log
from ckflow.util.progress import step

#: The file that tells a branch of results from one of code.
MARKER = ".ckflow-remote"
_MARKER_TEXT = b"This branch holds ckflow's results. Add to it with `ckflow push`, and read it with `ckflow pull`.\n"
_FETCHED, _MADE = "refs/fetched", "refs/made"
_PLAIN_MODES = ("100644", "100755")
#: Each lost race is another push's success, so all get through unless they arrive faster than the server takes them.
_GIVE_UP_AFTER_S = 600
_LONGEST_PAUSE_S = 15
#: How often to try a branch that is locked, but does not move.
_TRIES_WHILE_LOCKED = 5
_LOCKED = re.compile(rb"cannot lock ref|failed to (lock|update ref)")
_NO_SINGLE_FILES = re.compile(rb"unadvertised object|not our ref")


class _Entry(NamedTuple):
    mode: str
    blob: str


class GitRemote(Remote):
    """The files of a branch's newest commit, as it was when this was opened or last added to."""

    def __init__(self, address: GitAddress, folder: Path, scratch: Path) -> None:
        super().__init__(f"{without_login(address.repository)}#{address.branch}", scratch)
        self._ref = f"refs/heads/{address.branch}"
        self._git = GitClient(scratch / "repository", address, folder)
        if self._git.run("check-ref-format", self._ref).returncode:
            raise InputError(f"{address.branch!r} cannot name a git branch.", f"Use a name such as {DEFAULT_BRANCH}.")
        self._hash_name = "sha1"
        self._fetches_single_files = True
        self._tip = ""
        self._entries: dict[str, _Entry] = {}

        branches = self._branches()
        if any(len(commit) == 64 for commit in branches.values()):
            self._hash_name = "sha256"
            self._git.start_afresh(self._hash_name)
        if self._ref in branches:
            self._read_branch()
        else:
            hint = did_you_mean(address.branch, (ref.removeprefix("refs/heads/") for ref in branches))
            log.warning("%s", f"there is no branch {self.label} yet. The first push starts it.{hint}")

    def _branches(self) -> dict[str, str]:
        with step(f"Asking {self.label}"):
            done = self._git.run("ls-remote", "--heads", REMOTE)
        if done.returncode:
            raise self._git.error(f"cannot read {self.label}", done)
        lines = (line.partition("\t") for line in os.fsdecode(done.stdout).splitlines())
        return {ref: commit for commit, _, ref in lines}

    def _git_fetch(self, *words: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        options = ["--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--recurse-submodules=no"]
        # What is here is no ground for the server to leave anything out, as the commit came without its files.
        settings = ["fetch.negotiationAlgorithm=noop"] if stdin else []
        if self._fetches_single_files:
            options.append("--filter=blob:none")
            # Only a fetch is told of a promisor. Any other command would ask it for missing objects, one at a time.
            settings += [f"remote.{REMOTE}.promisor=true", f"remote.{REMOTE}.partialCloneFilter=blob:none"]
        with step(f"Fetching from {self.label}"):
            return self._git.run("fetch", *options, REMOTE, *words, settings=settings, stdin=stdin)

    def _read_branch(self) -> None:
        """Fetch the newest commit and its list of files."""
        done = self._git_fetch("--depth=1", f"+{self._ref}:{_FETCHED}")
        if done.returncode:
            raise self._git.error(f"cannot read {self.label}", done)
        self._tip = self._git.output("rev-parse", _FETCHED).decode().strip()
        self._entries = {}
        for line in os.fsdecode(self._git.output("ls-tree", "-r", "-z", "--full-tree", self._tip)).split("\0")[:-1]:
            details, _, name = line.partition("\t")
            mode, _, blob = details.split()
            self._entries[name] = _Entry(mode, blob)
        if MARKER not in self._entries:
            raise InputError(
                f"the branch {self.label} holds something other than ckflow's results.",
                f"Name a branch that is not there yet, such as {DEFAULT_BRANCH}. The first push starts it.",
            )
        if b"filtering not recognized" in done.stderr:
            self._fetch_all_from_now_on()

    def _fetch_all_from_now_on(self) -> None:
        if self._fetches_single_files:
            self._fetches_single_files = False
            log.info(
                "The server of %s does not send single files, so all are fetched. To allow it, set "
                "uploadpack.allowFilter and uploadpack.allowAnySHA1InWant to true in its repository.",
                self.label,
            )

    def _names(self, prefix: str) -> Iterable[str]:
        return self._entries

    def _fetch(self, places: Mapping[str, Path], max_bytes: int) -> dict[str, str]:
        refused, blobs = {}, {}
        for name in places:
            if name not in self._entries:
                refused[name] = MISSING
            elif self._entries[name].mode not in _PLAIN_MODES:
                refused[name] = NOT_A_FILE
            else:
                blobs[name] = self._entries[name].blob
        sizes = self._local_sizes()
        if lacking := set(blobs.values()) - set(sizes):
            self._fetch_blobs(lacking)
            sizes = self._local_sizes()
        for name, blob in blobs.items():
            if blob not in sizes:
                refused[name] = MISSING
            elif sizes[blob] > max_bytes:
                refused[name] = too_large(max_bytes)
        self._copy_out([(blob, places[name]) for name, blob in blobs.items() if name not in refused])
        return refused

    def _local_sizes(self) -> dict[str, int]:
        listing = self._git.output("cat-file", "--batch-all-objects", "--unordered", "--batch-check")
        objects = map(str.split, listing.decode().splitlines())
        return {blob: int(size) for blob, kind, size in objects if kind == "blob"}

    def _fetch_blobs(self, blobs: Collection[str]) -> None:
        done = self._git_fetch("--stdin", stdin=_lines(blobs))
        if done.returncode and _NO_SINGLE_FILES.search(done.stderr):
            # Git's older protocol, which ssh often falls back on, can leave files out and then refuse to send them.
            self._fetch_all_from_now_on()
            self._git.start_afresh(self._hash_name)
            self._read_branch()
        elif done.returncode:
            raise self._git.error(f"cannot read {self.label}", done)

    def _copy_out(self, copies: Sequence[tuple[str, Path]]) -> None:
        joined = self._scratch / "joined"
        self._git.output("cat-file", "--batch", stdin=_lines(blob for blob, _ in copies), stdout=joined)
        with joined.open("rb") as source:
            for _, place in copies:
                left = int(source.readline().split()[2])
                with place.open("wb") as copy:
                    while piece := source.read(min(left, 1 << 20)):
                        left -= copy.write(piece)
                source.readline()
        joined.unlink()

    def _add(self, stages: Sequence[Mapping[str, Content]], message: str) -> list[str]:
        files: dict[str, Content] = {}
        for stage in stages:
            for name, content in stage.items():
                if name not in self._entries:
                    files.setdefault(name, content)
        if not files:
            return []
        blobs = self._store_blobs({MARKER: _MARKER_TEXT, **files})
        deadline = time.monotonic() + _GIVE_UP_AFTER_S
        tries = tries_while_locked = 0
        while new := {name: blob for name, blob in blobs.items() if name not in self._entries}:
            started, parent = time.monotonic(), self._tip
            commit = self._commit(new, message)
            done = self._push(commit)
            if not done.returncode:
                self._tip = commit
                self._entries.update({name: _Entry(_PLAIN_MODES[0], blob) for name, blob in new.items()})
                return [name for name in new if name != MARKER]
            if b"rejected]" not in done.stderr:
                raise self._git.error(f"cannot push to {self.label}", done)
            tries += 1
            # Pausing for a random multiple of a try's own length spreads the jobs out, on a quick server or a slow one.
            time.sleep(random.uniform(0, min((time.monotonic() - started) * 2 ** min(tries, 5), _LONGEST_PAUSE_S)))
            if parent or self._ref in self._branches():
                self._read_branch()
            tries_while_locked = tries_while_locked + 1 if self._tip == parent else 0
            if tries_while_locked:
                self._check_is_brief_lock(done, tries_while_locked)
            if time.monotonic() > deadline:
                raise RemoteError(f"other pushes to {self.label} came first {tries} times.", "Push again later.")
        return []

    def _check_is_brief_lock(self, done: subprocess.CompletedProcess[bytes], tries: int) -> None:
        """A push was rejected although no other had moved the branch. Raise, unless one may be about to."""
        if not _LOCKED.search(done.stderr):
            fix = "Let this login push to the branch, and exempt the branch from rules such as reviews or signatures."
            raise self._git.error(f"{self.label} refused the push", done, fix)
        if tries >= _TRIES_WHILE_LOCKED:
            fix = f"If no push is running, a server that was killed left {self._ref}.lock behind. Delete it there."
            raise self._git.error(f"{self.label} cannot be updated", done, fix)
        time.sleep(0.1 * tries)

    def _push(self, commit: str) -> subprocess.CompletedProcess[bytes]:
        # A thin pack is made from the remote's files, which are not here.
        options = ["--quiet", "--no-thin", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"]
        with step(f"Pushing to {self.label}"):
            return self._git.run("push", *options, REMOTE, f"{commit}:{self._ref}")

    def _store_blobs(self, files: Mapping[str, Content]) -> dict[str, str]:
        """Put the files in the repository, once for all tries, and give their hashes."""
        script = self._scratch / "script"
        with script.open("wb") as stream:
            for mark, content in enumerate(files.values(), 1):
                size = len(content) if isinstance(content, bytes) else content.stat().st_size
                stream.write(b"blob\nmark :%d\ndata %d\n" % (mark, size))
                if isinstance(content, bytes):
                    stream.write(content)
                else:
                    with content.open("rb") as source:
                        shutil.copyfileobj(source, stream)
                stream.write(b"\nget-mark :%d\n" % mark)
        hashes = self._git.output("fast-import", "--quiet", stdin=script).decode().split()
        script.unlink()
        return dict(zip(files, hashes, strict=True))

    def _commit(self, blobs: Mapping[str, str], message: str) -> str:
        """A commit that adds these files to the newest one."""
        self._check_nothing_is_replaced(blobs)
        # A job seldom has a user.name.
        who = self._git.run("var", "GIT_COMMITTER_IDENT").stdout.strip()
        who = who or b"ckflow <ckflow@invalid> %d +0000" % time.time()
        text = message.encode(errors="replace").replace(b"\0", b"") + b"\n"
        lines = [f"from {self._tip}"] if self._tip else []
        for name, blob in blobs.items():
            quoted = name.replace('"', '\\"')
            lines.append(f'M {_PLAIN_MODES[0]} {blob} "{quoted}"')
        header = b"commit %s\nmark :1\ncommitter %s\ndata %d\n%s" % (_MADE.encode(), who, len(text), text)
        script = header + _lines([*lines, "", "get-mark :1"])
        # --force is for ckflow's own ref, which still holds the last try.
        return self._git.output("fast-import", "--quiet", "--force", stdin=script).decode().strip()

    def _check_nothing_is_replaced(self, names: Collection[str]) -> None:
        """Git would put a file in place of a folder of the same name, or the reverse, and say nothing."""
        everything = {*self._entries, *names}
        folders: set[str] = set()
        for name in everything:
            while (name := name.rpartition("/")[0]) and name not in folders:
                folders.add(name)
        if both := folders & everything:
            raise RemoteError(
                f"{min(both)!r} would be both a file and a folder in {self.label}.", "Move it out of the branch."
            )


def _lines(texts: Iterable[str]) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()

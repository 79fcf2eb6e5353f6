"""Running git in a bare repository of ckflow's own, with the credentials that the user's checkout has."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ckflow.share.remotes.address import GitAddress, without_login
from ckflow.share.remotes.base import RemoteError
from ckflow.util import progress
from ckflow.util.git import checkout_root, git
from ckflow.util.notices import printable

#: What the bare repository calls the remote. Its URL is given with each command, and so is in no file.
REMOTE = "ckflow-remote"
Setting = tuple[str, str]

#: The first release that reads settings from the environment, where other users cannot see a token.
_OLDEST_GIT = (2, 31)
#: Git sets these for a hook. Each would lead a command into the hook's repository.
_OF_A_REPOSITORY = re.compile(
    r"GIT_(DIR|COMMON_DIR|(IMPLICIT_)?WORK_TREE|(INDEX|SHALLOW|GRAFT)_FILE|OBJECT_DIRECTORY"
    r"|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|NAMESPACE|PREFIX|CONFIG)"
)
#: The settings that say how to reach a server, and as whom.
_OF_ACCESS = re.compile(r"(http|credential|url|ssh|protocol|user|committer)\..*|core\.(sshcommand|askpass|gitproxy)")
_OF_A_NAMED_REMOTE = ("proxy", "proxyauthmethod", "uploadpack", "receivepack")
#: A transfer over HTTP that has stalled ends, unless the user has set other limits.
_DEFAULTS = {"http.lowspeedlimit": "1", "http.lowspeedtime": "120"}
_ALWAYS = (
    f"core.hooksPath={os.devnull}",
    "core.ignoreCase=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.writeCommitGraph=false",
    "push.negotiate=false",
    "user.useConfigOnly=true",
)
#: On this machine ckflow starts the server itself, and so can let it send single files.
_LOCAL_SERVER = "git -c uploadpack.allowFilter=true -c uploadpack.allowAnySHA1InWant=true upload-pack"
_NO_LOGIN = re.compile(
    r"could not read (Username|Password)|Authentication failed|Permission denied \(|Permission to .* denied"
    r"|error: 40[13]"
)


class GitClient:
    """A bare repository that lasts for one push or pull. Nothing of the user's repository is written."""

    def __init__(self, path: Path, address: GitAddress, folder: Path) -> None:
        self._path = path
        checkout = checkout_root(folder)
        # Git reads a relative path in a URL, a helper or an ssh command from the top of the checkout.
        self._folder = checkout or folder
        self._environment = {name: text for name, text in os.environ.items() if not _OF_A_REPOSITORY.fullmatch(name)}
        self._environment["LANGUAGE"] = "en"
        self._may_ask = _has_user()
        if not self._may_ask:
            self._environment.update(GIT_TERMINAL_PROMPT="0", GCM_INTERACTIVE="never")
        self._urls = [address.repository]
        self._label = without_login(address.repository)
        _check_version()
        self.start_afresh("sha1")

        own = _settings(self.output("config", "--list", "-z").decode(errors="surrogateescape"))
        theirs = _settings(git(checkout, "config", "--list", "-z")) if checkout else own
        settings = [*_missing_access_settings(theirs, own), *_remote_settings(address, theirs)]
        settings += [(key, value) for key, value in _DEFAULTS.items() if key not in dict(theirs)]
        self._urls += [text for setting in (*theirs, *settings) for text in setting if "://" in text]
        _put_in_environment(settings, self._environment)

    def start_afresh(self, hash_name: str) -> None:
        """Make the repository anew, with no objects."""
        shutil.rmtree(self._path, ignore_errors=True)
        self.output("init", "--quiet", "--bare", "--template=", f"--object-format={hash_name}")

    def run(
        self, *words: str, settings: Sequence[str] = (), stdin: bytes | Path = b"", stdout: Path | None = None
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a command, which may fail. Large input and output go through files."""
        command = ["git", f"--git-dir={self._path}"]
        for setting in (*_ALWAYS, *settings):
            command += ["-c", setting]
        with contextlib.ExitStack() as stack:
            if self._may_ask and REMOTE in words:
                stack.enter_context(progress.paused())  # a bar would be drawn over a request for a password
            return subprocess.run(
                [*command, *words],
                cwd=self._folder,
                env=self._environment,
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stack.enter_context(stdin.open("rb")),
                stdout=stack.enter_context(stdout.open("wb")) if stdout else subprocess.PIPE,
                stderr=subprocess.PIPE,
                # ssh asks its questions on the terminal, and a new session has none.
                start_new_session=not self._may_ask,
            )

    def output(self, *words: str, stdin: bytes | Path = b"", stdout: Path | None = None) -> bytes:
        """What a command prints, which must succeed."""
        done = self.run(*words, stdin=stdin, stdout=stdout)
        if done.returncode:
            raise self.error(f"git {words[0]} failed in ckflow's cache", done, "Check that its disk has room.")
        return done.stdout

    def error(self, what: str, done: subprocess.CompletedProcess[bytes], fix: str = "") -> RemoteError:
        """The error for a failed command, with git's own words less any password."""
        said = without_login(done.stderr.decode(errors="replace"), *self._urls)
        lines = [line.strip() for line in said.splitlines() if line.strip() and not line.startswith("hint:")]
        if _NO_LOGIN.search(said):
            fix = "Give git a login that may do this: an ssh key, a credential helper or the CI job's token."
        elif "Host key verification failed" in said:
            fix = "Add the server's key to ssh's known_hosts."
        fix = fix or f"Check the address and your access with: git ls-remote {self._label}"
        return RemoteError(f"{what}:", "\n".join([*(printable(line[:300]) for line in lines[-8:]), fix]))


def _has_user() -> bool:
    """Whether somebody could answer a question. Some CI systems give their jobs a terminal."""
    is_job = os.environ.get("CI", "").lower() not in ("", "0", "false")
    return not is_job and all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def _check_version() -> None:
    said = git(Path(os.sep), "version").strip()
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < _OLDEST_GIT:
        oldest = ".".join(map(str, _OLDEST_GIT))
        raise RemoteError(f"a git remote needs git {oldest} or later, and this is {said}.", "Install a newer one.")


def _settings(listing: str) -> list[Setting]:
    """The output of `git config --list -z`, in which a key alone means true."""
    entries = (entry.partition("\n") for entry in listing.split("\0")[:-1])
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def _missing_access_settings(theirs: list[Setting], own: list[Setting]) -> list[Setting]:
    """Those that hold only in the checkout. To repeat the others would send a header twice, which servers refuse."""
    missing = list(theirs)
    for setting in own:
        if setting in missing:
            missing.remove(setting)
    return [(key, value) for key, value in missing if _OF_ACCESS.fullmatch(key)]


def _remote_settings(address: GitAddress, theirs: list[Setting]) -> list[Setting]:
    values = {"url": address.repository}
    if address.is_name:
        first = dict(reversed(theirs))  # of several URLs, git fetches from the first
        for key in ("url", "pushurl", *_OF_A_NAMED_REMOTE):
            if value := first.get(f"remote.{address.repository}.{key}"):
                values[key] = value
    is_rewritten = any(key.endswith(".insteadof") and values["url"].startswith(start) for key, start in theirs)
    if values["url"].startswith(("/", "./", "../", "file://")) and not is_rewritten:
        values.setdefault("uploadpack", _LOCAL_SERVER)
    return [(f"remote.{REMOTE}.{key}", value) for key, value in values.items()]


def _put_in_environment(settings: list[Setting], environment: dict[str, str]) -> None:
    """Those that the environment had come last, so that they still win over the checkout's."""
    for index in range(int(environment.get("GIT_CONFIG_COUNT") or 0)):
        settings = [*settings, (environment[f"GIT_CONFIG_KEY_{index}"], environment[f"GIT_CONFIG_VALUE_{index}"])]
    environment["GIT_CONFIG_COUNT"] = str(len(settings))
    for index, (key, value) in enumerate(settings):
        environment[f"GIT_CONFIG_KEY_{index}"] = key
        environment[f"GIT_CONFIG_VALUE_{index}"] = value

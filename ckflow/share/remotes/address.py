"""Which remote a user's text names. Text that could mean two things, or nothing, is refused."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.git import checkout_root, remote_names

DEFAULT_BRANCH = "ckflow-results"
_GIT_SCHEMES = ("https", "http", "ssh", "git", "git+ssh")
_FORMS = "Name a git remote or URL (origin#ckflow-results), a store (s3://bucket/folder) or a folder (./results)."
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*)://")
#: All before the host. A password may hold a / or an @ that its user did not escape, but a port is no password.
_LOGIN = re.compile(r"(?<=://)([^/@\s\[]*:(?!\d+/)\S*|[^/\s]*)@")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"#]*")
_MISTYPED_URL = re.compile(r"(https?|s3a?|gs|gcs|az|abfs|file|sftp):|ssh:/")


@dataclass(frozen=True)
class GitAddress:
    """A branch of a git repository."""

    #: A URL, an absolute path, or the name of one of the checkout's remotes.
    repository: str
    branch: str
    is_name: bool = False


@dataclass(frozen=True)
class StoreAddress:
    """A folder of a store that fsspec reaches."""

    url: str


def without_login(text: str, *urls: str) -> str:
    """The text with no secret login or query in its URLs, and with the passwords of `urls` nowhere in it."""

    def public_part(login: re.Match[str]) -> str:
        is_ssh_user = login.string.endswith("ssh://", 0, login.start()) and ":" not in login[1]
        return login[0] if is_ssh_user else ""

    text = _QUERY.sub(r"\1", _LOGIN.sub(public_part, text))
    for url in urls:
        if login := _LOGIN.search(url):
            user, _, password = login[1].partition(":")
            # Over HTTP, a token often stands in for the user's name.
            secret = password or (user if url.startswith("http") and len(user) >= 16 else "")
            for spelling in {secret, unquote(secret)} - {""}:
                text = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", "[password]", text)
    return text


def read_address(text: str, folder: Path) -> GitAddress | StoreAddress | Path:
    """What the text names, seen from `folder`. A path stands for a plain folder."""
    shown = without_login(text)
    if not text.strip() or text.startswith(("-", "#")) or not text.isprintable() or re.match(r"[\w+-]+::", text):
        raise InputError(f"{shown!r} cannot name a remote.", _FORMS)
    url = _URL.match(text)
    if url and (login := _LOGIN.search(text)) and re.search("[#/?@]", login[1]):
        raise InputError(
            f"the login in the URL of {shown} holds one of # / ? @.",
            "Leave the login to git's or the store's own settings, or write these as %23 %2F %3F %40.",
        )
    if not url and _MISTYPED_URL.match(text):
        raise InputError(f"the remote's URL lacks the // after {text.partition(':')[0]}:", _FORMS)

    place, mark, branch = text.partition("#")
    if not url and os.path.isdir(_path(text, folder)):  # noqa: PTH112 - it also takes a name that is too long
        place, mark, branch = text, "", ""
    if mark and not branch:
        raise InputError(f"{shown} names no branch after the #.", f"Add one, such as {DEFAULT_BRANCH}.")
    if url and url[1] == "file":
        return _on_this_machine(_path(unquote(place[url.end() :]), folder), branch)
    if url and url[1] not in _GIT_SCHEMES:
        if mark:
            raise InputError(f"{shown} names a branch, which only a git repository has.", _FORMS)
        return StoreAddress(text)
    if url or re.match(r"[^/]+:", place):  # as git reads host:path
        return GitAddress(place, branch or DEFAULT_BRANCH)
    if named := _named_remote(place, branch, folder):
        return named
    return _on_this_machine(_path(place, folder), branch)


def _path(text: str, folder: Path) -> Path:
    return folder / os.path.expanduser(text)  # noqa: PTH111 - it leaves an unknown user's name as it is


def _named_remote(word: str, branch: str, folder: Path) -> GitAddress | None:
    """The checkout's remote of this name. A word that names no folder either is taken for a mistake."""
    if "/" in word or word in (".", "..", "~"):
        return None
    known = remote_names(folder)
    is_there = os.path.lexists(folder / word)
    if word in known and is_there and not branch:
        raise InputError(f"{word} is both a git remote and a folder.", f"Write {word}#{DEFAULT_BRANCH} or ./{word}")
    if word in known:
        return GitAddress(word, branch or DEFAULT_BRANCH, is_name=True)
    if is_there:
        return None
    root = checkout_root(folder)
    where = f"the checkout at {root} has no such git remote" if root else f"{folder} is in no git checkout"
    raise InputError(f"there is no folder '{word}', and {where}.{did_you_mean(word, known)}", _FORMS)


def _on_this_machine(path: Path, branch: str) -> GitAddress | Path:
    is_bare = all(os.path.lexists(path / name) for name in ("HEAD", "objects", "refs"))
    is_checkout = os.path.lexists(path / ".git")
    if is_bare or (is_checkout and branch):
        return GitAddress(str(path.resolve()), branch or DEFAULT_BRANCH)
    if is_checkout:
        raise InputError(
            f"{path} is a git checkout, so results would land among its files.",
            f"Name one of its remotes, such as origin, or a branch of its own: {path}#{DEFAULT_BRANCH}",
        )
    if branch or (path.suffix == ".git" and not os.path.lexists(path)):
        raise InputError(f"there is no git repository at {path}.", "Check the path, or make one with git init --bare.")
    return path

"""An env: one dependency found for one target."""

from collections.abc import Iterable
from shlex import quote
from typing import Any

import msgspec


class Found(msgspec.Struct, frozen=True, kw_only=True):
    """What a package's detect.py reports."""

    name: str
    path: str
    #: Stands for the content in a point's identity, so it must not depend on where the files are.
    fingerprint: str
    version: str = ""
    #: Added to the package's own tags.
    tags: tuple[str, ...] = ()
    #: Among several matches, the highest is chosen.
    priority: int = 0
    variables: dict[str, str] = {}
    #: Folders to put at the front of lists such as PATH.
    search_paths: dict[str, list[str]] = {}
    #: Further paths whose change makes the env stale.
    watched: tuple[str, ...] = ()
    #: Recorded in points.
    facts: dict[str, Any] = {}
    #: For programs' hooks alone.
    data: dict[str, Any] = {}
    #: For a library's source: shell text that builds $SOURCE into $PREFIX, with the program's $CC or $CXX.
    build: str = ""


class Env(Found, frozen=True, kw_only=True):
    """A dependency that a package has found for one target."""

    package: str
    target: str
    #: Sizes and times of the watched files, as they were at detection.
    stamp: str
    #: A hash of the package's own code, as it was at detection. Release 0.1.0 stored none.
    detector: str = ""
    #: The envs that it depends on, by role. Their variables are included in its own.
    deps: dict[str, str] = {}

    def summary(self) -> dict[str, Any]:
        """The env as a point records it."""
        return {"name": self.name, "version": self.version, **self.facts, "fingerprint": self.fingerprint}


def shell_text(envs: Iterable[Found]) -> str:
    """POSIX shell that sets up envs. Sourcing it again changes nothing."""
    lines = []
    for env in envs:
        lines += [f"export {name}={quote(value)}" for name, value in env.variables.items()]
        lines += [
            f'case ":${{{name}-}}:" in *:{quote(folder)}:*) ;; '
            f'*) export {name}={quote(folder)}"${{{name}:+:${name}}}" ;; esac'
            for name, folders in env.search_paths.items()
            for folder in reversed(folders)
        ]
    return "".join(f"{line}\n" for line in lines)

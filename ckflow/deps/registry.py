"""The workspace's env/ folder."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from shlex import quote

import msgspec
from filelock import FileLock

from ckflow.deps.env import Env, Found, shell_text
from ckflow.schema.target import LOCAL
from ckflow.transport.base import Transport
from ckflow.util.errors import InputError, did_you_mean
from ckflow.util.files import slug, write_atomically
from ckflow.util.hashing import HEX_DIGITS, hash_of
from ckflow.util.notices import log
from ckflow.util.workspace import Workspace


class Registry:
    """The envs that have been found, each stored in a folder of the workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self.folder = workspace.root / "env"

    def all(self) -> list[Env]:
        envs = []
        for path in sorted(self.folder.glob("*/meta.json")):
            try:
                envs.append(msgspec.json.decode(path.read_bytes(), type=Env))
            except FileNotFoundError:
                continue  # another process has just removed it
            except msgspec.DecodeError as error:
                log.warning("%s is damaged (%s); `ckflow detect` writes it again", path, error)
        return envs

    def get(self, name: str) -> Env:
        envs = {env.name: env for env in self.all()}
        if name not in envs:
            raise InputError(f"there is no env '{name}'.{did_you_mean(name, envs)}", "See them all: ckflow show env")
        return envs[name]

    def add(self, env: Env) -> Env:
        """Store an env under a name that is free, in place of any earlier record of the same thing."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            name = slug(env.name) + ("" if env.target == LOCAL else f"@{env.target}")
            others = self.all()
            earlier = [other.name for other in others if _place(other) == _place(env)]
            if any(other.name == name and other.name not in earlier for other in others):
                name += f"-{hash_of(env.path)[:4]}"
            env = msgspec.structs.replace(env, name=name)
            script = f"# {name}: source this file in sh or bash.\n{shell_text([env])}"
            write_atomically(self.folder / name / "env.sh", os.fsencode(script))
            self.update(env)
            for old in set(earlier) - {name}:
                self.remove(old)
        return env

    def update(self, env: Env) -> None:
        """Write the record of an env that already has its name and folder."""
        write_atomically(self.folder / env.name / "meta.json", msgspec.json.format(msgspec.json.encode(env)))

    def forget_target(self, target: str) -> None:
        for env in self.all():
            if env.target == target:
                self.remove(env.name)

    def remove(self, name: str) -> None:
        shutil.rmtree(self.folder / name, ignore_errors=True)


def _place(env: Env) -> tuple[str, str, str]:
    return env.package, env.target, env.path


def stamp(found: Found, transport: Transport) -> str:
    """A value that changes when a watched file changes or vanishes."""
    paths = [found.path, *found.watched]
    if not transport.is_local:
        words = " ".join(map(quote, paths))
        return hash_of(transport.run(f"stat -L -c '%s %Y' {words} || ls -lLd {words}").stdout)
    digest = hashlib.sha256()
    for name in (file for path in paths for file in _files_under(path)):
        with contextlib.suppress(OSError):
            status = os.stat(name)  # noqa: PTH116 - an image set has too many files for Path objects
            digest.update(ascii((name, status.st_size, status.st_mtime_ns)).encode())
    return digest.hexdigest()[:HEX_DIGITS]


def _files_under(path: str) -> Iterator[str]:
    if not Path(path).is_dir():
        yield path
    for folder, children, names in os.walk(path):
        children.sort()
        yield from (f"{folder}/{name}" for name in sorted(names))

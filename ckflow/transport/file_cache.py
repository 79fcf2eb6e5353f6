"""ckflow's folder on a target, where files are kept by content so that each is sent once."""

import os
import secrets
import tarfile
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from shlex import quote

from ckflow.transport.base import Transport
from ckflow.util.errors import CkflowError
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.notices import count, without_colour
from ckflow.util.progress import step
from ckflow.util.trees import Tree, is_executable, time_ranks

#: Only these are ckflow's: the user may have chosen a workdir that holds other things.
OWN_FOLDERS = ("files", "tools", "builds", "kernels", "scratch", "probes", "prepared", "commits", "replays")
#: The time to copy less says more of the link's delay than of its speed.
_LARGE_BYTES = 4 << 20
_COMPILED = (b"\x7fELF", b"!<ar")
#: The times in a sent tree of a compiled file, which the stopwatch's renew.c knows too, and of the oldest other one.
_STALE_S, _OLDEST_S = 1, 86400


class FileCache:
    """The files that ckflow has sent to one target, kept by content."""

    def __init__(self, transport: Transport, root: str) -> None:
        self.transport = transport
        self.root = root
        self._present: set[str] = set()
        #: The bytes that the last large copy moved in a second.
        self._speed = 0.0

    def must(self, script: str, doing: str, timeout: float | None = None) -> str:
        """Run a script that has no good reason to fail."""
        done = self.transport.run(script, timeout)
        if done.code:
            said = without_colour(done.stderr or done.stdout).strip()[-1000:]
            full = "No space left" in said
            raise CkflowError(
                f"cannot {doing}: {said}",
                "The disk is full. Free ckflow's share: ckflow clean [-t TARGET]" if full else "",
            )
        return done.stdout

    def has(self, path: str) -> bool:
        if path not in self._present and self.transport.run(f"test -e {quote(path)}").code == 0:
            self._present.add(path)
        return path in self._present

    def forget(self) -> None:
        """Forget which files were sent. After a reboot, those in a temporary folder are gone."""
        self._present.clear()

    def missing_bytes(self, paths: Iterable[Path]) -> int:
        """The bytes of some host files that are yet to be sent."""
        if self.transport.is_local:
            return 0
        missing = 0
        for path in paths:
            if not self.has(f"{self.root}/files/{hash_file(path)}/{path.name}"):
                missing += path.stat().st_size
        return missing

    def send(self, path: Path) -> str:
        """The target's path for a host file or folder."""
        if self.transport.is_local:
            return str(path)
        if path.is_dir():
            return self.send_tree({str(file.relative_to(path)): file for file in path.rglob("*") if file.is_file()})
        folder = f"{self.root}/files/{hash_file(path)}"
        remote = f"{folder}/{path.name}"
        # A board that lost power may have kept a file's name but not all of its content.
        is_whole = f"[ $(wc -c < {quote(remote)}) -eq {path.stat().st_size} ]"
        if remote not in self._present and self.transport.run(is_whole).code:
            self._put(path, remote, path.name)
        self._present.add(remote)
        return remote

    def _put(self, path: Path, remote: str, name: str) -> None:
        size = path.stat().st_size
        with step(f"copying {name} ({size / 1e6:,.1f} MB)") as copying:
            if self._speed:
                copying.expect(size / self._speed)
            self.transport.put(path, remote)
        if size >= _LARGE_BYTES:
            self._speed = size / (time.monotonic() - copying.started)

    def send_tree(self, content: Tree | Mapping[str, Path], *, keeps_time_order: bool = False) -> str:
        """A folder on the target, this machine included, that holds a copy of a tree, or of files by their names.

        Its files have one time, unless `keeps_time_order`, which make needs to see that a generated file is stale.
        """
        tree = content if isinstance(content, Tree) else Tree(dict(content))
        if not self.transport.is_local:
            tree = tree.portable()
        files = {name: path for name, path in tree.files.items() if name not in tree.links}
        modes = {name: 0o755 if is_executable(path) else 0o644 for name, path in files.items()}
        rest = _links_script(tree)
        ranks = time_ranks(files) if keeps_time_order else dict.fromkeys(files, 0)
        facts = {ascii(name): (hash_file(path), modes[name], ranks[name]) for name, path in files.items()}
        key = hash_of(facts, ascii(rest))
        remote = f"{self.root}/files/{key}"
        if self.has(remote):
            return remote
        partial = f"{remote}.{secrets.token_hex(4)}"
        with tempfile.NamedTemporaryFile() as archive:
            with tarfile.open(fileobj=archive, mode="w", format=tarfile.GNU_FORMAT) as tar:
                for name, path in files.items():
                    _add(tar, name, path, modes[name], ranks[name])
            archive.flush()
            self._put(Path(archive.name), f"{partial}.tar", count(len(files), "file"))
        unpack = 'mkdir "$d" && (cd "$d" && tar -xof "$d.tar")' if files else 'mkdir "$d"'
        if rest:
            with tempfile.NamedTemporaryFile(buffering=0) as script:
                script.write(os.fsencode(rest))
                self.transport.put(Path(script.name), f"{partial}.sh")
            unpack += ' && (cd "$d" && sh -e "$d.sh")'
        self.must(
            f'd={quote(partial)}; {unpack} && {{ test -e {quote(remote)} || mv "$d" {quote(remote)}; }}\n'
            'code=$?; rm -rf "$d" "$d.tar" "$d.sh"; exit $code',
            "unpack files on the target",
        )
        self._present.add(remote)
        return remote


def _links_script(tree: Tree) -> str:
    """Makes a tree's links and empty folders. Some boards' tar passes over a link that is absolute or has `..`."""
    folders = {*tree.empty_folders, *(str(Path(name).parent) for name in tree.links)}
    lines = [f"mkdir -p {quote(f'./{name}')}" for name in sorted(folders)]
    lines += [f"ln -s -- {quote(text)} {quote(f'./{name}')}" for name, text in sorted(tree.links.items())]
    return "\n".join(lines)


def _add(tar: tarfile.TarFile, name: str, path: Path, mode: int, rank: int) -> None:
    member = tarfile.TarInfo(name)
    member.size, member.mode = path.stat().st_size, mode
    with path.open("rb") as file:
        # Objects left by the user's own builds must look stale, or make would keep them whatever the flags.
        member.mtime = _STALE_S if file.read(4) in _COMPILED else _OLDEST_S + rank
        file.seek(0)
        tar.addfile(member, file)

"""ckflow's folder on a target, where files are kept by content so that each is sent once."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from shlex import quote

from ckflow.transport import pieces
from ckflow.transport.archives import Member, send_archives
from ckflow.transport.base import Transport, full_disk
from ckflow.transport.room import read_disk, require_disk
from ckflow.util import hashing
from ckflow.util.errors import CkflowError
from ckflow.util.hashing import FileVersion, hash_file, hash_of
from ckflow.util.notices import without_colour
from ckflow.util.progress import step
from ckflow.util.trees import Tree, is_executable, time_ranks

#: Only these are ckflow's: the user may have chosen a workdir that holds other things.
OWN_FOLDERS = (
    "files",
    "tools",
    "builds",
    "kernels",
    "scratch",
    "probes",
    "prepared",
    "commits",
    "replays",
    "file_hashes",
)
#: Run in a tree that is being unpacked, where an empty file has the `name` and time of a large one that was `sent`.
_COPY_INTO_TREE = 'cp "$sent" ../new; touch -r "$name" ../new; chmod $mode ../new; mv -f ../new "$name"'
# Android allows no hard links. There the file moves into the first tree that wants it, and leaves a symbolic link.
_SHARE_WITH_TREE = f"""if [ -L "$sent" ]; then {_COPY_INTO_TREE}; else
    touch -r "$name" "$sent"
    ln -f "$sent" "$name" 2>/dev/null || {{ mv -f "$sent" "$name"; ln -s "$PWD/$name" "$sent"; }}
fi"""


class FileCache:
    """The files that ckflow has sent to one target, kept by content."""

    def __init__(self, transport: Transport, root: str, target: str) -> None:
        """`target` is its name, for messages."""
        self.transport = transport
        self.root = root
        self._present: set[str] = set()
        self._target = target

    def must(self, script: str, doing: str, timeout: float | None = None) -> str:
        """Run a script that has no good reason to fail."""
        done = self.transport.run(script, timeout)
        if done.code:
            said = without_colour(done.stderr or done.stdout).strip()[-1000:]
            raise full_disk(self._target, said) or CkflowError(f"cannot {doing}: {said}")
        return done.stdout

    def has(self, path: str) -> bool:
        if path not in self._present and self.transport.run(f"test -e {quote(path)}").code == 0:
            self._present.add(path)
        return path in self._present

    def forget(self) -> None:
        """Forget which files were sent. After a reboot, those in a temporary folder are gone."""
        self._present.clear()

    def missing_bytes(self, files: Sequence[Path] | Mapping[str, Path]) -> int:
        """The bytes that `send` would copy of some host files and folders, or `send_tree` of files by their names."""
        if self.transport.is_local:
            return 0
        missing = 0
        large: dict[str, Path] = {}
        for one in [files] if isinstance(files, Mapping) else files:
            if isinstance(one, Path) and not one.is_dir():
                members = self._members({one.name: one})
                place = self._file_place(members[0])
            else:
                members = self._members(_files_in(one) if isinstance(one, Path) else one)
                place = self._tree_place(members, "")
            large |= {member.digest: member.path for member in members if member.is_large}
            if (small_bytes := sum(member.archived_bytes for member in members)) and not self.has(place):
                missing += small_bytes
        return missing + sum(self._large_copy(path).missing_bytes() for path in large.values())

    def require_disk(self, needed_bytes: int) -> None:
        """Raise `Unsupported` if there is no room for a large copy."""
        if needed_bytes >= hashing.LARGE_BYTES:
            disk = read_disk(self.transport, self.root)
            require_disk(disk, needed_bytes + pieces.PIECE_BYTES, self._target, self.root)

    def send(self, path: Path) -> str:
        """The target's path for a host file or folder."""
        if self.transport.is_local:
            return str(path)
        if path.is_dir():
            return self.send_tree(_files_in(path))
        (member,) = self._members({path.name: path})
        remote = self._file_place(member)
        if remote in self._present:
            return remote
        if member.is_large:
            self._send_large([member])
        # A board that lost power may have kept a file's name but not all of its content.
        elif self.transport.run(pieces.size_is(remote, member.version.size)).code:
            self._send_small(member, remote)
        self._present.add(remote)
        return remote

    def send_tree(
        self, content: Tree | Mapping[str, Path], *, keeps_time_order: bool = False, may_link: bool = False
    ) -> str:
        """A folder on the target, this machine included, that holds a copy of a tree, or of files by their names.

        Its files have one time, unless `keeps_time_order`, which make needs to see that a generated file is stale.
        With `may_link`, a folder on this machine may hold symbolic links to the files, to spare a large copy.
        """
        tree = content if isinstance(content, Tree) else Tree(dict(content))
        if not self.transport.is_local:
            tree = tree.portable()
        files = {name: path for name, path in tree.files.items() if name not in tree.links}
        members = self._members(files, time_ranks(files) if keeps_time_order else None)
        linked = _links_in_place_of(members) if may_link and self.transport.is_local else {}
        links = _links_script(tree.links | linked, tree.empty_folders)
        # The content of a linked file counts too, lest what a program wrote beside it outlast a change.
        remote = self._tree_place(members, links)
        if self.has(remote):
            return remote
        members = [member for member in members if member.name not in linked]
        large = [member for member in members if member.is_large]
        # A shared file has one mode and one time, whichever tree it is in.
        own_copies = [member for member in large if keeps_time_order or member.mode != 0o644]
        further_bytes = sum(member.archived_bytes for member in members) + sum(one.version.size for one in own_copies)
        self._send_large(large, further_bytes)
        lines = [self._placing_script(member, is_copied=member in own_copies) for member in large]
        rest = "\n".join(filter(None, [*lines, links]))
        work = send_archives(self.transport, members, remote)
        script = [f"d={quote(work)}; trap 'rm -rf \"$d\"' EXIT", 'mkdir -p "$d/tree" && cd "$d/tree" || exit']
        if members:
            script.append('for archive in "$d"/*.tar; do tar -xof "$archive" && rm "$archive" || exit; done')
        if rest:
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(os.fsencode(rest))
                self.transport.put(Path(file.name), f"{work}/rest.sh")
            script.append('sh -e "$d/rest.sh" || exit')
        # Given the parent, mv cannot put the tree inside one that another sender has just finished.
        final = quote(remote.rpartition("/")[2])
        script.append(f'cd "$d" && mv tree {final} || exit')
        script.append(f"test -e {quote(remote)} || mv {final} .. || test -e {quote(remote)} || exit")
        for member in large:
            sent, name = quote(self._file_place(member)), quote(f"{remote}/{member.name}")
            script.append(f"[ -e {sent} ] || ln -sf {name} {sent}")  # a link has just lost what it led to
        with step("unpacking files"):
            self.must("\n".join(script), "unpack files on the target")
        self._present.add(remote)
        return remote

    def _members(self, files: Mapping[str, Path], ranks: Mapping[str, int] | None = None) -> list[Member]:
        members = []
        for name, path in files.items():
            version = FileVersion.of(path)
            mode = 0o755 if is_executable(path) else 0o644
            is_large = version.size >= hashing.LARGE_BYTES
            members.append(Member(name, path, version, hash_file(path), mode, ranks[name] if ranks else 0, is_large))
        return members

    def _file_place(self, member: Member) -> str:
        return f"{self.root}/files/{member.digest}/{member.path.name}"

    def _tree_place(self, members: Iterable[Member], links: str) -> str:
        facts = {ascii(member.name): (member.digest, member.mode, member.rank) for member in members}
        return f"{self.root}/files/{hash_of(facts, ascii(links))}"

    def _large_copy(self, path: Path) -> pieces.LargeCopy:
        return pieces.LargeCopy(self.transport, self._target, path, f"{self.root}/files")

    def _send_small(self, member: Member, remote: str) -> None:
        """What is sent is a copy. The file itself could change meanwhile, and be kept under its old hash."""
        with tempfile.TemporaryDirectory() as folder:
            copy = Path(shutil.copy2(member.path, folder))
            member.check_unchanged()
            with step(f"copying {member.path.name} ({member.version.size / 1e6:,.1f} MB)"):
                self.transport.put(copy, remote)

    def _send_large(self, members: Sequence[Member], further_bytes: int = 0) -> None:
        """Send those that the target lacks, if it has room for all of them and for `further_bytes`."""
        copies = [self._large_copy(member.path) for member in members]
        for member in members:
            member.check_unchanged()
        distinct = {copy.folder: copy for copy in copies}
        self.require_disk(further_bytes + sum(copy.missing_bytes() for copy in distinct.values()))
        for copy in copies:
            if not copy.find_or_link():
                copy.send()

    def _placing_script(self, member: Member, *, is_copied: bool) -> str:
        """Puts a large file that was sent in place of the empty one that stands for it in a tree."""
        start = f"sent={quote(self._file_place(member))} name={quote(f'./{member.name}')} mode={member.mode:o}\n"
        return start + (_COPY_INTO_TREE if is_copied else _SHARE_WITH_TREE)


def _files_in(folder: Path) -> dict[str, Path]:
    return {str(file.relative_to(folder)): file for file in folder.rglob("*") if file.is_file()}


def _links_in_place_of(members: Sequence[Member]) -> dict[str, str]:
    """The real path of each file by its name, if one is large and all lie below the first's folder. Otherwise none.

    A reader may follow links and refuse what is outside its main file's folder, as ONNX Runtime does.
    """
    if not any(member.is_large for member in members):
        return {}
    real = {member.name: member.path.resolve() for member in members}
    folder = real[members[0].name].parent
    if not all(path.is_relative_to(folder) for path in real.values()):
        return {}
    return {name: str(path) for name, path in real.items()}


def _links_script(links: Mapping[str, str], empty_folders: Iterable[str]) -> str:
    """Makes a tree's links and empty folders. Some boards' tar passes over a link that is absolute or has `..`."""
    folders = {*empty_folders, *(str(Path(name).parent) for name in links)}
    lines = [f"mkdir -p {quote(f'./{name}')}" for name in sorted(folders)]
    lines += [f"ln -s -- {quote(text)} {quote(f'./{name}')}" for name, text in sorted(links.items())]
    return "\n".join(lines)

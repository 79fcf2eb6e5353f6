"""Copying much data a piece at a time, so that a broken copy goes on. It needs only a transport's `put` and `run`."""

import secrets
import tempfile
from pathlib import Path
from shlex import quote

from ckflow.transport.base import Transport, copy_failed
from ckflow.util.errors import CkflowError, LinkError
from ckflow.util.hashing import HEX_DIGITS, FileChangedError, FileVersion, checksum, forget_sha256, sha256_of
from ckflow.util.notices import log
from ckflow.util.progress import BYTES, step
from ckflow.util.trees import is_executable

#: A broken copy loses at most one piece, and each side needs room for one more.
PIECE_BYTES = 16 << 20
#: dd counts in these. A piece is a whole number of them.
_BLOCK_BYTES = 64 << 10


def size_is(path: str, size: int) -> str:
    """A shell test that a file has a size. Some boards' `wc` reads the whole file, and mksh's numbers have 32 bits."""
    found = f"stat -L -c %s {quote(path)} || echo $(wc -c < {quote(path)})"
    return f'[ "$(exec 2>/dev/null; {found})" = {size} ]'


def checksum_algorithm(transport: Transport, target: str) -> str:
    """The checksum that a target has a tool for. Android before 7 has no sha256sum."""
    said = transport.run("for a in sha256 md5; do ${a}sum /dev/null >/dev/null && echo $a && break; done").stdout
    if not said.strip():
        raise CkflowError(
            f"{target} has neither sha256sum nor md5sum, so a large copy cannot be checked.",
            "Install one there, or busybox.",
        )
    return said.strip()


class LargeCopy:
    """The copying of one large file. It grows in a folder named by its hash, and gets its name once it is checked.

    Each piece is written at its own offset, so senders of the same content share the work and do each other no harm.
    """

    def __init__(self, transport: Transport, target: str, source: Path, files_folder: str) -> None:
        self._transport, self._target, self._source = transport, target, source
        self._version = FileVersion.of(source)
        self._sha256 = sha256_of(source)
        self.size = self._version.size
        #: Holds the whole content, under each name that it was sent with.
        self.folder = f"{files_folder}/{self._sha256[:HEX_DIGITS]}"
        self.path = f"{self.folder}/{source.name}"
        self._work = f"{self.folder}.partial"
        self._partial = f"{self._work}/content"
        self._is_whole = size_is(self.path, self.size)
        self._print_size = f"if {self._is_whole}; then echo whole; else stat -c %s {quote(self._partial)}; fi"

    def find_or_link(self) -> bool:
        """Whether the target has the file. Its content may be there under another name, which is then linked."""
        script = f"""
            {self._is_whole} && exit
            for other in {quote(self.folder)}/*; do
                [ "$(stat -L -c %s "$other")" = {self.size} ] || continue
                ln -f "$other" {quote(self.path)} || ln -sf "${{other##*/}}" {quote(self.path)}
                break
            done
            {self._is_whole}"""
        return not self._transport.run(script).code

    def missing_bytes(self) -> int:
        if self.find_or_link():
            return 0
        return self.size - self._next_offset(self._transport.run(self._print_size).stdout)

    def send(self) -> None:
        """Copy what is missing. A copy that then differs, as after a power cut, is made once more from its start."""
        if self._transport.is_local:
            self._copy_here()
            return
        algorithm = checksum_algorithm(self._transport, self._target)
        expected = self._sha256 if algorithm == "sha256" else checksum(self._source, algorithm)
        for is_last_try in (False, True):
            self._send_pieces()
            if self._check_and_name(algorithm, expected):
                return
            if not is_last_try:
                log.warning("the copy of %s on %s is damaged, so it is made again", self._source.name, self._target)
        forget_sha256(self._source)
        raise CkflowError(
            f"two copies of {self._source} on {self._target} did not match its hash.",
            "Run again. If that fails too, check the disks of both machines.",
        )

    def _copy_here(self) -> None:
        """No link can break, so it is one piece."""
        own = Path(f"{self.folder}.{secrets.token_hex(4)}")
        try:
            with step(f"copying {self._source.name}"):
                self._transport.put(self._source, str(own))
            self._check_unchanged()
            Path(self.folder).mkdir(exist_ok=True)
            own.replace(self.path)
        finally:
            own.unlink(missing_ok=True)

    def _check_unchanged(self) -> None:
        if FileVersion.of(self._source) != self._version:
            raise FileChangedError(f"{self._source} changed while it was being sent.")

    def _next_offset(self, said: str) -> int:
        """Where to go on from, given the size of the partial copy. Its last piece may be cut short."""
        said = said.strip()
        if said in ("whole", str(self.size)):
            return self.size
        if not said.isdigit() or int(said) > self.size:
            return 0
        return int(said) - int(said) % PIECE_BYTES

    def _send_pieces(self) -> None:
        offset = self._next_offset(self._transport.run(self._print_size).stdout)
        if 0 < offset < self.size:
            percent = 100 * offset // self.size
            log.info("going on with the copy of %s, of which %s has %d%%", self._source.name, self._target, percent)
        with step(f"copying {self._source.name}", self.size - offset, BYTES) as copying:
            while offset < self.size:
                reached = max(self._send_piece(offset), min(offset + PIECE_BYTES, self.size))
                copying.advance(reached - offset)
                offset = reached

    def _send_piece(self, offset: int) -> int:
        """Gives the offset to go on from, which another sender may have moved."""
        remote = f"{self._work}/piece-{secrets.token_hex(4)}"
        with tempfile.NamedTemporaryFile() as piece:
            with self._source.open("rb") as file:
                file.seek(offset)
                piece.write(file.read(PIECE_BYTES))
            piece.flush()
            self._check_unchanged()
            try:
                self._transport.put(Path(piece.name), remote)
                done = self._transport.run(self._writing_script(remote, offset))
                if done.code:
                    raise copy_failed(self._target, self.path, done.stderr)
            except CkflowError as error:
                # Another sender may have finished, and removed the folder.
                if isinstance(error, LinkError) or not self.find_or_link():
                    raise
                return self.size
        return self._next_offset(done.stdout)

    def _writing_script(self, piece: str, offset: int) -> str:
        """Some builds of toybox have no dd. Senders can then spoil each other's work, which the check finds."""
        return f"""
            piece={quote(piece)} partial={quote(self._partial)}
            if {self._is_whole}; then :
            elif command -v dd >/dev/null; then
                dd if="$piece" of="$partial" bs={_BLOCK_BYTES} seek={offset // _BLOCK_BYTES} conv=notrunc
            else
                truncate -s {offset} "$partial" && cat "$piece" >> "$partial"
            fi
            code=$?
            rm -f "$piece"
            [ $code = 0 ] && {self._print_size}"""

    def _check_and_name(self, algorithm: str, expected: str) -> bool:
        partial, path = quote(self._partial), quote(self.path)
        # Without the sync, the disk would still be writing during the first timed runs.
        script = f"""
            if ! {self._is_whole}; then
                case $({algorithm}sum < {partial}) in {expected}*)
                    sync {partial}
                    chmod {755 if is_executable(self._source) else 644} {partial}
                    mkdir -p {quote(self.folder)} || exit 2
                    {self._is_whole} || mv -f {partial} {path} ;;
                esac
            fi
            rm -rf {quote(self._work)}"""
        with step(f"checking the copy of {self._source.name}"):
            done = self._transport.run(script)
        if done.code == 2:
            raise copy_failed(self._target, self.path, done.stderr)
        return self.find_or_link()

"""Copying much data a piece at a time, so that a broken copy goes on. It needs only a transport's `put` and `run`."""

import contextlib
import re
import secrets
import tempfile
from pathlib import Path
from shlex import quote

from ckflow.transport.base import Transport, copy_failed
from ckflow.util.errors import CkflowError, LinkError
from ckflow.util.hashing import HEX_DIGITS, FileChangedError, FileVersion, checksum, forget_sha256, sha256_of
from ckflow.util.notices import log, warn_once
from ckflow.util.progress import BYTES, step
from ckflow.util.trees import is_executable

#: A broken copy loses at most one piece, and each side needs room for one more.
PIECE_BYTES = 16 << 20
#: dd counts in these. A piece is a whole number of them.
_BLOCK_BYTES = 64 << 10


def _size_of(word: str, *, may_read: bool = True) -> str:
    """A shell word for the size of the file that another names, or for nothing if that is not known.

    A board may lack `stat -c`. Its `wc` may read the whole file, so it is used only with `may_read`.
    """
    otherwise = f"echo $(wc -c < {word})" if may_read else ":"
    return f'"$(exec 2>/dev/null; stat -L -c %s {word} || {otherwise})"'


def size_is(path: str, size: int) -> str:
    """A shell test that a file has a size. It compares text, since mksh's numbers have 32 bits."""
    return f"[ {_size_of(quote(path))} = {size} ]"


def checksum_algorithm(transport: Transport) -> str:
    """The checksum that a target has a tool for, if any. Android before 7 has no sha256sum."""
    script = "for a in sha256 md5; do ${a}sum /dev/null >/dev/null && echo $a && break; done"
    return transport.run(script).stdout.strip()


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

    def find_or_link(self) -> bool:
        """Whether the target has the file. Its content may be there under another name, which is then linked."""
        size_of_other = _size_of('"$other"')
        script = f"""
            {self._is_whole} && exit
            for other in {quote(self.folder)}/*; do
                [ {size_of_other} = {self.size} ] || continue
                ln -f "$other" {quote(self.path)} || ln -sf "${{other##*/}}" {quote(self.path)}
                break
            done
            {self._is_whole}"""
        return not self._transport.run(script).code

    def missing_bytes(self) -> int:
        if self.find_or_link():
            return 0
        return self.size - self._first_offset()

    def send(self) -> None:
        """Copy what is missing. A copy that then differs, as after a power cut, is made once more from its start."""
        if self._transport.is_local:
            self._send_at_once()
            return
        algorithm = checksum_algorithm(self._transport)
        can_join_pieces = not self._transport.run("command -v dd || command -v truncate").code
        if not algorithm or not can_join_pieces:
            lacking = "dd nor truncate" if algorithm else "sha256sum nor md5sum"
            warn_once(
                f"{self._target} has neither {lacking}, so only the size of a large copy is checked, "
                "and a broken one starts again. Install busybox there."
            )
            self._send_at_once()
            return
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

    def _send_at_once(self) -> None:
        own = f"{self.folder}.{secrets.token_hex(4)}"
        try:
            with step(f"copying {self._source.name}"):
                self._transport.put(self._source, own)
            self._check_unchanged()
            done = self._transport.run(self._naming_script(own))
        finally:
            with contextlib.suppress(LinkError):
                self._transport.run(f"rm -f {quote(own)}")
        if done.code:
            raise copy_failed(self._target, self.path, done.stderr)
        if not self.find_or_link():
            raise copy_failed(self._target, self.path, "the copy has the wrong size")

    def _check_unchanged(self) -> None:
        if FileVersion.of(self._source) != self._version:
            raise FileChangedError(f"{self._source} changed while it was being sent.")

    def _progress_script(self, *, may_read: bool) -> str:
        """Prints "whole", or else the size of the partial copy."""
        return (
            f"if {self._is_whole}; then echo whole; else echo {_size_of(quote(self._partial), may_read=may_read)}; fi"
        )

    def _first_offset(self) -> int:
        return self._next_offset(self._transport.run(self._progress_script(may_read=True)).stdout)

    def _next_offset(self, said: str) -> int:
        """Where to go on from, given the size of the partial copy. Its last piece may be cut short."""
        said = said.strip()
        if said in ("whole", str(self.size)):
            return self.size
        if not said.isdigit() or int(said) > self.size:
            return 0
        return int(said) - int(said) % PIECE_BYTES

    def _send_pieces(self) -> None:
        offset = self._first_offset()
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
            [ $code = 0 ] && {self._progress_script(may_read=False)}"""

    def _check_and_name(self, algorithm: str, expected: str) -> bool:
        """Whether the target now has the file. The partial copy is given up only if its checksum is another."""
        with step(f"checking the copy of {self._source.name}"):
            found = self._checksum_there(algorithm, len(expected))
            if found == expected:
                # Without the sync, the disk would still be writing during the first timed runs.
                done = self._transport.run(f"sync {quote(self._partial)}\n{self._naming_script(self._partial)}")
                if done.code:
                    raise copy_failed(self._target, self.path, done.stderr)
        is_there = self.find_or_link()
        if is_there or found not in (None, expected):
            self._transport.run(f"rm -rf {quote(self._work)}")
        return is_there

    def _checksum_there(self, algorithm: str, digits: int) -> str | None:
        """That of the partial copy. None if another sender has named or removed it."""
        done = self._transport.run(f"{self._is_whole} || {algorithm}sum < {quote(self._partial)}")
        printed = re.match(rf"[0-9a-f]{{{digits}}}", done.stdout)
        if printed and not done.code:
            return printed[0]
        if not self._transport.run(f"{self._is_whole} || [ ! -e {quote(self._partial)} ]").code:
            return None
        cause = done.stderr.strip()[-300:] or f"it gave no checksum, and the code {done.code}"
        raise CkflowError(
            f"{algorithm}sum on {self._target} could not check the copy of {self._source.name}: {cause}",
            "The copy is kept. Run again once that works.",
        )

    def _naming_script(self, copy: str) -> str:
        """Gives a whole copy its mode and its name, unless another sender has done so."""
        return f"""
            {self._is_whole} && exit
            chmod {755 if is_executable(self._source) else 644} {quote(copy)}
            mkdir -p {quote(self.folder)} && mv -f {quote(copy)} {quote(self.path)} || {self._is_whole}"""

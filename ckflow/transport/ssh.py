"""A board reached through the system's OpenSSH, over one shared connection."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from shlex import quote

from ckflow.schema.target import Target
from ckflow.transport.base import (
    BEGIN,
    Completed,
    TransportKind,
    copy_failed,
    framed,
    run_process,
    start_process,
    unframed,
)
from ckflow.util.errors import CkflowError, InputError, LinkError

_SSH_FAILED = 255
_DEFAULTS = ["ConnectTimeout=15", "ServerAliveInterval=5", "ServerAliveCountMax=4", "ClearAllForwardings=yes"]


class SshTransport:
    """The transport to a board, through one shared OpenSSH connection."""

    is_local = False

    def __init__(self, target: Target) -> None:
        if not shutil.which("ssh"):
            raise CkflowError("ssh is not on PATH.", "Install OpenSSH's client.")
        self.target = target
        # A socket's path may have only about 100 characters, which rules out the cache folder.
        self._folder = tempfile.TemporaryDirectory(prefix="ckflow-", dir="/tmp")
        self._master: subprocess.Popen[bytes] | None = None

    def _ssh(self, first: list[str], command: str) -> list[str]:
        """ssh takes the first value that it meets for each option."""
        options = [*first, f"ControlPath={self._folder.name}/socket", "RemoteCommand=none", *self.target.ssh_options]
        options += _DEFAULTS
        if not (sys.stdin and sys.stdin.isatty()):
            options.append("BatchMode=yes")
        port = ["-p", str(self.target.port)] if self.target.port else []
        return ["ssh", "-T", *port, *(f"-o{option}" for option in options), "--", self.target.address, command]

    def _shared(self, command: str) -> list[str]:
        if not self._master or self._master.poll() is not None:
            self._connect()
        return self._ssh(["ControlMaster=no", "ProxyCommand=false"], command)

    def _connect(self) -> None:
        """The connection lasts while its input is open, so it cannot outlive ckflow."""
        self._disconnect()
        command = self._ssh(["ControlMaster=yes", "ControlPersist=no"], f"echo {BEGIN}; cat")
        with tempfile.TemporaryFile() as errors:
            # It keeps the terminal, to ask for passwords, but ignores Ctrl-C: tidying up needs the link.
            self._master = subprocess.Popen(
                ["/bin/sh", "-c", 'trap "" INT; exec "$@"', "sh", *command],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors,
            )  # fmt: skip
            assert self._master.stdout
            if not any(BEGIN.encode() in line for line in self._master.stdout):
                self._disconnect()
                errors.seek(0)
                raise self._refusal(errors.read().decode(errors="replace"))

    def _refusal(self, said: str) -> CkflowError:
        name, last = self.target.name, "".join(said.strip().splitlines()[-1:])
        port = f"-p {self.target.port} " if self.target.port else ""
        by_hand = f"ssh {port}{self.target.address}"
        if "IDENTIFICATION HAS CHANGED" in said:
            return CkflowError(f"the host key of {name} has changed.", f"`{by_hand}` says how to accept the new one.")
        if "Host key verification failed" in said:
            return CkflowError(f"the host key of {name} is not known.", f"Check and accept it once: {by_hand}")
        if "Permission denied (" in said or "authentication failures" in said:
            return CkflowError(
                f"{name} refused your key: {last}",
                "Install it with ssh-copy-id, or name it: --ssh-option IdentityFile=FILE",
            )
        if "command-line line" in said or "command-line: line" in said:
            return InputError(f"ssh does not accept the options of {name}: {said.strip()}")
        return LinkError(f"cannot reach {name}: {last}", f"Check that it is on, and that `{by_hand}` works.")

    def _disconnect(self) -> None:
        if self._master:
            self._master.terminate()
            self._master.communicate()
            self._master = None
        Path(self._folder.name, "socket").unlink(missing_ok=True)

    def run(self, script: str, timeout: float | None = None) -> Completed:
        # As input, the script passes the login shell by, whatever that is.
        return unframed(run_process(self._shared("sh"), timeout, os.fsencode(framed(script))), self.target.name)

    def start(self, script: str) -> subprocess.Popen[bytes]:
        return start_process(self._shared(f"sh -c {quote(script)}"))

    def put(self, source: Path, destination: str) -> None:
        # A dropped link also ends cat's input, so only the size shows that the file is whole.
        script = (
            f'd={quote(destination)}; p="$d.{secrets.token_hex(4)}"; mkdir -p "${{d%/*}}" && cat > "$p" && '
            f'[ $(wc -c < "$p") -eq {source.stat().st_size} ] && mv "$p" "$d" || {{ rm -f "$p"; exit 1; }}'
        )
        with source.open("rb") as file:
            self._check_copy(run_process(self._shared(f"sh -c {quote(script)}"), stdin=file), destination)

    def get(self, source: str, destination: Path) -> None:
        with tempfile.TemporaryFile() as file:
            script = f"echo {BEGIN}; cat {quote(source)}"
            self._check_copy(run_process(self._shared(f"sh -c {quote(script)}"), stdout=file), source)
            file.seek(0)
            any(line.endswith(f"{BEGIN}\n".encode()) for line in file)  # skips a login script's greeting
            with destination.open("wb") as copy:
                shutil.copyfileobj(file, copy)

    def _check_copy(self, done: Completed, path: str) -> None:
        if done.code == _SSH_FAILED or done.code < 0:
            raise LinkError(f"lost the link to {self.target.name}.")
        if done.code:
            raise copy_failed(self.target.name, path, done.stderr)

    def close(self) -> None:
        self._disconnect()
        self._folder.cleanup()


SSH = TransportKind(SshTransport)

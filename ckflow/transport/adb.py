"""An Android device reached through the adb program, with or without the newer shell protocol."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path
from shlex import quote

from ckflow.schema.target import Target
from ckflow.transport.base import Completed, TransportKind, copy_failed, framed, run_process, start_process, unframed
from ckflow.util.errors import CkflowError, LinkError

WORKDIR = "/data/local/tmp/ckflow"
#: Old versions refuse a command of over 1,024 bytes.
_LONGEST_COMMAND = 1000


class AdbTransport:
    """The transport to an Android device, through the adb program."""

    is_local = False

    def __init__(self, target: Target) -> None:
        if not shutil.which("adb"):
            raise CkflowError("adb is not on PATH.", "Install Android's platform tools.")
        self.target = target
        self._adb = ["adb", "-s", target.address]

    def run(self, script: str, timeout: float | None = None) -> Completed:
        command = framed(script)
        if len(os.fsencode(command)) > _LONGEST_COMMAND:
            path = f"{self.target.workdir or WORKDIR}/script-{secrets.token_hex(4)}"
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(os.fsencode(f"rm -f {quote(path)}\n{command}"))
                self._copy("push", file.name, path)
            command = f"sh {quote(path)}"
        done = run_process([*self._adb, "shell", command], timeout)
        try:
            return unframed(Completed(done.code, done.stdout.replace("\r\n", "\n"), done.stderr), self.target.name)
        except LinkError:
            self._check_link()
            raise

    def start(self, script: str) -> subprocess.Popen[bytes]:
        return start_process([*self._adb, "shell", script])

    def put(self, source: Path, destination: str) -> None:
        partial = f"{destination}.{secrets.token_hex(4)}"
        self._copy("push", str(source.resolve()), partial)
        if (done := self.run(f"mv {quote(partial)} {quote(destination)}")).code:
            raise copy_failed(self.target.name, destination, done.stderr)

    def get(self, source: str, destination: Path) -> None:
        self._copy("pull", source, str(destination.resolve()))

    def _copy(self, verb: str, source: str, destination: str) -> None:
        if (done := run_process([*self._adb, verb, source, destination])).code:
            self._check_link()
            raise copy_failed(self.target.name, destination if verb == "push" else source, done.stdout + done.stderr)

    def _check_link(self) -> None:
        state = run_process([*self._adb, "get-state"], 20)
        said = (state.stderr + state.stdout).strip()
        if "unauthorized" in said:
            raise CkflowError(
                f"{self.target.name} has not authorised this computer.", "Accept the prompt on its screen."
            )
        if state.stdout.strip() != "device":
            cause = said.removeprefix("error: ").rstrip(".")
            raise LinkError(
                f"cannot reach {self.target.name}: {cause}.", "Check the cable, and that `adb devices` lists it."
            )

    def close(self) -> None:
        """adb's server belongs to the user, and stays."""


ADB = TransportKind(AdbTransport, WORKDIR)

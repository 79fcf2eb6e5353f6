"""This machine."""

import os
import subprocess
from pathlib import Path

from ckflow.schema.target import LOCAL as THIS_MACHINE
from ckflow.schema.target import Target
from ckflow.transport.base import Completed, TransportKind, run_process, start_process
from ckflow.util.errors import InputError
from ckflow.util.files import copy_atomically


class LocalTransport:
    """The transport that runs scripts on this machine."""

    is_local = True

    def run(self, script: str, timeout: float | None = None) -> Completed:
        return run_process(["/bin/sh"], timeout, os.fsencode(f"{{ {script}\n}} </dev/null\n"))

    def start(self, script: str) -> subprocess.Popen[bytes]:
        return start_process(["/bin/sh", "-c", script])

    def put(self, source: Path, destination: str) -> None:
        copy_atomically(source, Path(destination))

    def get(self, source: str, destination: Path) -> None:
        copy_atomically(Path(source), destination)

    def close(self) -> None:
        """There is no connection."""


def _connect(target: Target) -> LocalTransport:
    # Otherwise this machine would be measured under a board's name.
    if target.address != THIS_MACHINE:
        raise InputError(f"{target.name} has an address, but its transport runs on this machine.", "Name another.")
    return LocalTransport()


LOCAL = TransportKind(_connect, workdir="")

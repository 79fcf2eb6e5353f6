"""This machine."""

import os
import subprocess
from pathlib import Path

from ckflow.transport.base import Completed, run_process, start_process
from ckflow.util.files import write_atomically


class LocalTransport:
    """The transport that runs scripts on this machine."""

    is_local = True

    def run(self, script: str, timeout: float | None = None) -> Completed:
        return run_process(["/bin/sh"], timeout, os.fsencode(f"{{ {script}\n}} </dev/null\n"))

    def start(self, script: str) -> subprocess.Popen[bytes]:
        return start_process(["/bin/sh", "-c", script])

    def put(self, source: Path, destination: str) -> None:
        write_atomically(Path(destination), source.read_bytes())

    def get(self, source: str, destination: Path) -> None:
        write_atomically(destination, Path(source).read_bytes())

    def close(self) -> None:
        """There is no connection."""

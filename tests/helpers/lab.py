"""A real Dask scheduler on loopback, with workers that each have a workspace and a cache of their own."""

import os
import re
import subprocess

from ckflow.schema.target import save_target
from ckflow.util.workspace import Workspace
from tests.support import COMMAND, copy_built_tools, wait_until


class Lab:
    def __init__(self, folder, *tls, **variables):
        self.folder, self.tls, self.processes = folder, [*map(str, tls)], {}
        self.address = self._start("scheduler", ["scheduler", "--port", "0"], r"is at (\S+)\n", **variables)()[1]

    def _start(self, name, words, sign, **variables):
        log = self.folder / f"{name}.log"
        with log.open("w") as file:
            self.processes[name] = subprocess.Popen(
                [*COMMAND, *words, *self.tls], stderr=file, cwd="/", env={**os.environ, **variables}
            )
        return lambda: wait_until(lambda: re.search(sign, log.read_text()), 120)

    def offer(self, *targets, **variables):
        waits = []
        for target in targets:
            home = Workspace(self.folder / f"{target.name}-host", self.folder / f"{target.name}-cache")
            save_target(home, target)
            copy_built_tools(home.cache)
            words = ["worker", "-t", target.name, "--scheduler", self.address]
            places = {"CKFLOW_WORKSPACE": str(home.root), "CKFLOW_CACHE": str(home.cache)}
            waits.append(self._start(target.name, words, "is offered", **places, **variables))
        for wait in waits:
            wait()

    def stop(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

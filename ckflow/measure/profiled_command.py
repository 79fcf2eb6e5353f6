"""What a profiler is given: a point's command, and the use of its target."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from shlex import quote

from ckflow.board.timing import Job, Run
from ckflow.build.tools import C_COMPILER, build_plain_tool
from ckflow.measure.conditions import Conditions
from ckflow.measure.trial import Trial
from ckflow.opencl.execution import new_folder
from ckflow.schema.profile import Profile
from ckflow.schema.requirement import Requirement
from ckflow.util.errors import CkflowError, LinkError


class TargetCommand:
    """The `ProfiledCommand` of a job, for one profiler."""

    def __init__(
        self, job: Job, trial: Trial, conditions: Conditions, fetched: Path, earlier: Sequence[Profile]
    ) -> None:
        """`fetched` is a folder on the host for the files that `fetch` brings."""
        self._job, self._trial, self._conditions, self._fetched = job, trial, conditions, fetched
        self._link = trial.locked.link
        self.words, self.earlier = job.words, earlier
        self.target_name, self._is_local = trial.target_name, self._link.transport.is_local
        self.scratch = new_folder(trial.locked.stopwatch.scratch)
        self.is_asked_for = False
        #: The last run that `run` took.
        self.last_run: Run | None = None

    def run(self, words: Sequence[str], times: int = 1) -> None:
        job = dataclasses.replace(self._job, words=words)
        while times > 0:  # the stopwatch ends a batch early after much output
            runs = self._conditions.run(job, times)
            if not runs:
                raise CkflowError(f"{self.target_name} did not report the run.")
            for run in runs:
                if failure := run.failure():
                    raise failure
            times -= len(runs)
            self.last_run = runs[-1]

    def shell(self, script: str) -> str:
        return self._link.file_cache.must(script, f"take a profile on {self.target_name}")

    def fetch(self, path: str) -> Path | None:
        if self._link.transport.run(f"test -f {quote(path)} && test -r {quote(path)}").code:
            return None
        if self._is_local:
            return Path(path)
        copy = Path(tempfile.mkdtemp(dir=self._fetched), Path(path).name)
        try:
            self._link.transport.get(path, copy)
        except LinkError:
            raise
        except CkflowError:
            return None
        return copy

    def build_tool(self, name: str, sources: Sequence[Path]) -> str:
        resolver = self._trial.locked.resolver
        compiler = resolver.resolve(Requirement((*C_COMPILER.tags, f"for-{self._link.native_abi}")))
        return build_plain_tool(name, sources, compiler, self._link, resolver.host)

    def dependency(self, *tags: str) -> str:
        env = self._trial.locked.resolver.resolve(Requirement(tags))
        if self._is_local or env.target == self.target_name:
            return env.path
        sent = self._trial.send(Path(env.path))
        if Path(env.path).is_file() and Path(env.path).stat().st_mode & 0o100:
            self.shell(f"chmod 755 {quote(sent)}")
        return sent


@contextlib.contextmanager
def target_command(
    job: Job, trial: Trial, conditions: Conditions, earlier: Sequence[Profile]
) -> Iterator[TargetCommand]:
    """A command whose folders are there for as long as the block lasts."""
    with tempfile.TemporaryDirectory() as fetched:
        command = TargetCommand(job, trial, conditions, Path(fetched), earlier)
        command.shell(f"mkdir -p {quote(command.scratch)}")
        try:
            yield command
        finally:  # a profiler that failed may have left large copies of binaries
            trial.locked.link.transport.run(f"rm -rf {quote(command.scratch)}")

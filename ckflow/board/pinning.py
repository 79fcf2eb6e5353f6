"""Changing a board's settings and putting them back, even if the run that changed them died."""

import time
from collections.abc import Mapping, Sequence
from shlex import join, quote

from ckflow.board.clocks import Clock, Write, cpu_clocks, gpu_clock
from ckflow.board.snapshot import Snapshot
from ckflow.model.errors import CkflowError
from ckflow.model.notices import log
from ckflow.transport.link import Link

SENSOR_SWITCHES = "/sys/bus/i2c/drivers/INA231/*/enable"


def undo_file(link: Link) -> str:
    """The file that says how to undo changes. It is beside the lock, so that the board's next user finds it."""
    return f"{link.lock}.undo"


class Pinner:
    """The writer of a board's settings, which notes on the board how to undo each change."""

    def __init__(self, link: Link, snapshot: Snapshot) -> None:
        self.link, self.snapshot = link, snapshot
        self.clocks = [*cpu_clocks(snapshot), *filter(None, [gpu_clock(snapshot)])]
        self._pinned: dict[str, int] = {}
        self._undo: list[Write] = []

    def undo_abandoned(self) -> bool:
        """Put back what a dead run changed. True if there was anything."""
        lines = self.link.transport.run(f"cat {quote(undo_file(self.link))}").stdout.splitlines()
        # Anyone on the board can write that file, so it may name only the files that ckflow itself writes.
        allowed = {path for clock in self.clocks for path in (clock.floor_path, clock.ceiling_path, *clock.awake_paths)}
        allowed.update(self.snapshot.paths(SENSOR_SWITCHES))
        entries = (line.partition(" ")[::2] for line in lines)
        self._undo = [(path, int(value)) for value, path in entries if path in allowed and value.isdigit()]
        if not self._undo:
            return False
        log.info("restoring the clocks that an earlier run left pinned on %s", self.link.target.name)
        self.restore()
        return True

    def enable_sensors(self) -> None:
        """A sensor that cannot be switched on reads zero, and its metric is then left out."""
        if switches := [path for path in self.snapshot.paths(SENSOR_SWITCHES) if self.snapshot.number(path) == 0]:
            self._remember([(path, 0) for path in switches])
            if self._write([(path, 1) for path in switches]):
                self._undo = [write for write in self._undo if write[0] not in switches]

    def pin(self, rates: Mapping[str, int]) -> None:
        """Pin these clocks, by name, and release the others."""
        for clock in self.clocks:
            rate = rates.get(clock.name)
            if rate == self._pinned.get(clock.name):
                continue
            if rate is None:
                self._apply(clock, self._original(clock))
                del self._pinned[clock.name]
            else:
                self._remember(self._original(clock))
                setting = clock.setting_for(rate)
                self._apply(clock, clock.limits(setting, setting) + [(path, 1) for path in clock.awake_paths])
                self._pinned[clock.name] = rate

    def restore(self) -> None:
        """Put back every setting that was changed."""
        if not self._undo:
            return
        now = self._read([path for path, _ in self._undo])
        changed = any(now.get(path) != value for path, value in dict(self._undo).items())
        if changed and (said := self._write(self._undo)):
            log.warning("cannot restore the clocks of %s: %s", self.link.target.name, said)
            return
        self.link.transport.run(f"rm -f {quote(undo_file(self.link))}")
        self._undo, self._pinned = [], {}

    def _original(self, clock: Clock) -> list[Write]:
        floor, ceiling = (self.snapshot.number(path) for path in (clock.floor_path, clock.ceiling_path))
        if floor is None or ceiling is None:
            raise self._refusal(clock, f"{clock.floor_path if floor is None else clock.ceiling_path} cannot be read")
        return clock.limits(floor, ceiling) + [(path, self.snapshot.number(path) or 0) for path in clock.awake_paths]

    def _remember(self, writes: list[Write]) -> None:
        if writes[0] not in self._undo:
            self._undo += writes
            text = "".join(f"{value} {path}\n" for path, value in self._undo)
            self.link.file_cache.must(f"printf %s {quote(text)} > {quote(undo_file(self.link))}", "note the clocks")

    def _apply(self, clock: Clock, writes: list[Write]) -> None:
        if said := self._write(writes):
            raise self._refusal(clock, said)
        wanted = dict(writes)
        for _ in range(5):  # newer kernels apply limits a moment after the write
            if (found := self._read([*wanted])) == wanted:
                return
            time.sleep(0.1)
        if wanted[clock.floor_path] == wanted[clock.ceiling_path]:
            path = next(path for path in wanted if found.get(path) != wanted[path])
            raise self._refusal(clock, f"{path} reads {found.get(path)} after {wanted[path]} was written")

    def _write(self, writes: Sequence[Write]) -> str:
        """What went wrong, if anything did."""
        target = self.link.target
        steps = (f"echo {value} > {quote(target.sysroot + path)} || failed=1" for path, value in writes)
        done = self.link.transport.run(
            join([*target.as_root, "sh", "-c", "; ".join(["failed=0", *steps, "exit $failed"])])
        )
        return "".join(done.stderr.strip().splitlines()[:1]) or "the write failed" if done.code else ""

    def _read(self, paths: Sequence[str]) -> dict[str, int]:
        script = "".join(f'echo "$(cat {quote(self.link.target.sysroot + path)})"\n' for path in paths)
        lines = self.link.transport.run(script).stdout.splitlines()
        return {path: int(line) for path, line in zip(paths, lines, strict=False) if line.strip().isdigit()}

    def _refusal(self, clock: Clock, reason: str) -> CkflowError:
        return CkflowError(
            f"cannot set the {clock.name} clock of {self.link.target.name}: {reason}.",
            "It needs root (log in as root, or give the target --as-root 'sudo -n') and a board that is not throttled.",
        )

"""Changing a board's settings and putting them back, even if the run that changed them died."""

import time
from collections.abc import Mapping, Sequence
from shlex import join, quote

from ckflow.board.clocks import Clock, Write, cpu_clocks, gpu_clock
from ckflow.board.snapshot import Snapshot, read_numbers, root_advice
from ckflow.transport.link import Link
from ckflow.util.errors import CkflowError
from ckflow.util.notices import log

SENSOR_SWITCHES = "/sys/bus/i2c/drivers/INA231/*/enable"
#: Newer kernels apply a limit a moment after it is written.
_SETTLING_S = 0.1


def undo_file(link: Link) -> str:
    """The file that says how to undo changes. It is beside the lock, so that the board's next user finds it."""
    return f"{link.lock}.undo"


class Pinner:
    """The writer of a board's settings, which notes on the board how to undo each change."""

    def __init__(self, link: Link, snapshot: Snapshot) -> None:
        self.link, self.snapshot = link, snapshot
        self.clocks = [*cpu_clocks(snapshot), *filter(None, [gpu_clock(snapshot)])]
        self._pinned: dict[str, int] = {}
        self._originals: dict[str, list[Write]] = {}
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
                self._must_write(clock, self._originals[clock.name])
                time.sleep(_SETTLING_S)
                del self._pinned[clock.name]
                continue
            if clock.name not in self._originals:
                self._save_original(clock)
            self._pinned[clock.name] = 0  # if pinning fails half way, the clock must still be released
            setting = clock.setting_for(rate)
            writes = clock.limits(setting, setting) + [(path, 1) for path in clock.awake_paths]
            self._must_write(clock, writes)
            self._check(clock, dict(writes))
            self._pinned[clock.name] = rate

    def restore(self) -> None:
        """Put back every setting that was changed."""
        if not self._undo:
            return
        # Always write: a limit that reads as it did before may hide a request of ckflow's.
        if said := self._write(self._undo):
            now = self._read([path for path, _ in self._undo])
            if any(now.get(path) != value for path, value in dict(self._undo).items()):
                log.warning("cannot restore the clocks of %s: %s", self.link.target.name, said)
                return
        self.link.transport.run(f"rm -f {quote(undo_file(self.link))}")
        self._undo, self._pinned, self._originals = [], {}, {}

    def _save_original(self, clock: Clock) -> None:
        """Note the writes that will release a clock."""
        paths = [clock.floor_path, clock.ceiling_path]
        shown = self._read([*paths, *clock.awake_paths])
        for path in paths:
            if path not in shown:
                raise self._refusal(clock, f"{path} cannot be read")
        awake = [(path, shown.get(path, 0)) for path in clock.awake_paths]
        floor, ceiling = shown[clock.floor_path], shown[clock.ceiling_path]
        self._remember(clock.limits(floor, ceiling) + awake)
        if not clock.takes_levels:
            floor, ceiling = self._requested_limits(clock, floor, ceiling)
        self._originals[clock.name] = clock.limits(floor, ceiling) + awake
        self._remember(self._originals[clock.name])

    def _requested_limits(self, clock: Clock, floor: int, ceiling: int) -> tuple[int, int]:
        """The limits that were asked for through sysfs, given the ones that it shows.

        The kernel shows the tightest of all requests, such as a thermal cap, but a write replaces only the user's.
        So a limit is the user's if it moves when both are opened. Otherwise it must not be written back.
        """
        lowest, highest = clock.rates[0], clock.rates[-1]
        is_raised, is_capped = floor > lowest, 0 < ceiling < highest
        if not is_raised and not is_capped:
            return floor, ceiling
        self._must_write(clock, clock.limits(lowest, highest))
        time.sleep(_SETTLING_S)
        opened = self._read([clock.floor_path, clock.ceiling_path])
        if is_raised and opened.get(clock.floor_path, lowest) >= floor:
            floor = lowest
        if is_capped and opened.get(clock.ceiling_path, highest) <= ceiling:
            ceiling = highest
        return floor, ceiling

    def _remember(self, writes: list[Write]) -> None:
        """Note on the board how to undo changes to some files, in place of any earlier note of them."""
        paths = {path for path, _ in writes}
        self._undo = [write for write in self._undo if write[0] not in paths] + writes
        text = "".join(f"{value} {path}\n" for path, value in self._undo)
        self.link.file_cache.must(f"printf %s {quote(text)} > {quote(undo_file(self.link))}", "note the clocks")

    def _must_write(self, clock: Clock, writes: list[Write]) -> None:
        if said := self._write(writes):
            raise self._refusal(clock, said)

    def _check(self, clock: Clock, wanted: dict[str, int]) -> None:
        """Refuse a clock whose files do not come to show what was written."""
        for _ in range(5):
            found = self._read([*wanted])
            wrong = [path for path, setting in wanted.items() if not clock.agrees(found.get(path), setting)]
            if not wrong:
                return
            time.sleep(_SETTLING_S)
        path = clock.ceiling_path if clock.ceiling_path in wrong else wrong[0]
        reason = f"{path} reads {found.get(path)} after {wanted[path]} was written"
        advice = "Something else limits it, such as heat or a power mode. Let the board cool, or choose another clock."
        raise self._refusal(clock, reason, advice)

    def _write(self, writes: Sequence[Write]) -> str:
        """What went wrong, if anything did."""
        target = self.link.target
        steps = (f"echo {value} > {quote(target.sysroot + path)} || failed=1" for path, value in writes)
        done = self.link.transport.run(
            join([*target.as_root, "sh", "-c", "; ".join(["failed=0", *steps, "exit $failed"])])
        )
        return "".join(done.stderr.strip().splitlines()[:1]) or "the write failed" if done.code else ""

    def _read(self, paths: Sequence[str]) -> dict[str, int]:
        return read_numbers(self.link, self.snapshot, paths)

    def _refusal(self, clock: Clock, reason: str, advice: str = "") -> CkflowError:
        message = f"cannot set the {clock.name} clock of {self.link.target.name}: {reason}."
        return CkflowError(message, advice or root_advice(self.link))

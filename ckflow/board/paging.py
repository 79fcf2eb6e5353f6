"""Whether a point's runs were short of memory: the target swapped, or a mapped file was read again and again."""

from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.board.timing import Run
from ckflow.transport.room import size_text

#: Less than this in a run, or at a lower rate, is the ordinary housekeeping of a system that has swap.
_LEAST_BYTES, _LEAST_BYTES_PER_S = 8e6, 0.5e6
#: A program that reads its files, and does not map them, still has a few faults in its own code.
_LEAST_FAULTS = 4


@dataclass
class Paging:
    """The totals of a point's timed runs."""

    wall_s: float = 0
    swapped_in_bytes: int = 0
    swapped_out_bytes: int = 0
    #: What the program's page faults read from disk that memory had held before.
    reread_bytes: int = 0
    major_faults: int = 0
    #: The most that one run swapped, and read again.
    _most_swapped: int = 0
    _most_reread: int = 0

    def add(self, run: Run, *, is_cold: bool) -> None:
        """Count a timed run. `is_cold` if no run of the point came before it."""
        reread = _reread_bytes(run, is_cold=is_cold)
        self.wall_s += run.wall_s
        self.swapped_in_bytes += run.swapped_in_bytes
        self.swapped_out_bytes += run.swapped_out_bytes
        self.reread_bytes += reread
        self.major_faults += run.major_faults
        self._most_swapped = max(self._most_swapped, run.swapped_in_bytes + run.swapped_out_bytes)
        self._most_reread = max(self._most_reread, reread)

    def conditions(self) -> dict[str, object]:
        """What the point stores. Nothing unless there is a warning."""
        if not self._signs():
            return {}
        totals = {
            "swapped_in_mb": round(self.swapped_in_bytes / 1e6, 1),
            "swapped_out_mb": round(self.swapped_out_bytes / 1e6, 1),
            "reread_mb": round(self.reread_bytes / 1e6, 1),
            "major_faults": self.major_faults,
        }
        return {"swapping": True, "paging": totals}

    def warnings(self) -> Sequence[str]:
        if not (signs := self._signs()):
            return []
        return [
            f"swapping: during the runs {', and '.join(signs)}. The work may not fit in memory, and its times then "
            "depend on the disk. Make it smaller, or free memory."
        ]

    def _signs(self) -> list[str]:
        signs = []
        swapped = self.swapped_in_bytes + self.swapped_out_bytes
        if self._is_much(swapped, self._most_swapped):
            signs.append(f"the target swapped {size_text(swapped)}")
        if self._is_much(self.reread_bytes, self._most_reread):
            signs.append(f"the program read {size_text(self.reread_bytes)} of its mapped files from disk again")
        return signs

    def _is_much(self, total: int, most_in_a_run: int) -> bool:
        return most_in_a_run >= _LEAST_BYTES and total >= _LEAST_BYTES_PER_S * self.wall_s


def _reread_bytes(run: Run, *, is_cold: bool) -> int:
    """The program's own reads, as far as the kernel says that it had evicted so much for lack of room."""
    if run.major_faults < _LEAST_FAULTS:
        return 0
    # A first run must read all that it holds, and the kernel reads ahead of it.
    if is_cold and run.disk_read_bytes <= 2 * 1024 * run.peak_kb:
        return 0
    if run.refaulted_bytes is None:
        return 0 if is_cold else run.disk_read_bytes
    return min(run.disk_read_bytes, run.refaulted_bytes)

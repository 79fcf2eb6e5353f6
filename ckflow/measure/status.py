"""Asking many targets at once whether they are free."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Literal

from ckflow.board.occupancy import Occupancy
from ckflow.measure.survey import read_occupancy
from ckflow.schema.target import Target
from ckflow.util.errors import CkflowError
from ckflow.util.progress import abandon, step
from ckflow.util.workspace import Workspace

#: Longer than ssh takes to give up, so that its own reason is shown.
ANSWER_WITHIN_S = 20


@dataclass(frozen=True)
class TargetStatus:
    """A target's answer, or why there is none."""

    name: str
    #: When it answered, by this machine's clock. The board's may be wrong.
    at: datetime
    occupancy: Occupancy | None = None
    error: CkflowError | None = None

    @property
    def state(self) -> Literal["free", "held", "unreachable"]:
        """Between two holders a board is held too: a new command would have to wait."""
        if self.occupancy is None:
            return "unreachable"
        return "held" if self.occupancy.holder or self.occupancy.waiters else "free"


def read_statuses(workspace: Workspace, targets: Sequence[Target]) -> list[TargetStatus]:
    """The status of each target. However many there are, and whatever they do, it takes at most ANSWER_WITHIN_S."""
    answers: dict[str, TargetStatus] = {}

    def ask(target: Target) -> None:
        occupancy, error = None, None
        try:
            occupancy = read_occupancy(workspace, target)
        except CkflowError as caught:
            error = caught
        except OSError as caught:
            error = CkflowError(f"cannot ask {target.name}: {caught}")
        answers[target.name] = TargetStatus(target.name, datetime.now(timezone.utc), occupancy, error)

    # Python would wait at its exit for a pool's threads, and so for a target that hangs.
    threads = [threading.Thread(target=ask, args=[target], daemon=True) for target in targets]
    deadline = time.monotonic() + ANSWER_WITHIN_S
    with step("asking the targets"):
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join(max(deadline - time.monotonic(), 0))
        finally:
            abandon(threads)
    now, silence = datetime.now(timezone.utc), CkflowError(f"no answer within {ANSWER_WITHIN_S:g} s")
    return [answers.get(target.name) or TargetStatus(target.name, now, error=silence) for target in targets]

"""The table of which targets are free."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from ckflow.board.occupancy import Claim, Occupancy
from ckflow.measure.status import TargetStatus
from ckflow.report.text.table import Table
from ckflow.util.progress import duration


def statuses_table(statuses: Sequence[TargetStatus], *, for_programs: bool) -> Table:
    """A row for each target. Programs always get the same keys, and times in UTC. People get what there is to say."""
    if for_programs:
        return Table.of([_record(status) for status in statuses])
    table = Table.of([_row(status) for status in statuses])
    table.columns = [column for column in table.columns if any(column.values)]
    for status in statuses:
        if status.error:
            table.notes.append(f"{status.name}: {status.error.message.rstrip('.')}. {status.error.fix}".strip())
        elif status.occupancy and status.occupancy.waiters:
            table.notes.append(f"Waiting for {status.name}, in order: {'; '.join(map(str, status.occupancy.waiters))}")
    return table


def _record(status: TargetStatus) -> dict[str, Any]:
    def time_in(seconds: float) -> str:
        return (status.at + timedelta(seconds=seconds)).isoformat(timespec="seconds")

    occupancy = status.occupancy or Occupancy()
    holder = occupancy.holder or Claim()
    return {
        "name": status.name,
        "status": status.state,
        "holder": holder.name if occupancy.holder else None,
        "purpose": holder.purpose or None,
        "since": None if holder.age_s is None else time_in(-holder.age_s),
        "until": None if holder.left_s is None else time_in(holder.left_s),
        "waiting": None if status.error else len(occupancy.waiters),
        "reason": status.error and status.error.message,
    }


def _row(status: TargetStatus) -> dict[str, Any]:
    record = _record(status)
    holder = (status.occupancy and status.occupancy.holder) or Claim()
    return record | {
        "since": None if holder.age_s is None else f"{duration(holder.age_s)} ago",
        "until": None if holder.left_s is None else f"in {duration(holder.left_s)}",
        "waiting": record["waiting"] or None,
        "reason": None,  # too long for a column, so it is a note
    }

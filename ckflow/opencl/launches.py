"""Describing what a plan launched, from its steps and from what the runner made of them."""

import functools
from collections.abc import Callable, Mapping

from ckflow.opencl.outcome import Outcome
from ckflow.opencl.plan import Buffer, Data, Launch, LocalMemory, Plan
from ckflow.opencl.scalars import encodings
from ckflow.opencl.source_text import reads_files
from ckflow.schema.launches import ArgumentUsed, BufferUsed, Launches, LaunchUsed


def launch_reader(plan: Plan) -> Callable[[Outcome], Launches]:
    """A function of the outcome of one case, or of a whole plan. Make it while the plan still has its data."""
    zeroed = {buffer_id: _is_zeros(plan, data) for buffer_id, data in plan.loaded.items()}
    return functools.partial(_launches, plan, zeroed)


def _launches(plan: Plan, zeroed: Mapping[int, bool], outcome: Outcome) -> Launches:
    """The launches of the first timing that `outcome` has, after those that prepared for it."""
    setup: list[Launch] = []
    for sequence, is_timed in plan.sequences:
        if not all(launch.id in outcome.work_groups for launch in sequence):
            continue  # another case's
        if is_timed:
            break
        setup += sequence
    else:
        return Launches()
    # A timed launch that also ran earlier, to have its output checked, prepared nothing.
    ordered = [*(launch for launch in setup if launch not in sequence), *sequence]
    buffers = {one.id: one for launch in ordered for one in launch.arguments if isinstance(one, Buffer)}
    positions = {buffer_id: position for position, buffer_id in enumerate(sorted(buffers))}
    return Launches(
        launches=[_launch(launch, outcome, positions, is_setup=launch not in sequence) for launch in ordered],
        buffers=[_buffer(buffers[buffer_id], zeroed) for buffer_id in positions],
        has_check=bool(outcome.errors or plan.saved),
        includes_files=any(reads_files(launch.source, launch.options) for launch in ordered),
    )


def _is_zeros(plan: Plan, data: Data) -> bool:
    offset = 0
    for array in list(plan.packs.values())[data.file]:
        if (offset, array.nbytes) == (data.offset, data.size):
            return not array.ravel().view("u1").any()
        offset += array.nbytes
    return False


def _buffer(buffer: Buffer, zeroed: Mapping[int, bool]) -> BufferUsed:
    if buffer.id not in zeroed:
        return BufferUsed(buffer.size, "nothing", buffer.name)
    return BufferUsed(buffer.size, "zeros" if zeroed[buffer.id] else "data", buffer.name)


def _launch(launch: Launch, outcome: Outcome, positions: Mapping[int, int], *, is_setup: bool) -> LaunchUsed:
    # The runner may have shrunk the work-group, and rounds the items up to whole ones.
    x, y, z = local_size = outcome.work_groups[launch.id]
    items = [*launch.items, 1, 1]
    across, down, deep = (int(-(-count // size) * size) for count, size in zip(items, local_size, strict=False))
    arguments = []
    for given, form in zip(launch.arguments, outcome.number_forms[launch.id], strict=True):
        if isinstance(given, Buffer):
            arguments.append(ArgumentUsed("buffer", buffer=positions[given.id]))
        elif isinstance(given, LocalMemory):
            arguments.append(ArgumentUsed("local", size=int(given.size)))
        elif isinstance(given, bytes):
            arguments.append(ArgumentUsed("value", size=len(given), bytes=given.hex()))
        else:
            _, data = encodings(given)[form]
            arguments.append(ArgumentUsed("value", size=len(data), bytes=data.hex(), number=str(given)))
    return LaunchUsed(launch.name, launch.source, launch.options, (across, down, deep), (x, y, z), arguments, is_setup)

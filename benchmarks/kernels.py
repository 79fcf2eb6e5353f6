"""The bundled kernels against their peers, in turn on one device: python -m benchmarks.kernels --help"""

import contextlib
import ctypes.util
import os
import re
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import click
import msgspec

from benchmarks.harness import print_rows
from benchmarks.ratios.ahead import compile_ahead
from benchmarks.ratios.cases import PARTS, USUAL_PARTS, Case, Selection
from benchmarks.ratios.contest import Ceilings, Contest, Result
from benchmarks.ratios.peer_process import PeerProcess, Peers
from benchmarks.ratios.records import (
    LEAST_ROUNDS,
    RECORDS,
    Record,
    device_name,
    read_records,
    write_record,
)
from benchmarks.ratios.scoreboard import Scoreboard
from ckflow.measure.locked_target import lock_target
from ckflow.opencl.selection import OPENCL
from ckflow.schema.program_file import find_program
from ckflow.schema.target import Target
from ckflow.util.workspace import Workspace

#: The exit code when nothing fell or failed, but the noise hides whether a large loss is real.
UNSURE = 3


def _records_of(path: Path, device: str, cases: Sequence[Case], is_checked: bool) -> dict[str, Record]:
    """Refuses now what would otherwise go wrong only after the measuring."""
    try:
        known = read_records(path)
    except msgspec.DecodeError as error:
        raise click.UsageError(f"{path} is not a file of records: {error}. Mend it, or give --records.") from None
    records = known.get(device, {})
    if is_checked and not any(str(case) in records for case in cases):
        raise click.UsageError(
            f"{path} has no record of these cases on {device}. Its devices: {'; '.join(known) or 'none'}. "
            "Run with --record before your change."
        )
    return records


def _checked_shapes(_context: click.Context, _option: click.Parameter, shapes: tuple[str, ...]) -> tuple[str, ...]:
    for shape in shapes:
        if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*){2}", shape):
            raise click.BadParameter(f"{shape} is not MxNxK, such as 128x3072x768.")
    return shapes


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--rounds", type=click.IntRange(1), help="By default 7 on a CPU, and 3 on a GPU.")
@click.option("--shape", "shapes", multiple=True, metavar="MxNxK", callback=_checked_shapes, help="In place of gemm's.")
@click.option("--batch", "batches", multiple=True, type=click.IntRange(1), help="By default 1, and on a CPU also 64.")
@click.option("--precision", "precisions", multiple=True, type=click.Choice(["fp32", "mixed", "fp16"]))
@click.option("--record", is_flag=True, help="Store each ratio as this device's record.")
@click.option("--check", is_flag=True, help="Fail if a ratio is below its record by more than the noise.")
@click.option("--records", "path", type=click.Path(dir_okay=False, path_type=Path), default=RECORDS, help="Their file.")
@click.option("--floors", is_flag=True, help="Also print the least time that the hardware allows, in fp32.")
@click.option("--clblast", is_flag=True, help="Also time CLBlast.")
@click.option("--clblast-tuning", type=click.Path(exists=True, path_type=Path), help="A folder of its tuners' JSON.")
@click.option("--jobs", type=click.IntRange(1), default=len(os.sched_getaffinity(0)), help="Cases compiled at once.")
@click.option("--limit", type=click.IntRange(1), default=120, help="Seconds for compiling ahead, and for any one turn.")
def main(
    parts: tuple[str, ...], rounds: int | None, shapes: tuple[str, ...], batches: tuple[int, ...],
    precisions: tuple[str, ...], record: bool, check: bool, path: Path, floors: bool, clblast: bool,
    clblast_tuning: Path | None, jobs: int, limit: int,
) -> None:  # fmt: skip
    """Print ckflow's speed over the fastest peer's, for each case and as each group's geometric mean.

    The usual parts are few-rows, untuned, large and mobilenets. Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE, so that
    OpenBLAS picks its own kernel.
    """
    if os.environ.keys() & {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}:
        raise click.UsageError("unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE.")
    if record and check:
        raise click.UsageError("give --record or --check, not both.")
    if (record or check) and rounds and rounds < LEAST_ROUNDS:
        raise click.UsageError(f"measuring the noise takes --rounds {LEAST_ROUNDS} or more.")
    clblast = clblast or bool(clblast_tuning)
    if clblast and not ctypes.util.find_library("clblast"):
        raise click.UsageError("CLBlast is not installed. Install Debian's libclblast1, or leave out --clblast.")
    sys.stdout.reconfigure(line_buffering=True)
    started, workspace = time.monotonic(), Workspace.find()
    own_shapes = [*map(str, find_program(workspace, "gemm").choices["shape"].values)]
    parts = (*parts, "gemm") if shapes else parts or USUAL_PARTS
    with lock_target(workspace, Target()) as locked:
        available = locked.device(locked.resolver.matches(OPENCL), "")
        os.environ |= {"POCL_AFFINITY": "1", **available.env.variables}
        device, name = available.device, device_name(available.device)
        print(f"{name}, driver {device.driver}\n")
        groups = Selection(parts, shapes or own_shapes, precisions, batches).groups(device)
        if not (cases := list(dict.fromkeys(case for group in groups.values() for case in group))):
            raise click.UsageError("this device has no peer for those parts in that precision. Try --precision fp32.")
        records = _records_of(path, name, cases, check) if record or check else {}
        peers = Peers(device, clblast, clblast_tuning)
        with contextlib.closing(PeerProcess(peers, limit)) as process:
            if jobs > 1:
                compile_ahead(cases, peers, jobs, limit)
            scores = Scoreboard(
                Contest(locked, process, limit), rounds or (7 if device.type == "cpu" else LEAST_ROUNDS)
            )
            if floors:
                with scores.going_on("the floors"):
                    scores.ceilings = top = Ceilings.measure(scores.contest, device, scores.rounds)
                    print(f"Ceilings: {top.operations_per_ms / 1e6:.0f} GFLOP/s, {top.bytes_per_ms / 1e6:.0f} GB/s\n")

            def store(case: Case, result: Result) -> None:
                write_record(path, name, str(case), Record(result.peer, device.driver, result.ratios))
                if earlier := records.get(str(case)):
                    print(f"  replaces a record of {earlier.ratio:.2f}")

            if record:
                scores.on_result = store
            rows = [scores.measure_group(title, group) for title, group in groups.items()]
            print_rows(rows, f"ckflow's speed over the peer's, in {scores.rounds} rounds")
            words = [verdict.word for verdict in scores.check(records)] if check else []
    if check:
        if unrecorded := [str(case) for case in cases if str(case) not in records]:
            print(f"Not checked, for want of a record: {', '.join(unrecorded)}. Add them with --record.")
        if drivers := {known.driver for known in records.values()} - {device.driver}:
            print(f"Records were taken with another driver: {', '.join(sorted(drivers))}.")
        print(", ".join(f"{words.count(word)} {word}" for word in ("held", "fell", "unsure")) + ".")
        if "unsure" in words:
            print("Where it is unsure, the noise is larger than the loss. Use more --rounds, or a quieter machine.")
    if scores.failed:
        print(f"Failed: {', '.join(scores.failed)}.")
    print(f"It took {time.monotonic() - started:.0f} s.")
    sys.exit(1 if scores.failed or "fell" in words else UNSURE if "unsure" in words else 0)


if __name__ == "__main__":
    main()

"""What a user asks of a target outside any measurement: its description, who holds it, a hold, and cleaning it."""

import contextlib
import functools
from collections.abc import Iterator
from shlex import quote
from typing import Any

from ckflow.board.features import read_features
from ckflow.board.keeper import look_at
from ckflow.board.lease import Lease, take_board, take_without_building
from ckflow.board.occupancy import Occupancy
from ckflow.board.snapshot import take_snapshot
from ckflow.board.waiting import Turn
from ckflow.build.tools import C_COMPILER
from ckflow.deps.resolver import Consent, Resolver, refuse
from ckflow.measure.gpus import find_gpus
from ckflow.measure.locked_target import connect, open_resolver, stopwatch_for
from ckflow.opencl.selection import OPENCL, available_devices
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import Target
from ckflow.transport.file_cache import OWN_FOLDERS
from ckflow.util.errors import CkflowError, LinkError
from ckflow.util.notices import log
from ckflow.util.workspace import Workspace


def describe_target(resolver: Resolver) -> dict[str, Any]:
    """Its features, with every OpenCL device and the compiler that would be used."""
    link = resolver.link
    snapshot = take_snapshot(link.transport, link.target.sysroot, link.target.as_root)
    features = read_features(snapshot, link.abi) | find_gpus(resolver, snapshot).features()
    try:
        compiler = resolver.resolve(C_COMPILER)
        features["compiler"] = compiler.name
        if compiler.target != link.target.name:
            features["compiler"] += " (cross-compiling)"
        envs = resolver.matches(Requirement(OPENCL.tags, optional=True))
        features["opencl"] = [
            {"number": available.number, **available.features()} for available in available_devices(envs)
        ]
    except LinkError:
        raise
    except CkflowError as error:
        log.warning("%s", error)
    return features


def read_occupancy(workspace: Workspace, target: Target) -> Occupancy:
    """Who holds a target and who waits. It neither joins the queue nor disturbs a timed run. Raises CkflowError."""
    with connect(workspace, target, refuse) as resolver:
        return look_at(resolver.link, functools.partial(stopwatch_for, resolver))


@contextlib.contextmanager
def reserve_target(workspace: Workspace, target: Target, consent: Consent, turn: Turn, for_s: float) -> Iterator[Lease]:
    """Wait for a target, and hold it until the block ends or the time is up. Nothing is measured."""
    with open_resolver(workspace, target, consent) as resolver:
        lease = take_board(resolver.link, turn, functools.partial(stopwatch_for, resolver), for_s)
        try:
            yield lease
        finally:
            lease.release()


def clean_target(workspace: Workspace, target: Target, wait_s: float | None = None) -> str:
    """Waits for any run that is using the folder, and gives its path. It works on a full disk."""
    with open_resolver(workspace, target) as resolver:
        link, root = resolver.link, quote(resolver.link.file_cache.root)
        # Without a stopwatch there, no run can be using the folder.
        lease = take_without_building(link, Turn("cleaning", wait_s))
        try:
            link.file_cache.must(f"cd {root} && rm -rf {' '.join(OWN_FOLDERS)}", f"clean {target.name}")
        finally:
            if lease:
                lease.release()
        return link.file_cache.root

"""What a user asks of a target outside any measurement: its description, and emptying ckflow's folder there."""

from shlex import quote
from typing import Any

from ckflow.board.features import read_features
from ckflow.board.lease import Lease
from ckflow.board.occupancy import Occupancy
from ckflow.board.snapshot import take_snapshot
from ckflow.build.tools import C_COMPILER
from ckflow.deps.resolver import Resolver
from ckflow.measure.gpus import find_gpus
from ckflow.measure.locked_target import open_resolver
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
    raise NotImplementedError


def clean_target(workspace: Workspace, target: Target) -> str:
    """Waits for any run that is using the folder, and gives its path. It works on a full disk."""
    with open_resolver(workspace, target) as resolver:
        link, root = resolver.link, quote(resolver.link.file_cache.root)
        listing = f'for f in {root}/tools/stopwatch-????????????????; do [ -x "$f" ] && echo "$f"; done'
        # Without a stopwatch there, no run can be using the folder.
        leases = [Lease(link, path) for path in link.transport.run(listing).stdout.splitlines()[:1]]
        try:
            link.file_cache.must(f"cd {root} && rm -rf {' '.join(OWN_FOLDERS)}", f"clean {target.name}")
        finally:
            for lease in leases:
                lease.release()
        return link.file_cache.root

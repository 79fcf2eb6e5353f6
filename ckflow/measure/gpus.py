"""Finding a target's NVIDIA GPUs, which takes a reader that is built for it."""

from ckflow.board import nvidia
from ckflow.board.nvidia import NvidiaGpus
from ckflow.board.snapshot import Snapshot
from ckflow.build.tools import C_COMPILER, build_hook_tool
from ckflow.deps.resolver import Resolver
from ckflow.schema.requirement import Requirement
from ckflow.util.errors import CkflowError, LinkError
from ckflow.util.notices import log


def find_gpus(resolver: Resolver, snapshot: Snapshot) -> NvidiaGpus:
    """A target without NVIDIA's driver is not asked. Where NVML does not work, ckflow says so and goes on."""
    link = resolver.link
    if not nvidia.has_driver(snapshot):
        return NvidiaGpus(snapshot)
    try:
        compiler = resolver.resolve(Requirement((*C_COMPILER.tags, f"for-{link.native_abi}")))
        sources = [*sorted(nvidia.SOURCES.glob("*.[ch]")), nvidia.SHARED_HEADER]
        reader = build_hook_tool("gpu_reader", sources, [], compiler, link, resolver.host)
        return NvidiaGpus(snapshot, reader, nvidia.take_survey(link.transport, reader))
    except LinkError:
        raise
    except CkflowError as error:
        log.info("the sensors of the NVIDIA GPU of %s are left out: %s", link.target.name, error)
        return NvidiaGpus(snapshot)

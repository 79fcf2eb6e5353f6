"""Describing a target to its user."""

from typing import Any

from ckflow.board.features import read_features
from ckflow.board.snapshot import take_snapshot
from ckflow.build.tools import C_COMPILER
from ckflow.deps.resolver import Resolver
from ckflow.model.errors import CkflowError, LinkError
from ckflow.model.notices import log
from ckflow.model.requirement import Requirement
from ckflow.opencl.selection import OPENCL, available_devices


def describe_target(resolver: Resolver) -> dict[str, Any]:
    """Its features, with every OpenCL device and the compiler that would be used."""
    link = resolver.link
    features = read_features(take_snapshot(link.transport, link.target.sysroot, link.target.as_root), link.abi)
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

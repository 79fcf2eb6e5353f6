"""This machine's OpenCL devices in pyopencl, with those whose drivers only ckflow knows."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ckflow.deps.env import Env
from ckflow.measure.locked_target import open_resolver
from ckflow.opencl.selection import OPENCL, available_devices, choose_device
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import Target
from ckflow.util.errors import CkflowError
from ckflow.util.workspace import Workspace

_SYSTEM_VENDORS = "/etc/OpenCL/vendors"


def host_envs(workspace: Workspace) -> list[Env]:
    """The OpenCL drivers that this machine has already."""
    with open_resolver(workspace, Target()) as resolver:
        return resolver.matches(Requirement(OPENCL.tags, optional=True))


def host_devices(envs: Sequence[Env]) -> list[Any]:
    """pyopencl's devices, with those of ckflow's OpenCL envs among them.

    pyopencl's loader reads its list of drivers once in a process. If it has already, they cannot be added.
    Two releases of one driver do not work in one process, so only the first is taken.
    """
    import pyopencl  # slow to import, and needed only here

    before = os.environ.get("OCL_ICD_VENDORS")
    own = [env.variables["CKFLOW_OPENCL_LIBRARY"] for env in envs]
    listed = [path.read_text().strip() for path in sorted(Path(before or _SYSTEM_VENDORS).glob("*.icd"))]
    libraries: dict[str, str] = {}
    for library in [*own, *listed]:
        libraries.setdefault(Path(library).name.partition(".so")[0], library)
    with tempfile.TemporaryDirectory() as folder:
        for number, library in enumerate(libraries.values()):
            Path(folder, f"{number:02}.icd").write_text(f"{library}\n")
        os.environ["OCL_ICD_VENDORS"] = f"{folder}/"
        try:
            platforms = pyopencl.get_platforms()
        except pyopencl.Error:
            platforms = []
        finally:
            if before is None:
                del os.environ["OCL_ICD_VENDORS"]
            else:
                os.environ["OCL_ICD_VENDORS"] = before
    for env in envs:
        # PoCL runs the linker at each first launch, and this machine may have only the one that came with it.
        for folder in env.search_paths.get("PATH", []):
            if folder not in os.environ["PATH"].split(os.pathsep):
                os.environ["PATH"] += os.pathsep + folder
    devices: list[Any] = []
    for platform in platforms:
        try:
            devices += platform.get_devices()
        except pyopencl.Error:
            continue
    return devices


def context_for(envs: Sequence[Env], name: str, driver: str) -> Any:
    """A pyopencl context on the device with this name and driver version."""
    import pyopencl

    own = [one.env for one in available_devices(envs) if (one.device.name, one.device.driver) == (name, driver)]
    for device in host_devices([*own, *envs]):
        if device.name.strip() == name.strip() and device.driver_version.strip() == driver.strip():
            return pyopencl.Context([device])
    raise CkflowError(
        f"pyopencl does not see {name} on this machine.",
        "If it is here, call ckflow.opencl_context() before anything else in this process uses pyopencl's platforms.",
    )


def chosen_context(envs: Sequence[Env], device: str) -> Any:
    """A pyopencl context on the device that `--device` would choose."""
    chosen = choose_device(available_devices(envs), device).device
    return context_for(envs, chosen.name, chosen.driver)

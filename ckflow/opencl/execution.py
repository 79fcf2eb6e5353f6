"""Getting a plan and the runner onto a target."""

import secrets
import tempfile
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING

from ckflow.deps.env import Env
from ckflow.transport.link import Link
from ckflow.util.hashing import hash_of

if TYPE_CHECKING:
    from ckflow.opencl.plan import Plan  # brings NumPy, which is slow to import

SOURCES = Path(__file__).with_name("runner")


def stage_plan(plan: "Plan", runner: str, library: str, link: Link, folder: str) -> list[str]:
    """Send a plan's files, and give the command that executes it. `folder` is the caller's to remove."""
    if link.transport.is_local:
        Path(folder).mkdir(parents=True, exist_ok=True)
        paths = [str(path) for path in plan.write(Path(folder))]
    else:
        with tempfile.TemporaryDirectory() as scratch:
            paths = []
            for pack, path in zip(["", *plan.packs], plan.write(Path(scratch)), strict=True):
                if pack and pack not in plan.transient:
                    paths.append(link.file_cache.send(path))
                else:
                    paths.append(f"{folder}/{path.name}")
                    link.transport.put(path, paths[-1])
    return [*link.target.launcher, runner, "plan", library, *map(str, plan.device.index), *paths]


def binaries_setup(driver: Env, link: Link) -> str:
    """Shell text that has the runner keep program binaries on the target."""
    folder = quote(f"{link.file_cache.root}/kernels")
    # A driver can be replaced by one that reports the same version.
    return f"export CKFLOW_BINARIES={folder} CKFLOW_DRIVER={hash_of(driver.path, driver.fingerprint)}\n"


def new_folder(parent: str) -> str:
    """An unused path under `parent`. The folder is not made."""
    return f"{parent}/{secrets.token_hex(4)}"

"""An open connection to a target, with the few facts that everything else needs first."""

from dataclasses import dataclass
from shlex import quote

from ckflow.compat.hooks import OldLinkNames
from ckflow.schema.target import Target
from ckflow.transport.adb import WORKDIR as ADB_WORKDIR
from ckflow.transport.adb import AdbTransport
from ckflow.transport.base import Transport
from ckflow.transport.file_cache import FileCache
from ckflow.transport.local import LocalTransport
from ckflow.transport.ssh import SshTransport
from ckflow.util.abi import abi_of
from ckflow.util.workspace import Workspace

# A 64-bit kernel may carry a 32-bit system, as Raspberry Pi OS does.
_GREETING = """
machine=$(uname -m) system=linux tmp=/tmp
[ -e /lib/ld-linux-armhf.so.3 ] && [ ! -e /lib/ld-linux-aarch64.so.1 ] && [ $machine = aarch64 ] && machine=arm
[ -e /system/bin/linker ] || [ -e /system/bin/linker64 ] && system=android tmp=/data/local/tmp
mkdir -p "$root" && cd "$root" && printf '%s\\n' "$(pwd -P)" "$machine" $system "${CKFLOW_LOCK:-$tmp/ckflow.lock}"
"""


@dataclass(frozen=True)
class Link(OldLinkNames):
    """An open connection to a target, with its file cache and architecture."""

    target: Target
    transport: Transport
    file_cache: FileCache
    #: The architecture of the board's own system.
    native_abi: str
    is_android: bool
    lock: str

    @property
    def abi(self) -> str:
        """The architecture that programs are built for."""
        emulator = next((word for word in self.target.launcher[:1] if "qemu-" in word), "")
        return abi_of(self.target.abi or emulator.rpartition("qemu-")[2] or self.native_abi)


def open_link(target: Target, workspace: Workspace) -> Link:
    """Connect to a target, by the transport that its file names."""
    transport: Transport
    if target.ssh:
        transport, root = SshTransport(target), target.workdir or "~/.ckflow"
    elif target.adb:
        transport, root = AdbTransport(target), target.workdir or ADB_WORKDIR
    else:
        transport, root = LocalTransport(), target.workdir or str(workspace.cache)
    folder = f'"$HOME"/{quote(root[2:])}' if root.startswith("~/") else quote(root)
    try:
        said = FileCache(transport, "").must(f"root={folder}{_GREETING}", f"make ckflow's folder on {target.name}")
    except BaseException:
        transport.close()
        raise
    root, machine, system, lock = said.splitlines()[-4:]
    return Link(
        target, transport, FileCache(transport, root), abi_of(machine), system == "android", target.lock or lock
    )

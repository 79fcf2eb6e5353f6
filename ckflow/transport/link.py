"""An open connection to a target, with the few facts that everything else needs first."""

from dataclasses import dataclass
from shlex import quote

from ckflow.model.abi import abi_of
from ckflow.model.target import Target
from ckflow.model.workspace import Workspace
from ckflow.transport.base import Transport
from ckflow.transport.depot import Depot
from ckflow.transport.local import LocalTransport

# A 64-bit kernel may carry a 32-bit system, as Raspberry Pi OS does.
_GREETING = """
machine=$(uname -m) system=linux tmp=/tmp
[ -e /lib/ld-linux-armhf.so.3 ] && [ ! -e /lib/ld-linux-aarch64.so.1 ] && [ $machine = aarch64 ] && machine=arm
[ -e /system/bin/linker ] || [ -e /system/bin/linker64 ] && system=android tmp=/data/local/tmp
mkdir -p "$root/files" && cd "$root" && printf '%s\\n' "$PWD" "$machine" $system "${CKFLOW_LOCK:-$tmp/ckflow.lock}"
"""


@dataclass(frozen=True)
class Link:
    target: Target
    transport: Transport
    depot: Depot
    #: The architecture of the board's own system.
    native_abi: str
    is_android: bool
    lock: str

    @property
    def abi(self) -> str:
        """The architecture that programs are built for."""
        return self.target.abi or self.native_abi


def open_link(target: Target, workspace: Workspace) -> Link:
    transport, root = LocalTransport(), quote(str(workspace.cache))
    said = Depot(transport, "").must(f"root={root}{_GREETING}", f"make ckflow's folder on {target.name}")
    folder, machine, system, lock = said.splitlines()[-4:]
    return Link(target, transport, Depot(transport, folder), abi_of(machine), system == "android", target.lock or lock)

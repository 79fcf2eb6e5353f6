"""An open connection to a target, with the few facts that everything else needs first."""

import contextlib
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.compat.hooks import OldLinkNames
from ckflow.loading.files import call_problem
from ckflow.loading.plugins import BrokenPluginError, PluginGroup, one_line
from ckflow.schema.point_parts import PluginUsed
from ckflow.schema.target import Target
from ckflow.transport.base import Completed, Transport, TransportKind
from ckflow.transport.file_cache import FileCache
from ckflow.util.abi import abi_of
from ckflow.util.errors import CkflowError, InputError, did_you_mean
from ckflow.util.hashing import hash_of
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
    #: The transport's plug-in, unless it is bundled.
    plugins: tuple[PluginUsed, ...] = ()

    @property
    def abi(self) -> str:
        """The architecture that programs are built for."""
        emulator = next((word for word in self.target.launcher[:1] if "qemu-" in word), "")
        return abi_of(self.target.abi or emulator.rpartition("qemu-")[2] or self.native_abi)


def _check_kind(offered: object) -> TransportKind:
    if not isinstance(offered, TransportKind):
        raise TypeError(f"it must name a TransportKind, and is of type {type(offered).__name__}")
    if problem := call_problem(offered.connect, 1):
        raise TypeError(f"its connect cannot be called: {problem}")
    msgspec.convert((offered.workdir, offered.options), tuple[str, tuple[str, ...]])
    return offered


TRANSPORTS = PluginGroup("ckflow.transports", "transport", _check_kind)


class _OutsideTransport:
    """Calls a transport that is not bundled. Any fault, in its code or its answers, is an error that names it."""

    def __init__(self, kind: TransportKind, target: Target, title: str) -> None:
        self._title = title
        with self._blaming("connect"):
            self._inner = kind.connect(target)
            self.is_local = msgspec.convert(self._inner.is_local, bool)

    @contextlib.contextmanager
    def _blaming(self, method: str) -> Iterator[None]:
        try:
            yield
        except CkflowError:
            raise
        except (Exception, SystemExit) as error:
            raise BrokenPluginError(f"{self._title} failed in {method}: {one_line(error)}.") from error

    def run(self, script: str, timeout: float | None = None) -> Completed:
        with self._blaming("run"):
            done = self._inner.run(script, timeout)
            if not isinstance(done, Completed):
                raise TypeError(f"it gave a {type(done).__name__}, not ckflow's Completed")
            return msgspec.convert(vars(done), Completed)

    def start(self, script: str) -> subprocess.Popen[bytes]:
        with self._blaming("start"):
            process = self._inner.start(script)
            if not isinstance(process, subprocess.Popen) or not (process.stdin and process.stdout):
                raise TypeError("it must give a Popen with pipes for its input and output")
            return process

    def put(self, source: Path, destination: str) -> None:
        with self._blaming("put"):
            self._inner.put(source, destination)

    def get(self, source: str, destination: Path) -> None:
        with self._blaming("get"):
            self._inner.get(source, destination)

    def close(self) -> None:
        with self._blaming("close"):
            self._inner.close()


def open_link(target: Target, workspace: Workspace) -> Link:
    """Connect to a target, by the transport that its file names."""
    in_full = target.in_full()
    plugin = TRANSPORTS.plugin(in_full.transport)
    kind, title = TRANSPORTS.load(plugin), TRANSPORTS.title(plugin)
    if target.ssh_options and not plugin.is_bundled:
        raise InputError(f"the target {target.name} has ssh_options, which are only for ssh.", "Give it options.")
    for key in target.options:
        if key not in kind.options:
            raise InputError(
                f"{title} has no option '{key}'.{did_you_mean(key, kind.options)}",
                f"It has: {', '.join(kind.options) or 'none'}",
            )
    plugins: tuple[PluginUsed, ...] = ()
    if plugin.is_bundled:
        transport = kind.connect(in_full)
    else:
        # An option, such as a container's share of the CPUs, may change the figures.
        options = hash_of(target.options) if target.options else ""
        plugins = (msgspec.structs.replace(PluginUsed.of(plugin), options=options),)
        transport = _OutsideTransport(kind, in_full, title)
    root = target.workdir or kind.workdir or str(workspace.cache)
    folder = f'"$HOME"/{quote(root[2:])}' if root.startswith("~/") else quote(root)
    try:
        greeting = f"root={folder}{_GREETING}"
        said = FileCache(transport, "", target.name).must(greeting, f"make ckflow's folder on {target.name}")
        if len(said.splitlines()) < 4:
            raise CkflowError(f"{title} lost the output of a script on {target.name}.")
    except BaseException:
        transport.close()
        raise
    root, machine, system, lock = said.splitlines()[-4:]
    return Link(
        target,
        transport,
        FileCache(transport, root, target.name),
        native_abi=abi_of(machine),
        is_android=system == "android",
        lock=target.lock or lock,
        plugins=plugins,
    )

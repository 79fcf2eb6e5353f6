"""A target that has been taken for measuring."""

import contextlib
import dataclasses
import functools
import socket
from collections.abc import Iterator
from shlex import quote
from typing import Any

import msgspec

from ckflow.board import timing
from ckflow.board.clocks import cpu_clocks
from ckflow.board.clusters import mhz
from ckflow.board.counters import Counters, read_units
from ckflow.board.energy import EnergyMeters, forbidden_sensors
from ckflow.board.features import read_features
from ckflow.board.instruments import Thermometers
from ckflow.board.lease import PATIENCE_S, take_board
from ckflow.board.pinning import Pinner, undo_file
from ckflow.board.snapshot import Snapshot, root_advice, take_snapshot
from ckflow.board.timing import Job, Stopwatch
from ckflow.board.waiting import InUse, Turn
from ckflow.build.from_source import agree_to_build, build_env
from ckflow.build.tools import C_COMPILER, build_tool
from ckflow.deps.env import Env, shell_text
from ckflow.deps.resolver import Consent, Resolver, refuse
from ckflow.measure.gpus import find_gpus
from ckflow.opencl import execution
from ckflow.opencl.selection import AvailableDevice, available_devices, choose_device
from ckflow.reuse.observing import ReadsTracker
from ckflow.reuse.shared_files import SharedFiles
from ckflow.schema.device import Device
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import Target
from ckflow.transport.link import Link, open_link
from ckflow.util.errors import CkflowError
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log
from ckflow.util.workspace import Workspace


class LockedTarget:
    """A target whose lock ckflow holds, with its features, clocks and stopwatch."""

    def __init__(self, resolver: Resolver, turn: Turn | None = None) -> None:
        self.resolver, self.workspace, self.link = resolver, resolver.workspace, resolver.link
        self.name = self.link.target.name
        self._devices: dict[tuple[str, ...], AvailableDevice] = {}
        self._counters: dict[tuple[str, ...], Counters] = {}
        # A cache on a shared file system serves several machines.
        owner = hash_of(self.link.lock, self.link.transport.is_local and socket.gethostname())
        self._scratch = f"{self.link.file_cache.root}/scratch/{owner}"
        self._turn = turn or Turn()
        self._take(self._turn)
        if forbidden := forbidden_sensors(self.snapshot):
            log.info("energy is left out, because %s cannot be read. %s", forbidden[0], root_advice(self.link))

    def _take(self, turn: Turn) -> None:
        """Wait for the board, clear what a dead run left on it, and read its features."""
        link = self.link
        self.lease = take_board(link, turn, functools.partial(stopwatch_for, self.resolver))
        #: By a hash of the program's folder.
        self.shared_files: dict[str, SharedFiles] = {}
        try:
            path = stopwatch_for(self.resolver)
            self.stopwatch = Stopwatch(link, path, self.lease, execution.new_folder(self._scratch))
            self.tracker = ReadsTracker(link, path)
            clearing = f"rm -rf {quote(self._scratch)}; mkdir -p {quote(self.stopwatch.scratch)}"
            link.file_cache.must(clearing, f"make a folder on {self.name}")
            self._look()
            if self.pinner.undo_abandoned():
                self._look()
            self.pinner.enable_sensors()
        except BaseException:
            self.lease.release()
            raise

    def _look(self) -> None:
        self.snapshot = take_snapshot(self.link.transport, self.link.target.sysroot, self.link.target.as_root)
        self.gpus = find_gpus(self.resolver, self.snapshot)
        self.features: dict[str, Any] = read_features(self.snapshot, self.link.abi) | self.gpus.features()
        self.pinner = Pinner(self.link, self.snapshot)
        self.thermometers, self.energy_meters = Thermometers(self.snapshot), EnergyMeters(self.snapshot)
        self._steady_features = _steady_features(self.snapshot, self.link.abi)

    def retake(self) -> None:
        """After a lost link or a reboot."""
        self.lease.release()
        self.link.file_cache.forget()
        turn = self._turn
        if turn.wait_s is not None:  # the board may not have noticed yet that the last lease is over
            turn = dataclasses.replace(turn, wait_s=turn.wait_s + 2 * PATIENCE_S)
        self._take(turn)

    def give_back(self) -> None:
        try:
            with contextlib.suppress(CkflowError):
                if self.lease.is_held:
                    self.pinner.restore()
                    self.link.transport.run(f"rm -rf {quote(self._scratch)}")
        finally:
            self.lease.release()

    def platform_key(self) -> list[object]:
        """What the platform adds to a point's identity."""
        return [*self._steady_features, self.link.target.launcher]

    def counters(self, names: tuple[str, ...]) -> Counters:
        """Raises InputError for one that the target lacks or forbids."""
        if names not in self._counters:
            units = read_units(self.link) if names else []
            kinds = len({cluster.get("core") for cluster in self.features["cpu"]["clusters"]})
            counters = Counters(names, units, self.name, is_android=self.link.is_android, core_kinds=kinds)
            if names:
                trial = Job([self.stopwatch.path, "inspect"], self.stopwatch.scratch, 60, counters=counters.events)
                counters.check(self.stopwatch.run(trial)[0].counters)
            self._counters[names] = counters
        return self._counters[names]

    def build_instruments(self, builder: Link) -> tuple[Stopwatch, ReadsTracker]:
        """What runs and observes a build: on the target itself, or on the host for a cross-compiler."""
        return (self.stopwatch, self.tracker) if builder is self.link else self._host_instruments

    def build_stopwatch(self, builder: Link) -> Stopwatch:
        """What runs a build that is not observed."""
        return self.build_instruments(builder)[0]

    @functools.cached_property
    def host_resolver(self) -> Resolver:
        """Finds what the host itself needs."""
        host = self.resolver.host
        return self.resolver if host is self.link else Resolver(self.workspace, host, host, self.resolver.consent)

    @functools.cached_property
    def _host_instruments(self) -> tuple[Stopwatch, ReadsTracker]:
        host = self.resolver.host
        path = stopwatch_for(self.host_resolver)
        return Stopwatch(host, path, None, f"{host.file_cache.root}/builds"), ReadsTracker(host, path)

    @property
    def runner(self) -> str:
        compiler = self.resolver.resolve(C_COMPILER)
        return build_tool(execution.SOURCES, compiler, self.link, self.resolver.host, loads_libraries=True)

    def device(self, envs: list[Env], wanted: str) -> AvailableDevice:
        """A card or a kernel driver can change while the library's file does not, so ask it again."""
        from ckflow.opencl.probing import Prober  # brings NumPy, which is slow to import

        key = (wanted, *(env.name for env in envs))
        if key not in self._devices:
            available = choose_device(available_devices(envs), wanted)
            listed, _ = Prober(self.link, self.runner, available.env.path).devices()
            if available.device.key not in [device.key for device in listed]:
                fresh = self.resolver.refresh(available.env, force=True)
                if not fresh:
                    raise CkflowError(
                        f"{available.device.name} no longer works on {self.name}.", "Look again: ckflow detect opencl"
                    )
                available = choose_device(
                    available_devices(fresh), wanted if ":" not in wanted else available.device.type
                )
            self._devices[key] = self._probed(available)
        return self._devices[key]

    def _probed(self, available: AvailableDevice) -> AvailableDevice:
        """The device with the answers to any probes that are newer than its env. The env keeps them."""
        from ckflow.opencl.probes import unanswered
        from ckflow.opencl.probing import Prober

        if not unanswered(available.device):
            return available
        env = self.resolver.registry.get(available.env.name)
        device = Prober(self.link, self.runner, env.path, shell_text([env])).probed(available.device)
        known = msgspec.convert(env.data["devices"], list[Device])
        devices = [device if other.key == device.key else other for other in known]
        env = msgspec.structs.replace(env, data={**env.data, "devices": msgspec.to_builtins(devices)})
        self.resolver.registry.update(env)
        return AvailableDevice(available.number, env, device)


def _steady_features(snapshot: Snapshot, abi: str) -> list[object]:
    """A board's model, system and clusters, which are the same hot or cold, and with or without --as-root."""
    snapshot = snapshot.without_root()
    features = read_features(snapshot, abi)
    uncapped_mhz = {cpu: mhz(clock.rates[-1]) for clock in cpu_clocks(snapshot) for cpu in clock.cpus}
    clusters = []
    for cluster in features["cpu"]["clusters"]:
        # Stored identities hold the limit, so it stays, as it reads when nothing caps the clock.
        if "limit_mhz" in cluster:
            cluster["limit_mhz"] = uncapped_mhz.get(cluster["cpus"][0], cluster.get("max_mhz"))
        clusters.append([cluster.get(key) for key in ("core", "cpus", "offline", "max_mhz", "limit_mhz", "governor")])
    return [features["platform"].get("model"), features["os"], clusters]


def stopwatch_for(resolver: Resolver) -> str:
    """The stopwatch's path on a target. It is built if the target lacks it."""
    compiler = resolver.resolve(Requirement((*C_COMPILER.tags, f"for-{resolver.link.native_abi}")))
    return build_tool(timing.SOURCES, compiler, resolver.link, resolver.host)


@contextlib.contextmanager
def connect(workspace: Workspace, target: Target, consent: Consent) -> Iterator[Resolver]:
    """Contact a target, and change nothing on it."""
    link = open_link(target, workspace)
    with contextlib.closing(link.transport):
        yield Resolver(workspace, link, link if target == Target() else open_link(Target(), workspace), consent)


@contextlib.contextmanager
def open_resolver(workspace: Workspace, target: Target, consent: Consent = refuse) -> Iterator[Resolver]:
    """Contact a target without waiting for it. If a dead run left its clocks pinned, they are restored."""
    with connect(workspace, target, consent) as resolver:
        if resolver.link.transport.run(f"test -s {quote(undo_file(resolver.link))}").code == 0:
            with contextlib.suppress(InUse):
                LockedTarget(resolver, Turn("restoring clocks", wait_s=0)).give_back()
        yield resolver


@contextlib.contextmanager
def lock_target(
    workspace: Workspace, target: Target, consent: Consent = refuse, turn: Turn | None = None
) -> Iterator[LockedTarget]:
    """Wait for a target, hold it for the block, and then put its clocks back."""
    with connect(workspace, target, consent) as resolver:
        locked = LockedTarget(resolver, turn)
        try:
            yield locked
        finally:
            locked.give_back()


def install_source(resolver: Resolver, source: Env, wait_s: float | None = None) -> Env:
    """Build a source that the user has named. The target is held meanwhile, so that no timing runs beside the build."""
    agree_to_build(resolver, source)
    locked = LockedTarget(resolver, Turn(f"building {source.name}", wait_s))
    try:
        return build_env(resolver, source, locked.build_stopwatch)
    finally:
        locked.give_back()

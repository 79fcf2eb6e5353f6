"""A target that has been taken for measuring."""

import contextlib
import functools
import socket
from collections.abc import Iterator
from shlex import quote
from typing import Any

from ckflow.board import timing
from ckflow.board.features import read_features
from ckflow.board.lease import Lease
from ckflow.board.snapshot import take_snapshot
from ckflow.board.timing import Stopwatch
from ckflow.build.tools import C_COMPILER, build_tool
from ckflow.deps.env import Env
from ckflow.deps.resolver import Consent, Resolver, refuse
from ckflow.model.errors import CkflowError
from ckflow.model.hashing import hash_of
from ckflow.model.requirement import Requirement
from ckflow.model.target import Target
from ckflow.model.workspace import Workspace
from ckflow.opencl import execution
from ckflow.opencl.probing import Prober
from ckflow.opencl.selection import Offer, choose_device, offers
from ckflow.transport.link import open_link


@contextlib.contextmanager
def open_resolver(workspace: Workspace, target: Target, consent: Consent = refuse) -> Iterator[Resolver]:
    link = open_link(target, workspace)
    with contextlib.closing(link.transport):
        yield Resolver(workspace, link, link if target == Target() else open_link(Target(), workspace), consent)


class Machine:
    def __init__(self, resolver: Resolver) -> None:
        self.resolver, self.workspace, self.link = resolver, resolver.workspace, resolver.link
        self.name = self.link.target.name
        self._offers: dict[tuple[str, ...], Offer] = {}
        self.take()

    def take(self) -> None:
        """Wait for the board, clear what a dead run left on it, and read its features."""
        link = self.link
        compiler = self.resolver.resolve(Requirement((*C_COMPILER.tags, f"for-{link.native_abi}")))
        path = build_tool(timing.SOURCES, compiler, link, self.resolver.host)
        # A cache on a shared file system serves several machines.
        scratch = f"{link.depot.root}/scratch/{hash_of(link.lock, link.transport.is_local and socket.gethostname())}"
        self.stopwatch = Stopwatch(link, path, Lease(link, path), scratch)
        try:
            link.depot.must(f"rm -rf {quote(scratch)} && mkdir -p {quote(scratch)}", f"make a folder on {self.name}")
            self.snapshot = take_snapshot(link.transport, link.target.sysroot)
            self.features: dict[str, Any] = read_features(self.snapshot, link.abi)
        except BaseException:
            self.stopwatch.lease.release()
            raise

    def give_back(self) -> None:
        with contextlib.suppress(CkflowError):
            self.link.transport.run(f"rm -rf {quote(self.stopwatch.scratch)}")
        self.stopwatch.lease.release()

    @functools.cached_property
    def runner(self) -> str:
        compiler = self.resolver.resolve(C_COMPILER)
        return build_tool(execution.SOURCES, compiler, self.link, self.resolver.host, loads_libraries=True)

    def device(self, envs: list[Env], wanted: str) -> Offer:
        """A card or a kernel driver can change while the library's file does not, so ask it again."""
        key = (wanted, *(env.name for env in envs))
        if key not in self._offers:
            offer = choose_device(offers(envs), wanted)
            listed, _ = Prober(self.link, self.runner, offer.env.path).devices()
            if device_key(offer) not in [device_key(Offer("", offer.env, device)) for device in listed]:
                fresh = self.resolver.refresh(offer.env, force=True)
                if not fresh:
                    raise CkflowError(
                        f"{offer.device.name} no longer works on {self.name}.", "Look again: ckflow detect opencl"
                    )
                offer = choose_device(offers(fresh), wanted if ":" not in wanted else offer.device.type)
            self._offers[key] = offer
        return self._offers[key]


def device_key(offer: Offer) -> list[object]:
    """What tells one device and driver from another."""
    device = offer.device
    return [device.name, device.version, device.driver, device.compute_units, device.index]


@contextlib.contextmanager
def open_machine(workspace: Workspace, target: Target, consent: Consent = refuse) -> Iterator[Machine]:
    with open_resolver(workspace, target, consent) as resolver:
        machine = Machine(resolver)
        try:
            yield machine
        finally:
            machine.give_back()

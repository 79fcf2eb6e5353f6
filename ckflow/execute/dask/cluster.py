"""Starting and reaching Dask's processes. Every address is explicit, because Dask's defaults are public."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Any

from ckflow.compat.farm import refuse_old_clients
from ckflow.execute.dask import worker
from ckflow.execute.dask.handshake import VERSION_LABEL
from ckflow.schema.target import Target
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.notices import log
from ckflow.util.version import VERSION
from ckflow.util.workspace import Workspace

try:
    import dask
    from distributed import Client, Scheduler, Security, Worker
except ImportError:
    raise CkflowError("this needs Dask.", "Install it: pip install 'ckflow[farm]'") from None

#: A worker announces its target and that target's tags as Dask resources with these prefixes.
TARGET, TAG = "ckflow-target:", "ckflow-tag:"
#: Dask serves HTTP even without a dashboard.
_NO_DASHBOARD: dict[str, Any] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
#: By default Dask watches itself a hundred times a second, which a measurement on the same host would feel.
_QUIET = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
}
#: The files of --tls-ca-file, --tls-cert and --tls-key. Without them, Dask's own configuration applies.
Tls = Mapping[str, str | None]


def _security(tls: Tls, role: str) -> Security:
    if not any(tls.values()):
        return Security()
    if not (tls["tls_ca_file"] and tls["tls_cert"]):
        raise InputError("TLS needs both --tls-ca-file and --tls-cert.")
    own = {f"tls_{role}_cert": tls["tls_cert"], f"tls_{role}_key": tls["tls_key"] or None}
    return Security(require_encryption=True, tls_ca_file=tls["tls_ca_file"], **own)


def _address(text: str, security: Security) -> str:
    return text if "://" in text else f"{'tls' if security.require_encryption else 'tcp'}://{text}"


@contextlib.contextmanager
def _explained(doing: str) -> Iterator[None]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        with dask.config.set(_QUIET):
            yield
    except (OSError, RuntimeError, TypeError, ValueError, asyncio.TimeoutError) as error:
        raise CkflowError(
            f"cannot {doing}: {error.__cause__ or error}", "Check the address and the TLS files."
        ) from None


def connect(address: str, tls: Tls) -> Client:
    """A client of the scheduler at an address."""
    with _explained(f"reach the scheduler at {address}"):
        security = _security(tls, "client")
        return Client(_address(address, security), security=security, timeout=10, set_as_default=False)


def serve_scheduler(host: str, port: int, tls: Tls) -> None:
    """Run a scheduler until it is interrupted."""

    async def serve() -> None:
        security = _security(tls, "scheduler")
        protocol = "tls" if security.require_encryption else "tcp"
        async with Scheduler(host=host, port=port, protocol=protocol, security=security, **_NO_DASHBOARD) as scheduler:
            scheduler.set_metadata([VERSION_LABEL], VERSION)
            log.info("the scheduler is at %s", scheduler.address)
            await scheduler.finished()

    refuse_old_clients()
    with _explained("start the scheduler"):
        asyncio.run(serve())


def serve_worker(workspace: Workspace, target: Target, address: str, host: str, tls: Tls, agreed: bool) -> None:
    """Offer a target to a scheduler until interrupted. `agreed` allows downloads."""

    async def serve() -> None:
        security = _security(tls, "worker")
        resources = {TARGET + target.name: 1.0, **{TAG + tag: 1.0 for tag in target.tags}}
        resources[VERSION_LABEL + VERSION] = 1.0
        # One thread is one job at a time. Dask's memory watch would pause it for reasons of its own.
        async with Worker(
            _address(address, security), host=host, nthreads=1, resources=resources, security=security,
            memory_limit=0, heartbeat_interval="5s", death_timeout=60, **_NO_DASHBOARD,
        ) as started:  # fmt: skip
            log.info("%s is offered to %s", target.name, address)
            await started.finished()

    refuse_old_clients()
    worker.hosts.append(worker.Host(workspace, target, agreed))
    try:
        with _explained(f"join the scheduler at {address}"):
            asyncio.run(serve())
    finally:
        worker.hosts[0].abort()
        worker.hosts[0].close()

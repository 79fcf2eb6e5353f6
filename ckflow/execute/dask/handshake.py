"""Making sure that a farm runs the user's code. Programs are sent to workers, but ckflow and its plug-ins are not."""

import importlib.metadata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ckflow.compat.farm import UNANNOUNCED_VERSION
from ckflow.loading.library import library_hash
from ckflow.loading.plugins import outside_plugins
from ckflow.util.errors import CkflowError
from ckflow.util.hashing import hash_of
from ckflow.util.notices import warn_once
from ckflow.util.version import VERSION

if TYPE_CHECKING:
    from distributed import Client

#: Starts a Dask resource of each worker, and is a key of the scheduler's metadata. Both are plain text, which any
#: release can read. A call would not do: it names modules that another release may lack.
VERSION_LABEL = "ckflow-version:"
#: A transport only reaches the worker's own board, so the user's machine has no say in it.
_WORKERS_OWN_GROUP = "ckflow.transports"


def check_scheduler(client: "Client") -> None:
    """A scheduler unpickles each call that it passes on, so it needs the same ckflow too."""
    version = client.get_metadata([VERSION_LABEL], None)
    if version is None:  # not started by a `ckflow scheduler` that announces it
        try:
            version = client.run_on_scheduler(importlib.metadata.version, "ckflow")
        except ImportError:
            raise CkflowError("the scheduler has no ckflow.", "Start it with: ckflow scheduler") from None
    _check_version("the scheduler", version)


def check_worker(target: str, resources: Iterable[str]) -> None:
    """Refuse a worker of another release, by the Dask resources that it announces."""
    version = UNANNOUNCED_VERSION
    for resource in resources:
        if resource.startswith(VERSION_LABEL):
            version = resource.removeprefix(VERSION_LABEL)
    _check_version(f"the worker of {target}", version)


def _check_version(process: str, version: str) -> None:
    if version != VERSION:
        raise CkflowError(
            f"{process} has ckflow {version}, and this command has {VERSION}.",
            f"Install the same version there, and start it again: pip install 'ckflow[farm]=={VERSION}'",
        )


@dataclass(frozen=True)
class InstalledCode:
    """What may differ between two machines with the same release."""

    #: The hash of ckflow/nn.
    library: str
    #: For each distribution with plug-ins, its version and a hash of their code.
    plugins: dict[str, str]

    @classmethod
    def here(cls) -> "InstalledCode":
        hashes: dict[tuple[str, str], dict[str, list[str]]] = {}
        for plugin in outside_plugins():
            entry = plugin.entry
            if entry.group != _WORKERS_OWN_GROUP:
                own = hashes.setdefault((plugin.distribution, plugin.version), {})
                own[f"{entry.group} {entry.name}"] = [entry.value, plugin.code_hash()]
        plugins = {name: f"{version} ({hash_of(own)[:8]})" for (name, version), own in hashes.items()}
        return cls(library_hash(), plugins)

    def check(self, workers: "InstalledCode", target: str) -> None:
        """Refuse other code under the same name. What only one side has cannot pass for the other's, and is said."""
        worker = f"the worker of {target}"
        if workers.library != self.library:
            theirs, ours = (f"{VERSION} (ckflow/nn {code.library[:8]})" for code in (workers, self))
            raise CkflowError(
                f"{worker} has ckflow {theirs}, and this command has {ours}.", "Install the same code on both."
            )
        for name in sorted(self.plugins.keys() | workers.plugins.keys()):
            if name not in workers.plugins:
                warn_once(f"{worker} lacks the plug-in {name}, and measures without it.")
            elif name not in self.plugins:
                warn_once(f"{worker} has the plug-in {name} {workers.plugins[name]}, which this machine lacks.")
            elif workers.plugins[name] != self.plugins[name]:
                raise CkflowError(
                    f"{worker} has the plug-in {name} {workers.plugins[name]}, and this machine has "
                    f"{self.plugins[name]}.",
                    "Install the same code on both, and start the worker again.",
                )

"""What `tune_kernel` returns."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from ckflow.api.sweeps import FilePath, TuningResult
from ckflow.share.winners.files import write_winners
from ckflow.tuning.kernel import host_driver
from ckflow.tuning.kernel.hooks import KernelHooks
from ckflow.tuning.kernel.host_devices import context_for, host_envs
from ckflow.tuning.kernel.kernel import Kernel
from ckflow.util.errors import InputError
from ckflow.util.workspace import Workspace


@dataclass(frozen=True)
class KernelResult(TuningResult):
    """The result of `tune_kernel`, which can also build its winner."""

    #: Whether the candidates' outputs were checked.
    checked: bool
    _kernel: Kernel = dataclasses.field(repr=False)
    _hooks: KernelHooks = dataclasses.field(repr=False)
    _device: Mapping[str, Any] = dataclasses.field(repr=False)

    @property
    def winner(self) -> pd.DataFrame:
        """The one row of `winners`."""
        return self.winners

    def write(self, path: FilePath, *, problem: str | None = None) -> None:
        """Add the winner to a C header or a JSON file, under its problem's size or the name `problem`."""
        shipment = self._shipment if problem is None else self._shipment.with_fields(problem=str(problem))
        write_winners(shipment, Path(path).expanduser(), is_named=problem is not None)

    def __iter__(self) -> NoReturn:
        """Kernel Tuner gives a pair, which its users unpack."""
        raise InputError(
            "tune_kernel gives one result, and not Kernel Tuner's pair.",
            "Read result.best and result.points. ckflow.load() has this search's trials.",
        )

    def context(self) -> Any:
        """A pyopencl context on the device that was tuned, if that is on this machine."""
        return context_for(host_envs(Workspace.find()), self._device["name"], self._device["driver"])

    def kernel(self, context: Any) -> host_driver.BuiltKernel:
        """The winner, built in a pyopencl context. Call it with a queue and the kernel's arguments."""
        if type(context).__name__ != "Context":
            raise InputError("kernel takes a pyopencl.Context.", "result.context() gives one.")
        instance = self._kernel.instance(self.best)
        return host_driver.BuiltKernel(context, self._kernel, instance, self._hooks.values(self.best))

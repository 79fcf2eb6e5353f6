"""Refusing the clients of release 0.1.0 in words that they can show.

Such a client checks no version before it sends a pickled `ckflow.farm.remote._Call`. If that could not be unpickled,
it would take the worker for lost, and wait for it.
"""

import importlib
import operator
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from ckflow.util.version import VERSION

#: The only release whose workers do not announce their version.
UNANNOUNCED_VERSION = "0.1.0"
_OLD_MODULE = "ckflow.farm.remote"


class _Unpickled:
    """Becomes `function(*arguments)` where it is unpickled."""

    def __init__(self, function: object, *arguments: object) -> None:
        self._recipe = (function, arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


class _Call:
    """Stands for that release's class, on a scheduler and on a worker."""

    __module__ = _OLD_MODULE
    method: str

    def __getstate__(self) -> dict[str, object]:
        """As a scheduler passes it on. A worker of that release then refuses it too, and quotes these words."""
        if self.method == "lacking":
            return {"method": "lacking", "arguments": (f"{VERSION}, which the scheduler has", [])}
        return vars(self)

    def __call__(self) -> SimpleNamespace:
        """The reply, made only of what that release can unpickle."""
        error = None
        if self.method != "close":
            message = f"its worker has ckflow {VERSION}, and this command has {UNANNOUNCED_VERSION}."
            fix = f"Install the same version here: pip install 'ckflow[farm]=={VERSION}'"
            errors = _Unpickled(importlib.import_module, "ckflow.model.errors")
            error = _Unpickled(operator.methodcaller("CkflowError", message, fix), errors)
        return SimpleNamespace(value=None, error=error, notices=[])


def refuse_old_clients() -> None:
    """Have this process, a scheduler or a worker, understand the first call of such a client."""
    for name in ("ckflow.farm", _OLD_MODULE):
        sys.modules[name] = ModuleType(name)
    vars(sys.modules[_OLD_MODULE])["_Call"] = _Call

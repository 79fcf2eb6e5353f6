"""The public names for OpenCL programs: plans and devices. docs/api.md describes each.

The modules of this package are internal: they hold those names, and run plans with the C program in runner/.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ckflow.opencl.families import family_of
    from ckflow.opencl.outcome import Outcome
    from ckflow.opencl.plan import MAX_PACK_BYTES, Buffer, Data, Launch, LocalMemory, Plan, Timing
    from ckflow.schema.device import Device, Family

__all__ = [
    "MAX_PACK_BYTES",
    "Buffer",
    "Data",
    "Device",
    "Family",
    "Launch",
    "LocalMemory",
    "Outcome",
    "Plan",
    "Timing",
    "family_of",
]

_MODULES = {
    "MAX_PACK_BYTES": "ckflow.opencl.plan",
    "Buffer": "ckflow.opencl.plan",
    "Data": "ckflow.opencl.plan",
    "Device": "ckflow.schema.device",
    "Family": "ckflow.schema.device",
    "Launch": "ckflow.opencl.plan",
    "LocalMemory": "ckflow.opencl.plan",
    "Outcome": "ckflow.opencl.outcome",
    "Plan": "ckflow.opencl.plan",
    "Timing": "ckflow.opencl.plan",
    "family_of": "ckflow.opencl.families",
}

# Hidden from type checkers, so that they still report a misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """Import a name on first use. Plans need NumPy, which is slow to import, and listing devices does not."""
        if name not in _MODULES:
            raise AttributeError(f"module 'ckflow.opencl' has no attribute '{name}'")
        return getattr(importlib.import_module(_MODULES[name]), name)

"""Every runtime, by the value of the choice `runtime`."""

from ckflow.nn.runtimes.base import Runtime

RUNTIMES: dict[str, Runtime] = {}

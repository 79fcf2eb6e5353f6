"""One name for each architecture, however a kernel or a compiler spells it."""

import re

# `armhf` is Debian's: ARMv7 or later. Its instructions are illegal on the two before it.
_SPELLINGS = {
    "aarch64": r"aarch64|arm64",
    "armv5": r"armv5",
    "armv6": r"armv6",
    "armhf": r"arm",
    "x86_64": r"x86.64|amd64",
    "x86": r"i\d86|x86",
}


def abi_of(machine: str) -> str:
    """The architecture's name, from `uname -m` or a target triple."""
    known = (abi for abi, pattern in _SPELLINGS.items() if re.match(pattern, machine))
    return next(known, machine.partition("-")[0])

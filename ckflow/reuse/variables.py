"""Which environment variables can change a result, and how their values are recorded without giving them away."""

import functools
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping

from ckflow.util.hashing import hash_of

#: Libraries build these names from parts, so the names occur in no file.
_OF_RUNTIMES = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|GOTO|BLIS|TBB|LD|MALLOC|GLIBC|POCL|OCL|CL_CONFIG|CUDA|MALI|ARM_COMPUTE|QEMU|LC)_\w+"
    r"|\w+_NUM_THREADS|PYTHON\w+|GOMAXPROCS|GOGC|LANG"
)
#: These differ between two logins or terminals. PATH counts through the tools that it gives.
_OF_THE_LOGIN = re.compile(
    r"_|PATH|PWD|OLDPWD|SHLVL|SHELL|HOME|USER|LOGNAME|HOSTNAME|MAIL|PS\d|LS_COLORS|LINES|COLUMNS|COLORTERM|TERM(_\w+)?"
    r"|(WAYLAND_)?DISPLAY|XAUTHORITY|WINDOWID|STY|TMUX\w*|(SSH|SUDO|DBUS|XDG_SESSION|XDG_RUNTIME|LC_TERMINAL)(_\w+)?"
    r"|MAKEFLAGS|MAKELEVEL|MFLAGS|CKFLOW_\w+|PYTEST_\w+"
)
_HARMLESS_VALUE = re.compile(r"[\w,.:{}-]{0,24}", re.ASCII)
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|LICENSE|HOST|USER")
#: A name this short must stand alone to count, as in the stopwatch's inspect.c.
_SHORT_NAME = 3
_DIGEST_DIGITS = 6


def runtime_variables(environment: Iterable[str]) -> set[str]:
    """The variables that set up threads, allocators, loaders and drivers. They count for every run."""
    return {name for name in environment if _OF_RUNTIMES.fullmatch(name)}


def variables_named_in(content: bytes, environment: Iterable[str]) -> set[str]:
    """The variables whose names occur in a file or a command, which may therefore read them."""
    named = set()
    for name in environment:
        encoded = os.fsencode(name)
        if encoded in content and (len(name) > _SHORT_NAME or re.search(rb"\b%s\b" % re.escape(encoded), content)):
            named.add(name)
    return named


def recorded_values(names: Collection[str], environment: Mapping[str, str]) -> dict[str, str]:
    """The named variables as they are stored: a harmless value itself, and otherwise # and a digest."""
    recorded = {}
    for name in sorted(names):
        if name not in environment or not name.isascii() or _OF_THE_LOGIN.fullmatch(name):
            continue
        value = environment[name]
        if not _OF_RUNTIMES.fullmatch(name) or _SECRET_NAME.search(name):
            recorded[name] = "#" + _digest_of_a_secret(name, value)
        elif _HARMLESS_VALUE.fullmatch(value):
            recorded[name] = value
        else:
            recorded[name] = "#" + hash_of(ascii(value))[:_DIGEST_DIGITS]
    return recorded


@functools.cache
def _digest_of_a_secret(name: str, value: str) -> str:
    """Slow to compute, as a password's hash is, and so short that countless other values have it too."""
    digest = hashlib.scrypt(os.fsencode(value), salt=f"ckflow {name}".encode(), n=1 << 13, r=8, p=1)
    return digest.hex()[:_DIGEST_DIGITS]

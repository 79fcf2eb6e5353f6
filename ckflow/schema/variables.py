"""Which environment variables can change a result, and how their values are recorded without giving them away."""

import os
import re
from collections.abc import Collection, Iterable, Mapping

from ckflow.util.hashing import hash_of
from ckflow.util.privacy import secret_digest

#: Libraries build these names from parts, so the names occur in no file.
_OF_RUNTIMES = re.compile(
    r"(OMP|GOMP|KMP|MKL|OPENBLAS|GOTO|BLIS|TBB|LD|MALLOC|GLIBC|POCL|OCL|CL_CONFIG|CUDA|MALI|ARM_COMPUTE|QEMU|LC)_\w+"
    r"|\w+_NUM_THREADS|PYTHON\w+|GOMAXPROCS|GOGC|LANG"
)
#: These differ between two logins, terminals or CI jobs. Nearly every library names some, and so does a repository's
#: workflow, which is among its sources. A change in them is a doubt.
_OF_THE_LOGIN_OR_JOB = re.compile(
    r"SHELL|HOME|USER|LOGNAME|HOSTNAME|MAIL|PS\d|LS_COLORS|LINES|COLUMNS|COLORTERM|TERM(_\w+)?"
    r"|(WAYLAND_)?DISPLAY|XAUTHORITY|WINDOWID|STY|TMUX\w*|(SSH|SUDO|DBUS|XDG_SESSION|XDG_RUNTIME|LC_TERMINAL)(_\w+)?"
    r"|CKFLOW_(WORKSPACE|CACHE|LOCK|MEASURED_BY|JOB_URL|SOURCE)|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID"
    r"|(GITHUB|ACTIONS|GITLAB|BUILDKITE|JENKINS)_\w+|GH_TOKEN|RUNNER_(NAME|TEMP|TOOL_CACHE|TRACKING_ID|WORKSPACE)"
    r"|CI_(BUILDS|COMMIT|CONCURRENT|JOB|MERGE_REQUEST|PIPELINE|PROJECT|REGISTRY|REPOSITORY|RUNNER)_\w+"
    r"|BUILD_(DISPLAY_NAME|ID|NUMBER|TAG|URL)|GIT_(BRANCH|COMMIT)|CIRCLE_(BRANCH|BUILD_NUM|BUILD_URL|SHA1)"
)
#: Each has a record of its own: the folders that were searched, and the working folder.
_OF_PATHS = ("PATH", "PWD")
_HARMLESS_VALUE = re.compile(r"[\w,.:{}-]{0,24}", re.ASCII)
#: A runtime's variable with such a name is not spelled out. That is wider than what is masked as a secret in text.
_MAY_BE_PRIVATE = re.compile("KEY|TOKEN|SECRET|PASS|AUTH|LICENSE|HOST|USER")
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


def counted_values(
    named: Collection[str], environment: Mapping[str, str], *, typed: Collection[str] = ()
) -> dict[str, str]:
    """The variables whose change surely counts, as they are stored: a harmless value itself, or # and a digest.

    They are those that are `typed` in a command, and the `named` ones that are not the login's.
    """
    counted = {}
    for name, value in sorted(environment.items()):
        is_of_runtimes = _OF_RUNTIMES.fullmatch(name) is not None
        is_used = name in named and not _OF_THE_LOGIN_OR_JOB.fullmatch(name)
        if name in _OF_PATHS or not name.isascii() or not (is_used or name in typed):
            continue
        if not is_of_runtimes or _MAY_BE_PRIVATE.search(name):
            counted[name] = "#" + secret_digest(name, value)
        elif _HARMLESS_VALUE.fullmatch(value):
            counted[name] = value
        else:
            counted[name] = "#" + hash_of(ascii(value))[:_DIGEST_DIGITS]
    return counted


def login_digest(named: Collection[str], environment: Mapping[str, str]) -> str:
    """One digest of the login's variables among the named ones."""
    values = [(name, environment.get(name)) for name in sorted(named) if _OF_THE_LOGIN_OR_JOB.fullmatch(name)]
    return hash_of(ascii(values))[:_DIGEST_DIGITS]


def environment_digest(environment: Mapping[str, str]) -> str:
    """One digest of all the other variables. A program may build a name from parts, and so read any."""
    names = sorted(name for name in environment if name not in _OF_PATHS and not _OF_THE_LOGIN_OR_JOB.fullmatch(name))
    return secret_digest("", ascii([(name, environment[name]) for name in names]))

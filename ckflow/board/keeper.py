"""The keeper: a link to the stopwatch on a board, through which ckflow joins the queue or looks at it."""

import functools
import secrets
from collections.abc import Callable
from pathlib import Path
from shlex import join

from ckflow.board.lock_file import LOOK_BEGINS, read_look, shell_look
from ckflow.board.occupancy import Occupancy
from ckflow.transport.link import Link
from ckflow.util.hashing import hash_file, hash_of

#: Builds the stopwatch for a board, and gives its path there.
Build = Callable[[], str]


@functools.cache
def _queue_version() -> str:
    sources = Path(__file__).with_name("stopwatch")
    return hash_of([hash_file(sources / name) for name in ("main.c", "lock.c", "queue.c", "leftovers.c")])


def keeper_path(link: Link) -> str:
    """A stopwatch that keeps the queue as this release does. Its name is known without looking for a compiler."""
    return f"{link.file_cache.root}/tools/lock-{link.native_abi}-{_queue_version()}"


def _look_script(link: Link) -> str:
    return join([keeper_path(link), "look", link.lock])


def has_keeper(link: Link) -> bool:
    """Whether the board has a keeper that runs. It is tried, as a folder may be shared with an unlike machine."""
    return link.transport.run(_look_script(link)).code == 0


def install_keeper(link: Link, build: Build) -> str:
    """Build the stopwatch and link to it. Gives its own path, which serves even if the disk has no room for a link."""
    stopwatch, keeper = build(), keeper_path(link)
    partial = f"{keeper}.{secrets.token_hex(4)}"
    link.transport.run(f"{join(['ln', '-s', stopwatch, partial])} && {join(['mv', '-f', partial, keeper])}")
    link.file_cache.forget()  # a `ckflow clean` may be ahead in the queue
    return stopwatch


def look_at(link: Link, build: Build) -> Occupancy:
    """Who holds a board and who waits. The stopwatch is built only if a shell sees no holder and cannot be sure."""
    doing = f"read the lock of {link.target.name}"
    by_shell = f"""{_look_script(link)} 2>/dev/null && exit
{shell_look(link.lock)}
[ -e "$lock" ] || [ ! -x "$(dirname "$lock")" ] || exit 0
open_lock || {{ echo "$lock is not a file that this user can read" >&2; exit 1; }}
look "$(newcomer)"
"""
    said = link.file_cache.must(by_shell, doing)
    if LOOK_BEGINS not in said:  # nobody has taken the board since it started
        return Occupancy()
    look = read_look(said.split("\n"))
    if not look.is_sure:
        script = join([install_keeper(link, build), "look", link.lock])
        look = read_look(link.file_cache.must(script, doing).split("\n"))
    return look.occupancy

"""Reading a board's lock file, from what the stopwatch or a shell prints of it."""

import re
from collections.abc import Iterable
from shlex import quote

import msgspec

from ckflow.board.occupancy import NEWCOMER, Claim, Occupancy, one_line

# The layout of the lock file, as in the stopwatch's queue.c.
_HELD, _FIRST_SLOT, _SLOT_BYTES, _WAITS, _HOLDS = 0, 1024, 256, 2, 4
_TICKET = re.compile(r"(\d{1,4}) (-?\d{1,15}) (\d{1,15}) (\d{1,15})\t([^\t]*)\t(.*)")
#: A line of /proc/locks, as far as the lock's first byte.
_KERNEL_LOCK = re.compile(r"POSIX +\S+ +WRITE +\S+ ([0-9a-f]+):([0-9a-f]+):\d+ (\d+) ")
#: Only in the first namespace of processes, which has this number, does /proc/locks list every lock.
_FIRST_NAMESPACE = "pid:[4026531836]"
LOOK_BEGINS, LOOK_ENDS = "ckflow-look", "ckflow-looked"


def shell_look(lock: str) -> str:
    """Shell functions that stand in for `stopwatch look` on a board that has no stopwatch yet.

    `open_lock` opens the file as descriptor 3. `locks` prints its holder's and waiters' locks. `newcomer` prints that
    word where queue.c's `has_newcomer` is true. `look` prints all that `read_look` takes, and then its argument.
    """
    return f"""lock={quote(lock)}
open_lock() {{
[ -f "$lock" ] && [ -r "$lock" ] && [ ! -L "$lock" ] || return
exec 3<"$lock"; inode=$(ls -i "$lock"); set -- $inode; inode=$1 mount=none
while read -r key value; do case $key in ino:) inode=$value;; mnt_id:) mount=$value;; esac; done </proc/self/fdinfo/3
}}
locks() {{ grep -oE "POSIX.*:$inode (0|[0-9]{{4,}}) " /proc/locks; }}
is_flocked() {{ flock -xn 3 2>/dev/null; [ $? = 1 ]; }}
newcomer() {{ is_flocked && flock -sn 3 && is_flocked && echo newcomer; flock -u 3 2>/dev/null; }}
look() {{
echo {LOOK_BEGINS}; echo "uptime $(cat /proc/uptime)"; echo "mount $(grep "^$mount " /proc/self/mountinfo)"
locks | sed 's/^/kernel /'; locks >/dev/null; [ $? -le 1 ] && echo "namespace $(readlink /proc/self/ns/pid)"
tr -s '\\000' '\\n' <"$lock" | sed '1s/^/name /;1!s/^/text /'; echo
echo "$1"; [ -s "$lock" ] || echo empty; echo {LOOK_ENDS}
}}
"""


class Look(msgspec.Struct, frozen=True):
    """What one look at a board's lock showed."""

    occupancy: Occupancy
    #: False if a shell saw no holder, but may not have been shown one, as in a container.
    is_sure: bool = True


def read_look(lines: Iterable[str]) -> Look:
    """Read what `stopwatch look` or the shell's `look` printed. A waiter's own look has only those ahead of it."""
    said: dict[str, list[str]] = {}
    for line in lines:
        key, _, rest = line.rstrip("\r\n").partition(" ")
        said.setdefault(key, []).append(rest)
    locked = {int(byte) for byte in said.get("locked", [])} | _kernel_locks(said)
    now_ms = 1000 * float((said["uptime"][0].split() or ["nan"])[0])
    own = [tuple(map(int, one.split())) for one in said.get("own", [])]
    holder, waiters = None, {}
    for ticket in filter(None, map(_TICKET.fullmatch, said.get("text", []))):
        slot, arrived_ms, took_ms, ends_ms = map(int, ticket.groups()[:4])
        who, purpose, start = one_line(ticket[5]), one_line(ticket[6]), _FIRST_SLOT + slot * _SLOT_BYTES
        if start + _HOLDS in locked:
            holder = Claim(who, purpose, _seconds(now_ms - took_ms), _seconds(ends_ms - now_ms) if ends_ms else None)
        elif start + _WAITS in locked and all((arrived_ms, slot) < place for place in own):
            waiters[arrived_ms, slot] = Claim(who, purpose, _seconds(now_ms - arrived_ms))
    name = "".join(said.get("name", []))
    if _HELD not in locked:
        holder = None
    elif not holder:
        # Only an earlier release holds a board without a ticket. A name that ends in a tab is not its name.
        holder = Claim("" if name.endswith("\t") else one_line(name))
    in_order = [waiters[place] for place in sorted(waiters)] + [NEWCOMER for _ in said.get("newcomer", [])]
    sees_all = "mount" not in said or said.get("namespace") == [_FIRST_NAMESPACE]
    # A holder leaves its name in the file, and wipes it unless it is killed or of an earlier release.
    is_wiped = said.get("name") == [""] or said.get("empty") is not None
    return Look(Occupancy(holder, tuple(in_order)), is_sure=sees_all or bool(holder) or is_wiped)


def _kernel_locks(said: dict[str, list[str]]) -> set[int]:
    """The first bytes of the locks that /proc/locks lists. A file on another device may have the same inode number."""
    device = "".join(said.get("mount", [])).split()[2:3]
    locks = filter(None, map(_KERNEL_LOCK.match, said.get("kernel", [])))
    return {int(lock[3]) for lock in locks if device in ([], [f"{int(lock[1], 16)}:{int(lock[2], 16)}"])}


def _seconds(milliseconds: float) -> float | None:
    """None where the clocks disagree, as a container's uptime may with the board's. /proc/uptime is rounded down."""
    return round(max(milliseconds, 0) / 1000, 1) if milliseconds > -1000 else None

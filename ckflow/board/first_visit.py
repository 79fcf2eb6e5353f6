"""Waiting for a board that lacks the stopwatch, which is what keeps the queue.

Building it there would disturb the holder's timings. So a shell waits until the board is free, and its shared flock
on the lock file makes the queue wait for the build. The command then joins the queue as of its arrival.
"""

import contextlib
from collections.abc import Iterator

from ckflow.board.conversation import Conversation
from ckflow.board.lock_file import shell_look
from ckflow.board.waiting import Wait
from ckflow.transport.link import Link

_HEARTBEAT_S = 2
# With no compiler on the board, the build is the host's. The shell ends after 10 s without a heartbeat.
# `timeout` is tried, because that of an old busybox takes its time only after -t.
_WATCH = """
command -v flock && timeout 10 true && { command -v cc || command -v gcc || command -v clang; } || exit
[ -e "$lock" ] || (umask 0; set -C; : >"$lock")
open_lock || exit
others=$(newcomer)
flock -sn 3 || { sleep 1; flock -sn 3; } || exit
seen=nothing
while :; do
now=$(locks); [ "$now" = "$seen" ] || { look "$others"; echo ckflow-watching; }; seen=$now
timeout 10 sh -c 'read -r word && [ "$word" != q ]' 3<&- >/dev/null 2>&1 || exit
[ "$lock" -ef /proc/self/fd/3 ] || exit
done
"""


@contextlib.contextmanager
def while_free(link: Link, wait: Wait) -> Iterator[None]:
    """Wait until nobody holds the board, and keep the queue waiting during the block."""
    if link.is_android:  # its builds are the host's, and its shell may not read /proc/locks
        yield
        return
    while True:
        watch = Conversation(link.transport, shell_look(link.lock) + _WATCH, _HEARTBEAT_S)
        try:
            looks = (line for line in wait.lines(watch, has_ticket=False) if line == "ckflow-watching")
            was_watching = False
            for _ in looks:
                was_watching = True
                if not wait.is_held:
                    break
            else:
                if was_watching:  # the shell gave up, as the host was paused or the lock file replaced
                    continue
                link.transport.run(":")  # says why, if the link is the cause
            wait.forget()
            yield
            return
        finally:
            watch.end()

"""What ssh and adb share: telling a script's own output and exit code from those of the link."""

import re

from ckflow.transport.base import TIMED_OUT, Completed
from ckflow.util.errors import CkflowError, LinkError

BEGIN = "ckflow-begin"
_FRAME = re.compile(rf"{BEGIN}\n(.*)\nckflow-end (\d+)\n(.*)", re.DOTALL)


def framed(script: str) -> str:
    """The script, wrapped so that `unframed` can find its own output and exit code.

    Login scripts print greetings, ssh's own failure is code 255, and old adb drops codes and merges stderr.
    """
    return (
        f"ckflow_script() (\n{script}\n)\necho {BEGIN}\n"
        "{ errors=$(ckflow_script 2>&1 1>&3 3>&- </dev/null); code=$?; } 3>&1\n"
        "printf '\\nckflow-end %d\\n%s' $code \"$errors\"\n"
    )


def unframed(done: Completed, name: str) -> Completed:
    """A script's own output and exit code, taken from what ssh or adb returned."""
    if frame := _FRAME.search(done.stdout):
        return Completed(int(frame[2]), frame[1], frame[3])
    if done.code == TIMED_OUT:
        return done
    raise LinkError(f"lost the link to {name}. {done.stderr.strip()[-300:]}".strip())


def copy_failed(name: str, path: str, said: str) -> CkflowError:
    """The error for a copy that failed, which names a full disk where that is the cause."""
    if "No space left" in said or "quota exceeded" in said:
        return CkflowError(
            f"the disk of {name} is full ({path}).", f"Free ckflow's share of it: ckflow clean -t {name}"
        )
    return CkflowError(f"cannot copy {path} on {name}: {said.strip()[-300:]}")

"""The commits that points were measured at, and finding one by any of its names."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from ckflow.schema.point import Point
from ckflow.util.errors import InputError
from ckflow.util.git import checkout_root, hash_of_commit, may_be_clone_with
from ckflow.util.notices import warn_once

COMMIT = "commit"
SHORT_COMMIT = 8


def chosen_commit(point: Point) -> str | None:
    """A point's commit, if --commits chose it. Any other point is known by its sources, whatever the commit."""
    return point.source.commit if point.source.revision and point.source.revision.chosen else None


def checked_out_commit() -> str | None:
    """The commit of the checkout that the current folder is in, if it has one."""
    root = checkout_root(Path.cwd())
    with contextlib.suppress(InputError):
        return hash_of_commit(root, "HEAD") if root else None
    return None


def find_commit(points: Sequence[Point], name: str) -> str:
    """The full hash that a name means: the start of a hash, what git says now, or what the user called it then."""
    sources = {point.source.commit: point.source for point in points if point.source.commit}
    begun = [commit for commit in sources if len(name) >= 4 and commit.startswith(name.lower())]
    if len(begun) == 1:
        return begun[0]
    # A pulled point's folder may be another job's checkout on this machine, whose HEAD is not ours.
    here = checkout_root(Path.cwd())
    is_in_clone = here is not None and may_be_clone_with(here, sources)
    folders = ["."] if is_in_clone else [*(source.folder for source in sources.values()), "."]
    for folder in dict.fromkeys(folders):
        # It may be another machine's, or another user's.
        with contextlib.suppress(InputError, OSError, RuntimeError):
            if root := checkout_root(Path(folder).expanduser().absolute()):
                return hash_of_commit(root, name)
    for point in reversed(points):
        if point.source.revision and name in point.source.revision.names:
            commit = point.source.commit
            if is_in_clone:
                raise InputError(
                    f"this clone has no commit '{name}'. It was {commit[:SHORT_COMMIT]} once, and may have moved.",
                    "Fetch it, or give a hash.",
                )
            warn_once(f"git knows no '{name}' here, so it is taken for {commit[:SHORT_COMMIT]}, which it was last.")
            return commit
    if not begun and re.fullmatch(r"[0-9a-fA-F]{7,64}", name):
        raise no_point_at(name, name, points)
    raise InputError(f"no point was measured at a commit named '{name}'.", "Give its hash, or the start of it.")


def no_point_at(commit: str, name: str, points: Sequence[Point]) -> InputError:
    """The error for a commit that has no point among these, which are oldest first."""
    measured = dict.fromkeys(point.source.commit[:SHORT_COMMIT] for point in reversed(points) if point.source.commit)
    return InputError(
        f"{COMMIT}={name} matches no point: none of those chosen was measured at {commit[:SHORT_COMMIT]}. "
        f"The latest are of {', '.join([*measured][:5]) or 'no commit'}.",
        f"Pull its points, or measure it with --commits {commit}. If you gave --where, it may have left them out.",
    )


def with_full_commits(expression: str, points: Sequence[Point], key: str) -> str:
    """An expression such as commit == 'main', with the full hash in place of the name. `key` is the commit's."""
    compared = re.compile(rf"""\b{key}\s*(==|!=)\s*(['"])(.*?)\2""")
    return compared.sub(lambda match: f"{key} {match[1]} '{find_commit(points, match[3])}'", expression)

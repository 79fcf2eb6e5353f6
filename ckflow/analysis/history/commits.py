"""The commits that points were measured at, and finding one by any of its names."""

import contextlib
import re
from collections.abc import Sequence
from pathlib import Path

from ckflow.schema.point import Point
from ckflow.util.errors import InputError
from ckflow.util.git import checkout_root, commit_of

COMMIT = "commit"
SHORT_COMMIT = 8


def chosen_commit(point: Point) -> str | None:
    """A point's commit, if --commits chose it. Any other point is known by its sources, whatever the commit."""
    return point.source.commit if point.source.revision and point.source.revision.chosen else None


def find_commit(points: Sequence[Point], name: str) -> str:
    """The full hash that a name means: the start of a hash, what git says now, or what the user called it then."""
    sources = {point.source.commit: point.source for point in points if point.source.commit}
    begun = [commit for commit in sources if len(name) >= 4 and commit.startswith(name.lower())]
    if len(begun) == 1:
        return begun[0]
    for folder in dict.fromkeys([*(source.folder for source in sources.values()), "."]):
        if root := checkout_root(Path(folder).expanduser().absolute()):
            with contextlib.suppress(InputError):
                return commit_of(root, name)
    for point in reversed(points):
        if point.source.revision and name in point.source.revision.names:
            return point.source.commit
    raise InputError(f"no point was measured at a commit named '{name}'.", "Give its hash, or the start of it.")


def with_full_commits(expression: str, points: Sequence[Point], key: str) -> str:
    """An expression such as commit == 'main', with the full hash in place of the name. `key` is the commit's."""
    compared = re.compile(rf"""\b{key}\s*(==|!=)\s*(['"])(.*?)\2""")
    return compared.sub(lambda match: f"{key} {match[1]} '{find_commit(points, match[3])}'", expression)

"""Making one suite of the results of the several programs that a command runs."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import PurePosixPath

from ckflow.formats.suites.base import SuiteResult, numbered
from ckflow.util.notices import warn_once


def one_suite(programs: Iterable[list[SuiteResult]]) -> list[SuiteResult]:
    """The results of each process, with distinct names. A name that several programs give is PROGRAM::NAME."""
    results = []
    namesakes: dict[str, list[SuiteResult]] = defaultdict(list)
    for own in programs:
        for result in own:
            results.append(result)
            namesakes[result.name].append(result)
    for name, group in namesakes.items():
        paths = {result.program for result in group}
        if len(paths) > 1:
            for result in group:
                if label := telling_end(result.program, paths):
                    result.name = f"{label}::{name}"
        if len(paths) < len(group):
            warn_once(
                "several processes of the command gave results of one name. They may have had other arguments, so "
                "the second is stored as 'NAME #2'. To repeat a suite, use --repetitions."
            )
    return numbered(results)


def telling_end(path: str, paths: Collection[str]) -> str:
    """The shortest end of a path that no other has. Its start may change with the commit or the working folder."""
    parts = PurePosixPath(path).parts
    others = [PurePosixPath(other).parts for other in paths if other != path]
    for length in range(1, len(parts)):
        if all(other[-length:] != parts[-length:] for other in others):
            return "/".join(parts[-length:])
    return "/".join(parts)

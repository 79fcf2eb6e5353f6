"""What a package's detect.py is given to search with."""

import fnmatch
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ckflow.deps.env import Env
from ckflow.schema.requirement import Requirement
from ckflow.transport.link import Link
from ckflow.util.notices import log

MAX_DEPTH = 4
MAX_FOLDERS = 5000
TOOL_TIMEOUT_S = 10


@dataclass(frozen=True)
class Search:
    """Where a package's detect.py should look, and the means to look there."""

    link: Link
    host: Link
    #: Files or folders to look at: those of --path, and what ckflow has installed.
    paths: Sequence[str]
    #: Whether to look in the system's usual places too.
    everywhere: bool
    #: The package's own dependencies, by role. An optional one may be missing.
    deps: dict[str, Env]
    #: Resolves a tool that detection needs but the env will not.
    resolve: Callable[[Requirement], Env]

    def output(self, script: str) -> str:
        """What shell text prints on the target. Nothing if it hangs."""
        return self.link.transport.run(script, TOOL_TIMEOUT_S).stdout

    def existing(self, globs: str) -> list[str]:
        """The files and folders on the target that match some words of a shell, in which the caller has quoted."""
        script = f'for file in {globs}; do [ -e "$file" ] && printf "%s\\n" "$file"; done'
        return [os.path.normpath(path) for path in self.output(script).splitlines()]

    def keep(self, name: str, content: str) -> str:
        """Store a small generated file, alone in a folder on the target, and give its path."""
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(os.fsencode(content))
            return f"{self.link.file_cache.send_tree({name: Path(file.name)})}/{name}"

    def folders(self) -> Iterator[tuple[Path, list[str], list[str]]]:
        """Walk the host paths a few levels down, as os.walk does: emptying the sub-folders prunes them."""
        for root in map(Path, self.paths):
            waiting = deque([(root.resolve(), 0)] if root.is_dir() else [])
            seen: set[Path] = set()
            while waiting and len(seen) < MAX_FOLDERS:
                folder, depth = waiting.popleft()
                if folder in seen:
                    continue
                seen.add(folder)
                _, children, files = next(os.walk(folder), ("", [], []))
                children = sorted(child for child in children if not child.startswith("."))
                yield folder, children, sorted(file for file in files if not file.startswith("."))
                if depth < MAX_DEPTH:
                    waiting.extend(((folder / child).resolve(), depth + 1) for child in children)
            if waiting:
                log.warning("stopped after %d folders of %s; give a closer --path", MAX_FOLDERS, root)

    def files(self, pattern: str) -> list[Path]:
        """Host files whose names match, each once however many links lead to it."""
        named = [path for path in map(Path, self.paths) if path.is_file()]
        walked = [folder / name for folder, _, names in self.folders() for name in names]
        matching = (path for path in named + walked if fnmatch.fnmatch(path.name.lower(), pattern.lower()))
        return list(dict.fromkeys(path.resolve() for path in matching if path.is_file()))

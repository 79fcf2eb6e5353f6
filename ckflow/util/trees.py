"""A folder's content as it is copied and hashed: files, their executable bits, links and empty folders."""

import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ckflow.util.hashing import hash_files, hash_of

#: Linux takes a path with more links than this for a loop.
_MOST_LINKS = 40


@dataclass
class Tree:
    """Each part is by its name, which is a relative path."""

    files: dict[str, Path] = field(default_factory=dict)
    #: What each link holds.
    links: dict[str, str] = field(default_factory=dict)
    empty_folders: list[str] = field(default_factory=list)
    #: The links that lead outside it. One to a file is among `files` too, as another machine gets that file.
    outside: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, root: Path, names: Iterable[str] | None = None) -> "Tree":
        """All that is in a folder, or the named parts of it."""
        tree = cls()
        for name in sorted(set(names_under(root) if names is None else names)):
            path = root / name
            if tree.links_on_the_way(name):
                continue  # git still lists the files of a folder that a link has replaced
            if path.is_symlink():
                tree.add_link(name, root, name)
            elif path.is_file():
                tree.files[name] = path
            elif path.is_dir():
                tree.empty_folders.append(name)
        return tree

    def add_link(self, name: str, root: Path, link: str) -> None:
        """Add a folder's link under a name, so that from a copy it leads where it does now."""
        self.links[name] = link_text(root, link, root)
        if way_out(root, link) is not None:
            self.outside.add(name)
            if os.path.isfile(root / link):  # noqa: PTH113 - Path raises if it may not look there
                self.files[name] = root / link

    def links_on_the_way(self, name: str) -> list[str]:
        """The links among a name and its parents, outermost first."""
        if not self.links:
            return []
        parts = name.split("/")
        starts = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
        return [start for start in starts if start in self.links]

    def way_to(self, name: str) -> list[str]:
        """The links that a name leads through, and then the name at which it ends."""
        way: list[str] = []
        while (links := self.links_on_the_way(name)) and len(way) < _MOST_LINKS:
            way.append(links[0])
            name = posixpath.join(posixpath.dirname(links[0]), self.links[links[0]]) + name.removeprefix(links[0])
            name = posixpath.normpath(name)
        return [*way, name]

    def files_through_links(self) -> dict[str, Path]:
        """Its files by the other names that its links give them."""
        files = {}
        for link in self.links:
            end = self.way_to(link)[-1]
            for name, path in self.files.items():
                if f"{name}/".startswith(f"{end}/"):
                    files[link + name.removeprefix(end)] = path
        return files

    def portable(self) -> "Tree":
        """The tree as another machine gets it, with a file in place of each link to one outside."""
        links = {name: text for name, text in self.links.items() if name not in self.files}
        return Tree(self.files, links, self.empty_folders, self.outside & links.keys())

    def add(self, other: "Tree", moved: Callable[[str], str] = str) -> None:
        """Add another tree. `moved` gives the name here for each name there."""
        self.files |= {moved(name): path for name, path in other.files.items()}
        self.links |= {moved(name): text for name, text in other.links.items()}
        self.empty_folders += map(moved, other.empty_folders)
        self.outside |= set(map(moved, other.outside))

    def shape(self) -> list[str]:
        """All of it but the names and contents of its files. Empty if it has only files that are not executable."""
        facts = [f"executable {name!a}" for name, path in self.files.items() if is_executable(path)]
        facts += [f"link {name!a} {text!a}" for name, text in self.links.items()]
        facts += [f"folder {name!a}" for name in self.empty_folders]
        return sorted(facts)

    def hash(self) -> str:
        """One hash of all of it. With an empty `shape`, it is that of its files."""
        shape = self.shape()
        return hash_of(hash_files(self.files), shape) if shape else hash_files(self.files)


def is_executable(path: Path) -> bool:
    """Whether a file has the bit that git records."""
    return bool(path.stat().st_mode & 0o100)


def time_ranks(files: Mapping[str, Path]) -> dict[str, int]:
    """The order in which files were last edited, from 0. Those of one time have one rank."""
    times = {name: path.stat().st_mtime_ns for name, path in files.items()}
    ranks = {time: rank for rank, time in enumerate(sorted(set(times.values())))}
    return {name: ranks[time] for name, time in times.items()}


def names_under(root: Path) -> Iterator[str]:
    """The files, links and empty folders in a folder. No link is followed."""
    for parent, children, names in os.walk(root):
        start = Path(parent).relative_to(root)
        links = [child for child in children if Path(parent, child).is_symlink()]
        yield from (str(start / name) for name in [*names, *links])
        if not children and not names and start.parts:
            yield str(start)


def way_out(root: Path, name: str) -> str | None:
    """Where a path in a folder leads, if its links leave it: an absolute path, or one that starts with `..`."""
    reached: list[str] = []
    ahead = name.split("/")
    followed = 0
    while ahead and followed <= _MOST_LINKS:
        part = ahead.pop(0)
        if part == "..":
            if not reached:
                return "/".join([part, *ahead])
            reached.pop()
        elif part not in ("", "."):
            path = root.joinpath(*reached, part)
            if not os.path.islink(path):  # noqa: PTH114 - a link may hold a name that is too long for Path
                reached.append(part)
                continue
            text = os.readlink(path)  # noqa: PTH115 - Path would tidy the text
            if text.startswith("/"):
                return "/".join([text, *ahead])
            ahead = [*text.split("/"), *ahead]
            followed += 1
    return None


def link_text(root: Path, name: str, home: Path) -> str:
    """What a copy of a link must hold. One that climbs out of `root` to something beside `home` becomes absolute."""
    way = way_out(root, name)
    if way and way.startswith("..") and os.path.exists(home / way):  # noqa: PTH110 - Path raises if it may not look
        return str(home.resolve().parent / way[3:])
    return os.readlink(root / name)  # noqa: PTH115 - Path would tidy the text

"""What a build or a point read, kept so that it is reused only while all of that is unchanged."""

import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import msgspec

#: Stands for the digest of a file that was looked for and was not there.
ABSENT = "-"
#: These stand for a folder, for a device, pipe or socket, and start the digest of a link's text.
FOLDER, SPECIAL, LINK = "d", "o", "@"
#: The key of `Reads.labelled` under which the build stands.
BUILD = "the build"
_MOST_NAMED = 5


class Context(msgspec.Struct, omit_defaults=True):
    """Digests of what a run could see, and may or may not have acted on. A change in them is a doubt."""

    allows_other_keys: ClassVar[bool] = True

    #: The names in each folder that was listed.
    listings: dict[str, str] = {}
    #: The content of each file of /proc and /sys that was read, and that did not change by itself meanwhile.
    kernel_files: dict[str, str] = {}
    #: The sizes, modes and times of all its files.
    times: str = ""
    #: $PATH. Empty where no command was looked for.
    search_path: str = ""
    #: The login's variables that its files name, and all the variables that are not the login's.
    login: str = ""
    environment: str = ""
    #: The inputs of other points that its hooks had read, and may have remembered.
    remembered: dict[str, str] = {}
    #: All that a run printed and reported, if every run gave the same.
    printed: str = ""
    #: The same for the exact metrics that they reported, which may stand beside a time that varies.
    exact: str = ""
    #: Its build's own context, and the files that the build made.
    build: str = ""
    built: str = ""


def is_of_a_file(digest: str) -> bool:
    """Whether a digest in `Reads.files` is that of a regular file."""
    return digest not in (ABSENT, FOLDER, SPECIAL) and not digest.startswith(LINK)


class Reads(msgspec.Struct, omit_defaults=True):
    """A digest of each thing that was read. Paths start with ./ in the working folder, and with ~/ at home."""

    allows_other_keys: ClassVar[bool] = True

    #: Paths on the target, by folder and then by name: a file's digest, or ABSENT, FOLDER, SPECIAL, or LINK and a hash.
    files: dict[str, dict[str, str]] = {}
    #: What PATH gives for each tool that was used, or for the first word of a command that was not observed.
    tools: dict[str, str] = {}
    #: The target's variables that it can be seen to use. Only harmless values are spelled out.
    variables: dict[str, str] = {}
    #: What its process inherited: CPU affinity, nice level, resource limits and umask.
    process: dict[str, str] = {}
    #: Files and folders of the host that the program was given, by the name that it knows them by.
    inputs: dict[str, str] = {}
    #: Files of the host that hooks read, and its variables that they name, as $NAME.
    hooks: dict[str, str] = {}
    #: The installed Python libraries that hooks import, by their top module.
    libraries: dict[str, str] = {}
    #: A digest of the build's own reads.
    build: str = ""
    #: What it could see besides. Points from before 0.2.0 have none.
    context: Context | None = None
    #: Which of the program's own files were opened, and folders used. It decides only what `export` packs.
    opened: list[str] | None = None
    #: The program's own files that were only looked at, as for their size.
    looked_at: list[str] = []
    #: What it looked for in its copy, and only the program's own folder has.
    lacking: list[str] = []
    #: Patterns such as data/*.txt, for what a folder that it listed has there, and not in the copy.
    listed_short: list[str] = []
    #: Whether a run may have used files that were not seen.
    is_partial: bool = False
    #: What ckflow could not find out, and why.
    unchecked: list[str] = []

    def paths(self) -> dict[str, str]:
        """The digests in `files`, by whole path."""
        paths = {}
        for folder, names in self.files.items():
            for name, digest in names.items():
                paths[posixpath.join(folder, name)] = digest
        return paths

    def regular_files(self) -> dict[str, str]:
        """Those of `paths` that were files."""
        return {path: digest for path, digest in self.paths().items() if is_of_a_file(digest)}

    def add_file(self, path: str, digest: str) -> None:
        folder, name = posixpath.split(path)
        self.files.setdefault(folder, {})[name] = digest

    def labelled(self) -> dict[str, str]:
        """Every digest whose change surely counts, by the words that name it in a message."""
        digests = {f"the input {name}": digest for name, digest in self.inputs.items()}
        digests |= {f"${name}": value for name, value in self.variables.items()}
        digests |= {f"the {name}": value for name, value in self.process.items()}
        digests |= {f"{name} on PATH": digest for name, digest in self.tools.items()}
        digests |= self.paths()
        digests |= {f"{name} (used by a hook)": digest for name, digest in self.hooks.items()}
        digests |= {f"the library {name} (used by a hook)": digest for name, digest in self.libraries.items()}
        if self.build:
            digests[BUILD] = self.build
        return digests


@dataclass(frozen=True)
class Check:
    """Whether a stored point or build is still what measuring or building would give."""

    #: What has changed. With none, it is kept.
    changed: Sequence[str] = ()
    #: What could not be shown to be the same. Each continues "not checked: ".
    unchecked: Sequence[str] = ()


def changed_keys(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """The keys that only one of two mappings has, or whose values differ."""
    return [key for key in {**before, **after} if before.get(key) != after.get(key)]


def conflicts(one: Reads, other: Reads) -> list[str]:
    """The things that both read and saw differently, and the variables that only one had."""
    first, second = one.labelled(), other.labelled()
    return [key for key in changed_keys(first, second) if key.startswith("$") or (key in first and key in second)]


def name_some(names: Iterable[str]) -> str:
    """The first few of some names, for a message."""
    distinct = list(dict.fromkeys(names))
    text = ", ".join(distinct[:_MOST_NAMED])
    if len(distinct) > _MOST_NAMED:
        text += f" and {len(distinct) - _MOST_NAMED:,} more"
    return text

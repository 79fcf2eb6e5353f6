"""What a build or a point read, kept so that it is reused only while all of that is unchanged."""

import posixpath
from collections.abc import Iterable, Mapping

import msgspec

#: Stands for the digest of a file that was looked for and was not there.
ABSENT = "-"
#: The key of `Reads.labelled` under which the build stands.
BUILD = "the build"
_MOST_NAMED = 5


class Reads(msgspec.Struct, omit_defaults=True):
    """A digest of each thing that was read. Paths start with ./ in the working folder, and with ~/ at home."""

    #: Files on the target, by folder and then by name.
    files: dict[str, dict[str, str]] = {}
    #: The names in a folder that was listed, by a pattern such as ./data/* or ./*.py.
    listings: dict[str, str] = {}
    #: What PATH gives for a name.
    tools: dict[str, str] = {}
    #: The target's variables that matter and were set. Only harmless values are spelled out.
    variables: dict[str, str] = {}
    #: Files and folders of the host that the program was given, by the name that it knows them by.
    inputs: dict[str, str] = {}
    #: Files of the host that hooks read, and its variables that they name, as $NAME.
    hooks: dict[str, str] = {}
    #: A digest of the build's own reads.
    build: str = ""
    #: What ckflow could not find out, and why.
    unchecked: list[str] = []

    def paths(self) -> dict[str, str]:
        """The digests in `files`, by whole path."""
        paths = {}
        for folder, names in self.files.items():
            for name, digest in names.items():
                paths[posixpath.join(folder, name)] = digest
        return paths

    def add_file(self, path: str, digest: str) -> None:
        folder, name = posixpath.split(path)
        self.files.setdefault(folder, {})[name] = digest

    def labelled(self) -> dict[str, str]:
        """Every digest, by the words that name it in a message."""
        digests = {f"the input {name}": digest for name, digest in self.inputs.items()}
        digests |= {f"${name}": value for name, value in self.variables.items()}
        digests |= {f"{name} on PATH": digest for name, digest in self.tools.items()}
        digests |= self.paths()
        digests |= {f"the list of {pattern}": digest for pattern, digest in self.listings.items()}
        digests |= {f"{name} (used by a hook)": digest for name, digest in self.hooks.items()}
        if self.build:
            digests[BUILD] = self.build
        return digests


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

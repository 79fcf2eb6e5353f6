"""Asking the stopwatch about a target's files and variables."""

import functools
import os
import re
from collections.abc import Iterable, Mapping
from shlex import join

import msgspec

from ckflow.transport.link import Link
from ckflow.util.hashing import hash_of
from ckflow.util.privacy import note_environment

_FILE_MARK, _ENVIRONMENT_MARK = "ckflow-file ", "ckflow-environment "
#: Old kernels allow 128 kB of arguments.
_PATHS_AT_ONCE = 300
#: In /proc/self/stat, counted from the field after the name.
_NICE_FIELD = 16


def decode_hex(text: str) -> str:
    """A name or path that the stopwatch printed in hex."""
    return os.fsdecode(bytes.fromhex(text))


class FileState(msgspec.Struct, frozen=True):
    """A path on the target, as it is now."""

    #: Changes whenever the file does. See stopwatch.h for the type in its first letter.
    stamp: str
    is_executable: bool
    is_link: bool = False
    #: Changes when the names in a folder do. Only `Inspector.listings` asks for it.
    names_stamp: str = ""
    #: Of the content. Empty if the file was not read.
    digest: str = ""
    variables_hex: list[str] = msgspec.field(default=[], name="variables")
    names_hex: str = msgspec.field(default="", name="names")

    @property
    def variables(self) -> list[str]:
        """The target's variables whose names occur in the file."""
        return [decode_hex(name) for name in self.variables_hex]

    @property
    def names(self) -> list[str]:
        """The entries of a folder."""
        return decode_hex(self.names_hex).split("\0")[:-1]


class Inspector:
    """A reader of the state of a target's files. It reads each version of a file only once."""

    def __init__(self, link: Link, stopwatch: str) -> None:
        self._link, self._stopwatch = link, stopwatch
        self._states: dict[str, FileState] = {}

    @functools.cached_property
    def _environment_and_home(self) -> list[str]:
        return [decode_hex(text.strip()) for text in self._ask(["environment"], _ENVIRONMENT_MARK)]

    @functools.cached_property
    def environment(self) -> dict[str, str]:
        """The variables that a command gets, before those of its dependencies and its program.yaml."""
        pairs = [entry.partition("=") for entry in self._environment_and_home[0].split("\0")[:-1]]
        variables = {name: value for name, _, value in pairs}
        note_environment(variables)
        return variables

    @property
    def home(self) -> str:
        """Where $HOME leads. Empty if nowhere."""
        return self._environment_and_home[1]

    @functools.cached_property
    def process(self) -> dict[str, str]:
        """What a command inherits besides variables, as from taskset, nice, ulimit and umask."""
        script = "echo Umask: $(umask); grep Cpus_allowed_list /proc/self/status; cat /proc/self/limits /proc/self/stat"
        said = self._link.transport.run(script).stdout
        cpus = re.search(r"Cpus_allowed_list:\s*(\S+)", said)
        after_name = said.rpartition(") ")[2].split()
        return {
            "CPU affinity": cpus[1] if cpus else "",
            "nice level": after_name[_NICE_FIELD] if len(after_name) > _NICE_FIELD else "",
            "resource limits or umask": hash_of(re.findall(r"^(?:Max|Umask:) .*", said, re.MULTILINE))[:8],
        }

    def states(self, paths: Iterable[str], stamps: Mapping[str, str] | None = None) -> dict[str, FileState]:
        """The state of each path, with its content. One that `stamps` shows to be as last seen is not asked about."""
        wanted = list(dict.fromkeys(paths))
        known = {path: self._states[path].stamp for path in wanted if path in self._states}
        stamps = stamps or {}
        unsure = [path for path in wanted if path not in known or known[path] != stamps.get(path)]
        for path, state in self._inspect({path: known.get(path, "none") for path in unsure}).items():
            if state.stamp != known.get(path):
                self._states[path] = state
        return {path: self._states[path] for path in wanted}

    def stamps(self, paths: Iterable[str]) -> dict[str, FileState]:
        """The state of each path, without reading it."""
        return self._inspect(dict.fromkeys(paths, "any"))

    def listings(self, folders: Iterable[str]) -> dict[str, str]:
        """The stamp of the names in each folder."""
        return {path: state.names_stamp for path, state in self._inspect(dict.fromkeys(folders, "names")).items()}

    def _inspect(self, known_stamps: Mapping[str, str]) -> dict[str, FileState]:
        paths = list(known_stamps)
        lines = []
        for start in range(0, len(paths), _PATHS_AT_ONCE):
            words = ["inspect"]
            for path in paths[start : start + _PATHS_AT_ONCE]:
                words += [known_stamps[path], path]
            lines += self._ask(words, _FILE_MARK)
        return {path: msgspec.json.decode(line, type=FileState) for path, line in zip(paths, lines, strict=True)}

    def _ask(self, words: list[str], mark: str) -> list[str]:
        said = self._link.file_cache.must(
            join([self._stopwatch, *words]), f"look at the files of {self._link.target.name}"
        )
        return [line.removeprefix(mark) for line in said.splitlines() if line.startswith(mark)]

"""The settings that `tune` found best, kept for one device or compiler for as long as they mean the same."""

import ast
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import msgspec

from ckflow.compat.sources import released_files, released_hash
from ckflow.compat.winners import NOT_RELEASED, RELEASED_LIBRARY_VERSION, ReleasedKey, released_key
from ckflow.loading import library
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.device import Device
from ckflow.schema.point import Characteristic
from ckflow.schema.program import Program
from ckflow.schema.program_file import PROGRAMS, read_program
from ckflow.schema.values import Config, Scalar
from ckflow.util.files import slug, write_atomically
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.notices import log, warn_once
from ckflow.util.workspace import Workspace

CHECKSUM_UNCHECKED = "checksum unchecked"
_C_SUFFIXES = (".cl", ".clh", ".h", ".inc", ".c", ".cc", ".cpp", ".hpp")
_C_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_C_LITERAL_OR_COMMENT = re.compile(rf"({_C_LITERAL})|//[^\n]*|/\*.*?\*/", re.DOTALL)
#: A space after a macro's name matters, so the bracket that follows without one is part of the token.
_C_TOKEN = re.compile(rf"{_C_LITERAL}|(?<=define )\w+\(|\w+|\+\+|--|&&|\|\||\S")


class Winner(msgspec.Struct, frozen=True, omit_defaults=True):
    """The best settings that `tune` found for one problem."""

    program: str
    problem: dict[str, Scalar]
    #: Empty where the default won.
    settings: dict[str, Scalar]
    #: The point that confirmed it.
    uid: str
    #: Only earlier releases wrote this: see `ReleasedKey`.
    code: str = ""
    #: What both it and the default gave, by metric. Release 0.1.0 stored none.
    checksums: dict[str, str] = {}

    def doubts(self, program: Program, figures: Mapping[str, Characteristic]) -> list[str]:
        """Warnings for a point that used these settings. Whatever changed its checksum may have made them wrong."""
        doubts = []
        for name, metric in program.metrics.items() if program.name == self.program else ():
            if not metric.is_checksum or name not in figures:
                continue
            # A checksum is kept without its count if the default's own runs differed in that.
            if {self.checksums.get(name)} not in (figures[name].series(), figures[name].values()):
                given = " or ".join(sorted(figures[name].series())[:3])
                doubts.append(
                    f"{CHECKSUM_UNCHECKED}: its {name} is {given}, and tune has not seen the "
                    "default give that. The tuned settings may compute something else. Tune again, or give --no-tuned."
                )
        return doubts


class Winners:
    """The stored winners of one program, for a device or for the hash of a compiler and platform.

    `meaning` gives a hash that changes when the settings may mean something else. It and `released` read the
    program's sources, so they are called only when there is a winner to find or to store.
    """

    def __init__(
        self, workspace: Workspace, owner: Device | str, meaning: Callable[[], str], released: Callable[[], ReleasedKey]
    ) -> None:
        self._root, self._owner = workspace.root / "tuned", owner
        self._meaning, self._released = functools.cache(meaning), functools.cache(released)
        self._label = slug(owner.name) if isinstance(owner, Device) else "flags"

    @classmethod
    def of_kernels(cls, workspace: Workspace, device: Device, program: Program, sources: ProgramSources) -> "Winners":
        """They last as long as the program's `settings_version`, or else as its own kernels and hooks.

        For a program that imports ckflow/nn, they also end with that library's `SETTINGS_VERSION`.
        """
        is_edited_copy = functools.cache(lambda: _is_edited_copy(workspace, program, sources))
        imports_library = len(sources.all) > len(sources.without_library)
        knobs_have_changed = imports_library and library.SETTINGS_VERSION != RELEASED_LIBRARY_VERSION

        def meaning() -> str:
            if not program.settings_version:
                own = _hash_of_code(sources)
            elif is_edited_copy():
                own = f"version {program.settings_version} of {_hash_of_code(sources)}"
            else:
                own = f"version {program.settings_version}"
            return f"{own}, library {library.SETTINGS_VERSION}" if knobs_have_changed else own

        def released() -> ReleasedKey:
            if knobs_have_changed or (program.settings_version and is_edited_copy()):
                return NOT_RELEASED
            files = [path for part in released_files(program, workspace) for path in part.values()]
            return released_key(program.name, program.settings_version, files, program.folder)

        return cls(workspace, device, meaning, released)

    @classmethod
    def of_flags(cls, workspace: Workspace, compiler: str, sources: ProgramSources) -> "Winners":
        """Flags were checked against what the program computes, so they last as long as all its own files."""
        meaning = functools.partial(_hash_of_meaning, sources.without_library.values())
        return cls(workspace, compiler, meaning, lambda: ReleasedKey("", (released_hash(sources.program, workspace),)))

    @property
    def folder(self) -> Path:
        return self._folder(self._meaning())

    @property
    def all(self) -> dict[str, Winner]:
        """Every winner that applies, by its file's name."""
        winners = {}
        for path in self._stored:
            if (winner := self._applicable(path)) and winner.settings:
                winners[path.stem] = winner
        return winners

    def has_any(self, program: str) -> bool:
        """Whether `find` may have a winner to give, or one to warn about."""
        return any(path.stem.rpartition("-")[0] == slug(program) for path in self._stored)

    def problems(self, program: str) -> list[Config]:
        """The problems for which some device or compiler has a winner, whether that applies or not."""
        return [winner.problem for winner in self._stored.values() if winner.program == program and winner.settings]

    def find(self, program: str, problem: Config) -> Winner | None:
        """The winner for one problem. One that is stored and no longer applies costs a warning."""
        if not self.has_any(program):
            return None
        paths = self._paths(program, problem)
        for path in paths:
            if winner := self._applicable(path):
                return winner if winner.settings else None
        if self._has_others(paths):
            owner = "driver" if isinstance(self._owner, Device) else "compiler or platform"
            warn_once(
                f"{program} has changed since it was tuned, or was tuned for another {owner}, "
                "so its tuned settings are not used. Tune it again, or give --no-tuned."
            )
        return None

    def set(self, program: str, problem: Config, winner: Winner | None) -> None:
        """Store the winner for one problem. None goes back to the default."""
        paths = self._paths(program, problem)
        if winner is None:
            for path in paths:
                if self._applicable(path):
                    path.unlink(missing_ok=True)
                    del self._stored[path]
            if not self._has_others(paths):
                return
            # This ends the warning about the others, which stay for the sources and drivers that they suit.
            winner = Winner(program, dict(problem), {}, "")
        write_atomically(paths[0], msgspec.json.format(msgspec.json.encode(winner)) + b"\n", durable=True)
        self._stored[paths[0]] = winner

    @functools.cached_property
    def _stored(self) -> dict[Path, Winner]:
        """The winners for every device of this name or every compiler, whether they apply or not."""
        winners = {}
        for path in sorted(self._root.glob(f"{self._label}-{'[0-9a-f]' * 16}/*.json")):
            try:
                winners[path] = msgspec.json.decode(path.read_bytes(), type=Winner)
            except (msgspec.DecodeError, UnicodeError) as error:
                log.warning("skipped: %s is not a tuning result: %s. Tune again.", path, error)
        return winners

    def _applicable(self, path: Path) -> Winner | None:
        winner = self._stored.get(path)
        if winner is None or path.parent == self.folder:
            return winner
        return winner if self._released().applies(self._folder, path, winner.code) else None

    def _has_others(self, paths: list[Path]) -> bool:
        names = {path.name for path in paths}
        return any(path.name in names and winner.settings for path, winner in self._stored.items())

    def _paths(self, program: str, problem: Config) -> list[Path]:
        """Where a problem's winner is kept, and then where an earlier release kept it."""
        return [
            self.folder / f"{slug(program)}-{hash_of(dict(problem))}.json",
            self._released().path(self._folder, program, problem),
        ]

    def _folder(self, key: str) -> Path:
        owner = self._owner
        if isinstance(owner, Device):
            owner = hash_of(owner.name, owner.version, owner.driver, owner.compute_units, key)
        elif key:
            owner = hash_of(owner, key)
        return self._root / f"{self._label}-{owner}"


def _is_edited_copy(workspace: Workspace, program: Program, sources: ProgramSources) -> bool:
    """Whether an installed program has this name and other code. Its `settings_version` does not speak for a copy."""
    folder = PROGRAMS.folders().get(program.name)
    if folder is None or folder == program.folder:
        return False
    return _hash_of_code(ProgramSources(read_program(folder), workspace)) != _hash_of_code(sources)


def _hash_of_code(sources: ProgramSources) -> str:
    """A hash of a program's own kernels, headers and Python."""
    return _hash_of_meaning(path for path in sources.without_library.values() if path.suffix in (".py", *_C_SUFFIXES))


def _hash_of_meaning(paths: Iterable[Path]) -> str:
    """A hash of files, whatever their names, and whatever the comments and layout of those in C and Python."""
    hashes = []
    for path in paths:
        if path.suffix == ".py":
            hashes.append(_hash_of_python(path))
        elif path.suffix in _C_SUFFIXES:
            hashes.append(hash_of(_c_tokens(path.read_text("latin-1"))))
        else:
            hashes.append(hash_file(path))
    return hash_of("meaning", sorted(hashes))


def _c_tokens(text: str) -> list[str]:
    text = _C_LITERAL_OR_COMMENT.sub(lambda match: match[1] or " ", text.replace("\\\n", ""))
    tokens = []
    for line in text.split("\n"):
        tokens += _C_TOKEN.findall(re.sub(r"^\s*#\s*define\s+", "#define ", line))
        if line.lstrip().startswith("#"):
            tokens.append("\n")  # it ends the directive
    return tokens


def _hash_of_python(path: Path) -> str:
    try:
        return hash_of(_syntax(ast.parse(path.read_bytes())))
    except (SyntaxError, ValueError):
        return hash_file(path)  # it may be meant for the target's Python


def _syntax(node: object) -> object:
    """A syntax tree without docstrings. Empty fields are left out, since each version of Python adds some."""
    if isinstance(node, list):
        return [_syntax(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: _syntax(value) for name, value in ast.iter_fields(node) if value not in (None, [])}
    return [type(node).__name__, fields]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)

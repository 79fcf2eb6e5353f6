"""A user's kernel, and the text and sizes that it has for one candidate. The names are Kernel Tuner's."""

import os
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ckflow.opencl.source_text import reads_files, without_comments
from ckflow.schema.values import Config
from ckflow.tuning.kernel.effects import macros_read
from ckflow.tuning.kernel.formulas import Formula, formula
from ckflow.tuning.kernel.headers import Headers, line_directive, read_options, reads_unseen_files
from ckflow.tuning.kernel.sizes import LaunchSizes
from ckflow.util.errors import InputError
from ckflow.util.files import read_text
from ckflow.util.hashing import hash_of

Source = str | os.PathLike[str] | Callable[..., str]


@dataclass(frozen=True)
class Instance:
    """The kernel for one candidate."""

    #: The user's source with its headers, after a line that defines each parameter.
    text: str
    items: list[int]
    work_group: list[int]


class Kernel:
    """A kernel's source, and the rules for its sizes."""

    def __init__(
        self,
        name: str,
        source: Source | list[Source],
        problem_size: Any,
        names: Sequence[str],
        grid_div: Sequence[Any],
        block_size_names: Sequence[str],
        options: Sequence[str],
    ) -> None:
        """`names` are those of the parameters. `grid_div` has an entry, or None, for each of the three axes."""
        if not name.isidentifier():
            raise InputError(f"{name!r} cannot name a kernel.")
        if name in names:
            raise InputError(f"'{name}' names both the kernel and a parameter.", "Tune each kernel in its own call.")
        self.name, self.parameter_names = name, names
        self.options, folders = read_options(options)
        self.sizes = LaunchSizes(problem_size, names, grid_div, block_size_names)
        self._headers, self._path = Headers(folders), Path.cwd() / f"{name}.cl"
        self._nonce = secrets.token_hex(8)
        main = _main_source(source)
        self._source = formula(main, names, "the source") if callable(main) else self._read(main)
        #: What functions give counts for each candidate instead.
        self.source_hash = hash_of(
            "" if callable(main) else ascii(self._code({})), "" if callable(problem_size) else repr(problem_size)
        )

    def _read(self, source: str | os.PathLike[str]) -> Formula:
        if isinstance(source, str) and re.search(r"[{\n]", source):
            return lambda _parameters: source
        self._path = _existing(source)
        text = read_text(self._path)
        return lambda _parameters: text

    def _code(self, parameters: Config) -> str:
        source = self._source(parameters)
        if not isinstance(source, str):
            raise InputError(f"the source function gave a {type(source).__name__}, and not text.")
        return self._headers.put_into(source, self._path, parameters)

    def instance(self, choices: Config) -> Instance:
        parameters = {name: choices[name] for name in self.parameter_names}
        source = self._code(parameters)
        work_group, groups = self.sizes.work_group(parameters), self.sizes.groups(parameters)
        defines = {
            **dict(zip(("grid_size_x", "grid_size_y", "grid_size_z"), groups, strict=True)),
            **dict(zip(self.sizes.block_size_names, work_group, strict=True)),
            **parameters,
            "kernel_tuner": 1,
        }
        # Candidates that differ only in what the source never names then share one build.
        everything = " ".join([source, *self.options, *map(str, parameters.values())])
        is_hidden = "##" in everything or self._has_unread_code(source)
        lines = []
        for name, value in defines.items():
            if is_hidden or name in everything:
                text = str(int(value) if isinstance(value, bool) else value)
                lines.append(f"#define {name} " + text.replace("\n", "\\\n"))
        lines.append(line_directive(1, self._path.name))
        items = [count * size for count, size in zip(groups, work_group, strict=True)]
        return Instance("\n".join([*lines, source]), items, work_group)

    def _has_unread_code(self, source: str) -> bool:
        return reads_files(without_comments(source), " ".join(self.options))

    def unseen_files(self, instance: Instance) -> list[str]:
        """Stands for files that the compiler reads and ckflow cannot name. They count as edited in each call."""
        return [self._nonce] if reads_unseen_files(instance.text, self.options) else []

    def effect(self, choices: Config) -> object:
        """All that a candidate's parameters do to the code and the sizes."""
        parameters = {name: choices[name] for name in self.parameter_names}
        source = self._code(parameters)
        others = " ".join([*self.options, *map(str, parameters.values())])
        read = (
            self.parameter_names if self._has_unread_code(source) else macros_read(source, others, self.parameter_names)
        )
        macros = {name: parameters[name] for name in read}
        return source, macros, self.sizes.work_group(parameters), self.sizes.groups(parameters)


def _existing(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 - Path refuses a name that is too long
        raise InputError(f"the kernel's source {str(name)[:100]} is neither a file nor a kernel's text.")
    return path.absolute()


def _main_source(source: Source | list[Source]) -> Source:
    """Kernel Tuner takes a list of the source and the headers that use parameters. Here every header can."""
    if not isinstance(source, list):
        return source
    if not source:
        raise InputError("kernel_source is an empty list.")
    for header in source[1:]:
        _existing(str(header))
    return source[0]

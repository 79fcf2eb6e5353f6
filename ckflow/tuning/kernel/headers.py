"""Putting a kernel's headers into its text, so that they reach a board and an edit to one makes a new kernel."""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ckflow.opencl.source_text import reads_files, without_comments
from ckflow.util.errors import InputError
from ckflow.util.files import read_text
from ckflow.util.hashing import hash_of

#: The runner takes no longer source.
MAX_SOURCE = 1 << 24
_DEEPEST = 100
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w+)((?:\\\n|[^\n])*)", re.MULTILINE)
_FILE_NAME = re.compile(r'"([^"]+)"|<([^>]+)>')
_GUARD = re.compile(r"\s*#\s*(?:ifndef\s+|if\s*!\s*defined[\s(]*)(\w+)[\s)]*#\s*define\s+\1\b")
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def line_directive(number: int, file_name: str) -> str:
    """Has the compiler's messages name the user's own file and line."""
    name = re.sub(r'["\\\n]', "_", file_name)
    return f'#line {number} "{name}"'


def read_options(options: Sequence[str]) -> tuple[list[str], list[Path]]:
    """The compiler's options, and the folders that their -I give. Those are made absolute for the runner."""
    words: list[str] = []
    for option in options:
        is_one_folder = option.startswith("-I") and Path(option[2:].strip()).is_dir()
        if is_one_folder or words[-1:] == ["-I"] or not re.search(r"(^|\s)-I", option):
            words.append(option)
        else:
            words += re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", option)
    kept, folders = [], []
    rest = iter(words)
    for word in rest:
        if not word.startswith("-I"):
            kept.append(word)
            continue
        name = word[2:].strip() or next(rest, "")
        if not name:
            raise InputError("compiler_options has -I and no folder after it.")
        folders.append(Path(name.strip("\"'")).resolve())
        # Drivers do not agree on quotes, and the folder's headers are put into the text anyway.
        if not re.search(r"\s", str(folders[-1])):
            kept.append(f"-I{folders[-1]}")
    return kept, folders


class Headers:
    """The headers of one kernel. Each is read once, so that an edit during a search does not split it."""

    def __init__(self, folders: Sequence[Path]) -> None:
        """`folders` are those of -I."""
        script = getattr(sys.modules["__main__"], "__file__", None)
        pyopencl = importlib.util.find_spec("pyopencl")
        self._folders = [*folders, Path.cwd()]
        self._folders += [Path(script).resolve().parent] if script else []
        self._folders += [Path(pyopencl.origin).parent / "cl"] if pyopencl and pyopencl.origin else []
        self._texts: dict[Path, str] = {}
        self._exists = functools.cache(os.path.isfile)

    def put_into(self, source: str, path: Path, parameters: Mapping[str, Any]) -> str:
        """The source with each #include replaced by its file. One that is not found is left to the compiler."""
        if "include" not in source:
            return source
        return self._expand(source, [path], parameters)

    def _expand(self, text: str, open_files: list[Path], parameters: Mapping[str, Any]) -> str:
        path, done = open_files[-1], 0
        parts: list[str] = []
        for directive in _DIRECTIVE.finditer(without_comments(text)):
            header = self._find(directive[2], path, parameters) if directive[1] == "include" else None
            if header:
                replacement = self._included(header, open_files, parameters)
            elif parts and directive[1] in ("elif", "else", "endif"):
                replacement = directive[0]  # the #line after a header counts only if its branch is taken
            else:
                continue
            next_line = line_directive(text.count("\n", 0, directive.end()) + 2, path.name)
            parts += [text[done : directive.start()], f"{replacement}\n{next_line}"]
            done = directive.end()
            if sum(map(len, parts)) > MAX_SOURCE:
                raise InputError(f"with its headers, {path.name} has over {MAX_SOURCE:,} characters.")
        return "".join([*parts, text[done:]])

    def _find(self, operand: str, including: Path, parameters: Mapping[str, Any]) -> Path | None:
        operand = operand.replace("\\\n", "").strip()
        named = _FILE_NAME.fullmatch(str(parameters.get(operand, operand)))
        if not named:
            return None
        folders = [including.parent, *self._folders] if named[1] else self._folders
        paths = (folder / (named[1] or named[2]) for folder in folders)
        return next((path.resolve() for path in paths if self._exists(path)), None)

    def _included(self, header: Path, open_files: list[Path], parameters: Mapping[str, Any]) -> str:
        if header not in self._texts:
            self._texts[header] = read_text(header).removeprefix("\ufeff").replace("\r\n", "\n")
        text = self._texts[header]
        code = without_comments(text)
        once = _ONCE.search(code)
        if header in open_files[1:] and (once or _GUARD.match(code)):
            return ""
        if header in open_files[1:] or len(open_files) > _DEEPEST:
            raise InputError(f"{header} includes itself, or is nested too deeply.", "Give it an include guard.")
        if once:
            text = text[: once.start()] + "\n" * text.count("\n", *once.span()) + text[once.end() :]
        body = f"{line_directive(1, header.name)}\n{self._expand(text, [*open_files, header], parameters)}\n"
        if not once:
            return body
        guard = f"CKFLOW_ONCE_{hash_of(header.name, text)}"
        return f"#ifndef {guard}\n#define {guard}\n{body}\n#endif"


def reads_unseen_files(source: str, options: Sequence[str]) -> bool:
    """Whether the compiler may read a file that `Headers` could not name, as for `#include MACRO`."""
    code = without_comments(source)
    operands = [found[2].strip() for found in _DIRECTIVE.finditer(code) if found[1] in ("include", "include_next")]
    is_computed = not all(map(_FILE_NAME.fullmatch, operands))
    return is_computed or "__has_include" in code or reads_files("", " ".join(options))

"""Notices and warnings. They go through logging, which the command line sends to stderr."""

import contextlib
import functools
import logging
import re
import shutil
import sys
import textwrap
from collections import Counter
from collections.abc import Collection
from pathlib import Path

log = logging.getLogger("ckflow")
_MOST_NAMED = 20
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
#: Colours and styles, with what GCC, tput and terminals' links put around them.
_COLOUR = re.compile(r"\x1b\[[0-9;:]*[mK]|\x1b\(B|\x1b\]8;[^\x07\x1b\n]*(?:\x07|\x1b\\)")


@functools.cache
def warn_once(message: str) -> None:
    """Log a warning, unless this process has logged the same one."""
    log.warning("%s", message)


@functools.cache
def note_once(message: str) -> None:
    """Log a notice, unless this process has logged the same one."""
    log.info("%s", message)


def count(number: int, noun: str) -> str:
    """A number with its noun, such as "1 point" or "2,000 points"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def without_colour(text: str) -> str:
    """A program's output without its colour codes."""
    return _COLOUR.sub("", text)


def printable(text: str) -> str:
    """The text without colour codes, and with other control characters spelled out."""
    return spelled_out(without_colour(text))


def spelled_out(text: str) -> str:
    """The text with every control character spelled out, so that it neither drives the terminal nor hides anything."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # A reader that went away must not end a sweep.
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        with contextlib.suppress(OSError):
            sys.stderr.write(fitted(prefix + printable(record.getMessage())) + "\n")


def fitted(text: str) -> str:
    """Text for stderr. A terminal would end a long line within a word, so there it is wrapped. A log keeps it whole."""
    if not sys.stderr.isatty():
        return text
    width, lines = shutil.get_terminal_size().columns, []
    for line in text.split("\n"):
        indent = " " * (len(line) - len(line.lstrip()) + 2)
        lines.append(
            textwrap.fill(line, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
        )
    return "\n".join(lines)


def log_to_stderr() -> None:
    """Send ckflow's notices and warnings to stderr."""
    log.handlers = [_ToStderr()]
    log.setLevel(logging.INFO)


def summary_of(paths: Collection[str]) -> str:
    """Some paths for a message: each by name or, if they are many, by the folders that hold them."""
    if len(paths) <= _MOST_NAMED:
        return ", ".join(sorted(paths))
    for depth in range(max(len(Path(path).parts) for path in paths) - 1, 0, -1):
        groups = Counter(str(Path(*Path(path).parts[:depth])) for path in paths)
        if len(groups) <= _MOST_NAMED or depth == 1:
            return ", ".join(
                name if name in paths else f"{count(number, 'file')} in {name}"
                for name, number in sorted(groups.items())
            )
    return ", ".join(sorted(paths))

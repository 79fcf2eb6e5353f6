"""Writing files so that a crash leaves the old one or the new one, never a part."""

import os
import re
import secrets
import shutil
from pathlib import Path

from ckflow.util.errors import InputError


def write_atomically(path: Path, content: bytes, *, durable: bool = False) -> None:
    """Write a file whole or not at all. `durable` also survives a power cut, at the cost of waiting for the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def copy_atomically(source: Path, destination: Path) -> None:
    """Copy a file whole or not at all, without holding it in memory."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial = destination.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        shutil.copyfile(source, partial)
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


def rename_unless_there(source: Path, destination: Path) -> None:
    """Give a finished folder its name, unless another process has just made the same one."""
    try:
        source.rename(destination)
    except OSError:
        if not destination.is_dir():
            raise


def is_name(name: str) -> bool:
    """Whether text is safe as a name. Names become folders, so they must not be paths."""
    return bool(re.fullmatch(r"\w[\w .+@=-]{0,99}(?<! )", name))


def check_name(name: str, kind: str) -> str:
    """The name, if a file can safely have it. Otherwise an error that says what `kind` of name it was."""
    if not is_name(name):
        raise InputError(
            f"{name!r} cannot name {kind}.",
            "Use up to 100 letters, digits, spaces and . _ + @ = -, starting with a letter or digit.",
        )
    return name


def slug(text: str) -> str:
    """A short form of any text that is safe as a file's name."""
    return re.sub(r"[^A-Za-z0-9.+_]+", "-", text).strip("-.+")[:60] or "unnamed"


def read_text(path: Path) -> str:
    """A text file that a person wrote."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.")
    return text

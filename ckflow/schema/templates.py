"""{name} placeholders in commands, flags and tags. {{name}} is a literal {name}, and ${name} is the shell's."""

import re
import shlex
from collections.abc import Mapping

from ckflow.schema.values import as_text
from ckflow.util.errors import InputError
from ckflow.util.shell import SLOT, Value, fill_script

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?~#\[\n]|^\s*(\w+=|(cd|exit|exec|export|set|ulimit|umask|\.|:|!)(\s|$))")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)


def placeholders(template: str) -> set[str]:
    """The names that a template uses as {name}."""
    return {match[2] for match in _PLACEHOLDER.finditer(template) if match[2]}


def literal(text: str) -> str:
    """A template that stands for this very text."""
    return re.sub(r"(?<!\$)\{[A-Za-z_]\w*\}", r"{\g<0>}", text)


def fill(template: str, values: Mapping[str, object]) -> str:
    """The template with each {name} replaced by its value."""
    return _PLACEHOLDER.sub(lambda match: match[1] or as_text(values[match[2]]), template)


def needs_shell(command: str) -> bool:
    """Whether a command line uses the shell's syntax, beyond quoting."""
    return bool(_SHELL_SYNTAX.search(_QUOTED.sub(_unless_inert, command)))


def fill_command(command: str | list[str], values: Mapping[str, object]) -> list[str]:
    """The words of a command. One written as a line gets a shell only if it uses the shell's syntax."""
    if isinstance(command, list):
        return [fill(word, values) for word in command]
    if SLOT in command:
        raise InputError("a command cannot hold a NUL character.")
    if not needs_shell(command):
        return [fill(word, values) for word in shlex.split(command)]
    names = [match[2] for match in _PLACEHOLDER.finditer(command) if match[2]]
    script = _PLACEHOLDER.sub(lambda match: match[1] or SLOT, command)
    return ["sh", "-c", fill_script(script, [Value(name, as_text(values[name])) for name in names])]


def _unless_inert(quoted: re.Match[str]) -> str:
    """Nothing for quoted text in which the shell would expand nothing, and otherwise the text."""
    text = quoted[0]
    if text[0] == "'" or (text[0] == '"' and not re.search(r"[$`]", text)):
        return ""
    return text

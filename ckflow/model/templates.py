"""{name} placeholders in commands, flags and tags. {{name}} is a literal {name}, and ${name} is the shell's."""

import re
import shlex
from collections.abc import Mapping

from ckflow.model.values import as_text

_PLACEHOLDER = re.compile(r"\{(\{[A-Za-z_]\w*\})\}|(?<!\$)\{([A-Za-z_]\w*)\}")
_SHELL_SYNTAX = re.compile(r"[|&;<>()$`*?~#\[\n]|^\s*(\w+=|(cd|exit|exec|export|set|ulimit|umask|\.|:|!)(\s|$))")


def placeholders(template: str) -> set[str]:
    return {match[2] for match in _PLACEHOLDER.finditer(template) if match[2]}


def fill(template: str, values: Mapping[str, object]) -> str:
    return _PLACEHOLDER.sub(lambda match: match[1] or as_text(values[match[2]]), template)


def fill_command(command: str | list[str], values: Mapping[str, object]) -> list[str]:
    """The words of a command. One written as a line gets a shell only if it uses the shell's syntax."""
    if isinstance(command, list):
        return [fill(word, values) for word in command]
    if not _SHELL_SYNTAX.search(re.sub(r"""'[^']*'|"[^"$`]*\"""", "", command)):
        return [fill(word, values) for word in shlex.split(command)]
    # Values reach the shell as variables, so that it never reads them as code.
    unsafe = {name: as_text(values[name]) for name in sorted(placeholders(command))}
    unsafe = {name: text for name, text in unsafe.items() if shlex.quote(text) != text}

    def substitute(match: re.Match[str]) -> str:
        if match[2] not in unsafe:
            return match[1] or as_text(values[match[2]])
        variable = f"${{ckflow_{match[2]}}}"
        return {"": f'"{variable}"', '"': variable, "'": f"'\"{variable}\"'"}[_open_quote(command[: match.start()])]

    assignments = "".join(f"ckflow_{name}={shlex.quote(text)}; " for name, text in unsafe.items())
    return ["sh", "-c", assignments + _PLACEHOLDER.sub(substitute, command)]


def _open_quote(start: str) -> str:
    """The quote, if any, that is open at the end of some shell text."""
    return re.sub(r"""^(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^'"\\])*""", "", start, flags=re.DOTALL)[:1].strip("\\")

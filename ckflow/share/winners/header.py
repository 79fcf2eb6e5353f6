"""Winners as a header for C99 and C++. Its last comment holds them as JSON too, so that more can be added."""

import hashlib
import json
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ckflow.schema.launches import ArgumentUsed, BufferUsed, LaunchUsed
from ckflow.schema.values import Scalar, as_text
from ckflow.schema.winner_file import ShippedWinner, WinnerFile

_STORED = re.compile(r"(.*)/\* ckflow reads this to add winners\. ([0-9a-f]{64})\n(.*)\n\*/\s*", re.DOTALL)
#: A ? could begin a trigraph.
_ESCAPES = {"\\": "\\\\", '"': '\\"', "?": "\\?", "\n": "\\n"}


def render(file: WinnerFile, stem: str) -> str:
    """The header's text. Its names begin with the file's, so that a program can include several."""
    name = re.sub(r"^(?![A-Za-z])", "tuned_", re.sub(r"[^A-Za-z0-9]", "_", stem))
    lines = [
        f"/* Written by ckflow: do not edit. Pick a winner with ckflow_find({name}_winners, ...). */",
        f"#ifndef CKFLOW_WINNERS_{name}\n#define CKFLOW_WINNERS_{name}\n",
        Path(__file__).with_name("types.h").read_text(),
    ]
    sources: dict[str, str] = {}
    for winner in file.winners:
        for launch in winner.launches:
            sources.setdefault(launch.source, f"{name}_source_{len(sources)}")
    for source, source_name in sources.items():
        pieces = "\n    ".join(map(c_string, re.findall(r".*\n|.+", source) or [""]))
        lines.append(f"static const char {source_name}[] =\n    {pieces};\n")
    names = [f"{name}_winner_{number}" for number in range(len(file.winners))]
    for winner, winner_name in zip(file.winners, names, strict=True):
        lines += _winner(winner, winner_name, sources)
    addresses = "".join(f"    &{winner_name},\n" for winner_name in names)
    lines.append(f"static const struct ckflow_winner *const {name}_winners[] = {{\n{addresses}    NULL,\n}};")
    code = "\n".join([*lines, "\n#endif\n\n"])
    # These characters occur only within JSON's strings. Without them, no text can end the comment.
    stored = json.dumps(msgspec.to_builtins(file)).replace("*", "\\u002a").replace("?", "\\u003f")
    return f"{code}/* ckflow reads this to add winners. {_checksum(code, stored)}\n{stored}\n*/\n"


def stored_json(text: str) -> str:
    """The winners of a header. Raises ValueError if writing it again would lose something."""
    if not (match := _STORED.fullmatch(text)):
        raise ValueError("it does not end as ckflow's headers do")
    code, checksum, stored = match.groups()
    if _checksum(code, stored) != checksum:
        raise ValueError("it has been edited or reformatted")
    return stored


def c_string(text: str) -> str:
    """A string literal in ASCII that stands for exactly this text, in UTF-8."""
    characters = map(chr, text.encode(errors="backslashreplace"))
    return '"' + "".join(_ESCAPES.get(one, one if " " <= one <= "~" else _octal(ord(one))) for one in characters) + '"'


def _octal(byte: int) -> str:
    """Unlike a hexadecimal escape, it ends after three digits."""
    return f"\\{byte:03o}"


def _checksum(code: str, stored: str) -> str:
    return hashlib.sha256((code + stored).encode()).hexdigest()


def _winner(winner: ShippedWinner, name: str, sources: dict[str, str]) -> list[str]:
    lines: list[str] = []

    def array(kind: str, suffix: str, rows: Sequence[str]) -> str:
        """Define an array, and give its length and name. C has no empty arrays."""
        if not rows:
            return "0, NULL"
        body = "".join(f"    {{{row}}},\n" for row in rows)
        lines.append(f"static const struct ckflow_{kind} {name}_{suffix}[] = {{\n{body}}};")
        return f"{len(rows)}, {name}_{suffix}"

    launches = []
    for number, launch in enumerate(winner.launches):
        arguments = array("argument", f"arguments_{number}", [*map(_argument, launch.arguments)])
        launches.append(_launch(launch, sources[launch.source], arguments))
    flags, notes = shlex.join(winner.compiler_flags), "\n".join(winner.notes)
    fields = [
        *map(c_string, (winner.program, winner.device, winner.problem, winner.driver, flags, notes)),
        array("parameter", "parameters", [_parameter(key, value) for key, value in winner.parameters.items()]),
        array("buffer", "buffers", [*map(_buffer, winner.buffers)]),
        array("launch", "launches", launches),
    ]
    body = "".join(f"    {one},\n" for one in fields)
    return [*lines, f"static const struct ckflow_winner {name} = {{\n{body}}};\n"]


def _parameter(name: str, value: Scalar) -> str:
    number = float(value) if not isinstance(value, str) and abs(value) <= sys.float_info.max else 0.0
    return f"{c_string(name)}, {c_string(as_text(value))}, {number!r}"


def _buffer(buffer: BufferUsed) -> str:
    return f"{buffer.size}u, CKFLOW_HOLDS_{buffer.holds.upper()}, {c_string(buffer.name)}"


def _launch(launch: LaunchUsed, source: str, arguments: str) -> str:
    sizes = ", ".join(f"{{{x}, {y}, {z}}}" for x, y, z in (launch.global_size, launch.local_size))
    texts = f"{c_string(launch.kernel)}, {source},\n     {c_string(launch.build_options)}"
    return f"{texts},\n     {sizes}, {int(launch.is_setup)}, {arguments}"


def _argument(argument: ArgumentUsed) -> str:
    value = "NULL"
    if argument.kind == "value":
        value = '"' + "".join(map(_octal, bytes.fromhex(argument.bytes))) + '"'
    if re.fullmatch(r"[\w.+-]+", argument.number, re.ASCII):
        value += f" /* {argument.number} */"
    return f"CKFLOW_{argument.kind.upper()}, {argument.buffer or 0}, {argument.size or 0}, {value}"

"""Turning launches into calls of functions, so that one program can hold the kernels of a whole network."""

import re
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ckflow.opencl import Buffer, Launch

_FUNCTION = re.compile(r"^INLINE \w+(?:\(\w+\))? (\w+)\(", re.MULTILINE)
_KERNEL = re.compile(r"^kernel (?:__attribute__\(\(.*\)\) )?void\s(\w+)\(", re.MULTILINE)
_TYPEDEF = re.compile(r"^(?:typedef .*|\}) (\w+);$", re.MULTILINE)
_MACRO = re.compile(r"^#define (\w+)", re.MULTILINE)
#: nvidia_halves.cl declares these through a macro.
_PASTED = [f"{stem}{width}" for stem in ("words", "pack", "unpack") for width in (4, 8, 16)]


def as_functions(launch: Launch, suffix: str, head: str, built_ins: Mapping[str, object], ending: str = "") -> str:
    """A launch's program, with a suffix on each name that it declares. It leaves no macro behind.

    `head` replaces each kernel's text up to its first parameter, with {name} for its name. `built_ins` are macros that
    replace OpenCL's own names. `ending` follows the program, and can still use its macros.
    """
    macros = {**built_ins, **launch.defines}
    for pattern in (_FUNCTION, _KERNEL, _TYPEDEF):
        macros |= {name: name + suffix for name in pattern.findall(launch.source)}
    macros |= {name: name + suffix for name in _PASTED}
    lines = [f"#define {name} {value}" for name, value in macros.items()]
    lines += [_KERNEL.sub(lambda kernel: head.format(name=kernel[1]), launch.source), ending]
    for name in [*macros, *_MACRO.findall(launch.source)]:
        lines.append(f"#undef {name.partition('(')[0]}")
    return "\n".join(lines)


def kernel_text(launch: Launch) -> str:
    """The launch's kernel alone, from its first parameter to its closing brace."""
    (start,) = [kernel.end() for kernel in _KERNEL.finditer(launch.source) if kernel[1] == launch.name]
    return launch.source[start : launch.source.index("\n}", start)]


def argument_texts(launch: Launch, address_of: Callable[[Buffer], str]) -> list[str]:
    """A launch's arguments as C expressions. The bundled kernels take bytes only as a null pointer."""
    texts = []
    for argument in launch.arguments:
        if isinstance(argument, Buffer):
            texts.append(address_of(argument))
        elif isinstance(argument, float):
            texts.append(f"as_float({np.float32(argument).view(np.uint32)}u)")  # exact, even for an infinity
        else:
            texts.append("0" if argument == bytes(8) else str(argument))
    return texts


def buffers_of(launches: Sequence[Launch]) -> list[Buffer]:
    """The buffers that launches take, each once."""
    arguments = (argument for launch in launches for argument in launch.arguments)
    return list(dict.fromkeys(argument for argument in arguments if isinstance(argument, Buffer)))

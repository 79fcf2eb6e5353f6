"""What a kernel's text shows of how it uses an array. Each answer errs towards "it may"."""

import re
from collections.abc import Sequence

from ckflow.opencl.source_text import parameter_texts, reads_files, without_comments

_INDEX = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]"
#: As in `(global float4 *)`.
_CAST = r"\([\w\s]+\*\s*\)"
_OFFSET = r"(?:\+(?:[^();]|\([^();]*\))*)?"


def is_only_written(source: str, kernel: str, position: int) -> bool:
    """Whether a kernel's text shows that it never reads one of its arrays. False wherever that is not plain."""
    return plain_stores(source, kernel, position) is not None


def plain_stores(source: str, kernel: str, position: int) -> int | None:
    """How many assignments to an array a kernel's text has. None if it may also read the array."""
    return _stores(source, kernel, position, through_pointers=False)


def may_read(source: str, options: Sequence[str], kernel: str, position: int) -> bool:
    """Whether a kernel may read one of its arrays, be it through a macro that its own text does not show."""
    text = "\n".join([source, *options])
    if "##" in text or reads_files(source, " ".join(options)):
        return True
    return _stores(text, kernel, position, through_pointers=True) is None


def is_declared_writable(source: str, kernel: str, position: int) -> bool:
    """Whether a parameter is spelt out, and points to what is not constant."""
    parameters = parameter_texts(source, kernel)
    if position >= len(parameters):
        return False
    return not re.search(r"\b(const|(__)?constant)\b", parameters[position].partition("*")[0])


def _stores(source: str, kernel: str, position: int, *, through_pointers: bool) -> int | None:
    parameters = parameter_texts(source, kernel)
    if position >= len(parameters) or not (declared := re.search(r"(\w+)\s*$", parameters[position])):
        return None
    code = without_comments(source)
    name = rf"(?<![\w.]){declared[1]}\b"
    targets = [rf"{name}\s*{_INDEX}"]
    if through_pointers:
        targets += [
            rf"{name}\s*{_INDEX}\s*\.\w+",  # out[i].x
            rf"\(\s*{_CAST}\s*{name}\s*\)\s*{_INDEX}",  # ((global float4 *)out)[i]
            rf"\*\s*(?:{_CAST}\s*)?\(\s*{name}\s*{_OFFSET}\)",  # *(global float4 *)(out + i)
        ]
    stores = re.findall(rf"(?:{'|'.join(targets)})\s*=(?!=)|vstore\w*\s*\([^;]*,\s*{name}[^,;]*\)\s*;", code)
    return len(stores) if len(re.findall(name, code)) == len(stores) + 1 else None

"""Reading OpenCL C without a compiler: its comments, its kernels' parameters, and whether it needs other files."""

import functools
import re

_TEXT_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|//(?:\\\n|[^\n])*|/\*.*?\*/""", re.DOTALL)
_INCLUDE = re.compile(r"(#|%:|\?\?=|\*/)[ \t]*(include|include_next|import|embed)\b|__has_include")
_OPTION_WITH_FILE = re.compile(r"(^|\s)(--?include|--?imacros|@)")


def without_comments(text: str) -> str:
    """C with a space for each character of its comments, so that every position stays the same."""
    return _TEXT_OR_COMMENT.sub(lambda found: found[1] or " " * len(found[0]), text)


@functools.lru_cache(maxsize=64)
def parameter_texts(source: str, kernel: str) -> list[str]:
    """The text of each of a kernel's parameters. Empty where that takes a preprocessor to tell."""
    code = without_comments(source)
    signatures = re.findall(rf"\bvoid\s+{re.escape(kernel)}\s*\(([^)]*)\)", code)
    if len(signatures) != 1 or re.search(r"[#(]", signatures[0]):
        return []
    return str(signatures[0]).split(",")


def reads_files(source: str, options: str) -> bool:
    """Whether the driver may read files when it builds a source with these options."""
    with_lines_joined = re.sub(r"(\\|\?\?/)[ \t]*\r?\n", "", source)
    return bool(_INCLUDE.search(with_lines_joined) or _OPTION_WITH_FILE.search(options))

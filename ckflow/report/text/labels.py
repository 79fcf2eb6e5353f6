"""Shorter texts for long values, which still tell them apart."""

from collections import defaultdict
from collections.abc import Sequence

#: Paths are shortened if one is longer than this, and lists of words if one is longer than that.
LONGEST_PATH, LONGEST_LIST = 30, 100
_FIRST_WORDS = 30


def short_labels(texts: Sequence[str]) -> list[str]:
    """A text for each of a column's. Two are equal only if they were."""
    distinct = list(dict.fromkeys(filter(None, texts)))
    longest = max(map(len, distinct), default=0)
    shorter: dict[str, str] = {}
    if any(" " in text for text in distinct):
        shorter = _first_words(distinct)
    elif longest > LONGEST_PATH:
        shorter = _differing_parts(distinct)
    labels = [shorter.get(text, text) for text in texts]
    return labels if len(set(labels)) == len(set(texts)) else list(texts)


def _differing_parts(paths: Sequence[str]) -> dict[str, str]:
    """Each path, with "…" for the first folders, which all of them have."""
    split = [path.split("/") for path in paths]
    shared = 0
    while all(len(parts) > shared + 1 and parts[shared] == split[0][shared] for parts in split):
        shared += 1
    if len("/".join(split[0][:shared])) < 2:
        return {}
    return {path: "/".join(["…", *parts[shared:]]) for path, parts in zip(paths, split, strict=True)}


def _first_words(texts: Sequence[str]) -> dict[str, str]:
    """The start of each long list of words, such as a compiler's flags, and how many more it has."""
    alike: dict[str, list[str]] = defaultdict(list)
    for text in texts:
        words = text.split()
        kept = max(len(text[: _FIRST_WORDS + 1].split()) - 1, 1)
        if len(text) > LONGEST_LIST and len(words) > kept + 1:
            alike[f"{' '.join(words[:kept])} … +{len(words) - kept} words"].append(text)
    shorter = {}
    for label, own in alike.items():
        for number, text in enumerate(own, 1):
            shorter[text] = f"{label} #{number}" if len(own) > 1 else label
    return shorter

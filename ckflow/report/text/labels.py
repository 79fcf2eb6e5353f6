"""Shorter texts for long values, which still tell them apart."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ckflow.util.notices import count

#: Paths are shortened if one is longer than this, and lists of words if one is longer than that.
LONGEST_PATH, LONGEST_LIST = 30, 100
_FIRST_WORDS = 30
_MOST_DIFFERING = 12
#: It starts as a path does, or ends in a suffix.
_PATH = re.compile(r"[/.~]\S*|\S*\.[A-Za-z]\w*")


def short_labels(texts: Sequence[str]) -> list[str]:
    """A text for each of a column's. Two are equal only if they were."""
    distinct = list(dict.fromkeys(filter(None, texts)))
    if folder := shared_folder(distinct):
        shorter = {path: "…" + path.removeprefix(folder) for path in distinct}
    else:
        shorter = _first_words(distinct)
    labels = [shorter.get(text, text) for text in texts]
    return labels if len(set(labels)) == len(set(texts)) else list(texts)


def shared_folder(texts: Sequence[str]) -> str:
    """The folder that holds all of some long paths, or nothing. A name such as BM_Sort/1024 is no path."""
    paths = [text for text in texts if text]
    if max(map(len, paths), default=0) <= LONGEST_PATH or not all(map(_PATH.fullmatch, paths)):
        return ""
    folder = paths[0].rpartition("/")[0]
    while folder and not all(path.startswith(f"{folder}/") for path in paths):
        folder = folder.rpartition("/")[0]
    return folder if len(folder) > 1 else ""


def _first_words(texts: Sequence[str]) -> dict[str, str]:
    """The start of each long list of words, such as a compiler's flags, and what tells it from others that start so."""
    alike: dict[str, list[str]] = defaultdict(list)
    for text in texts:
        words = text.split()
        kept = max(len(text[: _FIRST_WORDS + 1].split()) - 1, 1)
        if len(text) > LONGEST_LIST and len(words) > kept + 1:
            alike[" ".join(words[:kept])].append(text)
    labelled: dict[str, list[str]] = defaultdict(list)
    for start, own in alike.items():
        shared = set.intersection(*(set(text.split()) for text in own))
        for text in own:
            labelled[_label(start, text, shared)].append(text)
    shorter = {}
    for label, own in labelled.items():
        for number, text in enumerate(own, 1):
            shorter[text] = f"{label} #{number}" if len(own) > 1 else label
    return shorter


def _label(start: str, text: str, shared: set[str]) -> str:
    """A start, then the first few words that are not `shared`, and how many are left out."""
    rest = text.split()[len(start.split()) :]
    telling: list[str] = []
    differing = [word for word in rest if word not in shared]
    # Of many, as in random sets of flags, the first few tell nothing.
    for word in differing if len(differing) <= _MOST_DIFFERING else []:
        if len(" ".join([*telling, word])) <= _FIRST_WORDS:
            telling.append(word)
    if len(telling) == len(rest):
        return text
    return " ".join([start, "…", *telling, f"+{count(len(rest) - len(telling), 'word')}"])

"""A score that knows which of its cases were right, so that two points can be compared case by case."""

import base64
from collections.abc import Iterable

from ckflow.util.hashing import hash_of


class Share(float):
    """The share of some cases that were right. Report it as the value of an `exact` metric that has `out_of`.

    `hits` says for each case whether it was right. `cases` names them, in the same order, with their right answers.

        trial.metrics["top1"] = Share([True, False], ["cat.jpg 281", "dog.jpg 207"])
    """

    hits: str
    cases: str

    def __new__(cls, hits: Iterable[object], cases: Iterable[object]) -> "Share":
        """Raises ValueError unless there is one hit for each case, and at least one case."""
        bits, names = "".join("1" if hit else "0" for hit in hits), [*map(str, cases)]
        if not bits or len(bits) != len(names):
            raise ValueError(f"a Share needs one hit for each case, and got {len(bits)} for {len(names)}")
        share = super().__new__(cls, bits.count("1") / len(bits))
        share.hits = base64.b64encode(int(bits, 2).to_bytes((len(bits) + 7) // 8, "big")).decode()
        share.cases = hash_of(ascii(names))
        return share

    def __reduce__(self) -> tuple[object, ...]:
        return float.__new__, (type(self), float(self)), vars(self)


def unpack_hits(hits: str) -> int:
    """`Share.hits` as a number with a bit for each case."""
    return int.from_bytes(base64.b64decode(hits), "big")

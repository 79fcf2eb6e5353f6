"""Keeps the winners of release 0.1.0 in use, though the bundled kernels and their problems have grown since."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ckflow.schema.values import Config, Scalar


@dataclass(frozen=True)
class WinnerKey:
    """What a program's winners are stored under."""

    kernel_hash: str
    #: Choices that the release lacked, each with the value that means what it did.
    later_choices: Mapping[str, Scalar] = field(default_factory=dict)

    def problem(self, problem: Config) -> dict[str, Scalar]:
        """A problem as the release stated it. One that it could not state keeps what makes it differ."""
        return {name: value for name, value in problem.items() if (name, value) not in self.later_choices.items()}


#: By the hash of today's kernels, which take all the release's settings. After an edit to a kernel, renew its hash
#: here if they still do. Otherwise remove its line, and its users have to tune again.
_RELEASED = {
    "4d3068d388199e5a": WinnerKey("67c96307ea658b97"),  # gemm
    "198b3e858e5a68b8": WinnerKey("8bb17a727bc24987", {"precision": "fp32"}),  # activation
    "7d2e76631e61d103": WinnerKey("bacd1c328050d5e9", {"precision": "fp32", "depthwise_stride": 0}),  # convolution
}


def winner_key(kernel_hash: str) -> WinnerKey:
    """The key for kernels with this hash: the release's, where its winners still apply."""
    return _RELEASED.get(kernel_hash, WinnerKey(kernel_hash))

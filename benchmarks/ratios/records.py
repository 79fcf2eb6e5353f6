"""The ratios that were recorded for each device and case, and the rule that holds a new ratio against them."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import numpy as np

from ckflow.analysis.stats.ratio import WANDER, trimmed_mean
from ckflow.schema.device import Device
from ckflow.util.files import write_atomically

RECORDS = Path(__file__).with_name("records.json")
#: With fewer, the noise cannot be measured.
LEAST_ROUNDS = 3
#: Of a two-sided interval, of which one end is read. A false alarm needs both looks to err.
ALPHA = 0.05
#: A loss this large is not passed merely because the noise is larger still.
LARGE_LOSS = 0.1


class Record(msgspec.Struct, frozen=True):
    peer: str
    driver: str
    #: One for each round.
    ratios: Annotated[list[Annotated[float, msgspec.Meta(gt=0)]], msgspec.Meta(min_length=LEAST_ROUNDS)]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ratios)


#: By device, then by case.
Records = dict[str, dict[str, Record]]


def device_name(device: Device) -> str:
    """It leaves out the driver's version, as a loss that a new driver brings is a loss too."""
    return f"{device.name}, {device.compute_units} compute units"


def read_records(path: Path) -> Records:
    return msgspec.json.decode(path.read_bytes(), type=Records) if path.exists() else {}


def write_record(path: Path, device: str, case: str, record: Record) -> None:
    """Add or replace one record, and keep the others."""
    records = read_records(path)
    rounded = msgspec.structs.replace(record, ratios=[float(f"{ratio:.4g}") for ratio in record.ratios])
    records.setdefault(device, {})[case] = rounded
    write_atomically(path, msgspec.json.format(msgspec.json.encode(records, order="sorted")) + b"\n")


@dataclass(frozen=True)
class Verdict:
    #: Shares of the recorded ratio: how much of it was lost, and how much the noise could take.
    loss: float
    noise: float

    @property
    def word(self) -> Literal["held", "fell", "unsure"]:
        if self.loss > self.noise:
            return "fell"
        return "unsure" if self.loss > LARGE_LOSS else "held"


def judge(recorded: Sequence[float], measured: Sequence[float]) -> Verdict:
    """The noise is Welch's interval on the rounds' logarithms, widened by what a machine wanders between runs."""
    before, now = (trimmed_mean(np.log(ratios), trim=0) for ratios in (recorded, measured))
    low, high = now.minus(before).interval(ALPHA)
    loss = 1 - statistics.median(measured) / statistics.median(recorded)
    return Verdict(loss, noise=1 - math.exp(-(high - low) / 2 - WANDER))


def judge_twice(recorded: Sequence[float], first: Sequence[float], again: Callable[[], Sequence[float]]) -> Verdict:
    """A ratio that did not hold is judged on new rounds alone: the first were picked for being low."""
    verdict = judge(recorded, first)
    return verdict if verdict.word == "held" else judge(recorded, again())

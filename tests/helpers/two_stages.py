"""Points of a program with two stages, each with a rate, and a score with no upper bound where lower is better."""

import random

from ckflow.analysis.stats.summary import summarise
from ckflow.hooks import Estimate
from ckflow.schema.program import Metric
from tests.helpers.made import STEADY, made_point

SOURCE = {"problem": ["length", "text"]}
#: Each model's speed and loss. `wide` is both slower and worse than `medium`.
MODELS = {"large": (1, 11.1), "medium": (2, 11.2), "wide": (1.5, 12.0), "small": (3, 12.6)}


def rate(value):
    return summarise(Metric("tokens/s", "higher"), [[value * share] for share in STEADY])


def timed(model, length, threads=1, **fields):
    speed = MODELS[model][0] * threads**0.8
    read, write = 100 * speed / (1 + length / 1000), 20 * speed / (1 + length / 4000)
    choices = {"model": model, "length": length, "threads": threads}
    point = made_point(1000 * length / read, choices, source=SOURCE, **fields)
    point.characteristics.update(read=rate(read), write=rate(write))
    return point


def scored(model, text="a", length=512, factor=1, **fields):
    """It has no time, and only one of the rates. Two texts have as many cases."""
    point = timed(model, length, **fields)
    point.choices["text"] = text
    chance = random.Random(text)
    losses = [factor * MODELS[model][1] * chance.uniform(0.7, 1.3) for _ in range(40)]
    loss = Estimate.mean(losses, [f"{text} {number}" for number in range(40)])
    figures = {
        "loss": summarise(Metric("", "lower", exact=True, out_of="cases"), [[loss]]),
        "read": point.characteristics["read"],
        "cases": summarise(Metric(exact=True), [[40]]),
    }
    point.characteristics.clear()
    point.characteristics.update(figures)
    return point

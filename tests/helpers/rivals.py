"""Generated experiments with all that makes ranking hard."""

from msgspec.structs import replace

from ckflow.analysis.stats.summary import summarise
from ckflow.schema.program import Metric
from ckflow.schema.scores import Estimate, Share
from tests.helpers.made import made_point, timing

IMAGES = 60


def exact(value, better=None, **fields):
    return summarise(Metric("", better, exact=True, **fields), [[value]])


def rival(chance, number):
    """It may have failed, be a brief trial, repeat an earlier one, lack a figure or have another unit."""
    choices = {"size": chance.choice([1, 2]), "runtime": chance.choice("ab"), "tile": chance.randint(1, 4)}
    if choices["runtime"] == "a":
        choices["precision"] = chance.choice(["fp16", "fp32"])
    level, noise = chance.choice([10, 10.2, 11, 15, 30]) * choices["size"], chance.choice([0, 0.002, 0.05])
    figures = {"ms": timing([level * chance.gauss(1, noise) for _ in range(chance.choice([1, 3, 6, 12]))])}
    if chance.random() < 0.1:
        figures["ms"] = summarise(Metric("us", "lower"), [[1000 * run] for run in figures["ms"].samples])
    if chance.random() < 0.85:
        share = chance.choice([0.3, 0.6, 0.9])
        hits = [image < share * IMAGES or chance.random() < 0.1 for image in range(IMAGES)]
        score = Share(hits, range(IMAGES))
        figures["top1"] = exact(float(score), "higher", out_of="images")
        if chance.random() < 0.7:
            figures["top1"] = replace(figures["top1"], hits=score.hits, cases=score.cases)
        if number % 3 == 0:
            estimate = Estimate.mean(hits, range(IMAGES))
            figures["top1"] = replace(figures["top1"], hits="", cases=estimate.cases, without=estimate.without)
            figures["top1"] = replace(figures["top1"], is_geometric=number % 2 == 0)
        figures["images"] = exact(IMAGES)
    figures["bytes"] = exact(chance.randint(100, 110), "lower")
    method = chance.choice([{}, {}, {"purpose": "search", "objectives": {"ms": 1}}, {"interleave": True, "turn": "t"}])
    point = made_point(
        1,
        choices,
        characteristics=figures,
        status=chance.choice(["ok"] * 16 + ["crashed", "wrong_result", "target_lost"]),
        target=chance.choice(["one", "two"]),
        source={"problem": ["size", "precision"], "hash": chance.choice(["aaaaaa", "bbbbbb", "bbbbbb", "cccccc"])},
        method=method,
    )
    return replace(point, uid=f"{chance.getrandbits(64):016x}", created=f"2026-01-01T00:00:00.{number:06}+00:00")


def rivals(chance, number):
    return [rival(chance, place) for place in range(number)]


def two_runtimes():
    """The README's sweep. Only OpenCL has a precision, a device and a driver, and only LiteRT has threads."""
    source = {"problem": ["model", "precision"]}
    points = []
    for threads, ms in [(1, 0.72), (4, 0.38)]:
        deps = {"litert": {"name": "litert", "when": "runtime is litert"}}
        choices = {"model": "my.tflite", "runtime": "litert", "threads": threads}
        points.append(made_point(ms, choices, source=source, deps=deps))
    deps = {"opencl": {"name": "PoCL", "asked": "opencl", "when": "runtime is opencl"}}
    choices = {"model": "my.tflite", "runtime": "opencl", "precision": "fp32"}
    features = {"gpgpu": {"name": "gpu", "driver": "1"}}
    return [*points, made_point(0.28, choices, source=source, deps=deps, features=features)]

"""Points with known samples."""

from ckflow.analysis.stats.summary import summarise
from ckflow.schema.point import FORMAT, TYPED_PARTS, Point, new_uid, now
from ckflow.schema.program import Metric
from ckflow.store.experiments import Store

STEADY = [1, 1.002, 0.998, 1.001, 0.999, 1.003, 0.997, 1]


def timing(samples, better="lower"):
    return summarise(Metric("ms", better), [[float(sample)] for sample in samples])


def made_point(ms, choices=None, top1=None, **fields):
    """`ms` is the samples, or the median of steady ones."""
    figures = {"ms": timing(ms if hasattr(ms, "__len__") else [ms * share for share in STEADY])}
    if top1 is not None:
        figures["top1"] = summarise(Metric("", "higher", exact=True), [[top1]])
    usual = {"program": "p", "target": "local", "status": "ok", "features": {}, "deps": {}, "characteristics": figures}
    for name, kind in TYPED_PARTS.items():
        if isinstance(fields.get(name), dict):
            fields[name] = kind.from_json(fields[name])
    return Point(format=FORMAT, uid=new_uid(), created=now(), choices=choices or {}, **usual | fields)


def store(workspace, name, points):
    experiment = Store(workspace).create(name)
    for point in points:
        experiment.add(point)
    return points

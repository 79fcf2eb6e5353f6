"""No number in a result file vanishes in silence."""

import json
from pathlib import Path

from tests.support import median

RUN = "run --repetitions 1 --warmup 0 --format json --command 'cp r.json $CKFLOW_RESULT'"


def test_lists_and_nested_numbers_become_metrics(ckflow):
    written = {"times": [3, 1, 2], "rate": 5, "io": {"read": 7}, "layers": [{"name": "a", "ms": 4}], "wall_s": 900}
    Path("r.json").write_text(json.dumps({**written, "label": "x", "done": True, "none": [], "nothing": None}))
    result = ckflow(RUN)
    (point,) = result.json
    figures = {name: median(point, name) for name in point["method"]["main"]}
    assert figures.pop("wall_s") < 900
    assert figures == {"rate": 5, "reported_wall_s": 900, "times": 2, "io.read": 7, "layers.0.ms": 4}
    assert point["characteristics"]["times"]["launches"] == [[3, 1, 2]]
    assert "not stored" not in result.err


def test_numbers_that_cannot_be_stored_are_named_and_fail_nothing(ckflow):
    written = {"quoted": "1.5", "gaps": [1, None], "long": [1] * 100_001, "many": {str(n): n for n in range(1001)}}
    Path("r.json").write_text(json.dumps(written))
    result = ckflow(RUN)
    assert median(result.json[0], "many.999") == 999
    for said in ("'quoted'", "'gaps'", "'long'", "first 1,000"):
        assert said in result.err

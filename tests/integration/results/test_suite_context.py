"""What a suite's tool says of its circumstances is kept by a run, as it is by an import."""

import json

import msgspec

from ckflow.analysis.compare.pairing import differences
from ckflow.schema.point_parts import Details
from tests.helpers.made import made_point
from tests.support import ROOT, write

TEST = json.loads((ROOT / "tests/fixtures/llama-bench/list.json").read_text())[0]
OTHER = TEST | {"build_commit": "abcdef0", "backends": "Vulkan", "flash_attn": -1}
DIFFERING = {
    "build": {"a": ["1-3c585b3"], "b": ["1-abcdef0"]},
    "backends": {"a": ["BLAS"], "b": ["Vulkan"]},
    "flash_attn": {"a": ["0"], "b": ["-1"]},
}


def test_compare_names_the_build_and_settings_of_runs_and_imports(ckflow, points, tmp_path):
    for experiment, test in [("old", TEST), ("new", OTHER)]:
        write(tmp_path / "saved.json", json.dumps([test]))
        points(f"-e {experiment} --results llama-bench --command", "cat saved.json")
    ckflow("import -e imported saved.json")
    for other in ("new", "imported"):
        found = ckflow(f"compare old {other} --format json").json["differences"]
        assert DIFFERING.items() <= found.items() and "model_type" not in found

    points("-e old --results llama-bench --command", "cat saved.json")
    assert "build" not in ckflow("compare old new --format json").json["differences"]


def test_a_context_that_the_runs_do_not_share_has_no_one_value(ckflow, tmp_path):
    write(tmp_path / "suite.sh", f"echo '{json.dumps(TEST)}' | sed s/3c585b3/$$/")
    (point,) = ckflow("run --repetitions 2 --results llama-bench --format json --command", "sh suite.sh").json
    assert {"build": "varies between runs", "backends": "BLAS"}.items() <= point["details"]["suite_context"].items()


def test_a_point_that_was_stored_without_a_context_is_not_said_to_differ():
    old = made_point(1)
    new = msgspec.structs.replace(old, details=Details(suite_context={"build": "1"}))
    assert not differences([(old, new)])

"""A file with several signatures, on LiteRT."""

from tests.helpers.signatures import with_signatures


def test_each_signature_is_run_and_checked(points, tmp_path):
    with_signatures(tmp_path / "m.tflite", {"reset": 4, "serving_default": 9})
    reset, default = points("m.tflite -s signature=reset,serving_default -s threads=1 --yes")
    assert reset["details"]["input_shapes"] == {"reset_x": [1, 4], "reset_y": [1, 4]}
    assert default["details"]["input_shapes"] == {"serving_default_x": [1, 9], "serving_default_y": [1, 9]}
    assert reset["details"]["output_error"] == default["details"]["output_error"] == 0

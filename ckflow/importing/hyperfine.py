"""The file that `hyperfine --export-json` writes."""

import re
from collections.abc import Mapping
from typing import Any

from ckflow.importing.foreign import Series, foreign_point
from ckflow.model.hashing import hash_of
from ckflow.model.point import Point
from ckflow.model.program import Metric
from ckflow.model.values import read_scalar


def hyperfine_points(document: Mapping[str, Any]) -> list[Point]:
    return [_point(result) for result in document["results"]]


def _point(result: Mapping[str, Any]) -> Point:
    parameters = {name: str(value) for name, value in result.get("parameters", {}).items()}
    series: dict[str, Series] = {"wall_s": (Metric("s", "lower"), [[float(time)] for time in result["times"]])}
    if "user" in result:
        series["mean_cpu_s"] = Metric("s", "lower"), [[result["user"] + result["system"]]]
    codes = [code for code in result.get("exit_codes", []) if code != 0]
    return foreign_point(
        "hyperfine", series, ["wall_s"], uid=hash_of(result), program="command", target="unknown",
        status="crashed" if codes else "ok", message=f"exited with code {codes[0]}" if codes else "",
        choices={name: read_scalar(text) for name, text in parameters.items()},
        source={"command": _template(result["command"], parameters)},
    )  # fmt: skip


def _template(command: str, parameters: Mapping[str, str]) -> str:
    """hyperfine stores each command with its parameters filled in."""
    template = re.sub(r"(?<!\$)\{[A-Za-z_]\w*\}", r"{\g<0>}", command)
    for name, text in parameters.items():
        pieces = re.split(rf"(?<![\w.{{]){re.escape(text)}(?![\w.}}])", template) if text else [template]
        template = f"{{{name}}}".join(pieces) if len(pieces) == 2 else template
    return template

"""A point of a CK experiment entry, or a lone features file."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ckflow.formats.ck_deps import read_deps, without_mobilenet_size
from ckflow.formats.ck_metrics import flatten, main_metrics, merged, read_series, status_of
from ckflow.formats.ck_mobilenets import mobilenets_choices, mobilenets_series, unmapped_choices
from ckflow.formats.ck_platform import read_features
from ckflow.formats.foreign import foreign_point, read_json
from ckflow.model.hashing import hash_of
from ckflow.model.point import Point
from ckflow.model.values import Scalar, read_scalar

Json = Mapping[str, Any]

POINT_FILE = re.compile(r"ckp-([0-9a-f]{16})\.(\d+|features)\.json")
_ALWAYS_CHOICES = re.compile(r"cmd_key|dataset_(uoa|file)|[cg]pu_freq|run_cmd_.*|compiler_vars#.*|env#.*")
#: CK's variables that name working files, or repeat a choice or a dependency. They count only where they were tuned.
_BOOKKEEPING = re.compile(
    r"env#(XOPENME.*|CK_(ENV_(DATASET|LIB|COMPILER)_.*|.*_(DIR|LIST|PATH)|[CG]PU_FREQUENCY|DATASET_FILENAME|PREPARE_.*))"
)


def _states_problem(program: str, choice: str) -> bool:
    """CK does not say which of a command's arguments are sizes, so those of its GEMM benchmark are named here."""
    is_matrix_size = program.startswith("gemmbench") and choice in ("run_cmd_key_m", "run_cmd_key_n", "run_cmd_key_k")
    return is_matrix_size or choice.startswith(("cmd_key", "dataset_"))


def _read(path: Path) -> Any:
    return _without_nul(read_json(path)) if path.is_file() else {}


def _without_nul(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nul(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [*map(_without_nul, value)]
    return value.replace("\0", "") if isinstance(value, str) else value


def entry_point(files: Sequence[Path]) -> Point:
    """The point in these CK files. The entry's own count of points can be wrong, so it is not read."""
    folder, stem = files[0].parent, files[0].name.partition(".")[0]
    parts = [_read(path) for path in sorted(files) if not path.name.endswith(".features.json")] or [_read(files[0])]
    entry, flat = _read(folder / ".cm" / "meta.json"), _read(folder / f"{stem}.flat.json")
    deps = _read(folder / f"{stem}.deps.json") or entry.get("meta", {}).get("deps_summary")
    if not deps:
        deps = _read(folder / "pipeline.json").get("dependencies", {})
    return _point(stem.removeprefix("ckp-"), parts, entry, folder.name if entry else "", flat, deps)


def features_point(document: Json) -> Point:
    """A point without metrics, made from a lone CK features file."""
    return _point(hash_of(document), [_without_nul(document)], {}, "", {}, {})


def _point(uid: str, parts: Sequence[Json], entry: Json, entry_name: str, flat: Json, listed_deps: Json) -> Point:
    listed = [one for part in parts for one in part.get("characteristics_list") or [part.get("characteristics")] if one]
    repetitions = [*map(merged, listed)]
    first, state, meta = parts[0], next(iter(repetitions), {}), entry.get("meta", {})
    given, series = first.get("choices", {}), read_series(repetitions)
    deps = read_deps(listed_deps, first.get("features", {}), meta)
    if choices := mobilenets_choices(given):
        choices |= unmapped_choices(_choices(first, state))
        deps = without_mobilenet_size(deps, choices)
        program, series = "mobilenets", mobilenets_series(series, repetitions, given, flat, meta)
        main = ["latency_ms", "top1", "top5"]
    else:
        program = given.get("data_uoa") or meta.get("program name") or entry_name or "unknown"
        choices, main = _choices(first, state), main_metrics(series)
    features = read_features(first.get("features", {}), state, meta)
    status, message = status_of(repetitions, flat)
    added = entry.get("added", {}).get("iso_datetime", "")
    return foreign_point(
        "CK", series, main, uid=uid, created=added, program=program, status=status, message=message, choices=choices,
        target=features.get("platform", {}).get("model", "unknown"), features=features,
        deps=deps,
        source={"problem": [name for name in choices if _states_problem(program, name)]},
        details={"entry": entry_name, "tags": entry.get("tags", []), "ck_choices": given},
    )  # fmt: skip


def _is_choice(key: str, *, is_tuned: bool) -> bool:
    if is_tuned:
        return not key.startswith("compiler_flags#")
    return bool(_ALWAYS_CHOICES.fullmatch(key)) and not _BOOKKEEPING.fullmatch(key)


def _choices(part: Json, state: Json) -> dict[str, Scalar]:
    """Those that were tuned, and those that say what was run. Hundreds of compiler flags become one line."""
    if "choices" in part:
        tuned = {key.removeprefix("##").removeprefix("choices#") for key in part.get("choices_order", [])}
        found = {
            key.rpartition("#")[2]: value
            for key, value in flatten(part["choices"])
            if _is_choice(key, is_tuned=key in tuned)
        }
        found["flags"] = state.get("joined_compiler_flags") or part["choices"].get("flags")
    else:
        found = {
            key: "x".join(map(str, value)) if isinstance(value, list) else value
            for key, value in part.get("features", {}).items()
            if not isinstance(value, dict)
        }
    kept = {name: value for name, value in found.items() if value not in ("", None)}
    return {name: read_scalar(value) if isinstance(value, str) else value for name, value in kept.items()}

"""A point of a CK experiment entry, or a lone features file."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ckflow.formats.ck_mobilenets import mobilenets_choices, mobilenets_series, unmapped_choices
from ckflow.formats.ck_platform import read_features
from ckflow.formats.foreign import Series, foreign_point, read_json
from ckflow.schema.point import Point
from ckflow.schema.point_parts import Details, Source
from ckflow.schema.program import Metric
from ckflow.schema.values import Config, Scalar, as_number, read_scalar
from ckflow.util.errors import Status
from ckflow.util.hashing import hash_of

Json = Mapping[str, Any]

POINT_FILE = re.compile(r"ckp-([0-9a-f]{16})\.(\d+|features)\.json")
_ALWAYS_CHOICES = re.compile(r"cmd_key|dataset_(uoa|file)|[cg]pu_freq|run_cmd_.*|compiler_vars#.*|env#.*")
#: CK's variables that name working files, or repeat a choice or a dependency. They count only where they were tuned.
_BOOKKEEPING = re.compile(
    r"env#(XOPENME.*|CK_(ENV_(DATASET|LIB|COMPILER)_.*|.*_(DIR|LIST|PATH)|[CG]PU_FREQUENCY|DATASET_FILENAME|PREPARE_.*))"
)
Deps = dict[str, dict[str, Any]]
_SHORT_NAMES = {"ARM Compute Library": "ArmCL", "TensorFlow library": "TensorFlow"}
_ROLES = {"imagenet-val": "images"}
#: A table names the first role that tells its points apart, so the most familiar come first.
_FIRST_ROLES = ("library", "weights", "model", "precision", "images")
#: Tags that repeat the version or the platform.
_REPEATING_TAG = re.compile(r"v[\d.]+|(host|target)-os-.*|\d+bits")
#: CK states no units, but these names have one meaning throughout its data.
_KINDS = {
    r"execution_time_kernel_[^\d].*": Metric(),  # programs put anything here, such as a position
    r"(total_)?(execution|compilation)_time.*|.*_s|.*#s": Metric("s", "lower"),
    r".*[_#]ms": Metric("ms", "lower"),
    r".*#us": Metric("us", "lower"),
    r".*#ns": Metric("ns", "lower"),
    r".*Gflops/s": Metric("GFLOP/s", "higher"),
    r"(avg_)?fps": Metric("1/s", "higher"),
    r"(binary|obj)_size": Metric("B", "lower", exact=True),
}
_NOT_MEASURED = re.compile(r"(CK_|CL_|CMD_LINE_ARGS#|METADATA#|obj_sizes#|frame_predictions@|return_code$|repeat$)")
_MAIN = re.compile(r".*Gflops/s|execution_time|binary_size")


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
        source=Source(problem=[name for name in choices if _states_problem(program, name)]),
        details=Details(other={"entry": entry_name, "tags": entry.get("tags", []), "ck_choices": given}),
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


def read_deps(listed: Json, features: Json, meta: Json) -> Deps:
    """Every dependency, from a `deps_summary` or a pipeline's `dependencies`, with the model and its precision."""
    deps = {}
    for key, dep in listed.items():
        if described := _describe(dep):
            # A role must be a name that --where can read.
            deps[_ROLES.get(key) or re.sub(r"\W", "_", key)] = described
    for role, key in (("library", "library_name"), ("model", "model_design_name"), ("precision", "model_precision")):
        if meta.get(key):
            deps.setdefault(role, {"name": str(meta[key])})
    if version := features.get("compiler_version", {}).get("str"):
        deps["compiler"] = {"name": "compiler", **deps.get("compiler", {}), "version": version}
    return {role: deps[role] for role in [*_FIRST_ROLES, *deps] if role in deps}


def without_mobilenet_size(deps: Deps, choices: Config) -> Deps:
    """A MobileNet's version and size are choices, so weights that differ in those alone are alike."""
    sized = dict(deps)
    multiplier = re.escape(f"{choices['multiplier']:g}")
    size = rf"[-_]?(v?{choices['version']}[-_])?{multiplier}(\.?0+)?[-_]{choices['resolution']}"
    for role in deps.keys() & {"weights", "model"}:
        sized[role] = {**deps[role], "asked": f"{choices['version']} {choices['multiplier']} {choices['resolution']}"}
        for key in ("name", "version"):
            sized[role][key] = re.sub(size, "", deps[role].get(key, "")).strip(" -_")
    return sized


def _describe(dep: Json) -> dict[str, Any]:
    """Empty for a dependency that the pipeline did not resolve."""
    env = dep.get("dict", {})
    version = str(dep.get("version") or dep.get("ver") or dep.get("cus", {}).get("version") or "")
    description = dep.get("data_name") or env.get("data_name") or ""
    if not (description or version):
        return {}
    name = description or dep.get("name") or dep.get("tags", "")
    for start, short in _SHORT_NAMES.items():
        if name.startswith(start):
            name = short
    tags = env.get("tags") or dep.get("package_tags", "").split(",")
    variant = sorted(tag for tag in tags if not _REPEATING_TAG.fullmatch(tag))
    built_with = {key: _describe(inner) for key, inner in (dep.get("deps") or env.get("deps", {})).items()}
    # Two builds of one version, such as for NEON and for OpenCL, differ only in these.
    fingerprint = hash_of(description, variant, dep.get("git_revision", ""), built_with)
    return {"name": name, "version": version, "description": description, "fingerprint": fingerprint}


def flatten(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values as one mapping, named as CK's flat keys are."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from flatten(inner, f"{key}#{name.strip()}" if key else name.strip())
    elif isinstance(value, list):
        for number, inner in enumerate(value):
            yield from flatten(inner, f"{key}@{number}")
    else:
        yield key, value


def merged(repetition: Json) -> dict[str, Any]:
    """A repetition's compile and run parts and the program's state, as one mapping. The early layout has no parts."""
    if not repetition.keys() & {"compile", "run"}:
        return dict(repetition)
    run = dict(repetition.get("run", {}))
    return {**run.pop("run_time_state", {}), **repetition.get("compile", {}), **run}


def read_series(repetitions: Sequence[Json]) -> dict[str, Series]:
    """The numbers that a CK point's repetitions hold, by metric."""
    runs: dict[str, list[list[float]]] = defaultdict(list)
    for repetition in repetitions:
        for name, value in flatten(repetition):
            items = value[2:].split(",") if isinstance(value, str) and value.startswith("@@") else [value]
            numbers = [float(number) for number in map(as_number, items) if number is not None]
            if numbers and not _NOT_MEASURED.match(name) and not name.endswith(("md5_sum", "_hash")):
                runs[name].append(numbers)
    # CK writes 0 where a program's timer file lacks the key.
    if not any(map(any, runs.get("execution_time", []))):
        runs.pop("execution_time", None)
    return {name: (_metric(name), values) for name, values in runs.items()}


def _metric(name: str) -> Metric:
    return next((metric for pattern, metric in _KINDS.items() if re.fullmatch(pattern, name)), Metric())


def main_metrics(series: Mapping[str, Series]) -> list[str]:
    """The metrics of a CK point to show first."""
    return sorted(filter(_MAIN.fullmatch, series), key=lambda name: name == "binary_size") or [*series][:3]


def status_of(repetitions: Sequence[Json], flat: Json) -> tuple[Status, str]:
    """The status of a CK point, and the reason if it failed."""
    for run in repetitions:
        reason = str(run.get("fail_reason", ""))
        if run.get("compilation_success") == "no":
            return "build_failed", reason
        # CK calls a run a success even when the program reports a mismatch.
        if run.get("output_check_failed") == "yes" or as_number(run.get("RESULTS#match")) == 0:
            return "wrong_result", reason or "the program reported that its output did not match its reference"
        if run.get("run_success") == "no":
            return "timeout" if "timed out" in reason else "crashed", reason
    if flat.get("##pipeline_state#fail#min") == "yes":
        return "crashed", str(flat.get("##pipeline_state#fail_reason#min", ""))
    return "ok", ""

"""What a CK point ran with. Only its entry says so: points of different libraries or models have equal features."""

import re
from collections.abc import Mapping
from typing import Any

from ckflow.model.hashing import hash_of
from ckflow.model.values import Config

Json = Mapping[str, Any]
Deps = dict[str, dict[str, Any]]

_SHORT_NAMES = {"ARM Compute Library": "ArmCL", "TensorFlow library": "TensorFlow"}
_ROLES = {"imagenet-val": "images"}
#: A table names the first role that tells its points apart, so the most familiar come first.
_FIRST_ROLES = ("library", "weights", "model", "precision", "images")
#: Tags that repeat the version or the platform.
_REPEATING_TAG = re.compile(r"v[\d.]+|(host|target)-os-.*|\d+bits")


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

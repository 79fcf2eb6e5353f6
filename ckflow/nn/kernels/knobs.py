"""Kernel settings as choices: `auto` values, tuned winners, and the space that `tune` searches."""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ckflow.hooks import Config, Scalar, Setting, Space, Unsupported
from ckflow.opencl import Device, family_of

from .desktop import desktop_tilings, with_fitting_layers
from .hopper import wgmma_tilings
from .rules import default_tiling, in_blocks
from .sources import blocks
from .tiling import GROUP_STRATEGIES, Shape, Tiling

TILING_KNOBS = [field.name for field in dataclasses.fields(Tiling)]
_DEEPEST_STEP = 16
_FLAGS = {name: [0, 1] for name in ("interleave_lhs", "interleave_rhs", "transpose_rhs")}
_AXES: dict[str, Mapping[str, Sequence[Scalar]]] = {
    "blocked": {
        "strategy": ["blocked"],
        "m0": [2, 4, 5, 6, 7, 8, 12, 14], "n0": [4, 8, 12, 16, 24, 32, 48, 64],
        "k0": [1, 4, 32, 64, 128, 192, 256, 384],
        "row_tiles": [4, 8, 12, 16, 24, 32, 48, 64], "column_tiles": [1, 2, 3, 4, 6, 8, 16, 32],
    },
    "cpu": {
        "m0": [1, 2, 3, 4, 5, 6, 7, 8, 12, 14], "n0": [4, 8, 12, 16, 24, 32, 48, 64], "k0": [1, 2, 4],
        "row_tiles": [1, 2, 4, 8, 16, 32],
    },
    "mobile": {
        "strategy": ["native", "reshaped_rhs_only", "reshaped"],
        "m0": [1, 2, 3, 4, 5, 6, 8], "n0": [2, 4, 8, 16], "k0": [2, 4, 8, 16], "v0": [1, 2, 4, 8, 16],
        "h0": [1, 2, 4, 8, 16, 32], "lws_x": [1, 2, 4, 8, 16, 32], "lws_y": [1, 2, 4, 8, 16], **_FLAGS,
    },
    "desktop": {
        "strategy": ["local"],
        "m0": [1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 16], "n0": [4, 8, 12], "k0": [4, 8, 16, 32],
        "lws_x": [1, 2, 4, 8, 16, 32], "lws_y": [1, 2, 4, 8, 16, 32], "lws_z": [1, 2, 4, 8, 16, 32, 64],
        "split_k": [1, 2, 3, 4, 6, 8, 12, 16, 24],
    },
    "tensor": {
        "strategy": ["tensor"],
        "m0": [2, 4, 6, 8], "n0": [4, 8, 16], "k0": [16, 32, 64], "lws_x": [32, 64, 128, 256],
        "lws_y": [1, 2, 4], "lws_z": [1, 2, 4, 8], "split_k": [1, 2, 3, 4, 6, 8, 12],
    },
    "wgmma": {
        "strategy": ["wgmma"],
        "m0": [2], "n0": [8, 16, 24, 32, 40, 48, 56, 64], "k0": [64, 128], "lws_x": [128], "lws_y": [1, 2],
        "split_k": [1, 2, 3, 4, 6, 8, 12],
    },
}  # fmt: skip


def asked_knobs(setting: Setting, program: str, knobs: Collection[str]) -> dict[str, Any]:
    """The knobs that the user set or, with none, those of the tuned winner. Drops `auto` from the choices."""
    for name in [name for name in knobs if setting.choices.get(name) == "auto"]:
        del setting.choices[name]
    given = {name: setting.choices[name] for name in knobs if name in setting.choices}
    return given or setting.winner(program, setting.choices)


def tiling_with(device: Device, shape: Shape, knobs: Mapping[str, Any], strategy: str = "") -> Tiling:
    """A tiling with the given knobs. The rules choose whatever `knobs` leaves out."""
    # Knobs in the Arm Compute Library's style ask for a kernel in that style.
    is_arm_style = knobs.keys() & {"lws_x", "lws_y", "h0", *_FLAGS} or knobs.get("k0", math.inf) <= _DEEPEST_STEP
    usual = strategy or ("reshaped_rhs_only" if is_arm_style and family_of(device).form == "cpu" else "")
    if knobs and family_of(device).form == "desktop" and usual in ("", "tensor", "wgmma"):
        usual = "local"  # the same numbers mean another work-group to the others, so they must be named
    tiling = dataclasses.replace(default_tiling(device, shape, knobs.get("strategy", usual)), **knobs)
    if tiling.strategy == "blocked":
        tiling = dataclasses.replace(in_blocks(device, shape, tiling.m0, tiling.n0, tiling.k0), **knobs)
    if tiling.strategy == "local" and "lws_z" not in knobs:
        tiling = with_fitting_layers(device, tiling)
    return tiling.normalised()


def summary(knobs: Any) -> str:
    """A dataclass of knobs, less those at their neutral values."""
    pairs = ((field, getattr(knobs, field.name)) for field in dataclasses.fields(knobs))
    return " ".join(f"{field.name}={value}" for field, value in pairs if value != field.default)


def named_strategies(setting: Setting) -> list[str]:
    """The strategy that `tune` was held to, as a list for `tiling_space`, if it has values of its own for the knobs."""
    strategy = setting.choices.get("strategy")
    return [strategy] if family_of(setting.device).form == "desktop" and strategy in GROUP_STRATEGIES else []


def tiling_space(device: Device, shape: Shape, strategies: Sequence[str] = ()) -> Space:
    """The tilings that `tune` tries for a shape on a device."""
    family = family_of(device)
    form: str = "blocked" if family.form == "cpu" and not strategies else family.form
    usual = strategies[0] if strategies else default_tiling(device, shape).strategy
    if form == "desktop" and usual in ("tensor", "wgmma"):
        form = usual
    offered = {**_AXES[form], **({"strategy": strategies} if strategies else {})}
    axes = {name: offered.get(name) or [getattr(Tiling, name)] for name in TILING_KNOBS}

    def admit(config: Config) -> Config | None:
        tiling = tiling_with(device, shape, config)
        try:
            tiling.check(device)
        except Unsupported:
            return None
        return vars(tiling) if _is_promising(device, shape, tiling) else None

    starts = [default_tiling(device, shape, str(strategy)) for strategy in axes["strategy"]]
    if axes["strategy"] in (["local"], ["tensor"]):
        starts += desktop_tilings(device, shape, str(axes["strategy"][0]))[:12]
    elif axes["strategy"] == ["wgmma"]:
        starts += wgmma_tilings(device, shape)[:12]
    for name in ("split_k", "row_tiles", "column_tiles"):
        axes[name] = sorted({*map(int, axes[name]), *(getattr(start, name) for start in starts)})
    return Space(axes, admit, [*map(vars, starts)])


def _is_promising(device: Device, shape: Shape, tiling: Tiling) -> bool:
    """Leaves out what surely spills registers or idles most of its work-items."""
    family, items = family_of(device), tiling.items
    if family.form == "cpu":
        is_inside = tiling.row_tiles <= blocks(shape.m, tiling.m0) and tiling.column_tiles <= blocks(shape.n, tiling.n0)
        is_shallow = tiling.strategy == "blocked" and tiling.k0 <= _DEEPEST_STEP
        fits = tiling.m0 * tiling.n0 <= 30 * family.vector_width and not tiling.keeps_too_much(shape)
        return fits and is_inside and not is_shallow
    if tiling.strategy in ("tensor", "wgmma"):
        rows, columns, depth = tiling.group_tile
        least_rows = 16 if tiling.strategy == "tensor" else 64
        is_inside = rows < 2 * max(shape.m, least_rows) and columns < 2 * max(shape.n, 32)
        return items <= 256 and is_inside and tiling.split_k <= blocks(shape.k, depth)
    if family.form == "mobile" or tiling.strategy != "local":
        return tiling.m0 * tiling.n0 <= 64 and items <= 256
    return (
        32 <= items <= 512
        and tiling.m0 * tiling.lws_y < 2 * max(shape.m, 8)
        and tiling.n0 * tiling.lws_x < 2 * max(shape.n, 32)
        and tiling.split_k <= blocks(shape.k, tiling.k0 * tiling.lws_z)
    )

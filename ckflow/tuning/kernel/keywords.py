"""Kernel Tuner's keywords that ckflow has under another name, or does not have."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ckflow.util.errors import InputError

_ONLY_CUDA = "Pass the array among the arguments."
#: What to do in place of each keyword that is refused.
_REFUSED = {
    "cache": 'Give experiment="NAME", which keeps every trial and resumes.',
    "cmem_args": _ONLY_CUDA,
    "compiler": "The OpenCL driver compiles the kernel.",
    "defines": "Every parameter is a macro. Give others in compiler_options as -DNAME=VALUE, or a function as source.",
    "log": "ckflow writes to Python's logger 'ckflow'.",
    "objectives": "Give one objective, with objective_higher_is_better.",
    "observers": "Points have the sensors that ckflow reads itself, such as an NVIDIA GPU's energy.",
    "parallel": "A target measures one candidate at a time.",
    "platform": 'Give device="NAME". `ckflow show devices` lists them.',
    "simulation_mode": "ckflow.load(NAME) gives the trials of an earlier search.",
    "smem_args": "Pass pyopencl.LocalMemory(bytes) among the arguments.",
    "texmem_args": _ONLY_CUDA,
}


def in_own_words(function: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords under ckflow's names. One that ckflow lacks is refused, unless it asks for nothing."""
    for name, value in options.items():
        is_off = value is None or value is False or (name == "observers" and not value)
        if name in _REFUSED and not is_off:
            raise InputError(f"ckflow's {function} does not have Kernel Tuner's {name}.", _REFUSED[name])
    if str(options.get("lang") or "opencl").lower() != "opencl":
        raise InputError(f"{function} takes OpenCL kernels, and not {options['lang']}.")
    own = {name: value for name, value in options.items() if name not in _REFUSED}
    if "iterations" in own:
        if "repetitions" in own:
            raise InputError("iterations is another name for repetitions.", "Give one of them.")
        own["repetitions"] = own.pop("iterations")
    return own


def call_verify(verify: Callable[..., Any], answer: Any, results: list[Any], atol: float) -> Any:
    """The verdict of a `verify`, which need not take atol."""
    taken = inspect.signature(verify).parameters
    if "atol" in taken or any(one.kind == one.VAR_KEYWORD for one in taken.values()):
        return verify(answer, results, atol=atol)
    return verify(answer, results)


def budget_from(strategy_options: Any, budget: int | str | None) -> int | str | None:
    """The budget that Kernel Tuner's strategy_options give, or else ckflow's own."""
    if not strategy_options:
        return budget
    limits = list(strategy_options) if isinstance(strategy_options, Mapping) else [strategy_options]
    if budget is not None or limits not in (["max_fevals"], ["time_limit"]):
        raise InputError(
            f"strategy_options has {', '.join(map(str, limits))}. It takes max_fevals or time_limit, and nothing else.",
            "Give one of those, or budget.",
        )
    return f"{strategy_options[limits[0]]}{'s' if limits == ['time_limit'] else ''}"

"""`run_kernel`: one launch of one's own OpenCL kernel, such as a plain one that gives the answer for `tune_kernel`."""

from collections.abc import Mapping
from typing import Any

from ckflow.api.calls import plain, public
from ckflow.api.kernel_options import in_own_words
from ckflow.api.kernels import opencl_context
from ckflow.tuning.kernel import host_driver
from ckflow.tuning.kernel.arguments import argument_for, read_argument
from ckflow.tuning.kernel.kernel import Kernel, Source
from ckflow.util.errors import InputError
from ckflow.util.notices import log


@public
def run_kernel(
    kernel_name: str,
    kernel_source: Source | list[Source],
    problem_size: Any,
    arguments: list[Any] | tuple[Any, ...],
    params: Mapping[str, Any],
    *,
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    block_size_names: list[str] | tuple[str, ...] | None = None,
    compiler_options: list[str] | tuple[str, ...] | None = None,
    device: str = "",
    yes: bool = False,
    **options: Any,
) -> list[Any]:
    """What each argument holds after one launch on this machine, with one value for each parameter."""
    if unknown := in_own_words("run_kernel", options).keys() - {"lang", "quiet"}:
        raise InputError(f"run_kernel has no option '{min(unknown)}'.", "docs/python.md lists the options.")
    parameters: dict[str, Any] = {name: plain(value) for name, value in params.items()}
    for name, value in parameters.items():
        if not name.isidentifier() or not isinstance(value, str | int | float):
            raise InputError(f"params has {name!r}: {value!r}.", "Give each macro's name one number or text.")
    grid_div = (grid_div_x, grid_div_y, grid_div_z)
    kernel = Kernel(
        kernel_name, kernel_source, problem_size, [*params], grid_div, block_size_names or (), compiler_options or ()
    )
    for notice in kernel.sizes.notices():
        log.warning("%s", notice)
    instance = kernel.instance(parameters)
    values = [argument_for(read_argument(given, at), parameters, at) for at, given in enumerate(arguments)]
    arrays = host_driver.launch_once(opencl_context(device, yes=yes), kernel, instance, values)
    return [arrays.get(position, given) for position, given in enumerate(arguments)]

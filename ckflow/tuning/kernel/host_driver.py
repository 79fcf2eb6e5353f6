"""pyopencl on the host: building a kernel, reading its signature, and launching it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ckflow.opencl.plan import LocalMemory, build_options
from ckflow.opencl.scalars import TYPES, element_type, encodings, type_name
from ckflow.tuning.kernel.arguments import Argument, Array
from ckflow.tuning.kernel.kernel import Instance, Kernel
from ckflow.util.errors import CkflowError, InputError

_PROBE = "ckflow_probe"


@dataclass(frozen=True)
class Parameter:
    """One parameter of a kernel, as the driver tells it."""

    name: str
    #: Such as float4, without any *.
    type: str
    #: array, local or value.
    kind: str

    @property
    def element(self) -> str:
        """The runner's name for its numbers. Empty for a struct, or for a type that the user named."""
        return TYPES.get(self.type.rstrip("0123456789"), "")


def build(context: Any, kernel: Kernel, instance: Instance) -> Any:
    """The pyopencl kernel. Raises CkflowError with the driver's log."""
    return _build(context, kernel.name, instance.text, kernel.options)


def _build(context: Any, name: str, text: str, options: Sequence[str]) -> Any:
    import pyopencl

    device = context.devices[0]
    all_options = build_options(device.version, device.opencl_c_version, options)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the driver's remarks on a build that worked
            program = pyopencl.Program(context, text)
            # pyopencl's own cache of binaries would lose the signature.
            program.build([all_options], cache_dir=False)  # type: ignore[arg-type]
    except pyopencl.Error as error:
        raise CkflowError(f"the kernel {name} does not compile: {error}") from None
    names = str(program.get_info(pyopencl.program_info.KERNEL_NAMES)).split(";")
    if name not in names:
        raise InputError(f"the source has no kernel '{name}'.", f"It has: {', '.join(names) or 'none'}")
    return pyopencl.Kernel(program, name)


def signature(built: Any) -> list[Parameter]:
    """The parameters of a built kernel."""
    import pyopencl

    info, spaces = pyopencl.kernel_arg_info, pyopencl.kernel_arg_address_qualifier
    kinds = {spaces.PRIVATE: "value", spaces.LOCAL: "local"}
    parameters = []
    for index in range(built.num_args):
        try:
            name, type_text, space = (
                built.get_arg_info(index, key) for key in (info.NAME, info.TYPE_NAME, info.ADDRESS_QUALIFIER)
            )
        except pyopencl.Error:
            name, type_text, space = f"number {index + 1}", "", None
        kind = "" if space is None else kinds.get(space, "array")
        parameters.append(Parameter(name, type_text.strip("* \0").replace("unsigned ", "u"), kind))
    return parameters


def check_arguments(kernel: str, parameters: Sequence[Parameter], arguments: Sequence[Argument]) -> None:
    """Raise InputError for a wrong count, kind or type of argument."""
    if len(parameters) != len(arguments):
        names = ", ".join(parameter.name for parameter in parameters)
        raise InputError(
            f"the kernel {kernel} takes {len(parameters)} arguments ({names}), and is given {len(arguments)}."
        )
    for position, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True)):
        if problem := _mismatch(parameter, argument):
            raise InputError(f"arguments[{position}] does not suit the parameter '{parameter.name}': {problem}.")


def _mismatch(parameter: Parameter, argument: Argument) -> str:
    words = {"array": "an array", "local": "local memory", "value": "a number"}
    kind = "array" if isinstance(argument, np.ndarray) else "local" if isinstance(argument, LocalMemory) else "value"
    if parameter.kind and parameter.kind != kind:
        return f"that takes {words[parameter.kind]}, and this is {words[kind]}"
    if isinstance(argument, np.ndarray):
        return _element_mismatch(parameter, argument)
    if parameter.element[:1] in ("i", "u") and isinstance(argument, float | np.floating) and argument % 1:
        return f"that is {parameter.type}, and this is {argument}"
    return ""


def _element_mismatch(parameter: Parameter, array: Array) -> str:
    given, wanted = element_type(array.dtype), parameter.element
    # Bytes are a usual way to pass anything, and the sign of an integer does not change its bits.
    if not wanted or given not in TYPES.values() or "1" in (given[1], wanted[1]):
        return ""
    if given.replace("u", "i") == wanted.replace("u", "i"):
        return ""
    return f"that holds {parameter.type}, and this holds {type_name(given)}. Try .astype(np.{np.dtype(wanted).name})"


class BuiltKernel:
    """A candidate built in a pyopencl context. Calling it launches it with its own sizes, and gives the event."""

    def __init__(self, context: Any, kernel: Kernel, instance: Instance, arguments: Sequence[Argument]) -> None:
        self.kernel = build(context, kernel, instance)
        self._name, self._instance, self._arguments = kernel.name, instance, arguments
        self._parameters = signature(self.kernel)
        #: The kind and size of each type that is passed by value.
        self._forms: dict[str, tuple[str, int]] = {}
        for parameter in self._parameters:
            if parameter.kind == "value" and parameter.type not in self._forms:
                self._forms[parameter.type] = _form_of(context, kernel, instance, parameter.type)

    def __call__(self, queue: Any, *arguments: Any, wait_for: Sequence[Any] | None = None) -> Any:
        """It takes all the kernel's arguments, or its arrays alone. The others are then as they were in tuning."""
        import pyopencl

        arrays = sum(isinstance(argument, np.ndarray) for argument in self._arguments)
        given = list(arguments)
        if len(given) == arrays:
            rest = iter(arguments)
            given = [next(rest) if isinstance(tuned, np.ndarray) else tuned for tuned in self._arguments]
        if len(given) != len(self._arguments):
            raise InputError(f"{self._name} takes {len(self._arguments)} arguments, or its {arrays} arrays alone.")
        try:
            values = []
            for value, parameter in zip(given, self._parameters, strict=True):
                form = self._forms[parameter.type] if parameter.kind == "value" else None
                values.append(_for_pyopencl(value, parameter, form))
            return self.kernel(queue, self._instance.items, self._instance.work_group, *values, wait_for=wait_for)
        except (pyopencl.Error, TypeError, ValueError, OverflowError) as error:
            raise CkflowError(f"cannot launch {self._name}: {error}") from error


def launch_once(context: Any, kernel: Kernel, instance: Instance, arguments: Sequence[Argument]) -> dict[int, Array]:
    """What the arrays hold after one launch, by position."""
    import pyopencl.array

    built = BuiltKernel(context, kernel, instance, arguments)
    check_arguments(kernel.name, signature(built.kernel), arguments)
    arrays = {position: given for position, given in enumerate(arguments) if isinstance(given, np.ndarray)}
    try:
        queue = pyopencl.CommandQueue(context)
        on_device = {position: pyopencl.array.to_device(queue, array) for position, array in arrays.items()}
        built(queue, *on_device.values()).wait()
        return {position: array.get() for position, array in on_device.items()}
    except pyopencl.Error as error:
        raise CkflowError(f"cannot run {kernel.name}: {error}") from error


def _form_of(context: Any, kernel: Kernel, instance: Instance, name: str) -> tuple[str, int]:
    """A type's kind and bytes, as `encodings` names them. What is no number has no kind."""
    import pyopencl

    if name in TYPES:
        return TYPES[name][0].replace("u", "i"), int(TYPES[name][1])
    # Only a number can be cast to float, and only a floating-point one can hold 0.5.
    for kind in (f"(float)({name})0.5f > 0 ? 'f' : 'i'", "0"):
        probe = f"\nkernel void {_PROBE}(global int *out) {{ out[0] = {kind}; out[1] = sizeof({name}); }}"
        try:
            built = _build(context, _PROBE, instance.text + probe, kernel.options)
        except CkflowError:
            continue
        queue, answer = pyopencl.CommandQueue(context), np.zeros(2, np.int32)
        out = pyopencl.Buffer(context, pyopencl.mem_flags.WRITE_ONLY, answer.nbytes)
        built(queue, (1,), (1,), out)
        pyopencl.enqueue_copy(queue, answer, out)
        return chr(answer[0]) if answer[0] else "", int(answer[1])
    raise CkflowError(f"cannot learn the size of the type {name}, which {kernel.name} takes.")


def _for_pyopencl(value: Any, parameter: Parameter, form: tuple[str, int] | None) -> Any:
    import pyopencl.array

    if isinstance(value, pyopencl.array.Array):
        return value.data
    if isinstance(value, LocalMemory):
        return pyopencl.LocalMemory(value.size)
    if isinstance(value, np.ndarray) and value.ndim:
        raise InputError(f"'{parameter.name}' is given a NumPy array.", "Use pyopencl.array.to_device(queue, array).")
    given = value[()] if isinstance(value, np.ndarray) else value
    if isinstance(given, int | float | np.integer | np.floating | np.bool_):
        if not parameter.type:
            raise InputError(f"the driver does not tell the type of the parameter {parameter.name}.", "Give its bytes.")
        choices = [data for kind, data in encodings(given) if (kind, len(data)) == form]
    elif form and isinstance(given, bytes | np.generic):
        data = given if isinstance(given, bytes) else given.tobytes()
        choices = [data] if len(data) == form[1] else []
    else:
        return value
    if not choices:
        raise InputError(f"{value!r} does not fit the parameter {parameter.type} {parameter.name}.")
    return choices[0]

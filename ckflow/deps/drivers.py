"""Telling a driver's library, which works only with its own machine's kernel, from one that may go to a board."""

import re
import struct
from typing import Any

#: For each interface of a GPU or of Android: a function that each library of it defines, and how its functions start.
_INTERFACES = {
    "clGetPlatformIDs": "cl[A-Z]",
    "vkGetInstanceProcAddr": "vk[A-Z]",
    "eglGetDisplay": "egl[A-Z]",
    "glGetString": "gl[A-Z]",
    "glXGetProcAddress": "glX",
    "cuInit": "cu[A-Z]",
    "gbm_create_device": "gbm_",
    "drmGetVersion": "drm",
    "__android_log_write": "_*android_",
    "ALooper_prepare": "A[A-Z]",
}
_OF_AN_INTERFACE = re.compile("|".join(_INTERFACES.values()))
#: By these, the loaders of OpenCL, Vulkan, EGL and GLX enter a vendor's driver. Nothing else defines them.
_VENDORS_ENTRIES = {"clIcdGetPlatformIDsKHR", "vk_icdGetInstanceProcAddr", "__egl_Main", "__glx_Main"}
_FUNCTION = 2


def is_driver(elf: Any) -> bool:
    """Whether a library exists to provide such an interface, whatever its file is called.

    One that only wraps it, as the Arm Compute Library wraps OpenCL, defines far more functions of its own.
    """
    functions = _defined_functions(elf)
    if functions & _VENDORS_ENTRIES:
        return True
    if not functions & _INTERFACES.keys():
        return False
    provided = sum(1 for name in functions if _OF_AN_INTERFACE.match(name))
    return 2 * provided > len(functions)


def _defined_functions(elf: Any) -> set[str]:
    """pyelftools would take seconds over the symbols of a library such as MKL."""
    # The name, type and section of an Elf64_Sym or Elf32_Sym.
    layout = ("<" if elf.little_endian else ">") + ("IBxH16x" if elf.elfclass == 64 else "I8xBxH")
    names = set()
    for table in elf.iter_sections("SHT_DYNSYM"):
        strings, symbols = table.stringtable.data(), table.data()
        whole = len(symbols) - len(symbols) % struct.calcsize(layout)
        for start, kind, section in struct.iter_unpack(layout, symbols[:whole]):
            if section and kind & 0xF == _FUNCTION:
                names.add(strings[start : strings.find(b"\0", start)].decode(errors="replace"))
    return names

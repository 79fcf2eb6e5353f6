"""A target: this machine, or a board reached by ssh or adb."""

import msgspec

LOCAL = "local"


class Target(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str = LOCAL
    #: Words put before the program, such as taskset or qemu-aarch64.
    launcher: tuple[str, ...] = ()
    #: The architecture to build for, where a launcher makes it differ from the board's own.
    abi: str = ""
    #: A folder that stands for / when /proc and /sys are read and written.
    sysroot: str = ""
    #: The file whose lock means "this board is in use". By default there is one per machine.
    lock: str = ""

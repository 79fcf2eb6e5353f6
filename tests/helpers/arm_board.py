"""An emulated aarch64 board: Debian's kernel and C library, busybox, dropbear and adbd. No Python or compiler.

Its system is in memory. /data, which holds the home folder, is a disk that survives a reboot. Its timings mean nothing.

The emulator and a real adb server run in a network namespace of their own, since that server scans loopback's ports.
Tests reach them through an `ssh` and an `adb` that enter the namespace first.
"""

import contextlib
import fcntl
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from ckflow.schema.target import Target, save_target
from tests.helpers import debian
from tests.support import missing, tool, wait_until, write

_ADBD = ["adbd", "android-libbase", "android-liblog", "android-libcutils", "android-libboringssl"]
_SYSTEM = ["busybox", "dropbear-bin", "libstdc++6", *(f"{name}/{debian.BACKPORTS}" for name in _ADBD)]
_KERNEL = ["linux-image-cloud-arm64"]
#: Each after those that it needs. One that has no file is built into the kernel.
_MODULES = "virtio virtio_ring virtio_mmio virtio_blk virtio-rng failover net_failover virtio_net"
#: Page table isolation has QEMU empty its TLB at each system call, and random addresses have it translate each
#: program's code again at every start.
_QUICK_TO_EMULATE = "mitigations=off nokaslr norandmaps init_on_alloc=0"
_READY = "the board is up"
_START = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
export PATH=/bin:/usr/sbin:/usr/bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts && mount -t devpts devpts /dev/pts
for name in {_MODULES}; do
  [ -e /modules/$name.ko ] && insmod /modules/$name.ko
done
mount -t ext4 /dev/vda /data || poweroff -f
mkdir -p /data/local/tmp /data/home/.ssh /data/dropbear
cp /data/authorized_keys /data/home/.ssh/
ln -s /data/dropbear /etc/dropbear
ip link set lo up
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
dropbear -s -R
adbd >/dev/null 2>&1 &
echo {_READY}
exec init
"""
# busybox's init is what makes `reboot` write the disk out first.
_INITTAB = "::shutdown:/bin/sync\n::shutdown:/bin/umount -r /data\n"

SSH_PORT = 2222
SERIAL = "127.0.0.1:7555"
# Runs in the namespace. Each test process holds a shared lock on `users`, so the board goes off when the last one
# ends, however it ends. A reboot starts a new emulator, since the kernel can hang after a reset of the old one.
_SUPERVISOR = """
{ip} link set lo up || exit
while {emulator} -no-reboot; do :; done &
{adb} nodaemon server 2>adb.log &
echo $$ > pid
flock users sh -c 'rm pid; kill -KILL 0'
"""
_ADB_VARIABLES = "env -u ADB_SERVER_SOCKET -u ANDROID_ADB_SERVER_PORT ADB_USB=0 ADB_MDNS=0 ADB_EMU=0"


def image():
    """A folder with the board's `kernel` and `initrd`. It is built on first use."""
    return debian.cached("arm-board", [_SYSTEM, _KERNEL, _START, _INITTAB], _build_image)


def _build_image(folder):
    root, kernel = folder / "root", folder / "kernel-package"
    debian.extract(root, "arm64", _SYSTEM)
    debian.extract(kernel, "arm64", _KERNEL)
    next(kernel.glob("boot/vmlinuz-*")).rename(folder / "kernel")
    for name in ("modules", "proc", "sys", "dev", "tmp", "data", "bin"):
        (root / name).mkdir(exist_ok=True)
    for module in kernel.rglob("*.ko"):
        if module.stem in _MODULES.split():
            module.rename(root / "modules" / module.name)
    shutil.rmtree(root / "etc/dropbear", ignore_errors=True)  # the host's keys belong on the disk
    write(root / "init", _START, 0o755)
    write(root / "etc/inittab", _INITTAB)
    write(root / "etc/passwd", "root:x:0:0::/data/home:/bin/sh\n")
    names = "\n".join(str(path.relative_to(root)) for path in sorted(root.rglob("*")))
    with (folder / "initrd").open("wb") as initrd:
        command = [tool("cpio"), "--create", "--quiet", "--format=newc", "--owner=0:0"]
        subprocess.run(command, input=names.encode(), stdout=initrd, cwd=root, check=True)
    shutil.rmtree(root)
    shutil.rmtree(kernel)


def _make_disk(content, disk, size_mb):
    command = [tool("mke2fs"), "-q", "-t", "ext4", "-m", "0", "-d", content, disk, f"{size_mb}M"]
    subprocess.run(command, check=True, capture_output=True)


def _emulator():
    forwards = f"hostfwd=tcp:127.0.0.1:{SSH_PORT}-:22,hostfwd=tcp:{SERIAL}-:5555"
    options = [
        ("-machine", "virt"),
        ("-cpu", "cortex-a53"),
        ("-smp", "2"),
        ("-m", "1024"),
        ("-display", "none"),
        ("-serial", "stdio"),
        ("-kernel", image() / "kernel"),
        ("-initrd", image() / "initrd"),
        ("-append", f"console=ttyAMA0 quiet {_QUICK_TO_EMULATE}"),
        ("-drive", "if=none,id=disk,format=raw,file=disk"),
        ("-device", "virtio-blk-device,drive=disk"),
        ("-device", "virtio-rng-device"),
        ("-netdev", f"user,id=net,restrict=on,{forwards}"),
        ("-device", "virtio-net-device,netdev=net"),
    ]
    return [tool("qemu-system-aarch64"), "-nodefaults", *(str(word) for option in options for word in option)]


class ArmBoard:
    """The one board that all test processes share, with its disk, keys and console log in `folder`."""

    def __init__(self, folder):
        self.folder = folder
        #: With this folder first on PATH, `ssh` and `adb` reach the board.
        self.clients = folder / "bin"
        self.clients.mkdir(parents=True, exist_ok=True)
        self._use = (folder / "users").open("a")
        fcntl.flock(self._use, fcntl.LOCK_SH)

    def close(self):
        self._use.close()

    @contextlib.contextmanager
    def turn(self):
        """Have the board alone, switched on and connected."""
        with FileLock(self.folder / "turn"):
            if not (self.folder / "pid").exists():
                self._switch_on()
            wait_until(self._adb_answers, seconds=120)
            yield self

    def _switch_on(self):
        # Only root may make a network namespace, so anyone else becomes root in a user namespace first.
        is_root = os.geteuid() == 0
        unshare = [tool("unshare"), "--net", *([] if is_root else ["--map-root-user"])]
        if subprocess.run([*unshare, "true"], capture_output=True).returncode:
            missing("the right to make a network namespace")
        if not (self.folder / "disk").exists():
            key, content = self.folder / "key", self.folder / "disk-content"
            subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
            write(content / "authorized_keys", key.with_suffix(".pub").read_text())
            _make_disk(content, self.folder / "disk", 256)

        adb = f"{_ADB_VARIABLES} HOME={shlex.quote(str(self.folder))} {tool('adb')}"
        script = _SUPERVISOR.format(ip=tool("ip"), emulator=shlex.join(_emulator()), adb=adb)
        boots = self.boots()
        with (self.folder / "console").open("a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(
                [*unshare, "sh", "-c", script], cwd=self.folder, start_new_session=True, **streams
            )
        wait_until((self.folder / "pid").exists)

        namespace = Path(f"/proc/{process.pid}/ns/net")
        assert namespace.readlink() != Path("/proc/self/ns/net").readlink()
        enter = f"{tool('nsenter')} --target {process.pid} --net {'' if is_root else '--user --preserve-credentials'}"
        # The check keeps a client from entering another process that has since been given the same id.
        check = f'[ "$(readlink {namespace})" = "{namespace.readlink()}" ] || exit 1'
        for name, command in (("ssh", tool("ssh")), ("adb", adb)):
            write(self.clients / name, f'#!/bin/sh\n{check}\nexec {enter} {command} "$@"\n', 0o755)

        wait_until(lambda: self.boots() > boots or "qemu-system-aarch64:" in self.console(), seconds=240)
        assert self.boots() > boots, self.console()[-3000:]

    def _adb_answers(self):
        if self.adb("-s", SERIAL, "get-state") == "device":
            return True
        self.adb("disconnect", SERIAL)
        self.adb("connect", SERIAL)
        return False

    def adb(self, *words):
        command = [self.clients / "adb", *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()

    def console(self):
        path = self.folder / "console"
        return path.read_text(errors="replace") if path.exists() else ""

    def boots(self):
        return self.console().count(_READY)

    def ssh_options(self):
        files = (f"IdentityFile={self.folder}/key", f"UserKnownHostsFile={self.folder}/known_hosts")
        return (*files, "StrictHostKeyChecking=accept-new", "IdentitiesOnly=yes", "BatchMode=yes")

    def shell(self, script):
        """What shell text prints on the board."""
        options = [f"-o{option}" for option in self.ssh_options()]
        command = [self.clients / "ssh", "-F", "none", *options, "-p", str(SSH_PORT), "root@127.0.0.1", script]
        return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL, timeout=120)

    def add(self, workspace, transport="ssh", name="board", **fields):
        """Add the board to a workspace, as a target that is reached by ssh or adb."""
        if transport == "adb":
            target = Target(name, adb=SERIAL, **fields)
        else:
            target = Target(name, ssh="root@127.0.0.1", port=SSH_PORT, ssh_options=self.ssh_options(), **fields)
        save_target(workspace, target)
        return target

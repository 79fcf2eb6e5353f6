"""An emulated aarch64 board: Debian's kernel and C library, busybox, dropbear and adbd. No Python or compiler.

Its system is in memory. /data, which holds the home folder, is a disk that survives a reboot. It can reach nothing,
and is reached through two ports on loopback. Its timings mean nothing.
"""

import shutil
import socket
import subprocess

from ckflow.model.target import Target, save_target
from tests.helpers import debian
from tests.support import tool, wait_until, write

_ADBD = ["adbd", "android-libbase", "android-liblog", "android-libcutils", "android-libboringssl"]
_SYSTEM = ["busybox", "dropbear-bin", "libstdc++6", *(f"{name}/{debian.BACKPORTS}" for name in _ADBD)]
_KERNEL = ["linux-image-cloud-arm64"]
#: Each after those that it needs. One that has no file is built into the kernel.
_MODULES = "virtio virtio_ring virtio_mmio virtio_blk virtio-rng failover net_failover virtio_net"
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


class ArmBoard:
    """One running board, with its disk, keys and console log in `folder`."""

    def __init__(self, folder, disk_mb=512, core="cortex-a53"):
        self.folder, self.core, self.process = folder, core, None
        with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
            self.ssh_port, self.adb_port = first.getsockname()[1], second.getsockname()[1]
        self._make_disk(disk_mb)
        self.start()

    def _make_disk(self, size_mb):
        key, content = self.folder / "key", self.folder / "disk-content"
        subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        write(content / "authorized_keys", key.with_suffix(".pub").read_text())
        command = [tool("mke2fs"), "-q", "-t", "ext4", "-m", "0", "-d", content, self.folder / "disk", f"{size_mb}M"]
        subprocess.run(command, check=True, capture_output=True)

    def start(self):
        """Switch the board on, and wait until it takes logins."""
        boots = self.boots()
        forwards = f"hostfwd=tcp:127.0.0.1:{self.ssh_port}-:22,hostfwd=tcp:127.0.0.1:{self.adb_port}-:5555"
        options = [
            ("-machine", "virt"),
            ("-cpu", self.core),
            ("-smp", "2"),
            ("-m", "1024"),
            ("-display", "none"),
            ("-serial", "stdio"),
            ("-kernel", image() / "kernel"),
            ("-initrd", image() / "initrd"),
            ("-append", "console=ttyAMA0 quiet"),
            ("-drive", "if=none,id=disk,format=raw,file=disk"),
            ("-device", "virtio-blk-device,drive=disk"),
            ("-device", "virtio-rng-device"),
            ("-netdev", f"user,id=net,restrict=on,{forwards}"),
            ("-device", "virtio-net-device,netdev=net"),
        ]
        command = [tool("qemu-system-aarch64"), "-nodefaults", *(word for option in options for word in option)]
        with (self.folder / "console").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._wait_for_boot(boots + 1)

    def _wait_for_boot(self, number):
        try:
            wait_until(lambda: self.boots() >= number or self.process.poll() is not None, seconds=240)
            assert self.process.poll() is None, self.console()[-3000:]
        except BaseException:
            self.stop()
            raise

    def stop(self):
        """Cut the power. `start` boots it again with the same disk and ports."""
        self.process.kill()
        self.process.wait()

    def reboot(self):
        boots = self.boots()
        self.shell("(sleep 1; reboot) >/dev/null 2>&1 &")
        self._wait_for_boot(boots + 1)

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
        command = [tool("ssh"), "-F", "none", *options, "-p", str(self.ssh_port), "root@127.0.0.1", script]
        return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL, timeout=120)

    def add(self, workspace, name="board"):
        """Add the board to a workspace, as a target that is reached by ssh."""
        save_target(workspace, Target(name, ssh="root@127.0.0.1", port=self.ssh_port, ssh_options=self.ssh_options()))

"""Boots an emulated machine that has Soft-RoCE, and runs one command in it.

The guest sees this machine's files, read-only and at the same paths. It has no network device,
unless the caller gives it one.
"""

import lzma
import platform
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from .errors import UnavailableError, require_tool
from .process import Process, run

CHECKOUT = Path(__file__).resolve().parents[3]
SCRIPTS = CHECKOUT / "tools/lib/guest"
KERNEL = CHECKOUT / ".cache/guest"
BUSYBOX = Path("/bin/busybox")

RESULTS = Path("/run/lock/results")
"""Where the guest sees the one folder of this machine that it can write to."""
HOST_ADDRESS = "198.19.0.2"
"""The far end of the RoCE wire that guest-main lays."""


def require_guest() -> None:
    if platform.machine() != "x86_64":
        raise UnavailableError("the guest runs this machine's programs, so they must be x86-64")
    require_tool("qemu-system-x86_64", "qemu-system-x86")
    require_tool("kmod", "kmod")
    require_tool("rdma", "iproute2")
    require_tool("rping", "rdmacm-utils")
    if not BUSYBOX.exists() or b"/ld-linux" in BUSYBOX.read_bytes()[:4096]:
        raise UnavailableError("there is no static busybox (Debian package: busybox-static)")
    if not (KERNEL / "vmlinuz").exists():
        raise UnavailableError(f"there is no guest kernel: run {SCRIPTS / 'fetch-kernel'}")


def make_initramfs(folder: Path, command: Sequence[str | Path], systemd: bool) -> Path:
    root = folder / "initramfs"
    root.mkdir()
    shutil.copy(BUSYBOX, root)
    shutil.copy(SCRIPTS / "guest-init", root / "init")
    # Only what it takes to mount our files. The other modules load from there.
    for name in ("netfs", "9pnet", "9pnet_virtio", "9p", *(["overlay"] if systemd else [])):
        packed = next(KERNEL.glob(f"lib/modules/*/kernel/[fn]*/*/{name}.ko.xz"))
        (root / f"{name}.ko").write_bytes(lzma.decompress(packed.read_bytes()))
    main = [SCRIPTS / "guest-main", KERNEL, RESULTS, *command]
    (root / "main").write_text(f"exec {shlex.join(map(str, main))}\n")
    if systemd:
        shutil.copy(SCRIPTS / "guest-systemd", root / "systemd")
    image = folder / "initramfs.cpio"
    run("sh", "-c", f'cd "$1" && find . | {BUSYBOX} cpio -o -H newc >"$2"', "sh", root, image)
    return image


def share(path: str | Path, tag: str, *options: str) -> list[str]:
    escaped = str(path).replace(",", ",,")
    return ["-virtfs", ",".join([f"local,path={escaped},mount_tag={tag},security_model=none", *options])]


def boot(
    folder: Path,
    command: Sequence[str | Path],
    timeout_s: float,
    *,
    systemd: bool = False,
    devices: Sequence[str] = (),
) -> tuple[int, str]:
    """Returns the command's exit status and the console. `folder` then holds what it wrote to RESULTS.

    With `systemd`, that is process 1, and the guest may change any file, in its own memory.
    `devices` are more of QEMU's arguments, for a machine that then also has an IOMMU.
    """
    # TCG needs no privilege. Debian builds DPDK for Nehalem or later.
    machine = "-accel tcg -cpu Nehalem -smp 1 -m 1536 -nodefaults -nic none -display none -no-reboot"
    qemu: list[str | Path] = ["qemu-system-x86_64", *machine.split(), "-serial", "stdio"]
    qemu += ["-kernel", KERNEL / "vmlinuz", "-initrd", make_initramfs(folder, command, systemd)]
    qemu += ["-append", "console=ttyS0 quiet panic=-1 mitigations=off intel_iommu=on iommu=pt"]
    if devices:
        qemu += ["-machine", "q35", "-device", "intel-iommu,intremap=on,aw-bits=48", *devices]
    qemu += [*share("/", "root", "readonly=on", "multidevs=remap"), *share(folder, "results")]
    with Process(qemu) as guest:
        guest.expect_success(timeout_s)
        if not (folder / "status").exists():
            raise guest.failure("stopped before the command ended")
        return int((folder / "status").read_text()), guest.log

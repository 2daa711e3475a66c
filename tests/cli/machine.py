"""A made-up machine for `margay doctor --root`. It starts fit for both roles, and a test spoils one thing."""

import ipaddress
import json
import os
import shlex
import shutil
import sys

from rig import config, doctor, programs

MIB = 2**20
ECHO = config.service("echo", 7000, "margay")
VERBS = {"link": "verbs", "endpoint": "198.19.0.1:7471", "key_file": "margay.key", "backend": "cuda"}
SHM = {"link": "shm"}

SWITCH = "pci0000:3a/0000:3a:00.0/0000:3b:00.0"
NIC = f"{SWITCH}/0000:3c:08.0/0000:3d:00.0"
GPU = f"{SWITCH}/0000:3c:10.0/0000:3e:00.0"
PORT = "sys/class/infiniband/mlx5_0/ports/1"
POOL = "sys/kernel/mm/hugepages/hugepages-2048kB"


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.root = folder / "root"
        self.margay_host = folder / "margay-host"

        self.add_hugepages(2048, pages=512, free=512)
        self.add_hugepages(1048576, pages=0, free=0)
        self.write("proc/meminfo", "MemTotal:       16303944 kB\nHugepagesize:       2048 kB")
        self.write("proc/mounts", "hugetlbfs /dev/hugepages hugetlbfs rw,relatime,pagesize=2M 0 0")
        self.set_memlock("unlimited")
        self.write("proc/self/status", "Name:\tmargay\nCapPrm:\t0000000000000000\nCapEff:\t0000000000000000")
        self.write("proc/self/uid_map", "         0          0 4294967295")
        self.write("proc/sys/kernel/osrelease", "6.1.0-18-amd64")
        self.write("sys/devices/system/cpu/online", "0-7")
        self.write("sys/devices/system/cpu/isolated", "2-3,6")

        self.write("dev/infiniband/rdma_cm", "")
        self.add_pci(NIC)
        self.add_rdma("mlx5_0", NIC, "ens1", "198.19.0.1")
        self.set_routes(("eth0", "0.0.0.0/0", 100), ("ens1", "198.19.0.0/24", 0))

        self.write("sys/module/nvidia/version", "580.65.06")
        self.gpu = {
            "name": "NVIDIA H100",
            "compute_capability": "9.0",
            "memory_bytes": 80 * 2**30,
            "gpudirect_rdma": True,
            "dma_buf": True,
            "write_ordering": "owner",
            "watchdog": False,
        }
        self.place_gpu(GPU)
        self.set_nvidia_smi("")
        self.probe = {"runtime_version": "13.0", "driver_version": "13.0", "why_no_gpu": None}
        self.probe["gpus"] = [self.gpu]
        self.probe_script = None
        self.check_script = f'exec {shlex.quote(str(programs.built(programs.HOST)))} "$@"'
        self.key = folder / config.write_key(folder)
        self.configure()

    def write(self, path, text):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"{text}\n")

    def link(self, path, target):
        link = self.root / path
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        (self.root / target).mkdir(parents=True, exist_ok=True)
        link.symlink_to(os.path.relpath(self.root / target, link.parent.resolve()))

    def remove(self, path):
        target = self.root / path
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        else:
            target.unlink()

    def files(self):
        return sorted(path for path in self.root.rglob("*") if path.is_file())

    def add_hugepages(self, kib, pages, free, reserved=0):
        for name, count in {"nr": pages, "free": free, "resv": reserved}.items():
            self.write(f"sys/kernel/mm/hugepages/hugepages-{kib}kB/{name}_hugepages", count)

    def set_memlock(self, soft):
        rows = [
            ("Limit", "Soft Limit", "Hard Limit", "Units"),
            ("Max open files", 1024, 4096, "files"),
            ("Max locked memory", soft, "unlimited", "bytes"),
        ]
        self.write("proc/self/limits", "\n".join("{:25} {:<20} {:<20} {:10}".format(*row) for row in rows))

    def set_routes(self, *routes):
        """Each is an interface, a network and a metric."""
        lines = ["Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT"]
        for interface, text, metric in routes:
            network = ipaddress.ip_network(text)
            start = int.from_bytes(network.network_address.packed, sys.byteorder)
            mask = int.from_bytes(network.netmask.packed, sys.byteorder)
            lines.append(f"{interface}\t{start:08X}\t00000000\t0001\t0\t0\t{metric}\t{mask:08X}\t0\t0\t0")
        self.write("proc/net/route", "\n".join(line.ljust(127) for line in lines))

    def add_pci(self, path, node=0, bars=(32 * MIB,)):
        self.link(f"sys/bus/pci/devices/{path.rpartition('/')[2]}", f"sys/devices/{path}")
        self.write(f"sys/devices/{path}/numa_node", node)
        lines = []
        for index, size in enumerate([*bars, *[0] * (13 - len(bars))]):
            start = (index + 1) << 40
            fields = (start, start + size - 1, 0x14220C) if size else (0, 0, 0)
            lines.append(" ".join(f"0x{field:016x}" for field in fields))
        self.write(f"sys/devices/{path}/resource", "\n".join(lines))

    def place_gpu(self, path, node=0, bars=(16 * MIB, 256 * MIB, 0, 32 * MIB)):
        self.add_pci(path, node, bars)
        self.gpu["pci_address"] = path.rpartition("/")[2]

    def add_rdma(self, name, parent, interface, address=None):
        """With no parent in sys/devices, it is a Soft-RoCE device."""
        device = f"sys/class/infiniband/{name}"
        self.link(device, f"sys/devices/{parent or 'virtual'}/infiniband/{name}")
        if parent:
            self.link(f"{device}/device", f"sys/devices/{parent}")
            self.write(f"{device}/device/net/{interface}/mtu", 1500)
        else:
            self.write(f"{device}/parent", interface)
        self.write(f"sys/class/net/{interface}/mtu", 1500)
        self.write(f"sys/class/infiniband_verbs/uverbs_{name}/ibdev", name)
        self.write(f"dev/infiniband/uverbs_{name}", "")

        port = f"{device}/ports/1"
        self.write(f"{port}/state", "4: ACTIVE")
        self.write(f"{port}/link_layer", "Ethernet")
        gids = ["fe80::2", f"::ffff:{address}"] if address else []
        entries = [(gid, kind) for gid in gids for kind in ("IB/RoCE v1", "RoCE v2")]
        for index, (gid, kind) in enumerate([*entries, ("::", None)]):
            self.write(f"{port}/gids/{index}", ipaddress.IPv6Address(gid).packed.hex(":", 2))
            if kind:
                self.write(f"{port}/gid_attrs/types/{index}", kind)
                self.write(f"{port}/gid_attrs/ndevs/{index}", interface)

    def configure(self, link=VERBS, lcores=(2, 3), rings=None, hosts=None, **host_keys):
        """By default each of two groups has 8 MiB of rings on each host."""
        hosts = hosts or [config.host(**link | host_keys)]
        each = {"service": "echo", **(rings or {"count": 4, "bytes": "1MiB"})}
        groups = [
            {"lcore": lcore, "queue": queue, "rings": [each | {"host": host["name"]} for host in hosts]}
            for queue, lcore in enumerate(lcores)
        ]
        self.config = config.write(self.folder, [ECHO], hosts=hosts, **({"groups": groups} if groups else {}))

    def set_nvidia_smi(self, script):
        """The `machine` fixture puts its folder on PATH."""
        program = self.folder / "driver/nvidia-smi"
        program.parent.mkdir(exist_ok=True)
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)

    def write_probe(self, path):
        script = self.probe_script or f"printf %s {shlex.quote(json.dumps(self.probe))}"
        path.parent.mkdir(exist_ok=True)
        check = f'if [ "$1" = check ]; then {self.check_script}; exit; fi'
        path.write_text(f'#!/bin/sh\n{check}\n[ "$*" = "probe --json" ] || exit 2\n{script}\n')
        path.chmod(0o755)

    def arguments(self):
        self.write_probe(self.margay_host)
        return [self.config, "--root", self.root, "--margay-host", self.margay_host]

    def examine(self, *options):
        return doctor.examine(*self.arguments(), *options)

"""The units under a real systemd. Only the guest may run these, since they install margay."""

import os
import pwd
import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from ecmp import METRICS, SHARED, wait_until
from rig import config, doctor, guest, programs, wire
from rig.client import Client, Message, Status
from rig.errors import UnavailableError, require_tool
from rig.ledger import Ledger
from rig.process import PATIENCE_S, run

DEBIAN = guest.CHECKOUT / "debian"
CONFIG = Path("/etc/margay/margay.yaml")
DEFAULTS = Path("/etc/default/margay-nf")
DROP_INS = Path("/run/systemd/system")
# A port below 1024 takes a capability.
ECHO = config.service("echo", 7, "margay", timeout="60s")
ADDED = config.service("added", 7001, "margay", timeout="60s")


def systemctl(*arguments):
    return run("systemctl", *arguments)


class Unit:
    def __init__(self, name):
        self.name = f"{name}.service"

    def __str__(self):
        return self.name

    def show(self, *properties):
        lines = systemctl("show", f"--property={','.join(properties)}", self.name).splitlines()
        values = dict(line.split("=", 1) for line in lines)
        return [values[name] for name in properties]

    @property
    def pid(self):
        return int(*self.show("MainPID"))

    @property
    def processes(self):
        (group,) = self.show("ControlGroup")
        return set(map(int, Path(f"/sys/fs/cgroup{group}/cgroup.procs").read_text().split()))

    @property
    def log(self):
        """Of its present run."""
        return run("journalctl", "--output=cat", f"_SYSTEMD_INVOCATION_ID={self.show('InvocationID')[0]}")

    def wait_for(self, text):
        wait_until(lambda: text in self.log, lambda: f"{self} did not log {text!r}")

    def wait_for_state(self, **wanted):
        values = list(map(str, wanted.values()))
        wait_until(lambda: self.show(*wanted) == values, lambda: f"{self} has {self.show(*wanted)}")

    def attempt(self, verb):
        """Whether `systemctl` says that it went well."""
        return subprocess.run(["systemctl", verb, self.name], timeout=2 * PATIENCE_S).returncode == 0

    def override(self, setting):
        folder = DROP_INS / f"{self.name}.d"
        folder.mkdir()
        (folder / "case.conf").write_text(f"[Service]\n{setting}\n")
        systemctl("daemon-reload")


NF, HOST, ANNOUNCE, BIRD = map(Unit, ["margay-nf", "margay-host@gpu0", "margay-announce", "bird"])
each_unit = pytest.mark.parametrize("unit", [NF, HOST], ids=str)


@pytest.fixture(scope="module", autouse=True)
def installed():
    """The files that the packages would bring."""
    if not os.path.ismount(guest.RESULTS):
        raise UnavailableError("these cases change the system, so run them with tools/systemd-check")
    assert Path("/proc/1/comm").read_text() == "systemd\n"
    for program in programs.NF, programs.HOST, doctor.CLI:
        shutil.copy(programs.built(program), "/usr/bin")
    shutil.copy(DEBIAN / "margay-dpu.margay-nf.service", f"/lib/systemd/system/{NF}")
    for package in "dpu", "host":
        for line in (DEBIAN / f"margay-{package}.install").read_text().splitlines():
            if " " in line:
                pattern, folder = line.split()
                Path("/", folder).mkdir(parents=True, exist_ok=True)
                for file in guest.CHECKOUT.glob(pattern):
                    shutil.copy(file, Path("/", folder))
    run("systemd-sysusers", DEBIAN / "margay-tools.sysusers")
    CONFIG.parent.mkdir()
    modules = Path("/lib/modules", os.uname().release)
    modules.parent.mkdir(exist_ok=True)
    if not modules.exists():
        modules.symlink_to(guest.KERNEL / modules.relative_to("/"))
    systemctl("daemon-reload")


@pytest.fixture(autouse=True)
def fresh_units(installed):
    cursor = run("journalctl", "--lines=0", "--show-cursor").split()[-1]
    DEFAULTS.write_text("EAL_ARGS=\n")
    yield
    try:
        systemctl("stop", NF.name, HOST.name)
    finally:
        journal = run("journalctl", f"--after-cursor={cursor}", "--output=short-monotonic", "--no-hostname")
        print(journal)
    systemctl("reset-failed")
    if overrides := list(DROP_INS.glob("margay-*.d")):
        run("rm", "-r", *overrides)
        systemctl("daemon-reload")
    # Signs of a child that speaks for the main process, or that outlasts it.
    assert not re.search("reception only permitted|left-over process|timed out. Killing", journal)


def configure(*services, **keys):
    keys.setdefault("hosts", [config.host(endpoint="/run/margay/gpu0.sock")])
    keys.setdefault("network", {"stack": "linux", "address": "127.0.0.1"})
    config.write(CONFIG.parent, services, **{"metrics": METRICS} | keys)


def get(page):
    """The status and the text. The status is None if nothing listens."""
    try:
        with urllib.request.urlopen(f"http://{METRICS}/{page}", timeout=PATIENCE_S) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""
    except OSError:
        return None, ""


def expect_serving(service=ECHO, address="127.0.0.1"):
    def answered():
        with suppress(ConnectionRefusedError), Client(service["udp_port"], address) as client:
            reply = client.call(Message(1, b"body"))
            return (reply.status, reply.body) == (Status.OK, b"body")

    wait_until(answered, lambda: f"{service['name']} is not served")


def serve(**keys):
    configure(ECHO, **keys)
    systemctl("start", HOST.name, NF.name)
    expect_serving()


def reloads(result):
    return Ledger.parse(get("metrics")[1]).total("config_reloads_total", result=result)


def reload_with_a_new_service(address="127.0.0.1", **keys):
    before = NF.pid, HOST.pid
    configure(ECHO, ADDED, **keys)
    for unit in HOST, NF:
        systemctl("reload", unit.name)
        unit.wait_for("reloaded")
        unit.wait_for_state(ActiveState="active")
    expect_serving(ADDED, address)
    expect_serving(ECHO, address)
    assert before == (NF.pid, HOST.pid)


def test_every_process_serves_as_margay_and_is_confined():
    serve()
    for unit in NF, HOST:
        assert unit.pid in unit.processes
        for pid in unit.processes:
            status = dict(re.findall(r"(\w+):\t(.*)", Path(f"/proc/{pid}/status").read_text()))
            assert set(status["Uid"].split()) == {str(pwd.getpwnam("margay").pw_uid)}
            assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
            assert int(status["CapBnd"], 16).bit_count() == (5 if unit is NF else 0)
            assert os.statvfs(f"/proc/{pid}/root/etc").f_flag & os.ST_RDONLY


def test_a_reload_adds_a_service():
    serve()
    reload_with_a_new_service()
    assert reloads("failed") == 0


def verbs_host():
    key = config.write_key(CONFIG.parent)
    shutil.chown(CONFIG.parent / key, group="margay")
    (CONFIG.parent / key).chmod(0o640)
    return config.host(link="verbs", endpoint=f"{guest.HOST_ADDRESS}:7471", key_file=key)


def test_margay_nf_reaches_its_host_though_it_starts_before_anything_has_loaded_rdma_cm():
    configure(ECHO, hosts=[verbs_host()])
    run("rmmod", "rdma_ucm")
    assert not Path("/dev/infiniband/rdma_cm").exists()
    systemctl("start", NF.name)
    run("modprobe", "rdma_ucm")
    systemctl("start", HOST.name)
    expect_serving()
    assert NF.show("NRestarts") == ["0"]


def test_a_unit_that_is_denied_rdma_cm_says_so():
    NF.override("DeviceAllow=\nDeviceAllow=char-infiniband_verbs rw")
    configure(ECHO, hosts=[verbs_host()])
    systemctl("start", HOST.name, NF.name)
    NF.wait_for("allow it with DeviceAllow")


# Driver 570 and later fail with error 304 without the first two.
WHAT_CUDA_DOES = """
import mmap, os, pathlib, socket
os.memfd_create("cuda")
pathlib.Path(f"/proc/self/task/{os.getpid()}/comm").write_text("cuda")
os.listdir("/proc/driver")
pathlib.Path("/proc/devices").read_text()
socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET).bind("\\0cuda-uvmfd")
mmap.mmap(-1, 4096, prot=mmap.PROT_WRITE | mmap.PROT_EXEC)
os.close(os.open("/dev/infiniband/rdma_cm", os.O_RDWR))  # A node that no list names, as the GPU's are.
pathlib.Path(os.environ["CUDA_CACHE_PATH"], "index").write_text("kept")
"""


def test_the_hosts_sandbox_allows_what_nvidias_driver_does():
    Path("/etc/margay/cuda.py").write_text(WHAT_CUDA_DOES)
    once = "Type=oneshot\nRestart=no\nRestartForceExitStatus="
    HOST.override(f"{once}\nExecStart=\nExecStart=/usr/bin/python3 /etc/margay/cuda.py")
    systemctl("start", HOST.name)
    assert Path("/var/cache/margay/index").read_text() == "kept"


def test_dpdk_on_hugepages_and_the_verbs_link_serve_and_reload():
    Path("/proc/sys/vm/nr_hugepages").write_text("128")
    keys = {"hosts": [verbs_host()], "network": {}}
    configure(ECHO, **keys)
    with wire.veth() as link:
        shipped = (DEBIAN / "default/margay-nf").read_text()
        DEFAULTS.write_text(shipped.replace('EAL_ARGS="', f'EAL_ARGS="--no-pci --vdev={link.vdev} '))
        systemctl("start", HOST.name, NF.name)
        expect_serving(address=wire.DPU_ADDRESS)
        reload_with_a_new_service(wire.DPU_ADDRESS, **keys)
        systemctl("stop", NF.name)
    assert NF.show("Result") == ["success"]


def test_a_reload_of_a_wrong_config_fails_and_changes_nothing():
    serve()
    before = NF.processes, HOST.processes
    configure(ECHO, ADDED | {"framing": "none such"})
    for unit in NF, HOST:
        assert not unit.attempt("reload")
        unit.wait_for("none such")
        assert unit.show("ActiveState") == ["active"]

    # This check runs in the sandbox, which hides a file that the operator can see.
    hidden = Path("/home/weights.safetensors")
    shutil.copy(guest.CHECKOUT / "kernels/lenet/fashion-mnist.safetensors", hidden)
    configure(ECHO, ADDED | {"kernel": "lenet", "args": {"weights": str(hidden)}})
    run("margay-host", "check", CONFIG)
    assert not HOST.attempt("reload")
    HOST.wait_for(str(hidden))

    expect_serving()
    assert before == (NF.processes, HOST.processes)
    assert (reloads("ok"), reloads("failed")) == (0, 0)


def test_a_reload_that_only_the_program_can_refuse_leaves_the_unit_active():
    serve()
    before = NF.pid
    configure(ECHO, metrics="127.0.0.1:9465")
    systemctl("reload", NF.name)
    NF.wait_for("the reload failed")
    NF.wait_for_state(ActiveState="active", MainPID=before)
    assert reloads("failed") == 1
    expect_serving()


@each_unit
def test_a_program_that_is_killed_is_restarted(unit):
    serve()
    before = unit.processes
    os.kill(unit.pid, signal.SIGKILL)
    unit.wait_for_state(ActiveState="active", NRestarts=1)
    expect_serving()
    assert [pid for pid in before if Path(f"/proc/{pid}").exists()] == []


@each_unit
def test_a_program_that_dies_of_a_reload_is_restarted(unit):
    """As a release that cannot reload does, if it still runs after an upgrade."""
    unit.override("Type=exec\nExecStart=\nExecStart=/bin/sleep infinity")
    configure(ECHO)
    systemctl("start", unit.name)
    unit.attempt("reload")
    unit.wait_for_state(ActiveState="active", NRestarts=1)


def test_the_host_outlives_a_child_that_linux_kills_for_lack_of_memory():
    serve()
    main = HOST.pid
    (child,) = HOST.processes - {main}
    Path(f"/proc/{child}/oom_score_adj").write_text("1000")
    Path("/proc/sysrq-trigger").write_text("f")
    wait_until(
        lambda: "killed by the OOM killer" in run("journalctl", f"--unit={HOST}"),
        lambda: "systemd noticed no kill",
    )
    assert HOST.show("ActiveState", "MainPID") == ["active", str(main)]
    expect_serving()
    assert child not in HOST.processes


@each_unit
def test_a_wrong_config_fails_the_start_and_is_not_tried_again(unit):
    configure(ECHO | {"framing": "none such"})
    assert not unit.attempt("start")
    # One that awaits its restart is "activating".
    assert unit.show("ActiveState", "ExecMainStatus", "NRestarts") == ["failed", "2", "0"]


def test_a_stop_serves_through_a_drain_delay_that_is_longer_than_systemd_would_wait():
    NF.override("TimeoutStopSec=5s")
    serve(drain_delay="40s")  # Longer than one extension of that time, too.
    assert get("readyz")[0] == 200
    systemctl("stop", "--no-block", NF.name)
    wait_until(lambda: get("readyz")[0] == 503, lambda: "margay-nf never said that it was not ready")
    assert get("livez")[0] == 200
    expect_serving()

    NF.wait_for_state(MainPID=0)
    systemctl("stop", HOST.name)
    assert NF.show("ActiveState", "Result") == HOST.show("ActiveState", "Result") == ["inactive", "success"]


def expect_route(wanted):
    def announced():
        return f"{SHARED}/32" in run("birdc", "show", "route")

    wait_until(lambda: announced() == wanted, lambda: f"BIRD {'lacks' if wanted else 'still has'} the route")


def test_the_announcer_follows_margay_nf_and_is_replaced_if_it_hangs():
    require_tool("bird", "bird2")
    shutil.copyfile("/usr/share/margay/ecmp/dpu.conf", "/etc/bird/bird.conf")
    systemctl("start", BIRD.name)
    systemctl("enable", ANNOUNCE.name)
    try:
        serve()
        expect_route(True)

        os.kill(ANNOUNCE.pid, signal.SIGSTOP)
        ANNOUNCE.wait_for_state(ActiveState="active", NRestarts=1)
        ANNOUNCE.wait_for("announced")
        expect_route(True)

        # One that runs feeds the watchdog.
        pid, fed = ANNOUNCE.show("MainPID", "WatchdogTimestampMonotonic")
        wait_until(lambda: ANNOUNCE.show("WatchdogTimestampMonotonic") != [fed], lambda: "no sign of life")
        assert ANNOUNCE.pid == int(pid)

        os.kill(NF.pid, signal.SIGKILL)
        NF.wait_for_state(ActiveState="active", NRestarts=1)
        expect_route(True)

        systemctl("stop", ANNOUNCE.name)
        expect_route(False)
        expect_serving()

        systemctl("restart", NF.name)
        expect_route(True)
        systemctl("stop", NF.name)
        assert ANNOUNCE.show("ActiveState", "Result") == ["inactive", "success"]
        expect_route(False)
    finally:
        systemctl("disable", ANNOUNCE.name)
        systemctl("stop", BIRD.name)

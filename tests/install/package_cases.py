"""For tools/compat-check's throw-away system, where the packages are installed: it writes to /etc and /run.

No systemd runs there, so each unit's command gets its user and capabilities, but not the rest of its sandbox.
"""

import re
import shlex
import shutil
from pathlib import Path

from rig import config, wire
from rig.client import Client
from rig.process import run
from serving import ECHO, LENET, check_echo_and_lenet, started


def command_of(unit, eal_arguments=""):
    settings = dict(re.findall(r"^(\w+)=(.*)", Path("/lib/systemd/system", unit).read_text(), re.MULTILINE))
    user = settings["User"]
    runtime = Path("/run", settings["RuntimeDirectory"])
    runtime.mkdir(exist_ok=True)
    shutil.chown(runtime, user)
    kept = "".join(f",+{name[4:].lower()}" for name in settings.get("AmbientCapabilities", "").split())
    return [
        *("setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--no-new-privs"),
        *(f"--{kind}=-all{kept}" for kind in ("inh-caps", "ambient-caps", "bounding-set")),
        *("--pdeathsig=KILL", "env", f"RUNTIME_DIRECTORY={runtime}"),
        *shlex.split(settings["ExecStart"].replace("%i", "gpu0").replace("$EAL_ARGS", eal_arguments)),
    ]


def test_the_units_commands_serve_as_their_user(prefix, folder):
    folder.chmod(0o755)
    hosts = [config.host(endpoint="/run/margay/gpu0.sock")]
    file = config.write(Path("/etc/margay"), [ECHO, LENET], hosts=hosts)
    eal_arguments = re.search(r"margay-nf (.*--no-huge.*) -- ", run("margay", "check", file))[1]
    with (
        wire.veth(),
        started(command_of("margay-host@.service"), folder),
        started(command_of("margay-nf.service", eal_arguments), folder) as nf,
    ):
        check_echo_and_lenet(nf, prefix)


def test_they_serve_on_the_linux_stack_with_no_eal_arguments(prefix, folder):
    folder.chmod(0o755)
    hosts = [config.host(endpoint="/run/margay/gpu0.sock")]
    network = {"stack": "linux", "address": "127.0.0.1"}
    config.write(Path("/etc/margay"), [ECHO | {"udp_port": 7}], hosts=hosts, network=network)
    with (
        started(command_of("margay-host@.service"), folder),
        started(command_of("margay-nf.service"), folder),
        Client(7, "127.0.0.1") as client,
    ):
        client.check_echo(200)

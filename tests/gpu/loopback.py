"""margay-host behind margay-nf on 127.0.0.1, which needs no DPDK, namespace or privilege."""

import random
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import margay

from rig import config, namespace, programs
from rig.client import Client, Message, Status
from rig.process import PATIENCE_S, Process
from support.finishing import final_ledger

ADDRESS = "127.0.0.1"
# Below the ports that Linux picks for clients, so that none of those takes one before margay-nf binds it.
SERVICE_PORTS = range(20000, 32000)
# As many replies as surely fit a socket's default receive buffer.
REPLIES_A_SOCKET = 32
# The loop's kFramesPerPass, and so the longest burst that surely becomes one batch.
FRAMES_A_PASS = 64


def plug_in(name):
    return str(programs.built(f"tests/gpu/{name}.so"))


def service(kernel, count=1, ring_bytes=None, **keys):
    """A service with its workers. `Layout` gives it a name and a port; with `tcp=True`, a TCP one too."""
    rings = {"count": count} | ({"bytes": ring_bytes} if ring_bytes else {})
    limit = {"max_request": 1472} if ring_bytes else {}  # A ring must hold the largest request.
    return {"kernel": kernel, "framing": "margay", "rings": rings, **limit, **keys}


def try_kernel(*arguments, backend="cpu", stdin=b"", cwd=None):
    command = [programs.built(programs.HOST), "try", *(["--backend", backend] if backend else []), *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, timeout=PATIENCE_S)


def free_ports():
    for port in random.sample(SERVICE_PORTS, len(SERVICE_PORTS)):
        with suppress(OSError):
            for kind in socket.SOCK_DGRAM, socket.SOCK_STREAM:
                with socket.socket(socket.AF_INET, kind) as trial:
                    trial.bind((ADDRESS, port))
            yield port


class Layout:
    """A configuration file with one host, and the port of each service in it."""

    def __init__(self, folder, backend, services, **host_keys):
        self.backend = backend
        # The cpu backend may run under a sanitizer on a busy machine. A GPU's time is dear.
        self.patience_s = PATIENCE_S if backend == "cpu" else 10
        self.ports = dict(zip(services, free_ports(), strict=False))
        entries, rings = [], []
        for name, keys in services.items():
            entry = {"name": name, "udp_port": self.ports[name], "timeout": f"{self.patience_s}s", **keys}
            if entry.pop("tcp", False):
                entry["tcp_port"] = self.ports[name]
            rings.append({"service": name, "host": config.DEFAULT_HOST, **entry.pop("rings")})
            entries.append(entry)
        hosts = [config.host(backend=backend, **host_keys)]
        network = {"stack": "linux", "address": ADDRESS}
        groups = [{"queue": 0, "rings": rings}]
        self.path = config.write(folder, entries, hosts=hosts, network=network, groups=groups)


class Host(Layout):
    """A layout and the margay-host that runs it."""

    process: Process


@contextmanager
def host(backend, services, **host_keys):
    """Leaving the block stops the host, which must exit 0, unless the caller has ended it."""
    with namespace.scratch() as folder:
        running = Host(folder, backend, services, **host_keys)
        with programs.host(running.path) as running.process:
            yield running
        assert "runtime error:" not in running.process.log  # UBSan leaves the exit status alone.


def refusal(backend, services):
    """What margay-host says as it refuses to start with these services."""
    with namespace.scratch() as folder:
        path = Layout(folder, backend, services).path
        with Process([programs.built(programs.HOST), "--config", path]) as process:
            assert process.wait(PATIENCE_S / 2) == 2, process.log
    return process.log


class Connection:
    """One margay-nf that holds a host's workers, and its clients."""

    def __init__(self, stack, running):
        self._stack = stack
        self._bare_clients = []
        self.host = running
        self.nf = stack.enter_context(programs.Dpu([programs.built(programs.NF), "--config", running.path]))

    def client(self, name):
        """The shipped client."""
        timeout = self.host.patience_s + 5
        return self._stack.enter_context(margay.Client(ADDRESS, self.host.ports[name], timeout=timeout))

    def bare_client(self, name):
        """A client that can send now and receive later."""
        self._bare_clients.append(self._stack.enter_context(Client(self.host.ports[name], ADDRESS)))
        return self._bare_clients[-1]

    def from_flows(self, name, count, body=b""):
        """The replies to so many flows, which `dispatch: flow` deals to its workers in turn."""
        replies = []
        for flow in range(count):
            with socket.socket(type=socket.SOCK_DGRAM) as client:
                client.settimeout(self.host.patience_s + 5)
                client.bind((f"127.1.{flow // 250}.{1 + flow % 250}", 0))
                client.sendto(bytes(Message(flow, body)), (ADDRESS, self.host.ports[name]))
                answer = Message.parse(client.recv(65536))
                assert (answer.id, answer.status) == (flow, Status.OK)
                replies.append(answer.body)
        return replies

    @contextmanager
    def at_once(self):
        """What is sent inside the block waits for the loop together, and so forms full batches."""
        self.nf.freeze()
        try:
            yield
        finally:
            self.nf.thaw()

    def burst(self, name, bodies):
        """Sends the bodies at once, and returns their answers as messages, in the same order."""
        with ExitStack() as stack:
            sockets = -(-len(bodies) // REPLIES_A_SOCKET)
            clients = [stack.enter_context(Client(self.host.ports[name], ADDRESS)) for _ in range(sockets)]
            with self.at_once():
                for number, body in enumerate(bodies):
                    clients[number % sockets].send(Message(number, bytes(body)))
            answers = sorted(clients[number % sockets].receive_message() for number in range(len(bodies)))
        assert [answer.id for answer in answers] == list(range(len(bodies)))
        return answers

    def finish(self):
        ledger = final_ledger(self.nf, self._bare_clients)
        assert "runtime error:" not in self.nf.log
        return ledger


@contextmanager
def connect(running):
    with ExitStack() as stack:
        connection = Connection(stack, running)
        stack.callback(lambda: print(running.process.log[-4000:], connection.nf.log, sep="\n"))
        for line in (f"host {config.DEFAULT_HOST} is up", "is ready"):
            connection.nf.wait_for(line, timeout_s=running.patience_s)
        yield connection
        connection.finish()

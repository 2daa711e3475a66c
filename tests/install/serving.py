"""What an installed margay must do, however it was installed and started."""

import secrets
import socket
from contextlib import contextmanager

import numpy as np

from rig import config, reference
from rig.client import Client, Message, Status
from rig.process import PATIENCE_S, Process

ECHO = config.service("echo", 7000, "margay")
LENET = config.service("lenet", 7001, "margay", kernel="lenet")


@contextmanager
def notify_socket(folder):
    """Stands in for systemd's."""
    path = folder / f"notify-{secrets.token_hex(4)}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(str(path))
        path.chmod(0o777)
        listener.settimeout(PATIENCE_S)
        yield listener


@contextmanager
def started(command, folder):
    """Yields once the program says that it is ready, and then checks that SIGTERM ends it well."""
    with notify_socket(folder) as listener:
        variables = {"NOTIFY_SOCKET": listener.getsockname(), "RUNTIME_DIRECTORY": str(folder)}
        with Process(command, variables) as program:
            try:
                while (notice := listener.recv(4096)) != b"READY=1":
                    assert notice.startswith(b"EXTEND_TIMEOUT_USEC=")
            except TimeoutError:
                raise program.failure("never said that it was ready") from None
            yield program
            program.stop()


def check_echo_and_lenet(nf, prefix):
    nf.wait_for("host gpu0 is up")
    with Client(ECHO["udp_port"]) as client:
        client.check_echo(200)

    weights = reference.load_safetensors(prefix / "share/margay/models/fashion-mnist.safetensors")
    images = np.random.default_rng(1).integers(0, 256, (4, 784), np.uint8)
    with Client(LENET["udp_port"]) as client:
        replies = [client.call(Message(index, image.tobytes())) for index, image in enumerate(images)]
    assert {reply.status for reply in replies} == {Status.OK}
    probabilities = [np.frombuffer(reply.body, "<f4") for reply in replies]
    np.testing.assert_allclose(probabilities, reference.lenet(weights, images), rtol=0, atol=1e-4)

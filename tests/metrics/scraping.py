"""What the tests of the metrics share. Every address here is in the run's private namespace."""

import http.client
import time
from pathlib import Path

from rig import config
from rig.client import Message, Status, reply
from rig.ledger import Ledger
from rig.process import PATIENCE_S

ROOT = Path(__file__).resolve().parents[2]
PORT = 9464
ADDRESS = f"127.0.0.1:{PORT}"
ECHO = config.service("echo", 7000, "margay", timeout="60s")
LINUX_ONLY = {"margay_linux_reassembly_failures_total"}

# As many as a config may have, each as small as can be.
MOST_SERVICES = [config.service(f"s{n}", 8000 + n, "margay", backlog=1, batch=1) for n in range(1024)]


def get(path, method="GET", port=PORT):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    try:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def page():
    status, text = get("/metrics")
    assert status == 200
    return text


def scrape():
    ledger = Ledger.parse(page())
    ledger.check_balance()
    return ledger


def eventually(look, wanted=bool):
    """Returns what `look` gives, once `wanted` takes it."""
    deadline = time.monotonic() + PATIENCE_S
    while not wanted(seen := look()):
        assert time.monotonic() < deadline, f"gave up waiting; last saw:\n{seen}"
        time.sleep(0.02)
    return seen


def overflow(site, client, backlog, beyond):
    """Fills the backlog behind a frozen host, has `beyond` more refused as busy, and takes every reply."""
    site.host.freeze()
    for id_ in range(backlog + beyond):
        client.send(Message(id_))
    for id_ in range(backlog, backlog + beyond):
        assert client.receive_message() == reply(id_, status=Status.BUSY)
    site.host.thaw()
    assert {client.receive_message() for _ in range(backlog)} == {reply(id_) for id_ in range(backlog)}

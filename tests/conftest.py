"""The `site` fixture, for the tests that run the real programs here and in the Soft-RoCE guest.

To run some by hand: PYTHONPATH=tools/lib:tests /usr/bin/python3 -m pytest tests/system
"""

from contextlib import ExitStack

import pytest

from rig import config, namespace, programs, wire
from rig.client import Client
from rig.errors import UnavailableError
from support.finishing import final_ledger


def pytest_addoption(parser):
    parser.addoption("--verbs", metavar="ADDRESS:PORT", help="use the verbs link, with the host there")


def pytest_configure(config):
    config.addinivalue_line("markers", "verbs: also runs over the verbs link, in the guest")


def pytest_collection_modifyitems(config, items):
    """The far end of a "linux" wire has no RDMA device. The DPUs of tests/faults join that stack to verbs."""
    if config.getoption("--verbs"):
        items[:] = [item for item in items if "linux" not in item.name.partition("[")[2]]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Whatever this machine lacks turns into a skip, wherever a test finds that out."""
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(UnavailableError):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))


class Site:
    """A DPU, a host and their clients."""

    def __init__(self, stack, driver, verbs_endpoint):
        self._stack = stack
        self._driver = driver
        self._queues = 1
        self._addresses = []
        self._plain_port = False
        self._clients = []
        self._link_keys = {}
        self.folder = stack.enter_context(namespace.scratch())
        self.started = []
        self.config = self.host = self.nf = self.wire = None
        self.host_build = self.nf_build = None  # Set one to take that program from another build.
        if verbs_endpoint:
            key_file = config.write_key(self.folder)
            self._link_keys = {"link": "verbs", "endpoint": verbs_endpoint, "key_file": key_file}

    def configure(self, *services, host=None, **keys):
        """Writes the file that programs started from now on will read."""
        keys.setdefault("hosts", [config.host(**self._link_keys | (host or {}))])
        self._queues = len(keys.get("groups", [None]))
        network = keys.setdefault("network", {})
        self._plain_port = not self._link_keys and not network.keys() & {"address", "vlan", "isolate"}
        if self.on_linux:
            keys["network"] = {"stack": "linux"} | network
            self._addresses = network.get("address", [])
            # Two CPUs are not enough to pin every test's groups.
            for group in keys.get("groups", []):
                group.pop("lcore", None)
        self.config = config.write(self.folder, services, **keys)

    @property
    def on_linux(self):
        return self._driver == "linux"

    def lay_wire(self, *linux_addresses):
        """By default, Linux gets the addresses of the config."""
        if not self.wire:
            lay = {"af_packet": lambda: wire.veth(self._queues), "tap": wire.tap, "pcap": wire.jumbo}
            lay["linux"] = lambda: wire.to_linux(*linux_addresses or self._addresses)
            self.wire = self.hold(lay[self._driver]())
        return self.wire

    def hold(self, resource):
        """Enters a context manager until the end of the test."""
        return self._stack.enter_context(resource)

    def adopt(self, program):
        self.started.append(self.hold(program))
        return self.started[-1]

    def start_host(self, name=None):
        self.host = self.adopt(programs.host(self.config, name, self.host_build))

    def start_nf(self):
        self.nf = self.adopt(programs.nf(self.config, self.lay_wire(), self._queues, build=self.nf_build))

    def serve(self, *services, **keys):
        self.configure(*services, **keys)
        self.start_host()
        self.start_nf()
        self.nf.wait_for_host()

    def client(self, service, address=wire.DPU_ADDRESS):
        if address == wire.DPU_ADDRESS and self._plain_port and self.nf and not self.nf.ended:
            wire.resolve_dpu()
        self._clients.append(self.hold(Client(service["udp_port"], address)))
        return self._clients[-1]

    def finish(self):
        return final_ledger(self.nf, self._clients)

    def expect(self, replies=0, one_way=0, **dropped):
        """Finishes, and checks where every request ended."""
        ledger = self.finish()
        outcomes = ledger.total("replies_total"), ledger.total("one_way_total")
        assert (*outcomes, ledger.by("dropped_total", "reason")) == (replies, one_way, dropped)
        return ledger


@pytest.fixture
def driver():
    """Parametrize a test on `driver` to choose DPDK's "tap", its "pcap" for jumbo frames, or "linux"."""
    return "af_packet"


@pytest.fixture
def site(request, driver):
    namespace.enter()  # We are inside already, or this says why we cannot be.
    with ExitStack() as stack:
        site = Site(stack, driver, request.config.getoption("--verbs"))
        stack.callback(lambda: print(*(program.log for program in site.started), sep="\n"))
        yield site
        if site.nf:
            site.finish()
    for program in site.started:
        assert "runtime error:" not in program.log  # UBSan leaves the exit status alone.

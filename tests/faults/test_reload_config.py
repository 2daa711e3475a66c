"""SIGHUP to margay-nf: services, hosts and who may ask."""

import socket

import pytest

from faults.live import metrics, service, streams, words
from metrics.scraping import eventually, get
from rig import config, programs
from rig.client import Message, Status, reply
from support.stacks import on_both_stacks

MAIN = service("main", 7000)


@pytest.fixture
def driver():
    return "linux"


@on_both_stacks
@pytest.mark.parametrize("first", ["host", "nf"])
def test_a_service_comes_and_goes_in_either_order_beside_one_that_never_notices(live, first):
    live.start(MAIN)
    both = (live.host, live.nf) if first == "host" else (live.nf, live.host)
    other = service("other", 7001, "echo")
    with streams(live.udp(MAIN), live.tcp(MAIN)):
        live.write(other, MAIN)
        for program in both:
            live.reload_well(program)
            # While the host reconnects, the new service has neither workers nor an excuse.
            _, said = get("/readyz")
            assert said in ("ok\n", "no worker is up for other\n")
            eventually(lambda: get("/readyz")[0] == 200)
        eventually(lambda: metrics().total("workers_up", service="other"))
        live.udp(other).check_echo(50)
        connection = live.tcp(other)
        connection.check_echo()
        eventually(lambda: metrics().total("replies_total", service="other") == 51)

        live.write(MAIN)
        live.reload_well(*both)
        assert connection.read(1) == b""
        with pytest.raises(ConnectionRefusedError):
            live.tcp(other)
        assert metrics().by("requests_total", "service").keys() == {"main"}
        assert metrics().total("group_requests_total") > 0
    assert "is down" not in live.nf.log


def test_a_removed_service_first_answers_what_it_holds(live):
    other = service("other", 7001, batch=1)
    live.start(MAIN, other)
    client, connection = live.udp(other), live.tcp(other)
    client.send(Message(1, b"nap"))
    connection.send(Message(2, b"nap"))
    eventually(lambda: metrics().total("requests_total", service="other") == 2)
    live.write(MAIN)
    live.reload_well(live.nf)
    assert words(client.receive_message()) == words(Message.parse(connection.receive())) == (1, 0)
    with socket.socket(type=socket.SOCK_DGRAM) as free:
        free.bind(("127.0.0.1", 7001))


def test_an_added_service_may_have_ticks_a_collector_and_peers(live):
    live.start(MAIN)
    collector = live.site.hold(socket.socket(type=socket.SOCK_DGRAM))
    collector.bind(("127.0.0.1", 9000))
    collector.settimeout(60)
    ticking = service("ticking", 7001, tick="10ms", reply_to="127.0.0.1:9000")
    peers = {"next": {"protocol": "margay", "address": "127.0.0.1:7000"}}
    relay = service("relay", 7002, programs.built("tests/gpu/relay.so"), peers=peers)
    for services in [MAIN, ticking, relay], [MAIN], [relay, MAIN, ticking]:
        live.write(*services)
        live.reload_well(*((live.host, live.nf) if relay in services else (live.nf, live.host)))
    assert words(Message.parse(collector.recv(100))) == (1, 0)
    with streams(live.udp(relay)):
        for tag in range(1, 6):
            live.write(relay, MAIN | {"args": {"tag": tag}}, ticking)
            live.reload_well(live.host)
    assert metrics().total("ticks_total", result="sent") > 0


@pytest.mark.parametrize("dispatch", ["least_loaded", "flow"])
def test_hosts_and_workers_come_and_go_under_load(live, dispatch):
    main = service("main", 7000, "hello", dispatch=dispatch)
    second = live.fleet.host("second")

    def place(**counts):
        rings = [{"service": "main", "host": name, "count": count} for name, count in counts.items()]
        return {"hosts": [live.entry, second], "groups": [{"queue": 0, "rings": rings}]}

    live.start(main, **place(gpu0=1) | {"hosts": [live.entry]})
    first = live.host
    with streams(live.udp(main), live.tcp(main)) as running:
        live.write(main, **place(second=2))
        live.start_host("second")
        live.reload_well(live.nf)
        assert {stream.settle().body[:17] for stream in running} == {b"hello from second"}
        assert metrics().by("link_up", "host") == {"second": 1}

        for counts, order in ({"gpu0": 3, "second": 1}, (live.nf, first)), ({"gpu0": 1}, (first, live.nf)):
            live.write(main, **place(**counts))
            live.reload_well(*order)
            eventually(lambda: metrics().total("workers_up"), sum(counts.values()).__eq__)


@on_both_stacks
def test_network_allow_shuts_out_datagrams_and_open_connections_and_lets_them_in_again(live):
    live.start(MAIN)
    client, connection = live.udp(MAIN), live.tcp(MAIN)
    assert connection.call(Message(1)).status == Status.OK
    live.write(MAIN, network={"allow": ["198.19.0.0/16"]})
    live.reload_well(live.nf)
    assert connection.read(1) == b""
    client.send(Message(2))
    eventually(lambda: metrics().total("dropped_total", reason="not_allowed") == 1)
    live.write(MAIN)
    live.reload_well(live.nf)
    assert client.call(Message(3)).id == live.tcp(MAIN).call(Message(3)).id == 3
    assert live.nf.log.count("host gpu0 is up") == 1


@pytest.mark.parametrize(
    ("services", "keys", "said"),
    [
        ([MAIN | {"framing": "raw"}], {}, "only a restart can change `framing` of service main"),
        ([MAIN | {"backlog": 7}], {}, "only a restart can change `backlog`"),
        ([MAIN], {"idle": "poll"}, "only a restart can change `idle`"),
        ([MAIN], {"network": {"address": "127.0.0.2"}}, "only a restart can change `network.address`"),
        ([MAIN | {"name": "renamed"}], {}, "service main still has port 7000"),
        ([MAIN | {"timeuot": "1s"}], {}, "timeuot"),
        ([MAIN, service("fine", 7001), service("taken", 7002, tcp_port=9464)], {}, "cannot serve taken"),
        ([MAIN], {"host": {"key_file": "absent.key"}}, "cannot use key_file"),
    ],
)
def test_a_change_that_cannot_be_made_leaves_all_as_it_was(live, services, keys, said):
    live.start(MAIN)
    network = keys.get("network", {}) | {"allow": ["198.19.0.0/16"]}
    live.write(*services, **keys | {"network": network})
    assert said in live.reload(live.nf)
    live.wait_for_reloads(ok=0, failed=1)
    assert words(live.udp(MAIN).call(Message(1))) == (1, 0)
    live.write(MAIN, service("fine", 7001))
    live.reload_well(live.host, live.nf)
    assert words(live.tcp(service("fine", 7001)).call(Message(1))) == (1, 0)


@pytest.mark.parametrize("driver", ["af_packet"])
@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"backlog": 2049}, "packet buffers"),
        ({"max_request": 4000}, "IP fragments"),
        ({"multicast": ["239.1.2.3"]}, "`multicast`"),
    ],
)
def test_a_port_refuses_a_service_that_it_was_not_set_up_for(live, keys, said):
    live.start(MAIN)
    live.write(MAIN, config.service("other", 7001, "margay", **keys))
    assert said in live.reload(live.nf)
    assert live.udp(MAIN).call(Message(1, b"count")) == reply(1, (1).to_bytes(4, "little"))

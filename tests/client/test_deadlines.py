"""Deadlines and timing in both Python clients, against mocks. tests/load has the real programs."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import margay
import pytest

from blocking import CLIENTS
from rig.client import reply
from scripted import BRIEF, framed
from udp_service import reply_to

# 200 us queued, and (128 + 122) << 2 = 1000 us at the host.
TIMING = bytes.fromhex("0c81fa")


@pytest.fixture(params=CLIENTS)
def make_client(request):
    return CLIENTS[request.param]


def timed(request, **keys):
    answer = reply_to(request, **keys)
    return answer[:5] + TIMING + answer[8:]


def options_of(service, count):
    service.wait_until_handled(count)
    return [request[4:8].hex() for request in service.requests]


def test_a_flag_is_set_only_when_asked_for(service, make_client):
    with make_client(*service.address, timeout=60) as client:
        client.call(b"", deadline=0.001)
        client.timed_call(b"")
        client.timed_call(b"", deadline=200e-6)
        client.send(b"", deadline=0.001)
        list(client.map([b""], deadline=0.001))
        client.call(b"")
    assert options_of(service, 6) == ["010200fa", "00040000", "000600c8", "010200fa", "010200fa", "00000000"]


def test_a_clients_deadline_is_the_default_of_all_but_describe(service):
    service.respond = lambda request: [reply_to(request, status=4 * (request[3] == 3))]
    with margay.Client(*service.address, timeout=60, deadline=0.001) as client:
        client.call(b"")
        client.call(b"", deadline=1e-9)
        client.call(b"", deadline=1e308)
        with pytest.raises(margay.NoHost):
            client.describe()
    assert options_of(service, 4) == ["010200fa", "00020001", "0f0200ff", "00000000"]


@pytest.mark.parametrize("deadline", [0, -1, math.inf, math.nan])
def test_a_deadline_must_be_positive_and_finite(service, make_client, deadline):
    with pytest.raises(ValueError, match="deadline must be"):
        make_client(*service.address, deadline=deadline)
    with make_client(*service.address) as client:
        for method in client.call, client.timed_call, client.send, client.map:
            with pytest.raises(ValueError, match="deadline must be"):
                method(b"", deadline=deadline)


def test_a_timed_reply_is_its_body_with_two_times(service, make_client):
    # A failure has no times, so the first is malformed.
    service.respond = lambda request: [timed(request, status=3), timed(request)]
    with make_client(*service.address, timeout=60) as client:
        answer = client.timed_call(b"body")
    for each in answer, pickle.loads(pickle.dumps(answer)):
        assert (each, each.queued, each.at_host) == (b"body", 200e-6, 0.001)


def test_only_a_request_with_options_is_told_of_the_release_that_refuses_them(service, make_client):
    service.respond = lambda request: [reply_to(request, status=1)]
    with make_client(*service.address, timeout=60) as client:
        with pytest.raises(margay.BadRequest, match=r"0\.1\.0 refuses"):
            client.timed_call(b"")
        with pytest.raises(margay.BadRequest, match=r"kernel's$"):
            client.call(b"")


def test_a_late_timed_reply_leaves_the_connection_in_use(server, make_client):
    def serve():
        connection = server.accept()
        connection.echo()
        late, next_ = connection.take(), connection.take()
        connection.socket.sendall(framed(reply(late.id)._replace(reserved=TIMING)))
        connection.answer(next_)

    with ThreadPoolExecutor() as pool, make_client(*server.address, transport="tcp", timeout=60) as client:
        served = pool.submit(serve)
        client.call(b"connects")
        with pytest.raises(margay.NoReply):
            client.timed_call(b"late", timeout=BRIEF)
        assert client.call(b"next") == b"next"
        served.result()

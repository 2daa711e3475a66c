"""/metrics and /healthz, as a plain HTTP client sees them."""

import http.client
import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from rig import config, programs, wire
from rig.client import Message, reply
from rig.process import PATIENCE_S, Process, run
from scraping import ADDRESS, ECHO, LINUX_ONLY, MOST_SERVICES, PORT, ROOT, eventually, get, page, scrape


def health_becomes(status, text):
    eventually(lambda: get("/healthz"), lambda seen: seen == (status, text + "\n"))
    assert scrape().total("ready") == (status == 200)


def test_health_follows_the_workers_and_the_drain(site):
    other = config.service("other", 7001, "margay")
    rings = [{"service": "echo", "host": "gpu0", "count": 3}, {"service": "other", "host": "gpu1"}]
    hosts = [config.host("unused"), config.host("gpu0"), config.host("gpu1")]
    site.configure(
        ECHO, other, metrics=ADDRESS, hosts=hosts, groups=[{"lcore": 0, "queue": 0, "rings": rings}]
    )
    site.start_nf()
    health_becomes(503, "no worker is up for echo, other")
    site.start_host("gpu1")
    gpu1 = site.host
    health_becomes(503, "no worker is up for echo")
    eventually(lambda: scrape().by("link_up", "host") == {"gpu0": 0, "gpu1": 1})
    site.start_host("gpu0")
    health_becomes(200, "ok")
    gpu1.kill()
    health_becomes(503, "no worker is up for other")
    ledger = eventually(scrape, lambda seen: seen.by("link_up", "host") == {"gpu0": 1, "gpu1": 0})
    assert ledger.by("workers", "service") == {"echo": 3, "other": 1}
    assert ledger.by("workers_up", "service") == {"echo": 3, "other": 0}

    client = site.client(ECHO)
    site.host.freeze()
    client.send(Message(1))
    eventually(scrape, lambda seen: seen.total("in_flight") == seen.total("workers_busy") == 1)
    site.nf.send(signal.SIGTERM)
    health_becomes(503, "draining")
    site.host.thaw()
    assert client.receive_message() == reply(1)
    site.nf.expect_success()


def test_histograms_count_every_request_and_the_exit_log_agrees(site):
    slow = config.service("slow", 7001, "margay", "busy_wait", args={"microseconds": 2000}, timeout="60s")
    site.serve(ECHO, slow, metrics=ADDRESS)
    site.client(ECHO).check_echo(500)
    site.client(slow).check_echo(10, window=1)
    ledger = eventually(scrape, lambda seen: seen.total("replies_total") == 510)
    for name in "queued_seconds_count", "at_host_seconds_count", "batch_requests_sum":
        assert ledger.by(name, "service") == {"echo": 500, "slow": 10}
    assert ledger.total("batch_requests_bucket", service="slow", le="1") == 10
    at_host = ledger.by("at_host_seconds_bucket", "le", service="slow")
    counts = [at_host[bound] for bound in sorted(at_host, key=float)]
    assert counts == sorted(counts)
    assert (at_host["0.001536"], at_host["+Inf"]) == (0, 10)
    assert 10 * 0.002 <= float(re.search(r'at_host_seconds_sum{service="slow"} (.*)', page())[1]) < 10 * 60

    logged = {sample.line for sample in site.finish().samples if "service" in sample.labels}
    assert len({line for line in logged if "express" not in line}) == 8
    assert logged <= {sample.line for sample in ledger.samples}


@pytest.mark.parametrize(("driver", "other_stack"), [("af_packet", "linux"), ("linux", "dpdk")])
def test_the_manual_lists_every_metric_label_and_reason(site, other_stack):
    peers = {"store": {"protocol": "udp", "address": "127.0.0.1:9"}}
    keys = {"tcp_port": 7000, "kernel": "face_verify", "peers": peers, "tick": "1h", "dispatch": "flow"}
    if site.on_linux:
        site.wire = wire.Wire("")
    network = {"address" if site.on_linux else "linux_address": "127.0.0.1"}
    site.serve(ECHO | keys, metrics=ADDRESS, network=network)
    text = re.sub(
        r"faces_matched|faces_unknown", "NAME", eventually(page, lambda seen: "faces_matched" in seen)
    )
    served = {}
    for name, kind in re.findall(r"^# TYPE (\w+) (\w+)$", text, re.MULTILINE):
        labels = re.search(rf"^{name}(?:_sum)?(\{{.*\}})? ", text, re.MULTILINE)[1] or ""
        served[name] = kind, re.findall(r"(\w+)=", labels)
    manual = (ROOT / "docs/operations.md").read_text()
    row = rf"^\| `(margay_\w+)(\{{.*?\}})?` \| (\w+) \|(?!.*`{other_stack}` only)"
    rows = re.findall(row, manual, re.MULTILINE)
    assert LINUX_ONLY & served.keys() == (LINUX_ONLY if site.on_linux else set())
    assert {name: (kind, re.findall(r"\w+", labels)) for name, labels, kind in rows} == served

    reasons = re.findall(r"^\| `(\w+)` \|", manual.split("| `reason` |")[1].split("\n\n")[0], re.MULTILINE)
    assert scrape().by("dropped_total", "reason") == dict.fromkeys(reasons, 0)
    kinds = re.search(r"^\| `margay_other_frames_total.*", manual, re.MULTILINE)[0]
    assert set(re.findall(r"`(\w+)`", kinds)) == set(scrape().by("other_frames_total", "kind"))


def test_stalled_clients_hold_up_neither_scrapes_nor_the_exit_nor_a_restart(site):
    site.serve(ECHO, metrics=ADDRESS)
    openings = b"", b"GET /metrics HTTP/1.1\r\nHost", b"GET /metrics HTTP/1.0\r\n\r\n", b"\xff\x00\r\n\r\n"
    for number in range(600):
        site.hold(socket.create_connection(("127.0.0.1", PORT))).send(openings[number % len(openings)])
    health_becomes(200, "ok")
    assert len(os.listdir(f"/proc/{site.nf.pid}/fd")) < 200
    assert get("/metrics?x=1", "HEAD") == (200, "")
    assert get("/metrics", "POST")[0] == 405
    assert get("/") == (404, "margay-nf serves /metrics, /workers, /senders, /healthz, /readyz and /livez\n")
    site.client(ECHO).check_echo(10)
    site.expect(replies=10)
    site.start_nf()
    health_becomes(200, "ok")


def start_scrape(site):
    """Returns once the answer has begun, with its body unread."""
    connection = http.client.HTTPConnection("127.0.0.1", PORT, timeout=PATIENCE_S)
    connection.request("GET", "/metrics")
    return site.hold(connection.getresponse())


def test_scrapers_that_do_not_read_cost_far_less_than_a_page_each(site, monkeypatch):
    """Neither memory nor sockets hold their pages, so no time went into writing those either."""
    monkeypatch.setenv("ASAN_OPTIONS", "quarantine_size_mb=0")  # Or freed memory stays resident.
    site.configure(*MOST_SERVICES, metrics=ADDRESS)
    site.start_nf()

    def resident_bytes():
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{site.nf.pid}/status").read_text())[1]) << 10

    whole = page()
    before = resident_bytes()
    for _ in range(40):
        start_scrape(site)
    assert get("/healthz")[0] == 503
    meanwhile = page()
    assert meanwhile.count("\n") == whole.count("\n") > 140 * len(MOST_SERVICES)

    sockets = run("ss", "--tcp", "--no-header", "state", "connected").splitlines()
    assert sum(int(queue) for line in sockets for queue in line.split()[1:3]) < 2 * len(whole)
    assert resident_bytes() - before < 10 * len(whole)


def test_a_scrape_that_is_given_up_on_cannot_pass_for_a_whole_page(site):
    site.configure(*MOST_SERVICES, metrics=ADDRESS)
    site.start_nf()
    abandoned, *others = (start_scrape(site) for _ in range(4))
    time.sleep(1)
    for response in others:
        response.read(1 << 20)
    time.sleep(1)
    start_scrape(site)
    with ThreadPoolExecutor() as threads:  # In turn, the last might be silent for too long.
        for rest in threads.map(http.client.HTTPResponse.read, others):
            assert rest.splitlines()[-1].startswith(b"margay_build_info")
    with pytest.raises(http.client.IncompleteRead):
        abandoned.read()


def test_the_server_and_the_log_keep_off_the_lcore_and_leave_the_stop_signals(site):
    cpus = os.sched_getaffinity(0)
    if len(cpus) < 2:
        pytest.skip("there is only one CPU")
    site.configure(ECHO, metrics=ADDRESS)
    nf = site.adopt(programs.nf(site.config, site.lay_wire(), lcores=f"0@{min(cpus)}"))
    assert get("/healthz")[0] == 503
    tasks = Path(f"/proc/{nf.pid}/task").iterdir()
    threads = [task for task in tasks if (task / "comm").read_text().startswith(("MHD", "log-writer"))]
    assert len(threads) == 3
    for thread in threads:
        assert os.sched_getaffinity(int(thread.name)) == cpus - {min(cpus)}
        blocked = int(re.search(r"SigBlk:\s*(\w+)", (thread / "status").read_text())[1], 16)
        assert all(blocked >> (number - 1) & 1 for number in (signal.SIGINT, signal.SIGTERM))


@pytest.mark.parametrize(
    ("address", "remedy"), [(ADDRESS, "stop what is using it"), ("198.18.9.9:9464", "choose an address")]
)
def test_an_address_that_cannot_be_had_is_refused_before_eal_starts(site, address, remedy):
    site.hold(socket.create_server(("127.0.0.1", PORT)))
    site.configure(ECHO, metrics=address)
    nf = site.adopt(programs.Nf(site.config, programs.eal_arguments("net_null0")))
    assert nf.wait() == 1
    assert f"cannot serve `metrics` on {address}" in nf.log
    assert remedy in nf.log
    assert "EAL" not in nf.log


def test_a_new_namespace_is_told_to_raise_its_loopback(site):
    site.configure(ECHO, metrics=ADDRESS)
    script = 'ip link add name x type veth && ip addr add 198.18.0.1/24 dev x && exec "$@"'
    command = [
        programs.built(programs.NF),
        *programs.eal_arguments("net_null0"),
        "--",
        "--config",
        site.config,
    ]
    nf = site.adopt(Process(["unshare", "--net", "sh", "-c", script, "sh", *command]))
    assert nf.wait() == 1
    assert "ip link set lo up" in nf.log


def test_serving_time_counts_from_a_host_that_comes_late(site):
    site.configure(ECHO)
    site.start_nf()
    before = time.monotonic()
    site.start_host()
    site.nf.wait_for_host()
    site.client(ECHO).check_echo(2000)
    site.expect(replies=2000)
    assert 0 < float(re.search(r"margay_serving_seconds (.*)", site.nf.log)[1]) < time.monotonic() - before

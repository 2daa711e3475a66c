"""`margay top` in a pipe and in tmux, on margay-nf and on pages whose figures are known."""

import itertools
import json
import random
import re
import shlex
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rig import config, programs
from rig.client import family_of
from rig.errors import require_tool
from rig.process import PATIENCE_S, Process, run
from scraping import ADDRESS, ECHO, PORT, eventually, overflow


def command(*arguments):
    return [str(programs.built("tools/margay")), "top", "--interval=20ms", *map(str, arguments)]


def snapshot(*arguments):
    return subprocess.run(command(*arguments), capture_output=True, timeout=PATIENCE_S, check=False)


def rows(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def steady_page(step, names=("echo",)):
    """Two seconds a step. Before the first, there were very many, very slow requests."""
    lines = [f"uptime_seconds {100 + 2 * step}", "ready 1", 'build_info{version="9.9"} 1']
    lines += ['link_up{host="a",link="shm"} 1', 'link_up{host="b",link="verbs"} 0']
    lines += ["port_missed_total 7", f'group_requests_total{{queue="3"}} {25000 * step}']
    lines += [
        f'lcore_seconds_total{{queue="3"}} {2 * step}',
        f'lcore_busy_seconds_total{{queue="3"}} {step / 2}',
    ]
    kinds = "arp", "ping", "neighbour", "group_query"
    lines += [f'other_frames_total{{kind="{kind}"}} {step + 1}' for kind in kinds]
    for name in names:
        growing = {"requests_total": 25000, "replies_total": 24000, "one_way_total": 600}
        growing |= {"batch_requests_sum": 900, "batch_requests_count": 200}
        values = {metric: 10**6 + each * step for metric, each in growing.items()}
        values |= {"queued_requests": 17, "workers": 4, "workers_up": 3, "workers_busy": 2}
        lines += [f'{metric}{{service="{name}"}} {value}' for metric, value in values.items()]
        lines += [f'dropped_total{{service="{name}",reason="busy"}} {400 * step}']
        lines += [f'dropped_total{{service="{name}",reason="tx_full"}} 0']
        for bound, each, past in ("1e-05", 0, 0), ("2e-05", 625, 0), ("0.004", 995, 0), ("+Inf", 1000, 10**6):
            lines += [f'at_host_seconds_bucket{{service="{name}",le="{bound}"}} {past + each * step}']
    return page_of(lines)


def page_of(lines):
    return "".join(f"margay_{line}\n" for line in lines).encode("latin-1")


def troubled_page(step):
    """`steady_page`, with a third host that is slow and serves other weights, and a stalled service."""
    lines = ['link_up{host="c",link="shm"} 1', 'lcore_longest_pause_seconds{queue="3"} 0.25']
    lines += ['link_reconnections_total{host="a"} 0', 'link_reconnections_total{host="b"} 9']
    for host, requests, seconds, aside, digest in ("a", 24000, 1.2, 0, "0123abcd"), ("c", 4, 0.2, 1, "fedc"):
        place = f'service="echo",host="{host}"'
        values = {"requests_total": requests * step, "batches_total": requests * step / 4}
        values |= {"service_seconds_total": 50 + seconds * step, "set_aside": aside}
        values |= {"in_flight": 3 * aside, "oldest_seconds": 0.04 * aside}
        lines += [f"host_{name}{{{place}}} {value}" for name, value in values.items()]
        lines += [f'service_info{{{place},backend="cpu",digest="sha256:{digest * 8}"}} 1']
    hung = {"in_flight": 8, "oldest_seconds": 6, "overdue_workers": 2}
    lines += [f'host_{name}{{service="hung",host="a"}} {value}' for name, value in hung.items()]
    # As when a reload has moved workers. It is no restart.
    lines += [f'host_requests_total{{service="hung",host="a"}} {0 if step else 70}']
    return steady_page(step) + page_of([*lines, 'service_stalled{service="hung"} 1'])


def detail_pages(name="echo"):
    workers, senders = [], []
    for number, state, held, oldest in (0, "idle", 0, 0), (1, "overdue", 4, 6):
        worker = f'service="{name}",host="a",queue="3",worker="{number}"'
        values = {"in_flight": held, "oldest_seconds": oldest}
        values |= {"requests_total": 2000 * number, "service_seconds_total": number}
        workers += [f"worker_{metric}{{{worker}}} {value}" for metric, value in values.items()]
        workers += [f'worker_state{{{worker},state="{state}"}} 1']
    for address, rate in ("198.18.0.7", 100), ("2001:db8::9", 9000):
        sender = f'service="{name}",address="{address}"'
        senders += [
            f"sender_requests_per_second{{{sender}}} {rate}",
            f"sender_share{{{sender}}} {rate / 1e4}",
        ]
    return {"/workers": page_of(workers), "/senders": page_of(senders)}


@contextmanager
def serving(page_at, status=200, host="127.0.0.1", others=None):
    steps = itertools.count()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = page_at(next(steps)) if self.path == "/metrics" else (others or {}).get(self.path)
            self.send_response(404 if body is None else status)
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    class Server(HTTPServer):
        address_family = family_of(host)

    with Server((host, PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield
        finally:
            server.shutdown()


@contextmanager
def load(client):
    enough = threading.Event()

    def send():
        while not enough.is_set():
            client.check_echo(50, window=16)

    with ThreadPoolExecutor() as pool:
        sender = pool.submit(send)
        try:
            yield
        finally:
            enough.set()
        sender.result()


class Window:
    """`margay top` under a tmux server of its own. The shell then says how it left the terminal."""

    def __init__(self, site, target=ADDRESS, width=100, height=30, environment="LC_ALL=C.UTF-8"):
        require_tool("tmux", "tmux")
        path = site.folder / "tmux"
        self._tmux = "tmux", "-u", "-f", "/dev/null", "-S", str(path)
        site.hold(Process([*self._tmux, "-D"]))
        eventually(path.exists)
        script = (
            f"trap : INT; echo before; modes=$(stty -g); {environment} {shlex.join(command(target))}; "
            'status=$?; [ "$modes" = "$(stty -g)" ] && echo "left with $status"; read -r line'
        )
        self.tmux("new-session", "-d", "-x", width, "-y", height, "sh", "-c", script)

    def tmux(self, *arguments):
        return run(*self._tmux, *map(str, arguments))

    def shows(self, *patterns):
        def matches(text):
            return all(re.search(each, "\n".join(rows(text)), re.MULTILINE) for each in patterns)

        return eventually(lambda: self.tmux("capture-pane", "-p"), matches)

    def leave(self, key):
        self.tmux("send-keys", key)
        assert "SERVICE" not in self.shows("^before$", "left with 0$")
        assert self.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"


@pytest.mark.parametrize("target", [ADDRESS, f"http://{ADDRESS}/", f"http://{ADDRESS}/metrics", "FILE"])
def test_a_snapshot_has_the_figures_of_one_interval(site, target):
    site.configure(ECHO, metrics=f"0.0.0.0:{PORT}")
    with serving(steady_page):
        result = snapshot(site.config if target == "FILE" else target)
    assert (result.returncode, result.stderr) == (0, b"")
    assert [row for row in rows(result.stdout.decode("ascii")) if row] == [
        f"margay {ADDRESS} ready up 1m 42s version 9.9",
        "SERVICE REQ/S DONE/S DROP/S QUEUE BATCH WORKERS BUSY",
        "echo 12.5k 12.3k 200 17 4.5 3/4 2",
        "LATENCY QUEUE P50 P99 HOST P50 P99 P99.9",
        "echo - - 18us 3.95ms 4ms",
        "DROPS REASON DROP/S TOTAL",
        "echo busy 200 400",
        "(frames) missed 0 7",
        "HOST STATE LINK",
        "b down verbs",
        "a up shm",
        "LCORE REQ/S BUSY",
        "queue 3 12.5k 25%",
    ]


def test_a_snapshot_locates_faults(site):
    with serving(troubled_page, others=detail_pages()):
        result = snapshot(ADDRESS, "--workers", "--senders")
    heading, *tables = map(rows, result.stdout.decode("ascii").split("\n\n"))
    assert heading == [
        f"margay {ADDRESS} ready up 1m 42s version 9.9",
        "stalled: the workers of hung make no progress",
    ]
    assert tables[1:3] + tables[5:] == [
        [
            "WORKERS HOST QUEUE WORKER STATE HELD OLDEST DONE PER REQ",
            "echo a 3 1 overdue 4 6s 2k 500us",
            "echo a 3 0 idle 0 - 0 -",
        ],
        ["SENDERS ADDRESS REQ/S SHARE", "echo 2001:db8::9 9k 90%", "echo 198.18.0.7 100 1%"],
        ["HOST STATE LINK RECONNECTED", "b down verbs 9", "a up shm 0", "c up shm 0"],
        ["LCORE REQ/S BUSY LONGEST PAUSE", "queue 3 12.5k 25% 250ms"],
        [
            "WORK HOST STATE DONE/S PER REQ HELD OLDEST OVERDUE DIGEST PER BATCH",
            "echo c set_aside 2 50ms 3 40ms 0 fedcfedc 200ms",
            "hung a stalled 0 - 8 6s 2 - -",
            "echo a ok 12k 50us 0 - 0 0123abcd 200us",
        ],
    ]


def test_json_has_the_same_figures_unrounded(site):
    with serving(troubled_page, others=detail_pages("\x1b[2J\x9b")):
        report = json.loads(snapshot(ADDRESS, "--json", "--workers").stdout)
    echo, hung = report["services"]
    assert (echo["requests"], echo["dropped"]["busy"]["rate"]) == ({"total": 1_025_000, "rate": 12500}, 200)
    assert (echo["queued_seconds"]["p50"], echo["at_host_seconds"]["p50"]) == (None, pytest.approx(18e-6))
    assert echo["hosts"]["c"] == {
        "requests": {"total": 4, "rate": 2},
        "seconds_per_request": pytest.approx(0.05),
        "seconds_per_batch": pytest.approx(0.2),
        "in_flight": 3,
        "oldest_seconds": 0.04,
        "overdue_workers": 0,
        "set_aside": True,
        "backend": "cpu",
        "digest": "sha256:" + "fedc" * 8,
    }
    assert (hung["stalled"], hung["hosts"]["a"]["seconds_per_request"]) == (True, None)
    assert report["links"][1]["reconnections"]["total"] == 9
    assert report["lcores"][0]["longest_pause_seconds"] == 0.25
    assert [(each["service"], each["state"]) for each in report["workers"]] == [
        ("?[2J?", "overdue"),
        ("?[2J?", "idle"),
    ]
    assert (report["senders"], report["troubles"]) == (None, [])


def test_a_damaged_page_of_details_costs_only_its_own_table(site):
    with serving(steady_page, others=detail_pages() | {"/workers": b'margay_worker_state{a="\x1b[2J'}):
        result = snapshot(ADDRESS, "--workers", "--senders")
    assert result.returncode == 0
    assert re.fullmatch(rb"[ -~\n]*cannot read the metric[ -~\n]*SENDERS[ -~\n]*", result.stdout)


def test_it_finds_margays_hosts_workers_and_senders(site):
    lenet = config.service("lenet", 7001, "margay", "lenet")
    site.serve(ECHO, lenet, metrics=ADDRESS, groups=[config.group(0, [ECHO, lenet], count=2)])
    client = site.client(ECHO)

    def report():
        client.check_echo(10)
        return json.loads(snapshot(ADDRESS, "--json", "--workers", "--senders").stdout)

    seen = eventually(report, lambda each: each["senders"])
    assert [(each["service"], each["share"]) for each in seen["senders"]] == [("echo", 1)]
    places = sorted((each["service"], each["worker"]) for each in seen["workers"])
    assert places == [("echo", "0"), ("echo", "1"), ("lenet", "0"), ("lenet", "1")]
    assert seen["services"][0]["hosts"]["gpu0"]["requests"]["total"] >= 10
    assert seen["services"][1]["hosts"]["gpu0"]["digest"]


def test_keys_show_and_hide_workers_and_senders(site):
    site.hold(serving(steady_page, others=detail_pages("\x1b[2J")))
    window = Window(site)
    assert "OLDEST" not in window.shows("w workers s senders", "^echo 12.5k")
    window.tmux("send-keys", "w", "s")
    window.shows(r"^\?\[2J a 3 1 overdue", r"^\?\[2J 2001:db8::9 9k 90%$")
    window.tmux("send-keys", "w")
    window.shows(r"\A(?![\s\S]*overdue)", "^SENDERS", "^LCORE")
    window.leave("q")


@pytest.mark.parametrize("target", [f"[::1]:{PORT}", f"http://[::1]:{PORT}/metrics", "FILE"])
def test_it_watches_over_ipv6(site, target):
    site.configure(ECHO, metrics=f"[::]:{PORT}")
    with serving(steady_page, host="::1"):
        result = snapshot(site.config if target == "FILE" else target)
    assert rows(result.stdout.decode())[0].startswith(f"margay [::1]:{PORT} ready"), result.stderr


def test_what_cannot_be_watched_is_explained(site):
    def refused(status, words, *arguments):
        result = snapshot(*arguments)
        assert (result.returncode, result.stdout) == (status, b"")
        assert words in result.stderr.decode()

    site.configure(ECHO)
    refused(2, "has no `metrics`", site.config)
    refused(2, "is no file", "absent.yaml")
    for target in "127.0.0.1:99999", "127.0.0.1:0", ":9464", f"https://{ADDRESS}":
        refused(2, "expected ADDRESS:PORT", target)
    refused(1, f"no answer from {ADDRESS}", ADDRESS)
    with serving(steady_page, status=500):
        refused(1, "status 500", ADDRESS)
    with serving(lambda _: b"<html>"):
        refused(1, "not margay-nf's", ADDRESS)
    with serving(lambda _: b'margay_ready{a="\x1b[2J'):
        refused(1, r'cannot read the metric "margay_ready{a=\"\x1b[2J"', ADDRESS)


def test_a_damaged_page_gives_plain_text_or_an_error(site):
    chance = random.Random(6)

    def damaged(step):
        page = bytearray(steady_page(step % 2))
        page[chance.randrange(len(page))] = chance.choice(b'\0\x1b\x9b\xff\n"\\{},= e-9')
        return page

    with serving(damaged):
        results = [snapshot(ADDRESS) for _ in range(20)]
    assert {result.returncode for result in results} == {0, 1}
    assert all(re.fullmatch(rb"[ -~\n]*", result.stdout) for result in results)


def test_it_follows_margay_through_load_loss_and_a_restart(site):
    service = ECHO | {"backlog": 32}
    site.configure(service, metrics=ADDRESS)
    window = Window(site, site.config)
    window.shows("no contact", "is margay-nf running")
    site.start_nf()
    window.shows("not ready", "^gpu0 down shm 0$", "^echo gpu0 down ", r"^echo 0 0 0 0 - 0/1 0", "^none$")
    site.start_host()
    window.shows(f"{ADDRESS} ready", "^gpu0 up shm 0$", " 1/1 ", r"^queue 0 0 \d+% ")
    overflow(site, site.client(service), backlog=32, beyond=5)
    window.shows("^echo busy 0 5$")
    with load(site.client(service)):
        window.shows(r"^echo( <?[\d.]+[um]?s){5} .*▇", r"^echo [1-9]\S* [1-9].*▇")
    site.finish()
    window.shows("no contact", "^echo busy 0 5$")
    site.start_nf()
    window.shows("restarted 1x", "^none$")
    window.leave("q")


def test_the_time_before_it_looked_gets_no_mark(site):
    site.hold(serving(lambda step: steady_page(min(step, 3))))
    Window(site).shows("up 1m 46s", r"^echo 12.5k .* ▇▇▇$", r"^echo .*ms \S+ ▇▇▇$")


def test_many_services_scroll_and_any_size_is_drawn(site):
    names = [f"service-{number}" for number in range(60)]
    site.hold(serving(lambda step: steady_page(step, names)))
    window = Window(site, width=100, height=24, environment="LC_ALL=C.UTF-8 LINES=24 COLUMNS=80")
    whole = "^service-0 12.5k 12.3k 200 17 4.5 3/4 2 .*▇$", r"^1-\d of 60$", "^b down", "^queue 3 12.5k 25% ━"
    window.shows(*whole)
    window.tmux("send-keys", "End")
    window.shows("^service-59 12.5k", "-60 of 60$", "^b down")
    window.tmux("send-keys", "Home", "Down")
    window.shows(r"^2-\d of 60$")
    window.tmux("send-keys", "Up")
    window.tmux("resize-window", "-x", 30, "-y", 6)
    window.shows("^SERVICE REQ/S DONE/S$", r"^serv~e-0 12\.5k 12\.3k$")
    window.tmux("resize-window", "-x", 2, "-y", 1)
    window.shows(r"\Am\Z")
    window.tmux("resize-window", "-x", 100, "-y", 24)
    window.shows(*whole)
    window.leave("C-c")


def test_the_servers_text_stays_text_and_an_ascii_locale_gets_ascii(site):
    site.hold(serving(lambda step: steady_page(step, ['\x1b[2J%s\x9b\\"'])))
    window = Window(site, environment="LC_ALL=C")
    assert window.shows(r'^\?\[2J%s\?\\" 12.5k .* #+$', r"25% #+\.+$").isascii()
    window.leave("q")


def test_a_silent_server_does_not_hold_the_keys(site):
    listener = site.hold(socket.create_server(("127.0.0.1", PORT)))
    listener.settimeout(PATIENCE_S)
    window = Window(site)
    site.hold(listener.accept()[0])
    window.leave("q")


@pytest.mark.parametrize("kind", ["dumb", "unheard-of"])
def test_a_terminal_that_cannot_draw_is_refused(site, kind):
    # ncurses keeps its own set-up when it finds no such terminal.
    window = Window(site, width=200, environment=f"TERM={kind} LSAN_OPTIONS=detect_leaks=0")
    window.shows(f'terminal of type "{kind}"', "left with 2$")

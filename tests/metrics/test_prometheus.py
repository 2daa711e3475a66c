"""A real Prometheus and promtool, on the metrics, the alert rules and the dashboard."""

import json
import re
import subprocess
from collections import Counter, defaultdict
from urllib.parse import urlencode

import pytest
import yaml

from rig import config
from rig.client import Kind, Message, Status
from rig.errors import require_tool
from rig.process import Process, run
from scraping import ADDRESS, ECHO, LINUX_ONLY, ROOT, eventually, get, overflow, page

ALERTS = ROOT / "config/alerts.yaml"
DASHBOARD = json.loads((ROOT / "config/grafana-dashboard.json").read_text())
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
OUTCOMES = "margay_(replies_total|one_way_total|dropped_total|in_flight)"


@pytest.fixture(autouse=True)
def _tools():
    require_tool("prometheus", "prometheus")
    require_tool("promtool", "prometheus")


def start_prometheus(site):
    job = {"job_name": "margay", "scrape_interval": "1s", "static_configs": [{"targets": [ADDRESS]}]}
    settings = site.folder / "prometheus.yaml"
    settings.write_text(json.dumps({"rule_files": [str(ALERTS)], "scrape_configs": [job]}))
    flags = f"--config.file={settings}", f"--storage.tsdb.path={site.folder}/tsdb"
    site.adopt(Process(["prometheus", *flags, "--web.listen-address=127.0.0.1:9090"])).wait_for(
        "Server is ready"
    )


def query(expression):
    status, text = get("/api/v1/query?" + urlencode({"query": expression}), port=9090)
    assert status == 200, f"{expression}: {text}"
    return json.loads(text)["data"]["result"]


def stored_ledger():
    """What is not zero, by reason or else by metric."""
    found = Counter()
    for series in query(f'{{__name__=~"margay_requests_total|{OUTCOMES}"}} > 0'):
        found[series["metric"].get("reason", series["metric"]["__name__"])] += int(series["value"][1])
    return found


def sums_by_scrape(names):
    sums = defaultdict(int)
    for series in query(f'{{__name__=~"{names}"}}[1h]'):
        for time, value in series["values"]:
            sums[series["metric"]["service"], time] += int(value)
    return sums


def check_queries():
    """Each query may use only names that exist, and must find something."""
    names = {series["metric"]["__name__"] for series in query('{job="margay"}')} | LINUX_ONLY
    panels = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
    assert len(panels) > 20
    variables = json.dumps(DASHBOARD["templating"])
    for name, label in re.findall(r"label_values\((\w+), (\w+)\)", variables):
        assert query(f'{name}{{{label}!=""}}')
    for expression in panels:
        expression = re.sub(r"\$(instance|service)", ".+", expression).replace("$__rate_interval", "1h")
        assert set(re.findall(r"margay_\w+", expression)) <= names
        assert query(expression.removesuffix(" > 0")), expression
    for rule in RULES:
        assert set(re.findall(r"margay_\w+", rule["expr"])) <= names
        assert query(re.sub(r" (==|>=|>) [\d.]+", "", rule["expr"])), rule["alert"]


def test_prometheus_stores_what_the_clients_counted(site):
    small = config.service("small", 7001, "margay", backlog=8, max_request=100, timeout="60s")
    # These two are there for their metrics of digests and of peers.
    lenet = config.service("lenet", 7002, "margay", "lenet")
    peers = {"store": {"protocol": "memcached", "address": "127.0.0.1:11211"}}
    services = [ECHO, small, lenet, config.service("faces", 7003, "margay", "face_verify", peers=peers)]
    site.configure(*services, metrics=ADDRESS, groups=[config.group(n, services) for n in range(2)])
    site.start_host()
    site.start_nf()
    site.nf.wait_for_host()
    start_prometheus(site)

    counted = Counter()
    flows = [site.client(ECHO) for _ in range(4)]
    client = site.client(small)

    def load():
        for flow in flows:
            flow.check_echo(1000, seed=counted["margay_replies_total"])
        client.send(Message(1, kind=Kind.ONE_WAY))
        assert client.call(Message(2, version=9)).status == Status.BAD_REQUEST
        assert client.call(Message(3, bytes(200))).status == Status.TOO_LARGE
        assert client.call(Message(4)).status == Status.OK
        counted.update(margay_replies_total=4001, margay_one_way_total=1, bad_request=1, too_large=1)
        return query("count_over_time(margay_ready[1h]) >= 3")

    eventually(load)
    overflow(site, client, backlog=8, beyond=5)
    counted.update(margay_replies_total=8, busy=5)
    counted["margay_requests_total"] = counted.total()
    eventually(stored_ledger, lambda stored: stored == counted)

    check_queries()
    for text in page(), get("/workers")[1], get("/senders")[1]:
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    assert query("min_over_time(up[1h]) == 1")
    requests = sums_by_scrape("margay_requests_total")
    outcomes = sums_by_scrape(OUTCOMES)  # Asked later, so it may hold one more scrape.
    assert len(set(requests.values())) >= 6
    assert requests.items() <= outcomes.items()


def test_each_alert_fires_on_its_symptom_and_only_then():
    cases = ROOT / "tests/metrics/alerts_test.yaml"
    run("promtool", "check", "rules", ALERTS)
    run("promtool", "test", "rules", cases)
    assert set(re.findall(r'alertname="(\w+)"', cases.read_text())) == {rule["alert"] for rule in RULES}

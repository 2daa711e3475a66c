"""config/margay.schema.json against the reader, whose refusals tell what it takes."""

import copy
import json
import re
from functools import reduce
from operator import getitem
from pathlib import Path

import jsonschema
import pytest
import yaml

from rig.doctor import run_cli

CONFIG = Path(__file__).resolve().parents[2] / "config"
SCHEMA = json.loads((CONFIG / "margay.schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
EVERY_KEY = yaml.safe_load("""
version: 1
idle: poll
metrics: 127.0.0.1:9464
drain_delay: 1s
network:
  {stack: dpdk, address: [198.18.0.2/24, "2001:2::2/64"], gateway: [198.18.0.1], port: 0,
   linux_address: [127.0.0.1], mac: "02:00:00:00:00:0a", mtu: 9000, vlan: 7, isolate: auto,
   allow: [198.18.0.0/15]}
hosts:
  - {name: a, link: verbs, endpoint: "198.19.0.1:7471", backend: cuda, device: 0, key_file: a.key,
     max_dpus: 1, threads: 2, lost_after: 1s, stuck_after: 30s,
     rdma: {rings_in: gpu, flush: auto, mlx5dv: true, gather: true, traffic_class: 0, send_queue: 64,
            read_depth: 4}}
  - {name: b, link: shm, endpoint: /run/b.sock, backend: cpu, key_file: a.key}
services:
  - {name: s, udp_port: 7000, kernel: echo, framing: raw, reply: true, batch: 8,
     express: {workers: 1, max_body: 800},
     backlog: 64, dispatch: flow, timeout: 5s, idempotent: false, args: {a: 1},
     rate_limit: {per_second: 100, burst: 10}}
  - {name: t, udp_port: 7001, kernel: echo, framing: sockperf, header_bytes: 16, multicast: [239.1.2.3],
     reply_to: "198.18.0.9:9000"}
  - {name: u, tcp_port: 7000, kernel: echo, framing: raw, length_bytes: 2, max_request: 1024,
     backlog_bytes: 2097152, max_connections: 8, idle_timeout: 1s, message_timeout: 1s}
  - {name: v, rdma_port: 7000, kernel: echo, framing: margay, dispatch: flow, dispatch_key: {at: 0, bytes: 4},
     tick: 1s, timeout: 1h,
     peers: {p: {protocol: redis, address: "127.0.0.1:6379", timeout: 10ms, password_file: p},
             q: {protocol: udp, address: "[::1]:53"}}}
groups:
  - {lcore: 0, queue: 0, udp_ports: [7000, 7001],
     rings: [{service: s, host: a, count: 1, bytes: 1048576}, {service: t, host: b},
             {service: u, host: b}, {service: v, host: b}]}
""")
ABSENT = object()


def resolved(rule):
    return SCHEMA["definitions"][rule["$ref"].rpartition("/")[2]] if "$ref" in rule else rule


def walk(value, rule, path=()):
    """Each place in the document, with its value and its part of the schema."""
    rule = resolved(rule)
    yield path, value, rule
    if "properties" in rule:
        for key, member in value.items():
            yield from walk(member, rule["properties"][key], (*path, key))
    elif "propertyNames" in rule:
        for key, member in value.items():
            yield from walk(member, rule["additionalProperties"], (*path, key))
    elif "items" in rule:
        for index, item in enumerate(value):
            yield from walk(item, rule["items"], (*path, index))


PLACES = list(walk(EVERY_KEY, SCHEMA))


def each_place(wanted):
    cases = [pytest.param(*place, id=".".join(map(str, place[0]))) for place in PLACES if wanted(*place)]
    return pytest.mark.parametrize(("path", "value", "rule"), cases)


each_scalar = each_place(lambda path, value, rule: not isinstance(value, dict | list))


def changed(path, value):
    document = copy.deepcopy(EVERY_KEY)
    parent = reduce(getitem, path[:-1], document)
    if value is ABSENT:
        del parent[path[-1]]
    else:
        parent[path[-1]] = value
    return document


@pytest.fixture
def refusal(tmp_path):
    """What the reader says against a document; empty if it takes it."""

    def read(document):
        file = tmp_path / "a.yaml"
        file.write_text(json.dumps(document, ensure_ascii=False))
        result = run_cli("check", "--file-only", file)
        assert result.returncode == (2 if result.stderr else 0), result.stderr
        return result.stderr

    return read


def words(listing):
    return set(re.split(", | or ", listing))


def test_the_sample_is_valid_and_has_every_key(refusal):
    jsonschema.Draft7Validator.check_schema(SCHEMA)
    VALIDATOR.validate(EVERY_KEY)
    assert refusal(EVERY_KEY) == ""
    for rule in SCHEMA, *SCHEMA["definitions"].values():
        if "properties" in rule:
            assert {key for _, value, its in PLACES if its is rule for key in value} == set(
                rule["properties"]
            )


@pytest.mark.parametrize(
    "file", sorted(set(CONFIG.glob("*.yaml")) - {CONFIG / "alerts.yaml"}), ids=lambda file: file.name
)
def test_a_shipped_config_is_valid_and_names_the_schema(file):
    VALIDATOR.validate(yaml.safe_load(file.read_text()))
    assert "$schema=margay.schema.json" in file.read_text()


@each_place(lambda path, value, rule: "properties" in rule)
def test_a_map_has_the_same_keys(refusal, path, value, rule):
    document = changed((*path, "zzzzzzzz"), 1)
    assert not VALIDATOR.is_valid(document)
    assert words(re.search("unknown key; expected (.*)", refusal(document))[1]) == set(rule["properties"])


@each_place(lambda path, value, rule: path and isinstance(path[-1], str))
def test_the_same_keys_are_required(refusal, path, value, rule):
    document = changed(path, ABSENT)
    assert VALIDATOR.is_valid(document) == ("required but missing" not in refusal(document))


@each_place(lambda path, value, rule: isinstance(value, list))
def test_a_list_has_the_same_limits(refusal, path, value, rule):
    assert f"a list of {rule['minItems']} to {rule['maxItems']} items" in refusal(changed(path, []))


@each_scalar
def test_a_value_has_the_same_choices_and_range(refusal, path, value, rule):
    assert not VALIDATOR.is_valid(changed(path, []))
    wanted = re.search("expected (.*), found", refusal(changed(path, [])))[1]
    rule = rule | resolved(rule.get("allOf", [{}])[0])
    choices = {str(each).lower() for each in rule.get("anyOf", [{}])[0].get("enum", [])}
    assert choices == (words(wanted) if re.fullmatch(r"\w+((, | or )\w+)*", wanted) else set())

    found = re.search(r"(number|size) from (\d+) to (\d+)", refusal(changed(path, 2**40)))
    assert bool(found) == ("maximum" in rule)
    if found:
        assert rule["maximum"] == int(found[3])
        # The smallest ring depends on its service.
        assert rule["minimum"] <= int(found[2]) if path[-1] == "bytes" else rule["minimum"] == int(found[2])


def spellings(value, rule):
    kind = rule.get("allOf", [{}])[0].get("$ref", "")
    if isinstance(value, bool):
        return ["True", "YES", "off"]
    if isinstance(value, int):
        sizes = [f"{value} B", f"{value / 1024}kib", f"{value / 2**20} MiB"] if kind.endswith("size") else []
        return [str(value), f"0{value}", f"+{value}", hex(value), *sizes]
    if kind.endswith("time"):
        return ["1.5 S", "200000us", "200000µs", "1e2Ms", ".5m", "1 min", "1H"]
    return [value.upper()] if "anyOf" in rule else []


@each_place(lambda path, value, rule: spellings(value, rule) if not isinstance(value, dict | list) else False)
def test_an_editor_flags_no_spelling_that_the_reader_takes(refusal, path, value, rule):
    for spelling in spellings(value, rule):
        if "peers" in path and spelling == "1H":
            continue  # No service's timeout is longer.
        assert refusal(changed(path, spelling)) == ""
        VALIDATOR.validate(changed(path, spelling))


@pytest.mark.parametrize(
    ("path", "value", "valid"),
    [
        (("x-anchors",), {"a": [1]}, True),
        (("network", "isolate"), True, True),
        (("network", "port"), "0000:03:00.0", True),
        (("network", "mac"), "02-00-00-00-00-0A", True),
        (("network", "allow", 0), "198.18.0.1", True),
        (("services", 0, "args"), None, True),
        (("network", "address"), "198.18.0.2/24", True),
        (("network", "gateway"), "fe80::1", True),
        (("network", "allow", 0), "2001:2::/48", True),
        (("network",), {"stack": "Linux", "address": ["0.0.0.0", "::"]}, True),
        (("metrics",), "[::1]:9464", True),
        (("services", 1, "multicast"), "ff15::1", True),
        (("services", 1, "reply_to"), "[2001:2::9]:9000", True),
        (("services", 1, "reply_to"), "2001:2::9:9000", False),
        (("network",), {"stack": "linux", "address": "0.0.0.0", "mtu": 1500}, False),
        (("network", "address", 1), "2001:2::2", False),
        (("network", "address"), "198.18.0.2", False),
        (("network", "mtu"), "large", False),
        (("hosts", 1, "rdma"), {}, False),
        (("services", 0, "args"), {"a": [1]}, False),
        (("services", 0, "header_bytes"), 14, False),
        (("services", 1, "reply"), True, False),
        (("services", 0, "max_request"), "1KB", False),
        (("services", 0, "timeout"), 5, False),
        (("services", 0, "udp_port"), 4791, False),
    ],
)
def test_they_agree_on_special_cases(refusal, path, value, valid):
    document = changed(path, value)
    assert (VALIDATOR.is_valid(document), not refusal(document)) == (valid, valid)

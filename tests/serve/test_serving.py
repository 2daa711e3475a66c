"""What `margay serve` serves, and what it says."""

import random
import re
import shutil
import socket
import struct
import sys
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import yaml

from rig import config, doctor, programs, reference, wire
from rig.client import Message, reply
from rig.errors import UnavailableError
from rig.ledger import Ledger
from rig.process import PATIENCE_S, run
from user import NOBODY, PORT, Server, as_user, can_be

CHECKOUT = Path(__file__).resolve().parents[2]
SHIPPED_WEIGHTS = CHECKOUT / "kernels/lenet/fashion-mnist.safetensors"


def test_lenet_answers_a_user_with_no_capability_as_soon_as_it_says_so(user):
    server = user.serve("lenet")
    image = np.random.default_rng(1).bytes(784)
    answer = user.client().call(Message(1, image))
    expected = reference.lenet(reference.load_safetensors(SHIPPED_WEIGHTS), image)[0]
    np.testing.assert_allclose(np.frombuffer(answer.body, "<f4"), expected, rtol=0, atol=1e-4)
    for program in "margay-nf", "margay-host":
        status = Path(f"/proc/{server.child(program)}/status").read_text()
        assert re.search(r"CapEff:\s+0+\n", status)
        assert re.search(r"HugetlbPages:\s+0 kB", status)

    server.stop()
    host, service, call = (line for line in server.log.splitlines() if " warning: " not in line)
    assert re.match(
        r"Host local has \d+ workers?, using the cpu backend, since there is no usable GPU: ", host
    )
    assert service == "Serving lenet on 127.0.0.1:7070 (UDP, TCP). Try:"
    assert call.startswith("  margay call 127.0.0.1:7070 ")


@pytest.mark.parametrize(
    ("arguments", "begins", "size"),
    [
        ("echo --framing raw --listen 0.0.0.0:7001", b"test", 4),
        ("hello --framing sockperf --listen [::]:7002", b"hello from local worker ", 25),
        ("busy_wait --arg microseconds=1 --listen localhost:7003", b"test", 4),
        ("matrix_mul", b"    ", 1024),
        ("lenet", b"", 40),
    ],
)
def test_the_line_that_it_prints_gets_an_answer(user, arguments, begins, size):
    (line,) = user.serve(*arguments.split()).call_lines
    called = user.run("sh", "-c", line)
    assert (called.returncode, called.stdout[: len(begins)], len(called.stdout)) == (0, begins, size)


def test_the_line_for_a_feed_and_a_call_to_its_group_over_loopback_reach_the_collector(user):
    feed = config.service("feed", PORT, "margay", multicast="239.1.2.3", reply_to="127.0.0.1:9000")
    user.write_config(feed)
    collector = user.hold(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
    collector.bind(("127.0.0.1", 9000))
    collector.settimeout(PATIENCE_S)
    (line,) = user.serve("--config", "margay.yaml").call_lines
    for command in line, f"margay call 239.1.2.3:{PORT} --interface lo test":
        assert user.run("sh", "-c", command, cwd="/").returncode == 0
        assert Message.parse(collector.recv(100)).body == b"test"


def test_it_finds_the_programs_in_the_build_tree(user):
    link = user.home / "it's here"
    link.symlink_to(programs.built(doctor.CLI).parent)
    server = user.hold(
        Server(["env", "-C", user.home, f"{link.name}/margay", "serve", "echo", "--backend=cpu"])
    )
    server.wait_for(" call ")
    assert Path(f"/proc/{server.child('margay-nf')}/exe").resolve() == programs.built(programs.NF).resolve()
    assert run("env", "-C", "/", "sh", "-c", *server.call_lines) == "test"


def test_a_plug_in_gets_its_args_whatever_its_file_is_called(user):
    shutil.copy(user.installed / "scale.so", user.home / "my: 'scale' #2")
    server = user.serve("--arg", "factor=10", "my: 'scale' #2")
    assert user.client().call(Message(1, struct.pack("<2f", 1, 2))) == reply(1, struct.pack("<2f", 10, 20))
    assert user.run("sh", "-c", *server.call_lines).returncode == 0


def test_it_listens_on_every_address_with_as_many_workers_as_asked_and_shows_metrics(user):
    listen = "--listen=127.0.0.2:7003", "--listen=[::1]:7003"
    server = user.serve("hello", *listen, "--workers=3", "--backend=cpu", "--metrics=127.0.0.1:9464")
    assert "Host local has 3 workers, using the cpu backend\n" in server.log
    assert "on 127.0.0.2:7003, [::1]:7003 " in server.log
    for address in "127.0.0.2", "::1":
        client = user.client(7003, address)
        greetings = {client.call(Message(number)).body for number in range(9)}
        assert greetings <= {b"hello from local worker %d" % worker for worker in range(3)}
    (url,) = re.findall(r"http://\S+", server.log)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        assert b'margay_workers_up{service="hello"} 3\n' in page.read()


def test_the_largest_datagram_is_served_from_modest_rings(user):
    server = user.serve("echo", "--workers=1")
    body = np.random.default_rng(2).bytes(65507 - 16)
    client = user.client()
    for number in range(30):  # Round the rings.
        assert client.call(Message(number, body[: -number or None])) == reply(number, body[: -number or None])
    maps = Path(f"/proc/{server.child('margay-nf')}/maps").read_text()
    ((start, end),) = re.findall(r"^(\w+)-(\w+) .*margay-rings", maps, re.MULTILINE)
    assert int(end, 16) - int(start, 16) < 1.5 * 2**20


def test_a_config_with_several_hosts_is_served_from_another_folder(user):
    folder = user.home / "service"
    folder.mkdir()
    shutil.copy(user.installed / "scale.so", folder)
    shutil.copy(SHIPPED_WEIGHTS, folder / "weights")
    (folder / config.write_key(folder)).chmod(0o644)
    services = [
        config.service("hello", 7001, "sockperf", "hello", header_bytes=16),
        config.service("scale", 7002, "margay", "./scale.so"),
        config.service("lenet", 7003, "raw", "lenet", args={"weights": "weights"}),
        config.service("sink", 7004, "raw", reply=False),
    ]
    group = config.group(0, services, "a")
    group["rings"].append({"service": "hello", "host": "b"})
    del group["lcore"]
    # Only --backend lets these hosts start, and the last could not, since it has no ring.
    hosts = [config.host(name, backend="cuda", key_file="margay.key") for name in ("a", "b", "unused")]
    user.write_config(*services, folder=folder, hosts=hosts, groups=[group])

    server = user.serve("service/margay.yaml", "--backend=cpu", services=4)
    assert re.findall(r"Host (\w+) has (\d)", server.log) == [("a", "4"), ("b", "1")]
    hello, *others = server.call_lines
    assert {user.run("sh", "-c", hello).stdout[:12] for _ in range(4)} == {b"hello from a", b"hello from b"}
    assert [user.run("sh", "-c", line).returncode for line in others] == [0, 0, 0]
    server.stop()


def test_a_dpdk_config_takes_eal_arguments(user):
    if b"librte_eal" not in programs.built(programs.NF).read_bytes():
        raise UnavailableError("this margay-nf was built without DPDK")
    echo = config.service("echo", PORT, "margay")
    eal = programs.eal_arguments(user.hold(wire.veth()).vdev)
    command = [programs.built(doctor.CLI), "serve", config.write(user.home, [echo]), "--", *eal]
    server = user.hold(Server(command, {"RUNTIME_DIRECTORY": str(user.home)}))
    server.wait_for("margay call ")
    assert run("sh", "-c", *server.call_lines) == "test"
    server.stop()


def test_verbose_shows_the_programs_own_logs_whatever_level_the_user_has_set(user):
    server = user.start("env", "SPDLOG_LEVEL=warn", "margay", "serve", "echo", "--verbose")
    server.wait_for("margay call ")
    user.client().check_echo(20)
    server.stop()
    assert Ledger.parse(server.log).total("replies_total") == 20


def test_it_alone_tells_systemd_that_it_is_ready(user):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind("\0notify")
        systemd.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        systemd.settimeout(PATIENCE_S)
        server = user.start("env", "NOTIFY_SOCKET=@notify", "margay", "serve", "echo")
        notice = None
        while notice != b"READY=1":
            notice, ((_, _, sender),), *_ = systemd.recvmsg(4096, 64)
            assert struct.unpack("3i", sender)[0] == server.pid
    user.client().check_echo(1)


def test_another_user_gets_nothing_from_the_control_socket(user):
    if not can_be(NOBODY):
        raise UnavailableError("only root can be two users")
    server = user.serve("echo")
    (name,) = set(re.findall(r"@(margay-serve\S+)", Path("/proc/net/unix").read_text()))
    script = f"import socket; s = socket.socket(socket.AF_UNIX); s.connect('\\0{name}'); print(s.recv(4096))"
    assert "protocol" in run(*as_user(NOBODY), sys.executable, "-Ic", script)
    assert run(*as_user(NOBODY - 1), sys.executable, "-Ic", script) == "b''\n"
    server.wait_for(f"belongs to user {NOBODY - 1}")


def test_margay_nf_refuses_an_abstract_socket_that_another_user_holds(user):
    if not can_be(NOBODY):
        raise UnavailableError("only root can be two users")
    file = user.write_config(config.service("echo", PORT, "margay"), hosts=[config.host(endpoint="@taken")])
    with socket.socket(socket.AF_UNIX) as holder:
        holder.bind("\0taken")
        holder.listen()
        user.start("margay-nf", "--config", file).wait_for("belongs to user 0")


def printed(user, *arguments):
    done = user.run("margay", "serve", *arguments, "--print-config")
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def test_a_printed_config_is_the_same_service_in_any_folder(user):
    shutil.copy(SHIPPED_WEIGHTS, user.home / "weights")
    text = printed(
        user, "lenet", "--arg=weights=weights", "--listen=[::1]:7005", "--workers=2", "--framing=raw"
    )
    elsewhere = user.home / "elsewhere"
    elsewhere.mkdir()
    (elsewhere / "saved.yaml").write_bytes(text)
    assert printed(user, "elsewhere/saved.yaml") == text
    assert user.run("margay-host", "check", "elsewhere/saved.yaml").returncode == 0

    server = user.serve("saved.yaml", cwd=elsewhere)
    assert "has 2 workers" in server.log
    assert len(user.client(7005, "::1").ask(bytes(784))) == 40
    server.stop()

    user.start("margay-host", "--config", elsewhere / "saved.yaml", cwd="/").wait_for("is ready")
    user.start("margay-nf", "--config", elsewhere / "saved.yaml", cwd="/").wait_for("is up")
    assert len(user.client(7005, "::1").ask(bytes(784))) == 40


def test_a_file_is_printed_with_its_aliases_resolved_and_its_paths_absolute(user):
    shutil.copy(user.installed / "scale.so", user.home)
    text = """
        version: 1
        x-common: &common {framing: margay, kernel: ./scale.so}
        network: {stack: linux, address: 127.0.0.1}
        hosts: [{name: a, link: shm, endpoint: a.sock, key_file: a.key}]
        services: [{<<: *common, name: scale, udp_port: 7070, args: }]
    """
    (user.home / "my.yaml").write_text(text)
    assert yaml.safe_load(printed(user, "my.yaml", "--metrics=[::1]:9464")) == {
        "version": 1,
        "network": {"stack": "linux", "address": "127.0.0.1"},
        "hosts": [
            {"name": "a", "link": "shm", "endpoint": f"{user.home}/a.sock", "key_file": f"{user.home}/a.key"}
        ],
        "services": [
            {
                "name": "scale",
                "udp_port": 7070,
                "args": None,
                "framing": "margay",
                "kernel": f"{user.home}/scale.so",
            }
        ],
        "metrics": "[::1]:9464",
    }


def test_any_text_reaches_the_kernel_unchanged_through_a_printed_config(user):
    (user.home / "a_file").touch()
    pieces = [*"\"'\\#:,[]{}&*!|>%@`=-?~ \t\n\r\x01\x7f\x85\xa0\u2028é😀", "null", "---", "\n```", ": ", " #"]
    chance = random.Random(1)
    mixtures = ("".join(chance.sample(pieces, count)) for count in (2, 3, len(pieces)))
    client = user.client()
    for text in "", "null", "-", "a_file", *mixtures:
        arguments = user.installed / "settings.so", "--arg=needed=1", "--arg", f"text={text}"
        (user.home / "saved.yaml").write_bytes(printed(user, *arguments))
        server = user.serve("saved.yaml")
        assert f"\ntext={text}\non_chip_room=".encode() in client.call(Message(1)).body
        server.stop()

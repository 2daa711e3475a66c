"""What `margay load` prints, draws and refuses."""

import os
import random
import re
from xml.etree import ElementTree

import pytest

from commands import PATIENT, counts, echo, margay, on_terminal, runs_of, silence
from rig import wire
from rig.client import Message, Status, reply
from rig.errors import require_tool
from rig.process import run


@pytest.fixture
def gnuplot():
    require_tool("gnuplot", "gnuplot-nox")


def busy_at_times(number, request):
    return [reply(Message.parse(request).id, status=Status.BUSY if number % 10 == 9 else Status.OK)]


def texts_in(svg):
    elements = ElementTree.parse(svg).iter("{http://www.w3.org/2000/svg}text")
    return ["".join(element.itertext()).strip() for element in elements]


def test_the_table_has_a_row_for_each_rate_and_names_failures(mock):
    server = mock(busy_at_times)
    result = margay("load", *server.target(), "--rate", "1k,2000", "--count", 20, *PATIENT)
    title, heading, *rows = result.stdout.decode().splitlines()
    assert result.returncode == 1
    assert title == f"{server.address}: margay framing, 64-byte bodies, Poisson arrivals, 1 flow"
    assert heading.split() == ["rate", "replies/s", "sent", "ok", "median", "p90", "p99", "p99.9", "max"]
    for rate, row in zip((1000, 2000), rows[::2], strict=True):
        assert re.fullmatch(rf" +{rate} +[\d.]+ +20 +18( +[\d.]+ [um]?s){{5}}", row)
    assert [row.strip() for row in rows[1::2]] == ["2 busy"] * 2
    assert "\r" not in result.stderr  # No progress bar.


def test_rates_are_lists_and_ranges(mock):
    arguments = "--rate", "1.5M, 1k:2.2k:500,100.1:100.3:0.1", "--count", 1, "--json"
    runs = runs_of(margay("load", *mock(echo()).target(), *arguments, *PATIENT))
    assert [run["rate"] for run in runs] == pytest.approx([1.5e6, 1000, 1500, 2000, 100.1, 100.2, 100.3])


def test_a_terminal_gets_a_progress_bar_that_is_wiped(mock):
    arguments = "--rate", 100, "--arrivals", "fixed", "--duration", "700ms", "--json"
    result, screen = on_terminal(["stderr"], "load", *mock(echo()).target(), *arguments, *PATIENT)
    assert counts(*runs_of(result)) == {"ok": 70}
    assert re.search(rb"\[#+\.+\] +\d+%  \d+ ok, 0 not", screen)
    assert b"\r\x1b[K" in screen.rpartition(b"%  ")[2]


def test_the_plot_keeps_users_text_as_text(mock, tmp_path, gnuplot):
    title = "a_b^c {x} `touch ran` @d \\n 'e' \"f\" <g> & é"
    name = "|touch ran `touch ran`'\".svg"
    arguments = "--rate", "1k,2k", "--count", 20, "--plot", name, "--title", title + "\nquit", "--json"
    result = margay("load", *mock(busy_at_times).target(), *arguments, *PATIENT, cwd=tmp_path)
    assert len(runs_of(result)) == 2
    assert [file.name for file in tmp_path.iterdir()] == [name]
    legend = {"median", "99th percentile", "99.9th percentile", "not all served"}
    assert legend | {title + " quit"} <= set(texts_in(tmp_path / name))


def test_any_bytes_make_a_title(mock, tmp_path, gnuplot):
    markup = (
        "]]>",
        "]",
        ">",
        "<!--",
        "<![CDATA[",
        "&",
        "&#x",
        "&#x3e;",
        "&#0;",
        "&amp;",
        "\\U+003C",
        "é",
        "😀",
    )
    shown = {piece.encode(): piece for piece in markup} | {b"\x01": " ", b"\r": " "}
    shown |= dict.fromkeys([b"\xff", b"\xc3", b"\xef\xbf\xbe", b"\xef\xbf\xbf"], "\ufffd")
    shown[b"\xed\xa0\x80"] = "\ufffd" * 3  # A surrogate.
    pieces = [*shown, *random.Random(1).choices(list(shown), k=300)]
    title = os.fsdecode(b"(" + b"".join(pieces) + b")")

    arguments = *mock(echo()).target(), "--rate", "1k", "--count", 2, "--title", title, *PATIENT, "--json"
    for name in "a.svg", "a.png":
        result = margay("load", *arguments, "--plot", tmp_path / name)
        runs_of(result)
        assert "UTF-8" not in result.stderr
    assert f"({''.join(map(shown.get, pieces))})" in texts_in(tmp_path / "a.svg")


def test_a_clean_plot_has_no_mark_of_failure(mock, tmp_path, gnuplot):
    server = mock(echo())
    margay("load", *server.target(), "--rate", "1k", "--count", 5, "--plot", tmp_path / "a.svg", *PATIENT)
    texts = texts_in(tmp_path / "a.svg")
    assert f"Latency against throughput: {server.address}" in texts
    assert "not all served" not in texts


@pytest.mark.parametrize(("name", "magic"), [("a.PNG", b"\x89PNG"), ("a.pdf", b"%PDF")])
def test_the_extension_chooses_the_format(mock, tmp_path, gnuplot, name, magic):
    arguments = "--rate", "1k", "--count", 5, "--plot", tmp_path / name, "--json"
    runs_of(margay("load", *mock(echo()).target(), *arguments, *PATIENT))
    assert (tmp_path / name).read_bytes().startswith(magic)


def test_with_no_reply_the_report_comes_and_an_old_plot_stays(mock, tmp_path, gnuplot):
    plot = tmp_path / "a.svg"
    plot.write_text("old")
    arguments = "--rate", "1k", "--count", 2, "--timeout", "1ms", "--plot", plot, "--json"
    result = margay("load", *mock(silence).target(), *arguments)
    assert (runs_of(result)[0]["lost"], plot.read_text()) == (2, "old")
    assert "nothing to plot" in result.stderr


def test_a_missing_gnuplot_is_told_before_the_sweep(mock, tmp_path):
    server = mock(silence)
    environment = os.environ | {"PATH": str(tmp_path)}
    result = margay("load", *server.target(), "--rate", 10, "--plot", tmp_path / "a.svg", env=environment)
    assert (result.returncode, server.requests) == (1, [])
    assert "install gnuplot-nox" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "--rate is required"),
        ("--rate 0", "not a rate"),
        ("--rate nan", "not a rate"),
        ("--rate 1k,", "not a rate"),
        ("--rate 1m", "not a rate"),
        ("--rate 10,000", "a comma parts the rates"),
        ("--rate 1,050", "a comma parts the rates"),
        ("--rate 5:1:1", "not a rising FROM:TO:STEP"),
        ("--rate 1:5", "not a rising FROM:TO:STEP"),
        ("--rate 1:100M:0.01", "at most 1000 rates"),
        ("--rate 1 --count -1", "--count"),
        ("--rate 1 --count 1 --duration 1s", "excludes"),
        ("--rate 1 --duration 10", "not a time such as"),
        ("--rate 1 --flows 0", "from 1 to 16384"),
        ("--rate 1 --arrivals bursts", "--arrivals"),
        ("--rate 1 --size 64KiB", "leaves 65491 bytes"),
        ("--rate 1 --size -1", "not a size"),
        ("--rate 1 --file absent", 'cannot read "absent"'),
        ("--rate 1 --file /dev/zero", "if not cut into records"),
        ("--rate 1 --file /dev/null --record-size 2", "has 0 bytes"),
        ("--rate 1 --file six --record-size 4", "has 6 bytes"),
        ("--rate 1 --file six --record-size 0", "not a size"),
        ("--rate 1 --file many --record-size 1", "1000000 records"),
        ("--rate 1 --record-size 2", "requires --file"),
        ("--rate 1 --file six --record-size 2 --expect six six", "2 replies for 3 bodies"),
        ("--rate 1 --one-way --expect-echo", "one-way requests get no replies"),
        ("--rate 1 --plot a.gif", "must end in .svg"),
        ("--rate 1 --plot absent/a.svg", "cannot write"),
        ("--rate 1 --plot six/a.svg", "cannot write"),
        ("--rate 1 --plot folder.svg", "is a folder"),
    ],
)
def test_bad_usage_exits_2_and_sends_nothing(mock, tmp_path, arguments, message):
    server = mock(silence)
    (tmp_path / "six").write_bytes(b"123456")
    (tmp_path / "many").write_bytes(bytes(1_000_001))
    (tmp_path / "folder.svg").mkdir()
    result = margay("load", *server.target(), *arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout, server.requests) == (2, b"", [])
    assert message in result.stderr


def test_an_absent_server_is_not_blamed_on_the_generator(site):
    with wire.veth():
        # The kernel holds what waits for ARP against the socket, until it gives up.
        run(
            "ip",
            "ntable",
            "change",
            "name",
            "arp_cache",
            "dev",
            wire.CLIENT_INTERFACE,
            "retrans",
            "600000",
            "queue",
            "100000",
        )
        arguments = "--framing", "margay", "--rate", "1M", "--count", 50_000, "--timeout", "1ms"
        result = margay("load", f"{wire.DPU_ADDRESS}:7000", *arguments)
    assert result.returncode == 1
    assert f"nothing answers ARP for {wire.DPU_ADDRESS}" in result.stderr
    assert "this generator" not in result.stderr

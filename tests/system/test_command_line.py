"""Exit statuses, and messages that name the cause."""

import re

import pytest

from rig import config, programs
from rig.process import Process, run

ECHO = config.service("echo", 7000, "raw")

for_both_programs = pytest.mark.parametrize("program", [programs.NF, programs.HOST], ids=["nf", "host"])


def launch(site, program, *options):
    if program == programs.NF:
        return site.adopt(programs.Nf(site.config, programs.eal_arguments(site.lay_wire().vdev)))
    return site.adopt(Process([programs.built(program), "--config", site.config, *options]))


def assert_fails(process, status, *phrases):
    assert process.wait() == status
    last_error = process.log.rpartition("error: ")[2]
    for phrase in phrases:
        assert phrase in last_error


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@for_both_programs
def test_help_describes_config_without_starting_eal(program):
    text = run(programs.built(program), "--help")
    assert "--config" in text
    assert "EAL: " not in text


@for_both_programs
def test_version_is_one_line(program):
    assert re.fullmatch(r".*\b\d+\.\d+\.\d+\b.*\n", run(programs.built(program), "--version"))


@for_both_programs
def test_no_arguments_exits_2_and_asks_for_config(site, program):
    assert_fails(site.adopt(Process([programs.built(program)])), 2, "--config")


def test_unknown_option_exits_2_and_names_it(site):
    site.configure(ECHO)
    assert_fails(launch(site, programs.HOST, "--colour"), 2, "--colour")


@for_both_programs
def test_missing_file_exits_2_and_names_it(site, program):
    site.config = site.folder / "absent.yaml"
    assert_fails(launch(site, program), 2, "absent.yaml")


@for_both_programs
def test_misspelt_key_exits_2_with_its_line_and_the_nearest_key(site, program):
    site.configure(ECHO | {"max_requets": 100})
    line = site.config.read_text().partition("max_requets")[0].count("\n") + 1
    assert_fails(launch(site, program), 2, f"margay.yaml:{line}", "max_requets", "max_request")


@for_both_programs
def test_short_key_exits_2_and_gives_the_least_length(site, program):
    (site.folder / "short").write_text("x" * 15)
    site.configure(ECHO, host={"key_file": "short"})
    assert_fails(launch(site, program), 2, "key_file", "16 characters")


@pytest.mark.parametrize(
    ("keys", "phrase"),
    [
        ({"groups": [config.group(0, [ECHO]) | {"lcore": 5}]}, "lcore 5"),
        ({"groups": [config.group(0, [ECHO]) | {"queue": 1}]}, "queue"),
        ({"network": {"port": 3}}, "port"),
        ({"network": {"port": "net_absent0"}}, "net_absent0"),
    ],
    ids=["lcore", "queue", "port_number", "port_name"],
)
def test_nf_exits_2_for_what_eal_or_the_device_lacks(site, keys, phrase):
    site.configure(ECHO, **keys)
    assert_fails(launch(site, programs.NF), 2, "margay.yaml:", phrase)


def test_nf_exits_2_for_more_groups_than_the_device_has_queues(site):
    one_queue = site.lay_wire()
    site.configure(ECHO, groups=[config.group(number, [ECHO]) for number in (0, 1)])
    nf = site.adopt(programs.Nf(site.config, programs.eal_arguments(one_queue.vdev, lcores=2)))
    assert_fails(nf, 2, "margay.yaml:", "the port has 1 queue(s)", "use fewer groups", "qpairs=N")


def eal_without(site, *flags):
    return [word for word in programs.eal_arguments(site.lay_wire().vdev) if word not in flags]


def test_nf_without_hugepages_exits_1_and_gives_both_ways_out(site):
    site.configure(ECHO)
    # Whatever hugepages this machine has, none are mounted there.
    eal = [*eal_without(site, "--no-huge"), f"--huge-dir={site.folder}"]
    assert_fails(site.adopt(programs.Nf(site.config, eal)), 1, "hugepages", "margay doctor", "--no-huge")


def test_nf_with_too_little_memory_exits_1_and_says_how_to_give_more(site):
    site.configure(ECHO)
    eal = programs.eal_arguments(site.lay_wire().vdev, memory_mib=12)
    assert_fails(site.adopt(programs.Nf(site.config, eal)), 1, "MiB of mbufs", "more memory (-m", "`backlog`")


@pytest.mark.parametrize(
    ("vdev", "status", "phrases"),
    [
        ("net_af_packet0,iface=absent", 1, ["has no port", "--vdev", "lines above"]),
        ("net_absent0", 1, ["cannot find a device or its driver", "--vdev"]),
    ],
    ids=["interface", "driver"],
)
def test_nf_without_a_port_says_how_to_give_one(site, vdev, status, phrases):
    site.configure(ECHO)
    assert_fails(site.adopt(programs.Nf(site.config, programs.eal_arguments(vdev))), status, *phrases)


@pytest.mark.parametrize("driver", ["af_packet", "tap"])
def test_second_nf_on_a_port_in_use_exits_1_and_leaves_the_first_serving(site):
    site.serve(ECHO)
    assert_fails(launch(site, programs.NF), 1, "in use by another margay-nf", "stop that one")
    assert site.client(ECHO).ask(b"first") == b"first"
    site.expect(replies=1)


def test_second_nf_with_the_same_file_prefix_exits_1_and_names_the_option(site):
    site.configure(ECHO)
    eal = eal_without(site, "--no-shconf")
    site.adopt(programs.Nf(site.config, eal)).wait_for("is ready")
    assert_fails(site.adopt(programs.Nf(site.config, eal)), 1, "another DPDK process", "--file-prefix")


def test_unknown_kernel_exits_2_and_lists_the_built_in_ones(site):
    site.configure(ECHO | {"kernel": "ecko"})
    assert_fails(launch(site, programs.HOST), 2, "ecko", "hello")


@pytest.mark.parametrize("options", [[], ["--name", "middle"]], ids=["no_name", "unknown_name"])
def test_host_that_cannot_tell_which_it_is_exits_2_and_lists_the_names(site, options):
    site.configure(ECHO, hosts=[config.host("left"), config.host("right")])
    assert_fails(launch(site, programs.HOST, *options), 2, "left", "right")


def test_second_host_on_a_live_socket_exits_1_and_leaves_the_first_serving(site):
    site.configure(ECHO)
    site.start_host()
    assert_fails(launch(site, programs.HOST), 1, "gpu0.sock")
    site.start_nf()
    site.nf.wait_for_host()
    assert site.client(ECHO).ask(b"first") == b"first"


@pytest.mark.usefixtures("no_gpu")
def test_cuda_backend_without_a_gpu_exits_1(site):
    site.configure(ECHO, host={"backend": "cuda"})
    assert_fails(launch(site, programs.HOST), 1, "no usable GPU")


@pytest.mark.usefixtures("no_gpu")
def test_auto_backend_without_a_gpu_serves_from_the_cpu(site):
    site.serve(ECHO, host={"backend": "auto"})
    assert "using the cpu backend" in site.host.log
    assert site.client(ECHO).ask(b"cpu") == b"cpu"

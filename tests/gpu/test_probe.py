"""margay-host probe, and what margay doctor makes of it."""

import json
import re

from rig import config, doctor, programs
from rig.process import run


def test_doctor_finds_the_gpu_that_the_probe_does_or_says_why_there_is_none(backend, tmp_path, monkeypatch):
    if backend == "cpu":  # So that a machine with a GPU also gives the answer for having none.
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    margay_host = programs.built(programs.HOST)
    text, probe = run(margay_host, "probe"), json.loads(run(margay_host, "probe", "--json"))
    hosts = [config.host(link="verbs", endpoint="198.19.0.1:7471", key_file="margay.key", backend="cuda")]
    file = config.write(tmp_path, [config.service("echo", 7000, "margay")], hosts=hosts)
    report = doctor.examine(file, "--host")
    print(text, *report.findings, sep="\n")

    if backend == "cpu":
        assert probe["gpus"] == []
        assert probe["why_no_gpu"] in text
        (cause,) = (report[check] for check in report.troubles.keys() & {"driver", "gpu"})
        assert cause.status == "fail"
        assert not cause.found.startswith("cannot ask")
        return

    gpu = probe["gpus"][0]
    assert probe["why_no_gpu"] is None
    assert re.fullmatch(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]", gpu["pci_address"])
    assert float(gpu["compute_capability"]) >= 7
    assert gpu["memory_bytes"] > 2**30
    assert gpu["multiprocessors"] >= 1
    assert gpu["write_ordering"] in {"none", "owner", "all_devices"}
    assert gpu["name"] in text
    assert report["driver"].status == "pass"
    assert report["gpu"].status == ("warn" if gpu["watchdog"] else "pass")
    assert f"{gpu['name']} at {gpu['pci_address']}" in report["gpu"].found
    assert {"gpudirect", "write_ordering", "bar1"} <= set(report.checks)

"""What `meson install` and debian/ hold, against their sources."""

import re
import subprocess
from pathlib import Path

import pytest

from rig import programs
from rig.errors import require_tool
from rig.process import run

CHECKOUT = Path(__file__).resolve().parents[2]
DEBIAN = CHECKOUT / "debian"
UNITS = {
    "margay-nf.service": "margay-dpu.margay-nf.service",
    "margay-host@gpu0.service": "margay-host@.service",
}


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_all_of_config_is_installed_but_keys(prefix):
    shipped = {path for path in files_under(CHECKOUT / "config") if path.suffix not in (".key", ".build")}
    assert files_under(prefix / "share/margay/config") == shipped


def test_every_installed_file_is_in_one_package(prefix):
    lines = [line for file in DEBIAN.glob("*.install") for line in file.read_text().splitlines()]
    # Debian keeps libraries in lib/TRIPLET, and other layouts may not.
    libraries = next(prefix.rglob("libmargay-client.so")).parent.relative_to(prefix)
    patterns = [line[4:].replace("lib/*", str(libraries)) for line in lines if line.startswith("usr/")]
    assert all(any(prefix.glob(pattern)) for pattern in patterns)
    owned = [path.relative_to(prefix) for pattern in patterns for path in prefix.glob(pattern)]
    for file in files_under(prefix):
        assert sum(file.is_relative_to(path) for path in owned) == 1, file


@pytest.mark.parametrize(
    ("program", "commands"),
    [
        ("margay", ["", "serve", "check", "doctor", "call", "describe", "load", "top"]),
        ("margay-nf", [""]),
        ("margay-host", ["", "check", "try", "probe"]),
    ],
)
def test_a_man_page_has_every_option(prefix, program, commands):
    page = (prefix / f"share/man/man1/{program}.1").read_text().replace("\\-", "-")
    assert str(programs.built(programs.NF).parents[1]) not in page
    for command in commands:
        options = re.findall(r"--[a-z][-a-z]+", run(prefix / "bin" / program, *command.split(), "--help"))
        assert options
        assert [option for option in options if option not in page] == []


def test_the_build_dependencies_are_those_of_setup_sh():
    script = 'source "$0" && echo "${build_packages[@]}"'
    wanted = set(run("bash", "-c", script, CHECKOUT / "tools/lib/setup.sh").split()) - {"g++"}
    field = re.search(r"^Build-Depends:\n((?: .*\n)+)", (DEBIAN / "control").read_text(), re.MULTILINE)[1]
    listed = {line.split()[0].rstrip(",") for line in field.splitlines()}
    assert listed - {"debhelper-compat", "dh-sequence-installsysusers"} == wanted


def test_the_packages_have_the_version_of_the_programs(prefix):
    version = run(prefix / "bin/margay", "--version").split()[1]
    assert (DEBIAN / "changelog").read_text().startswith(f"margay ({version}) ")


@pytest.mark.parametrize(("name", "source"), UNITS.items())
def test_systemd_accepts_a_unit_and_finds_it_confined(prefix, tmp_path, name, source):
    require_tool("systemd-analyze", "systemd")
    unit = tmp_path / name
    unit.write_text((DEBIAN / source).read_text().replace("/usr/bin/", f"{prefix}/bin/"))
    # It only warns of a setting that it ignores.
    assert name not in run("systemd-analyze", "verify", "--man=no", unit)
    # In tenths of its scale from 0 to 10, where a unit with no settings has 9.6.
    subprocess.run(["systemd-analyze", "security", "--offline=yes", "--threshold=30", unit], check=True)


def test_the_module_of_each_device_that_the_unit_allows_is_loaded_before_it():
    modules = {
        "char-infiniband_verbs": "ib_uverbs",
        "/dev/infiniband/rdma_cm": "rdma_ucm",
        "char-vfio": "vfio",
        "/dev/vfio/vfio": "vfio",
        "/dev/net/tun": "tun",
    }
    unit = (DEBIAN / UNITS["margay-nf.service"]).read_text()
    loaders = {f"modprobe@{modules[device]}.service" for device in re.findall(r"DeviceAllow=(\S+)", unit)}
    for setting in "Wants", "After":
        assert loaders <= set(" ".join(re.findall(f"^{setting}=(.*)", unit, re.MULTILINE)).split())

"""The manual's commands run, its configs load and its links lead somewhere. CONTRIBUTING.md has the rules."""

import functools
import re
import shlex
import shutil

import pytest
import yaml

import manual
from manual import CHECKOUT
from rig import config, doctor, programs
from rig.ledger import Ledger
from rig.process import Process, run

PROGRAMS = {"margay": doctor.CLI, "margay-nf": programs.NF, "margay-host": programs.HOST}
SHELL_BLOCKS = manual.blocks("sh", "bash", "shell", "console")
STARTS_NF = re.compile(r"margay-nf .*&\s*(#.*)?$")
STARTS_SERVE = re.compile(r"margay serve .*&\s*(#.*)?$")
# A block that lacks its marker must not change this machine. What it starts ends with it.
CONFINED = [
    *("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc", "bash", "-ec"),
    """findmnt -rno TARGET | grep -vE '^/(run/lock|proc)' |
         xargs -n 1 mount -o remount,bind,ro 2>/dev/null || :
       test ! -w /etc
       cd "$0" && ip link set lo up
       exec env SHELLOPTS=errexit:pipefail bash <script >log 2>&1""",
]


def each(blocks):
    return pytest.mark.parametrize("block", blocks, ids=str)


def completed(text):
    """The block, and whichever of shm.yaml's sections it lacks. Rings that name no service get an echo."""
    given = yaml.safe_load(text)
    rest = yaml.safe_load((CHECKOUT / "config/shm.yaml").read_text())
    if "groups" in given:
        ports = {
            ring["service"]: group.get("udp_ports") for group in given["groups"] for ring in group["rings"]
        }
        rest["services"] = [
            config.service(name, listed[0] if listed else 20000 + index, "raw")
            for index, (name, listed) in enumerate(ports.items())
        ]
    return text + "".join(yaml.safe_dump({key: value}) for key, value in rest.items() if key not in given)


@each([block for block in manual.blocks("yaml", "yml") if not block.excuse])
def test_a_config_loads(block, folder):
    file = folder / "margay.yaml"
    file.write_text(completed(block.text))
    names_files = re.search(r"\.so\b|\.onnx\b|\bweights:", block.text)
    result = doctor.run_cli("check", file, *(["--file-only"] if names_files else []))
    assert (result.returncode, result.stderr) == (0, "")


def readme_start():
    """The README's block that starts margay-nf by hand, as far as that."""
    (lines,) = (
        block.commands
        for block in SHELL_BLOCKS
        if block.page.name == "README.md" and any(map(STARTS_NF.search, block.commands))
    )
    return lines[: next(index for index, line in enumerate(lines) if STARTS_NF.search(line)) + 1]


def patiently(command):
    """If it starts margay in the background, it then waits for one more line that says that margay serves."""
    if not (STARTS_NF.search(command) or STARTS_SERVE.search(command)):
        return command
    count = f"$(grep -c '{'host .* is up' if STARTS_NF.search(command) else '^Serving '}' log || :)"
    return f"seen={count}\n{command}\nuntil [ {count} -gt $seen ]; do kill -0 $!; sleep 0.05; done"


def type_into_a_shell(commands, folder):
    """As in a built checkout, by someone who waits for margay to come up. Returns all that was printed."""
    shutil.copytree(CHECKOUT / "config", folder / "config", ignore=shutil.ignore_patterns("*.sock"))
    (folder / "build").symlink_to(programs.built(programs.HOST).parents[1])
    for name in "tools", "kernels", "clients":
        (folder / name).symlink_to(CHECKOUT / name)
    lines = [
        *(f'PATH="$PWD/build/{path.partition("/")[0]}:$PATH"' for path in PROGRAMS.values()),
        'export HOME="$PWD" TMPDIR="$PWD" RUNTIME_DIRECTORY="$PWD"',
        *map(patiently, commands),
        "kill $(jobs -p) 2>/dev/null || :; wait; echo the last line ran\n",
    ]
    (folder / "script").write_text("\n".join(lines))
    (folder / "log").touch()
    with Process([*CONFINED, folder]) as shell:
        try:
            status = shell.wait()
        finally:
            log = shell.log + (folder / "log").read_text(errors="replace")
            print(log)
    assert status == 0
    assert "the last line ran" in log
    return log


@each([block for block in SHELL_BLOCKS if not block.excuse])
def test_a_block_runs(block, folder):
    starts_margay = any(patiently(command) != command for command in block.commands)
    log = type_into_a_shell(block.commands if starts_margay else readme_start() + block.commands, folder)
    # sockperf exits 0 with no answers too.
    if any(command.startswith("sockperf ") for command in block.commands):
        assert Ledger.parse(log).total("replies_total") > 0


@pytest.mark.parametrize(
    "command", ["margay check absent.yaml", "false | cat", 'touch "$(readlink tools)/stray"']
)
def test_a_failing_command_fails_its_block(command, folder):
    with pytest.raises(AssertionError):
        type_into_a_shell([*readme_start(), command, "true"], folder)


@functools.cache
def help_words(*command):
    return set(re.findall(r"[-\w]+", run(*command, "--help")))


def unknown_words(line):
    """The commands and options in a line that margay's programs and scripts do not have."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        if set(word) <= set(";&|()"):
            commands.append([])
        elif commands[-1] or not re.fullmatch(r"sudo|\w+=.*", word):
            commands[-1].append(word)

    unknown = []
    for program, *words in filter(None, commands):
        name = program.rpartition("/")[2]
        if name == "margay-nf" and "--" in words:
            words = words[words.index("--") + 1 :]
        elif name == "margay" and "--" in words:  # What follows is EAL's.
            words = words[: words.index("--")]
        names_command = bool(words) and re.fullmatch(r"[a-z][-\w]*", words[0]) is not None
        if name in PROGRAMS:
            asked = [programs.built(PROGRAMS[name])]
        elif program.startswith("tools/"):
            asked = [CHECKOUT / program]
        else:
            continue
        if names_command and words[0] not in help_words(*asked):
            unknown.append(words[0])
        elif names_command and name in PROGRAMS:
            asked.append(words[0])
        options = [word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)]
        unknown += [option for option in options if option not in help_words(*asked)]
    return unknown


@each([block for block in SHELL_BLOCKS if block.excuse])
def test_a_block_that_is_not_run_has_only_real_commands_and_options(block):
    run("bash", "-nc", "\n".join(block.commands))
    assert [word for line in block.commands for word in unknown_words(line)] == []


def test_a_made_up_command_or_option_is_noticed():
    line = "sudo margay doctor a --gpu && margay mend; a/margay-nf -l 0 -- --conf=a | tools/demo --no # -x"
    assert unknown_words(line) == ["--gpu", "mend", "--conf", "--no"]


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", manual.prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in manual.anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_bluefield_guide_sets_up_nothing_that_a_reboot_undoes():
    blocks = ["\n".join(block.commands) for block in SHELL_BLOCKS if block.page.name == "bluefield.md"]
    set_up = "\n".join(block for block in blocks if "eth1" not in block)  # That is the client's interface.
    assert "doca-hugepages reload" in set_up
    assert re.findall(r"ip addr\w* add|ip link set|modprobe|> */(?:sys|proc)/", set_up) == []

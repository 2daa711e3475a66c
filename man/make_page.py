#!/usr/bin/env python3
"""Prints a program's man page, with its --help and that of each of its commands.

usage: make_page.py NAME VERSION DATADIR [PROGRAM]

With no PROGRAM to run, the page refers to --help.
"""

import re
import subprocess
import sys

SUMMARIES = {
    "margay": "serve, check, call, load and watch a margay service",
    "margay-nf": "carry UDP requests between the network and margay's workers",
    "margay-host": "run margay's workers on a GPU or on CPU threads",
}


def escaped(text: str) -> str:
    for plain, roff in ("\\", r"\e"), ("-", r"\-"), ("'", r"\(aq"), ("`", r"\(ga"):
        text = text.replace(plain, roff)
    return r"\&" + text


def help_of(*command: str) -> str:
    return subprocess.run([*command, "--help"], check=True, stdout=subprocess.PIPE, text=True).stdout


def formatted(help_text: str) -> str:
    """CLI11 puts a term at column 2, and its meaning at column 30 of that line or the next."""
    lines = []
    for line in re.sub(r"Usage: \S*/", "Usage: ", help_text).splitlines():
        if re.match(r"  \S", line):
            term, *meaning = re.split(r"\s{2,}", line.strip(), maxsplit=1)
            lines += [".TP", rf"\fB{escaped(term)}\fR", *map(escaped, meaning)]
        elif line.startswith("   "):
            lines.append(escaped(line.strip()))
        elif line:
            lines += [".PP", escaped(line)]
    return "\n".join(lines)


def description(name: str, program: str | None) -> str:
    if not program:
        return escaped(f"{name} --help lists the commands and options.")
    overview = help_of(program)
    parts = [formatted(overview)]
    listing = re.search(r"^Subcommands:\n((?: .*\n)+)", overview, re.MULTILINE | re.IGNORECASE)
    for command in re.findall(r"^  (\S+)", listing[1] if listing else "", re.MULTILINE):
        parts += [f'.SS "{escaped(f"{name} {command}")}"', formatted(help_of(program, command))]
    return "\n".join(parts)


def page(name: str, version: str, datadir: str, program: str | None = None) -> str:
    others = ",\n".join(rf"\fB{escaped(other)}\fR(1)" for other in SUMMARIES if other != name)
    return rf""".TH {name.upper()} 1 "" "margay {version}"
.ad l
.nh
.SH NAME
{name} \- {SUMMARIES[name]}
.SH DESCRIPTION
{description(name, program)}
.SH "EXIT STATUS"
0 on success, 2 for bad usage or configuration, and 1 for any other failure, unless a command says otherwise.
.SH FILES
.TP
{escaped(datadir)}/doc/margay/
The manual.
.TP
{escaped(datadir)}/margay/config/
Example configurations and their schema.
.SH "SEE ALSO"
{others}"""


if __name__ == "__main__":
    print(page(*sys.argv[1:]))

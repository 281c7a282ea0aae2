"""Hostfiles of SimGrid, MPICH (``host:4``) and Open MPI (``host slots=4``)."""

import os
from typing import NamedTuple

from rankscope.errors import InputError
from rankscope.files import StrPath, read_text
from rankscope.platform.names import is_number
from rankscope.ranks import MAX_RANKS

MAX_LINE_LENGTH = 4096

_SLOTS = {"slots", "slot", "cpu", "count"}
_MAX_SLOTS = {"max_slots", "max-slots", "slots_max", "slots-max"}
# How to log in, and where to bind a process: none of it moves a rank to another host.
_IGNORED = {"user", "username", "port", "ifhn", "iface", "binding", "sockets", "cores"}
_FORMS = "Write one host on a line, as HOST, HOST:SLOTS or HOST slots=SLOTS."


class HostLine(NamedTuple):
    name: str
    slots: int
    line: int


def read_host_lines(path: StrPath) -> list[HostLine]:
    """Return each line that gives a host some slots."""
    hosts = []
    total = 0
    for number, line in enumerate(read_text(path, "hostfile").split("\n"), 1):
        try:
            name, slots = _parse_line(line)
            total += slots
            if total > MAX_RANKS:
                cause = f"more slots than the limit of {MAX_RANKS:,}"
                raise InputError(cause, "List only the slots that the job uses.")
        except InputError as error:
            raise error.at(f"{os.fspath(path)}:{number}") from None
        if slots:
            hosts.append(HostLine(name, slots, number))
    if not hosts:
        raise InputError("the hostfile names no host", _FORMS, os.fspath(path))
    return hosts


def read_hostfile(path: StrPath) -> list[str]:
    """Return a host's name for each slot, in order."""
    return [host.name for host in read_host_lines(path) for _ in range(host.slots)]


def _parse_line(line: str) -> tuple[str, int]:
    if len(line) > MAX_LINE_LENGTH:
        cause = f"the line is longer than the limit of {MAX_LINE_LENGTH:,} characters"
        raise InputError(cause, _FORMS)
    line = line.partition("#")[0]
    if ":" not in line and "=" not in line:
        name = line.strip()
        return name, int(bool(name))

    for sign in ":=":  # blanks round these mean nothing
        line = sign.join(piece.strip() for piece in line.split(sign))
    words = line.split()
    settings = []
    while len(words) > 1 and "=" in words[-1]:
        settings.append(words.pop().partition("="))
    name, colon, count = " ".join(words).partition(":")
    counts = [count] if colon else []
    limits = []
    for key, _, value in settings:
        if key in _SLOTS:
            counts.append(value)
        elif key in _MAX_SLOTS:
            limits.append(value)
        elif key not in _IGNORED:
            raise InputError(f"unknown setting {key!r}", _FORMS)
    if not name or "=" in name:
        raise InputError("the line does not start with a host", _FORMS)
    if len(counts) > 1:
        raise InputError(f"the slots of {name!r} are given twice", _FORMS)
    count = (counts or limits or ["1"])[0]
    if not is_number(count):
        raise InputError(f"{count!r} is not a number of slots", _FORMS)
    return name, int(count)

"""Turn link names into the names that people wrote.

A rule maps a ``Name`` to a ``Name``, and a ``Canonicaliser`` applies rules in order.
Procedures, inlined calls, stacks and profiles all take their names from here::

    def drop_version(name):
        return name._replace(text=name.text.removesuffix("_v2"))

    names = Canonicaliser().then(drop_version)
    names("solve_v2.isra.0")  # "solve"
"""

import ctypes
import re
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from rankscope.libc import libc


class Name(NamedTuple):
    """A name on its way from the linker's form to the source's."""

    text: str
    language: str = ""
    """``c``, ``c++``, ``fortran``, or empty if unknown."""
    declared: str = ""
    """The name in the debug information, which is unqualified."""
    parent: str = ""
    """For an outlined region, the link name of the procedure around it, if known."""
    region: bool = False
    """Whether this is the body of an OpenMP construct."""


type Rule = Callable[[Name], Name]

REGION_SUFFIX = " [OpenMP region]"

_CLONE = re.compile(
    r"(?:\.(?:isra|constprop|part|cold|lto_priv|localalias|llvm|clone|specialized"
    r"|simdclone|__uniq|__part)(?:\.\d+)*)(?=\.|$)"
)
_REGION = re.compile(r"(.*?)\.(?:_omp_(?:cpy)?fn\.\d+|omp_outlined|omp_task_entry).*")
_MODULE_PROCEDURE = re.compile(r"__([a-z]\w*?)_MOD_(\w+)")
_INTEL_MODULE_PROCEDURE = re.compile(r"([a-z]\w*?)_mp_(\w+)_")
_CILK = r"_cilk_(.+)_inlet(?:_fast|_slow)?|_cilk_(.+)_(?:slow|import)|mt_(.+)"


def clones(name: Name) -> Name:
    """Drop the suffixes of compiler clones and parts: ``f.part.0.cold`` is ``f``."""
    if "." not in name.text:
        return name
    return name._replace(text=_CLONE.sub("", name.text) or name.text)


def openmp(name: Name) -> Name:
    """Name an outlined region after its procedure: ``f._omp_fn.0`` is one of ``f``."""
    if "omp_" not in name.text or not (match := _REGION.fullmatch(name.text)):
        return name
    parent = match[1] or clones(Name(name.parent)).text
    if not parent:
        return name
    return name._replace(text=parent, declared="", region=True)


def cxx(name: Name) -> Name:
    """Demangle a C++ name, with its parameters."""
    if not name.text.startswith("_Z"):
        return name
    return name._replace(text=demangle(name.text))


def fortran(name: Name) -> Name:
    """``__m_MOD_p`` is ``m::p``. ``p_`` and ``p.1`` are ``p``, but only in Fortran."""
    text = name.text
    if match := _MODULE_PROCEDURE.fullmatch(text):
        return name._replace(text=f"{match[1]}::{match[2]}")
    if name.language != "fortran":
        return name
    if text == "MAIN__":
        return name._replace(text=name.declared or text)
    match = _INTEL_MODULE_PROCEDURE.fullmatch(text)
    if match and name.declared in ("", match[2]):
        return name._replace(text=f"{match[1]}::{match[2]}")
    if text == name.declared:
        return name
    return name._replace(text=re.sub(r"(?<=.)(_|\.\d+)$", "", text))


def cilk(name: Name) -> Name:
    """Fold Cilk's slow, import, export and inlet forms onto the fast clone's name.

    It is not a default rule, as it would turn an ordinary ``mt_rand`` into ``rand``.
    """
    if name.text == "_cilk_cilk_main_import":
        return name._replace(text="invoke_main_slow")
    if match := re.fullmatch(_CILK, name.text):
        return name._replace(text=match[1] or match[2] or match[3])
    return name


DEFAULT_RULES: tuple[Rule, ...] = (clones, openmp, cxx, fortran)


class Canonicaliser:
    """Applies rules in order. With no rules, names stay as the linker has them."""

    def __init__(self, rules: Iterable[Rule] = DEFAULT_RULES) -> None:
        self.rules = tuple(rules)

    def then(self, *rules: Rule) -> Canonicaliser:
        """Return a canonicaliser that applies further rules after these."""
        return Canonicaliser((*self.rules, *rules))

    def __call__(
        self, link_name: str, language: str = "", declared: str = "", parent: str = ""
    ) -> str:
        name = Name(link_name, language, declared, parent)
        for rule in self.rules:
            name = rule(name)
        return name.text + REGION_SUFFIX if name.region else name.text


def region_parent(link_name: str) -> str | None:
    """Return whose OpenMP region this is: empty if the name omits it, or ``None``."""
    match = _REGION.fullmatch(link_name) if "omp_" in link_name else None
    return match[1] if match else None


def cold_parent(link_name: str) -> str | None:
    """Return ``f`` for ``f.cold`` or ``f.cold.1``, and ``None`` for other names."""
    parent, cold, number = link_name.rpartition(".cold")
    return parent if cold and (not number or number[1:].isdigit()) else None


@cache
def _demangler() -> tuple[Any, Any] | None:
    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return None
    # The process's own free, which is not libc's if an allocator is preloaded.
    function, free = runtime["__cxa_demangle"], libc["free"]
    function.restype = ctypes.c_void_p
    function.argtypes = [ctypes.c_char_p, *[ctypes.c_void_p] * 3]
    free.argtypes = [ctypes.c_void_p]
    return function, free


def demangle(link_name: str) -> str:
    """Return a C++ name as written, or unchanged if the C++ runtime cannot read it."""
    if demangler := _demangler():
        function, free = demangler
        if text := function(link_name.encode(), None, None, None):
            demangled = ctypes.string_at(text).decode(errors="replace")
            free(text)
            return demangled
    return link_name

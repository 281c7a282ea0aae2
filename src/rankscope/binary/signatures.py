"""Shorten C++ names to what people call their functions."""

from rankscope.binary.names import REGION_SUFFIX


def without_signature(name: str) -> str:
    """Cut a demangled ``T ns::f<T>(int) const`` down to ``ns::f<T>``."""
    plain = name.removesuffix(REGION_SUFFIX)
    end, depth = plain.rfind(")"), 0
    if end < 0:
        return name
    for at in range(end, -1, -1):
        depth += {")": 1, "(": -1}.get(plain[at], 0)
        if not depth:
            end = at
            break
    start = 0
    for at, character in enumerate(plain[:end]):
        if not depth and plain.startswith("operator", at):
            break
        depth += (character in "(<{[") - (character in ")>}]")
        # A local function follows its parent's "(int) const::", which is no type.
        if character == " " and not depth and not plain.startswith("const::", at + 1):
            start = at + 1
    return plain[start:end] + name[len(plain) :]

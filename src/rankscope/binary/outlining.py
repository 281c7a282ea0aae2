"""Find the parent of an OpenMP region whose name omits it, as clang 14's do.

The parent is the function that takes the region's address, to hand it to the runtime.
Compilers place a region close to it, so only the neighbours are searched.
"""

from rankscope.binary.decoder import Decoder
from rankscope.binary.instruction import Immediate, Memory, Register
from rankscope.binary.symbols import SymbolTable

_NEIGHBOURS = 32


def address_taker(decoder: Decoder, symbols: SymbolTable, region: int) -> int | None:
    """Return an instruction that computes the address of a region."""
    for symbol in symbols.around(region, _NEIGHBOURS):
        pages: dict[str, int] = {}  # the first halves of addresses built in two steps
        for each in decoder.instructions(symbol.address, symbol.address + symbol.size):
            if each.flow != "next":
                continue
            match each.operands:
                case (_, Immediate(value) | Memory(None, None, _, value)) if (
                    value == region
                ):
                    return each.address
                case (Register(name), Immediate(value)):
                    pages[name] = value
                case (_, Register(name), Immediate(low)) if (
                    pages.get(name) == region - low
                ):
                    return each.address
    return None

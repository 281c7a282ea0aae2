"""Decide which calls never return, and so have no edge to the next instruction.

Imports are known by name. A procedure of the binary never returns if it has no return
instruction and jumps to nothing that has one. That needs no fixed point over the call
graph, so the answer does not depend on which procedures were analysed before.
"""

from rankscope.binary.decoder import Decoder
from rankscope.binary.layout import Layout
from rankscope.binary.symbols import SymbolTable

_NAMES = frozenset(
    """
    abort exit _exit _Exit quick_exit thrd_exit pthread_exit err errx verr verrx
    longjmp _longjmp siglongjmp __longjmp_chk __pthread_unwind_next __libc_start_main
    __assert __assert_fail __assert_perror_fail __stack_chk_fail __chk_fail
    __fortify_fail __libc_fatal _Unwind_Resume __cxa_throw __cxa_rethrow
    __cxa_bad_cast __cxa_bad_typeid __cxa_call_unexpected __cxa_call_terminate
    __cxa_pure_virtual __cxa_deleted_virtual __cxa_throw_bad_array_new_length
    _ZSt9terminatev _ZSt10unexpectedv _gfortran_abort _gfortran_os_error
    _gfortran_os_error_at _gfortran_runtime_error _gfortran_runtime_error_at
    for_stop_core for_stop_core_quiet _FortranAStopStatement _FortranAStopStatementText
    Py_Exit Py_FatalError _Py_FatalErrorFunc __ubsan_handle_builtin_unreachable
    """.split()
)
_PREFIXES = ("_gfortran_stop_", "_gfortran_error_stop_", "_gfortran_exit_")
_STANDARD_LIBRARY = ("_ZSt", "_ZNSt3__1")
_THROWERS = ("__throw_", "__glibcxx_assert_fail", "rethrow_exception", "verbose_abort")


def never_returns(link_name: str) -> bool:
    if link_name.startswith(_STANDARD_LIBRARY):
        return any(word in link_name[:32] for word in _THROWERS)
    return link_name in _NAMES or link_name.startswith(_PREFIXES)


class Returns:
    """Says whether a call to an address, or through a GOT slot, may return."""

    def __init__(self, decoder: Decoder, symbols: SymbolTable, layout: Layout) -> None:
        self._decoder = decoder
        self._symbols = symbols
        self._layout = layout
        self._known: dict[int, bool] = {}

    def __call__(self, target: int) -> bool:
        if target not in self._known:
            self._known[target] = self._reaches_return(target)
        return self._known[target]

    def _reaches_return(self, target: int) -> bool:
        seen, pending = {target}, [target]
        while pending:
            exits = self._exits(pending.pop())
            if exits is None:
                return True
            pending += set(exits) - seen
            seen.update(exits)
        return False

    def _exits(self, address: int) -> list[int] | None:
        """Return where the code at an address leads, or ``None`` if it may return."""
        if name := self._layout.import_at(address):
            if never_returns(name):
                return []
            return self._symbols.addresses_of(name) or None
        # longjmp and the unwinder do end in a return or a jump, but not to the caller.
        aliases = self._symbols.aliases(address)
        # A static function may share a library function's name, such as err.
        if any(never_returns(each.name) for each in aliases if not each.unit):
            return []
        return self._decoder.exits(*self._layout.part_at(address))

# cython: wraparound=False, infer_types=True
"""Give each instruction of a procedure its line and its chain of inlined calls."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rankscope.binary.dwarf_unit import Row
from cython.cimports.rankscope.binary.sites import Position, Site

from rankscope.binary.dwarf_unit import Function, Instance, Unit
from rankscope.binary.flow import FlowGraph
from rankscope.binary.names import region_parent
from rankscope.binary.tables import Vector


class Context:
    """The procedure itself, or a call inlined into ``caller``.

    Calls of one function from one line are shown as one: the context whose index is
    ``shared``.
    """

    def __init__(
        self, caller: Context | None, function: Function, index: cython.int
    ) -> None:
        self.caller = caller
        self.function = function
        self.call = Position(0, 0, 0)
        self.index = index
        self.shared = index
        self.depth: cython.int = 0 if caller is None else caller.depth + 1

    def holds(self, other: Context) -> cython.bint:
        """Return whether ``other`` is this context or is inlined into it."""
        while other.caller is not None and other.depth > self.depth:
            other = other.caller
        return other.shared == self.shared

    def common(self, other: Context) -> Context:
        """Return the innermost context that holds both."""
        found: Context = self
        while found.caller is not None and not found.holds(other):
            found = found.caller
        return found


@cython.cfunc
def _is_false_inline(instance: Instance, host: Function) -> cython.bint:
    """Tell a function's own split-off body from a true, perhaps recursive, call."""
    callee: Function = instance.function
    if callee.name == host.name and callee.file == host.file:
        return callee.line == host.line and instance.call_line in (0, host.line)
    return callee.name.startswith(".") and region_parent(callee.name) is not None


class Sites:
    def __init__(self, dissolve_false_inlines: bool) -> None:
        self.dissolve_false_inlines = dissolve_false_inlines
        self.store = Vector(cython.sizeof(Site))

    def map(
        self, graph: FlowGraph, unit: Unit | None, function: Function
    ) -> cython.void:
        self.contexts = [Context(None, function, 0)]
        self.sites = cython.cast(
            cython.pointer[Site], self.store.fill(graph.op_count, 0)
        )
        if unit is not None:
            self.unit = unit
            self.rows = cython.cast(cython.pointer[Row], unit.rows.data)
            self._map_lines(graph)
            self._map_contexts(graph)

    def _map_lines(self, graph: FlowGraph) -> cython.void:
        addresses = cython.cast(cython.pointer[uint64_t], self.unit.addresses.data)
        count: cython.Py_ssize_t = self.unit.addresses.length
        row: cython.Py_ssize_t = 0
        following: uint64_t = 0
        for index in range(graph.op_count):
            op = graph.ops + index
            site = self.sites + index
            if op.address != following:
                row = self.unit.rows_up_to(op.address - 1) if op.address else 0
            following = op.address + op.size
            site.first_row = row
            while row < count and addresses[row] <= op.address:
                row += 1
            site.end_row = row
            if row and not self.rows[row - 1].ends_sequence:
                current = self.rows + row - 1
                site.position = Position(current.file, current.line, current.column)

    def _map_contexts(self, graph: FlowGraph) -> cython.void:
        self.by_instance: dict[Instance, Context] = {}
        self.by_call: dict[tuple[int, str, int, int], int] = {}
        valid_until: uint64_t = 0
        context: cython.int = 0
        for index in range(graph.op_count):
            address: uint64_t = graph.ops[index].address
            if address >= valid_until:
                owner: cython.int = self.unit.instance_map.owner_until(
                    address, cython.address(valid_until)
                )
                context = 0
                if owner >= 0:
                    context = self._context_of(self.unit.described(owner)).index
            self.sites[index].context = context

    def _context_of(self, instance: Instance) -> Context:
        if instance.caller is None:
            return self.contexts[0]
        if (known := self.by_instance.get(instance)) is not None:
            return known
        caller: Context = self._context_of(instance.caller)
        context: Context = caller
        if not (
            self.dissolve_false_inlines and _is_false_inline(instance, caller.function)
        ):
            context = Context(caller, instance.function, len(self.contexts))
            context.call = Position(instance.call_file, instance.call_line, 0)
            callee = instance.function.link_name
            key = caller.shared, callee, instance.call_file, instance.call_line
            context.shared = self.by_call.setdefault(key, context.index)
            self.contexts.append(context)
        self.by_instance[instance] = context
        return context

    def context(self, op: cython.int) -> Context:
        index: cython.int = self.sites[op].context
        return self.contexts[index]

    def position_in(self, op: cython.int, level: Context) -> Position:
        """Return an instruction's position in the function of ``level``.

        That is a call site if it is inlined deeper, and line 0 if it is foreign.
        """
        position: Position = self.sites[op].position
        if self.sites[op].context == level.index:
            return position
        context: Context = self.context(op)
        while context.caller is not None and context.depth > level.depth:
            position = context.call
            context = context.caller
        if context.shared != level.shared:
            position = Position(0, 0, 0)
        return position

# cython: wraparound=False, infer_types=True
"""Recover procedures one at a time: flow graph, loops, their places, and the tree."""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rankscope.binary.decoder import CALL

from rankscope.binary.dwarf import DebugInfo
from rankscope.binary.dwarf_unit import Function, Instance, Unit
from rankscope.binary.flow import FlowGraph
from rankscope.binary.layout import Layout
from rankscope.binary.loops import Loop, LoopFinder
from rankscope.binary.names import REGION_SUFFIX
from rankscope.binary.noreturn import Returns
from rankscope.binary.normalise import Normaliser
from rankscope.binary.options import Options
from rankscope.binary.placement import Placer
from rankscope.binary.scopes import Batch, Packed
from rankscope.binary.sites import Sites
from rankscope.binary.symbolise import Symboliser
from rankscope.binary.tree import TreeBuilder

_WORK_SHARING = (
    "GOMP_loop",
    "GOMP_sections",
    "omp_get_thread_num",
    "__kmpc_for",
    "__kmpc_dispatch",
)


class Recovery:
    def __init__(
        self, symboliser: Symboliser, layout: Layout, options: Options
    ) -> None:
        self.symboliser = symboliser
        self.layout = layout
        self.options = options
        self.debug_info: DebugInfo = symboliser.debug_info
        self.links_openmp = any(map(symboliser.symbols.mentions, _WORK_SHARING))
        self.callees: dict[int, str] = {}
        decoder = symboliser.decoder
        returns = Returns(decoder, symboliser.symbols, layout)
        self.graph = FlowGraph(decoder, layout, returns)
        self.finder = LoopFinder(self.graph)
        self.sites = Sites(options.false_inlines)
        self.normaliser = Normaliser(self.finder, self.sites, self.callee)
        self.placer = Placer(self.normaliser, options.forward_substitution)
        self.builder = TreeBuilder(self.finder, self.sites, symboliser, options)

    def recover(self, entries: list[int]) -> Batch:
        """Recover procedures, freeing each unit that they move on from."""
        procedures = []
        last: Unit | None = None
        for entry in entries:
            unit = self.debug_info.unit_at(entry)
            if last is not None and last is not unit:
                last.unload()
            procedures.append(self._procedure(entry, unit))
            last = unit
        return procedures, self.builder.take_strings(), list(self.debug_info.warnings)

    def names(self, entry: int) -> tuple[str, str | None]:
        """Return the name and the link name of a procedure."""
        unit = self.debug_info.unit_at(entry)
        return self._names(entry, self._declaration(unit, entry))

    def callee(self, target: int) -> str:
        """Return the link name that a call to an address reaches, or an empty one."""
        if target not in self.callees:
            aliases = self.symboliser.symbols.aliases(target)
            name = aliases[0].name if aliases else self.layout.import_at(target)
            self.callees[target] = name or ""
        return self.callees[target]

    def _procedure(self, entry: uint64_t, unit: Unit | None) -> Packed:
        parts = self.layout.parts_of(entry)
        self.graph.build(entry, parts)
        function = self._declaration(unit, entry)
        self.sites.map(self.graph, unit, function)
        name, link_name = self._names(entry, function)
        is_region: cython.bint = name.endswith(REGION_SUFFIX)
        file: cython.int = function.file
        line: cython.int = function.line
        if unit is not None and (is_region or not file or not line):
            file, line = unit.first_line_at(entry)
        root = self.finder.find()
        root.context = self.sites.contexts[0]
        if root.children:
            self._shape_loops(root, unit is not None, line if is_region else 0)
        self.finder.number(root, 0)
        records = self.builder.build(root)
        path = self.debug_info.files[file]
        return name, link_name, entry, path, int(line) or None, parts, records

    def _declaration(self, unit: Unit | None, entry: uint64_t) -> Function:
        instance: Instance | None = None if unit is None else unit.instance_at(entry)
        if instance is None:
            return Function("", "", "", 0, 0)
        while instance.caller is not None:
            instance = instance.caller
        return instance.function

    def _names(self, entry: uint64_t, function: Function) -> tuple[str, str | None]:
        if entry in self.layout.stubs and (imported := self.layout.import_at(entry)):
            return self.symboliser.names(imported) + "@plt", imported + "@plt"
        link_name = self.symboliser.symbols.name_at(entry) or function.link_name
        if not link_name:
            return f"<unknown procedure> {entry:#x}", None
        return self.symboliser.procedure_name(link_name, entry, function), link_name

    def _shape_loops(
        self, root: Loop, has_lines: cython.bint, directive_line: cython.int
    ) -> cython.void:
        options = self.options
        if not options.irreducible_loops:
            self.normaliser.dissolve_irreducible(root)
        openmp: cython.bint = directive_line > 0 or self._shares_work()
        if openmp and options.runtime_loops:
            self.normaliser.dissolve_runtime_loops(root)
        self.finder.number(root, 0)
        self._describe(root)
        if not has_lines:
            return
        self.placer.place_all(root, openmp, directive_line)
        if options.nests:
            self.normaliser.merge_nests(root)
        if options.copies:
            self.normaliser.merge_copies(root)
        if options.unsafe_merge:
            self.normaliser.merge_unsafely(root)

    def _describe(self, outer: Loop) -> cython.void:
        loop: Loop
        for loop in outer.children:
            loop.context = outer.context
            loop.vector_bits = self.finder.vector_bits(loop)
            self._describe(loop)

    def _shares_work(self) -> cython.bint:
        if self.links_openmp:
            for index in range(self.graph.op_count):
                op = self.graph.ops + index
                if op.flow == CALL and self.callee(op.target).startswith(_WORK_SHARING):
                    return True
        return False

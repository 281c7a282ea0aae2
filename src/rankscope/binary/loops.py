# cython: wraparound=False, infer_types=True
"""The forest of machine loops in a control-flow graph.

One depth-first search finds it, irreducible loops included: Wei, Mao, Zou and Chen,
"A New Algorithm for Identifying Loops in Decompilation" (SAS 2007).
"""

from __future__ import annotations

import cython
from cython.cimports.libc.stdint import UINT64_MAX
from cython.cimports.rankscope.binary.decoder import (
    BRANCH,
    CALL,
    PACKED,
    PACKED_MOVE,
    PADDING,
    SCALAR,
)
from cython.cimports.rankscope.binary.loops import Visit
from cython.cimports.rankscope.binary.sites import Position

from rankscope.binary.flow import FlowGraph
from rankscope.binary.sites import Context
from rankscope.binary.tables import Vector

_DEEPEST_NEST = cython.declare(cython.int, 64)


class Loop:
    """A loop, or the procedure as the root of its loops.

    ``blocks`` leaves out those of the children. Loops are numbered in preorder, so
    this one and those inside it run from ``index`` up to ``end_index``.
    """

    context: Context
    """The function whose loop it is."""
    position: Position
    first: Position
    """Where its first statement is."""
    last_line: cython.int
    step: cython.int
    """The column of its last marker on its own line, or 0."""
    headless: cython.bint
    """Whether its control has no line of its own, as under an OpenMP directive."""
    tests_last: cython.bint
    """Whether its test is on its last line, which may just be inherited."""
    footprint: set[int] | None
    """The lines and columns of its code, once they are needed."""

    def __init__(self, header: cython.int) -> None:
        self.children: list[Loop] = []
        self.blocks: list[int] = []
        self.header = header
        self.index = self.end_index = 0
        self.entry = UINT64_MAX
        self.irreducible = False
        self.vector_bits = 0
        self.copies = 1

    def holds(self, loop: cython.int) -> cython.bint:
        return self.index <= loop < self.end_index

    def absorb(self, other: Loop) -> cython.void:
        """Take over the code and the inner loops of another."""
        self.blocks += other.blocks
        self.children += other.children
        self.last_line = max(self.last_line, other.last_line)


class LoopFinder:
    def __init__(self, graph: FlowGraph) -> None:
        self.graph = graph
        self.store = Vector(cython.sizeof(Visit))

    def find(self) -> Loop:
        """Return the root of the loops of the graph's current procedure."""
        graph: FlowGraph = self.graph
        self.visits = cython.cast(
            cython.pointer[Visit], self.store.fill(graph.block_count, 0)
        )
        for block in range(graph.block_count):
            self.visits[block].header = self.visits[block].depth = -1
        if graph.block_count:
            self._search(graph.entry_block)
        for block in range(graph.block_count):
            if self.visits[block].depth < 0 and not self.is_padding(block):
                self._search(block)  # reached in a way that the graph lacks
        root = Loop(-1)
        self.by_header = {-1: root}
        loop: Loop = root
        for block in range(graph.block_count):
            visit = self.visits + block
            if visit.depth >= 0:  # Unreached padding goes with the code before it.
                header: cython.int = block if visit.is_header else visit.header
                if header != loop.header:
                    loop = self._loop_of(header)
                if visit.is_header or visit.is_entry:
                    address = graph.ops[graph.blocks[block].first].address
                    loop.entry = min(loop.entry, address)
            loop.blocks.append(block)
        return root

    def _search(self, start: cython.int) -> cython.void:
        visits = self.visits
        visits[start].depth = 1
        visits[start].caller = -1
        block: cython.int = start
        while block >= 0:
            visit = visits + block
            node = self.graph.blocks + block
            if visit.tried == node.successor_count:
                visit.depth = 0
                block = visit.caller
                if block >= 0:
                    self._tag(block, visit.header)
                continue
            successor: cython.int = self.graph.successors[node.successors + visit.tried]
            visit.tried += 1
            if visits[successor].depth >= 0:
                self._follow(block, successor)
            else:
                visits[successor].depth = visit.depth + 1
                visits[successor].caller = block
                block = successor

    def _follow(self, block: cython.int, successor: cython.int) -> cython.void:
        """Follow an edge to a block that has been reached before."""
        visits = self.visits
        if visits[successor].depth > 0:
            visits[successor].is_header = True
            self._tag(block, successor)
            return
        header: cython.int = visits[successor].header
        while header >= 0 and visits[header].depth == 0:
            visits[header].irreducible = visits[successor].is_entry = True
            header = visits[header].header
        self._tag(block, header)

    def _tag(self, block: cython.int, header: cython.int) -> cython.void:
        """Weave a header into a block's chain of headers, which runs outward."""
        visits = self.visits
        while header >= 0 and header != block:
            inner: cython.int = visits[block].header
            if inner < 0 or visits[inner].depth < visits[header].depth:
                visits[block].header = header
                block, header = header, inner
            else:
                block = inner

    def _loop_of(self, header: cython.int) -> Loop:
        missing = []
        while header not in self.by_header:
            missing.append(header)
            header = self.visits[header].header
        outer: Loop = self.by_header[header]
        for header in reversed(missing):
            # Until the loops are numbered, their index holds their depth.
            if outer.index < _DEEPEST_NEST:
                loop = Loop(header)
                loop.index = outer.index + 1
                loop.irreducible = self.visits[header].irreducible
                outer.children.append(loop)
                outer = loop
            self.by_header[header] = outer
        return outer

    def is_padding(self, block: cython.int) -> cython.bint:
        node = self.graph.blocks + block
        for index in range(node.first, node.last + 1):
            if self.graph.ops[index].role != PADDING:
                return False
        return True

    def number(self, loop: Loop, index: cython.int) -> cython.int:
        """Number a nest from ``index``, tell its blocks, and return the next index."""
        block: cython.int
        loop.index = index
        for block in loop.blocks:
            self.visits[block].loop = index
        index += 1
        for child in loop.children:
            index = self.number(child, index)
        loop.end_index = index
        return index

    def leaves(self, block: cython.int, loop: Loop) -> cython.bint:
        """Return whether a block ends in a branch that can leave a numbered loop."""
        node = self.graph.blocks + block
        if self.graph.ops[node.last].flow != BRANCH:
            return False
        for edge in range(node.successors, node.successors + node.successor_count):
            if not loop.holds(self.visits[self.graph.successors[edge]].loop):
                return True
        leaves_procedure: cython.bint = node.successor_count < 2
        return leaves_procedure

    def is_test(self, block: cython.int, loop: Loop) -> cython.bint:
        """Return whether a block decides to leave a loop or to go round again."""
        node = self.graph.blocks + block
        if self.graph.ops[node.last].flow != BRANCH:
            return False
        for edge in range(node.successors, node.successors + node.successor_count):
            if self.graph.successors[edge] == loop.header:
                return True
        return self.leaves(block, loop)

    def vector_bits(self, loop: Loop) -> cython.int:
        """Return the width of a loop's own vector code, or 0 if it is scalar."""
        if loop.children:
            return 0  # Its vector code is the remainder of an inner loop.
        computed: cython.int = 0
        moved: cython.int = 0
        only_moves: cython.bint = True
        branches: cython.int = 0
        block: cython.int
        for block in loop.blocks:
            node = self.graph.blocks + block
            for index in range(node.first, node.last + 1):
                op = self.graph.ops + index
                branches += op.flow == BRANCH
                if op.role == PACKED:
                    computed = max(computed, op.vector_bits)
                elif op.role == PACKED_MOVE:
                    moved = max(moved, op.vector_bits)
                elif op.role == SCALAR or op.flow == CALL:
                    only_moves = False
        # Wide moves in any other loop are copies of structures, or spills.
        if computed:
            return computed
        return moved if only_moves and branches == 1 else 0

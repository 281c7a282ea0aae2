# cython: wraparound=False, infer_types=True
"""The control-flow graph of a procedure.

Every byte of the procedure is decoded in one sweep, so unreached code is kept too.
A jump that leaves the procedure is a tail call, and has no edge.
"""

from collections.abc import Iterable

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rankscope.binary.decoder import (
    BRANCH,
    CALL,
    JUMP,
    NEXT,
    PADDING,
    TEARDOWN,
    TRAP,
    Op,
)
from cython.cimports.rankscope.binary.flow import Block, Edge, Links
from cython.cimports.rankscope.binary.tables import count_up_to

from rankscope.binary.decoder import Decoder
from rankscope.binary.jumptables import JumpTables
from rankscope.binary.layout import Layout
from rankscope.binary.noreturn import Returns
from rankscope.binary.scopes import Range
from rankscope.binary.tables import Vector

_DEEPEST_SWITCH_NEST = 8


class FlowGraph:
    """Holds one procedure's graph at a time, so that its arrays are reused."""

    def __init__(self, decoder: Decoder, layout: Layout, returns: Returns) -> None:
        self.decoder = decoder
        self.layout = layout
        self.returns = returns
        self.op_store = Vector(cython.sizeof(Op))
        self.address_store = Vector(cython.sizeof(uint64_t))
        self.link_store = Vector(cython.sizeof(Links))
        self.edge_store = Vector(cython.sizeof(Edge))
        self.block_store = Vector(cython.sizeof(Block))
        self.successor_store = Vector(cython.sizeof(cython.int))

    def build(self, entry: uint64_t, parts: list[Range]) -> cython.void:
        """Analyse the procedure that consists of these sorted ranges."""
        self.op_store.length = self.edge_store.length = 0
        for start, end in parts:
            self.decoder.sweep(start, end, self.op_store)
        self.ops = cython.cast(cython.pointer[Op], self.op_store.data)
        self.op_count = self.op_store.length
        self.links = cython.cast(
            cython.pointer[Links], self.link_store.fill(self.op_count, -1)
        )
        addresses = cython.cast(
            cython.pointer[uint64_t], self.address_store.fill(self.op_count, 0)
        )
        for index in range(self.op_count):
            addresses[index] = self.ops[index].address
        indirect_jumps = self._connect_jumps(entry)
        for start, _ in parts:
            self._connect_landing_pads(start)
        self._cut_after_final_calls()
        if indirect_jumps:
            self._connect_tables(indirect_jumps)
        self._form_blocks()
        first: cython.int = self.index_of(entry)
        self.entry_block = self.links[first].block if first >= 0 else 0

    def index_of(self, address: uint64_t) -> cython.int:
        """Return the instruction that holds an address, or -1."""
        addresses = cython.cast(cython.pointer[uint64_t], self.address_store.data)
        index: cython.int = count_up_to(addresses, self.op_count, address) - 1
        if index < 0 or address - addresses[index] >= self.ops[index].size:
            return -1
        return index

    def falls_through(self, index: cython.int) -> cython.bint:
        op = self.ops + index
        if index + 1 == self.op_count or op.flow not in (NEXT, CALL, BRANCH):
            return False
        adjacent: cython.bint = op.address + op.size == op[1].address
        return adjacent

    def is_instruction(self, address: uint64_t) -> bool:
        index: cython.int = self.index_of(address)
        return index >= 0 and self.ops[index].address == address

    def predecessors(self, address: uint64_t) -> list[int]:
        """Return the instructions that can run just before the one at an address."""
        index: cython.int = self.index_of(address)
        found = []
        if index > 0 and self.falls_through(index - 1):
            found.append(self.ops[index - 1].address)
        edges = cython.cast(cython.pointer[Edge], self.edge_store.data)
        edge: cython.int = self.links[index].first_in if index >= 0 else -1
        while edge >= 0:
            found.append(self.ops[edges[edge].source].address)
            edge = edges[edge].next_in
        return found

    def describe(self, entry: uint64_t) -> list[tuple[int, int, list[int]]]:
        """Build a procedure, and return each block's start, end and successors."""
        self.build(entry, self.layout.parts_of(entry))
        starts = [
            self.ops[self.blocks[at].first].address for at in range(self.block_count)
        ]
        blocks = []
        for index in range(self.block_count):
            block = self.blocks + index
            last = self.ops + block.last
            successors = self.successors + block.successors
            targets = [starts[successors[at]] for at in range(block.successor_count)]
            blocks.append((starts[index], last.address + last.size, targets))
        return blocks

    def _connect(self, source: cython.int, target: cython.int) -> cython.void:
        if target >= 0:
            edge = cython.cast(cython.pointer[Edge], self.edge_store.push())
            edge[0] = Edge(
                source,
                target,
                self.links[source].first_out,
                self.links[target].first_in,
            )
            self.links[source].first_out = self.edge_store.length - 1
            self.links[target].first_in = self.edge_store.length - 1

    def _connect_jumps(self, entry: uint64_t) -> list[int]:
        """Add the edges of direct jumps, and return the addresses of the others."""
        indirect = []
        for index in range(self.op_count):
            op = self.ops + index
            if op.flow not in (JUMP, BRANCH):
                continue
            if op.indirect:
                if not op.target:
                    indirect.append(op.address)
            elif not (
                op.flow == JUMP
                and op.target == entry
                and index > 0
                and self.ops[index - 1].role == TEARDOWN
            ):  # which would be a tail call to itself
                self._connect(index, self.index_of(op.target))
        return indirect

    def _connect_landing_pads(self, part: uint64_t) -> cython.void:
        end: uint64_t
        done: cython.int = 0
        for start, end, pad in self.layout.landing_pads(part):
            index: cython.int = self.index_of(start)
            if index < done:  # The ranges of a sound table are sorted.
                continue
            while index < self.op_count and self.ops[index].address < end:
                if self.ops[index].flow == CALL:
                    self._connect(index, self.index_of(pad))
                index += 1
            done = index

    def _connect_tables(self, jumps: Iterable[int]) -> cython.void:
        tables = JumpTables(self.decoder, self.predecessors, self.is_instruction)
        # A switch within a case can be traced only once the case is connected.
        for _ in range(_DEEPEST_SWITCH_NEST):
            resolved = tables.resolve(jumps)
            if not resolved:
                return
            for jump, targets in resolved.items():
                for target in targets:
                    self._connect(self.index_of(jump), self.index_of(target))
            self._cut_after_final_calls()
            jumps = [jump for jump in jumps if jump not in resolved]

    def _cut_after_final_calls(self) -> cython.void:
        """Turn calls that never return into traps.

        What follows such a call is reached in another way, so the callee of any other
        call need not be looked at.
        """
        for index in range(self.op_count - 1):
            op = self.ops + index
            if op.flow != CALL or not op.target:
                continue
            after: cython.int = index + 1
            while (
                after + 1 < self.op_count
                and self.ops[after].role == PADDING
                and self.links[after].first_in < 0
            ):
                after += 1
            if self.links[after].first_in >= 0 and not self.returns(op.target):
                op.flow = TRAP

    def _form_blocks(self) -> cython.void:
        self.block_store.length = self.successor_store.length = 0
        first: cython.int = 0
        for index in range(self.op_count):
            self.links[index].block = self.block_store.length
            if (
                not self.falls_through(index)
                or self.ops[index].flow == BRANCH
                or self.links[index].first_out >= 0
                or self.links[index + 1].first_in >= 0
            ):
                block = cython.cast(cython.pointer[Block], self.block_store.push())
                block[0] = Block(first, index, 0, 0)
                first = index + 1
        self.blocks = cython.cast(cython.pointer[Block], self.block_store.data)
        self.block_count = self.block_store.length
        edges = cython.cast(cython.pointer[Edge], self.edge_store.data)
        for index in range(self.block_count):
            block = self.blocks + index
            block.successors = self.successor_store.length
            if self.falls_through(block.last):
                cython.cast(cython.p_int, self.successor_store.push())[0] = index + 1
            edge: cython.int = self.links[block.last].first_out
            while edge >= 0:
                successor = cython.cast(cython.p_int, self.successor_store.push())
                successor[0] = self.links[edges[edge].target].block
                edge = edges[edge].next_out
            block.successor_count = self.successor_store.length - block.successors
        self.successors = cython.cast(cython.p_int, self.successor_store.data)

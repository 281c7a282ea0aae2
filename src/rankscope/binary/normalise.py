# cython: wraparound=False, infer_types=True
"""Turn the forest of machine loops into one of source loops.

A shared line does not make two loops the same, since one line or one macro can hold
several. Columns and the shape of the code decide.
"""

from collections.abc import Callable

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rankscope.binary.decoder import ATOMIC, CALL, PADDING

from rankscope.binary.loops import Loop, LoopFinder
from rankscope.binary.sites import Sites


@cython.cfunc
@cython.exceptval(check=False)
def _on_one_line(one: Loop, other: Loop) -> cython.bint:
    same: cython.bint = (
        one.position.line != 0
        and one.position.line == other.position.line
        and one.position.file == other.position.file
        and one.context.shared == other.context.shared
    )
    return same


@cython.cfunc
def _fuse(loop: Loop, other: Loop) -> cython.void:
    loop.absorb(other)
    loop.entry = min(loop.entry, other.entry)
    loop.irreducible |= other.irreducible
    loop.vector_bits = max(loop.vector_bits, other.vector_bits)
    loop.copies += other.copies
    loop.footprint = None


class Normaliser:
    """``callee`` returns the link name behind a call's target, or an empty one."""

    def __init__(
        self, finder: LoopFinder, sites: Sites, callee: Callable[[int], str]
    ) -> None:
        self.graph = finder.graph
        self.finder = finder
        self.sites = sites
        self.callee = callee

    def dissolve_irreducible(self, outer: Loop) -> cython.void:
        children, outer.children = outer.children, []
        loop: Loop
        for loop in children:
            self.dissolve_irreducible(loop)
            if loop.irreducible:
                outer.absorb(loop)
            else:
                outer.children.append(loop)

    def dissolve_runtime_loops(self, outer: Loop) -> cython.void:
        children, outer.children = outer.children, []
        loop: Loop
        for loop in children:
            invented: cython.bint = self._is_runtime_loop(loop)
            self.dissolve_runtime_loops(loop)
            if invented:
                outer.absorb(loop)
            else:
                outer.children.append(loop)

    def _is_runtime_loop(self, loop: Loop) -> cython.bint:
        """Recognise fetching the next chunk or section, and compare-and-swap."""
        fetches: cython.bint = False
        swaps: cython.bint = False
        block: cython.int
        for block in loop.blocks:
            node = self.graph.blocks + block
            for index in range(node.first, node.last + 1):
                op = self.graph.ops + index
                swaps |= op.role == ATOMIC
                name: str = self.callee(op.target) if op.flow == CALL else ""
                if name.startswith("__aarch64_cas"):
                    swaps = True
                elif name.startswith(("GOMP_", "__kmpc_dispatch_")):
                    if name.endswith("_start") or "_init" in name:
                        return False  # a loop around the whole construct
                    fetches |= name.startswith("GOMP_sections_next") or (
                        "_next" in name and bool(loop.children)
                    )
        if swaps and not loop.children and len(loop.blocks) <= 3:
            return len(self._lines(loop)) <= 2
        return fetches

    def merge_nests(self, outer: Loop) -> cython.void:
        children, outer.children = outer.children, []
        loop: Loop
        same = [self.is_same_loop(outer, loop) for loop in children]
        for loop, is_same in zip(children, same, strict=True):
            self.merge_nests(loop)
            if is_same:
                _fuse(outer, loop)
            else:
                outer.children.append(loop)

    def is_same_loop(self, outer: Loop, inner: Loop) -> cython.bint:
        """Recognise a loop that was strip-mined, or split in two by jump threading."""
        if not _on_one_line(outer, inner):
            return False
        if outer.headless or inner.headless:
            return outer.headless and inner.headless
        if outer.irreducible and inner.irreducible:
            return True
        if outer.position.column != inner.position.column:
            return False
        # A true nest, as from one macro, leaves the inner loop for the outer test.
        block: cython.int
        for block in inner.blocks:
            test: cython.int = self.graph.blocks[block].last
            position = self.sites.position_in(test, inner.context)
            if (
                position.line == inner.position.line
                and position.column == inner.position.column
                and self.finder.leaves(block, outer)
            ):
                return True
        exits: cython.int = 0
        for block in outer.blocks:
            exits += self.finder.leaves(block, outer)
        return exits == 0

    def merge_copies(self, outer: Loop) -> cython.void:
        loop: Loop
        if len(outer.children) > 1:
            # Nests first, since a peeled iteration leaves its inner loops beside one.
            children = [loop for loop in outer.children if loop.children]
            children += [loop for loop in outer.children if not loop.children]
            outer.children = []
            for loop in children:
                if not self._merge_into(outer.children, loop):
                    outer.children.append(loop)
        for loop in outer.children:
            self.merge_copies(loop)

    def _merge_into(self, originals: list[Loop], loop: Loop) -> cython.bint:
        original: Loop
        for original in originals:
            if self._lost_its_header(original, loop):
                original.position, original.tests_last = loop.position, loop.tests_last
            elif not (
                self._are_copies(original, loop)
                or self._lost_its_header(loop, original)
            ):
                continue
            _fuse(original, loop)
            return True
        for original in originals:
            if original.children and self._merge_into(original.children, loop):
                return True
        return False

    def _are_copies(self, one: Loop, other: Loop) -> cython.bint:
        if not _on_one_line(one, other):
            return False
        first, second = self._footprint(one), self._footprint(other)
        if first.isdisjoint(second):
            return one.headless and other.headless
        if len(first) > 1 or len(second) > 1:
            return True
        # All the code of a macro or an array statement has one position.
        if one.vector_bits != other.vector_bits:
            return True
        first, second = self._operations(one), self._operations(other)
        return first <= second or second <= first

    def _lost_its_header(self, loop: Loop, original: Loop) -> cython.bint:
        """Recognise a vectorised copy with only the lines of the original's body."""
        if not (
            loop.vector_bits > 0
            and loop.vector_bits >= original.vector_bits
            and not original.children
            and loop.context.shared == original.context.shared
            and loop.position.file == original.position.file
            and original.position.line < loop.position.line <= original.last_line
        ):
            return False
        return not self._footprint(loop).isdisjoint(self._footprint(original))

    def _footprint(self, loop: Loop) -> set[int]:
        if loop.footprint is not None:
            return loop.footprint
        footprint: set[int] = set()
        block: cython.int
        for block in loop.blocks:
            node = self.graph.blocks + block
            for op in range(node.first, node.last + 1):
                position = self.sites.position_in(op, loop.context)
                line: uint64_t = position.line
                inside: cython.bint = position.line >= loop.position.line
                if inside and self.graph.ops[op].role != PADDING:
                    footprint.add(line << 16 | position.column)
        for child in loop.children:
            footprint |= self._footprint(child)
        loop.footprint = footprint
        return footprint

    def _operations(self, loop: Loop) -> set[int]:
        """Return the mnemonics of a loop and the targets of its calls."""
        operations: set[int] = set()
        block: cython.int
        for block in loop.blocks:
            node = self.graph.blocks + block
            for index in range(node.first, node.last + 1):
                op = self.graph.ops + index
                if op.flow == CALL:
                    operations.add(~int(op.target))
                elif op.role != PADDING and not op.target:
                    operations.add(op.mnemonic)
        return operations

    def merge_unsafely(self, outer: Loop) -> cython.void:
        """Fuse loops that share any line, as hpcstruct did in 2009."""
        groups: list[tuple[Loop, set[tuple[int, int, int]]]] = []
        loop: Loop
        other: Loop
        for loop in outer.children:
            lines = self._lines(loop)
            apart = []
            for other, other_lines in groups:
                shared: cython.bint = loop.context.shared == other.context.shared
                if not shared or lines.isdisjoint(other_lines):
                    apart.append((other, other_lines))
                    continue
                if other.position.line <= loop.position.line:
                    loop, other = other, loop
                _fuse(loop, other)
                lines |= other_lines
            groups = [*apart, (loop, lines)]
        outer.children = [group[0] for group in groups]
        for loop in outer.children:
            self.merge_unsafely(loop)

    def _lines(self, loop: Loop) -> set[tuple[int, int, int]]:
        lines: set[tuple[int, int, int]] = set()
        block: cython.int
        for block in loop.blocks:
            node = self.graph.blocks + block
            for op in range(node.first, node.last + 1):
                position = self.sites.sites[op].position
                if position.line and self.graph.ops[op].role != PADDING:
                    context = self.sites.context(op).shared
                    lines.add((context, position.file, position.line))
        for child in loop.children:
            lines |= self._lines(child)
        return lines

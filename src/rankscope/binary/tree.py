# cython: wraparound=False, infer_types=True
"""Weave a procedure's loops, inlined calls and statements into one tree, and pack it.

Code that the compiler moved into a callee's loop stays in that loop, since that is
where it runs. Every instruction goes to exactly one statement.
"""

import cython
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.rankscope.binary.decoder import CALL
from cython.cimports.rankscope.binary.records import (
    INLINE,
    LOOP,
    STATEMENT,
    InlineDetails,
    LoopDetails,
    Record,
)
from cython.cimports.rankscope.binary.sites import Position
from cython.cimports.rankscope.binary.tables import sort_by_address
from cython.cimports.rankscope.binary.tree import Node, Ranked, Run

from rankscope.binary.loops import Loop, LoopFinder
from rankscope.binary.options import Options
from rankscope.binary.sites import Context, Sites
from rankscope.binary.symbolise import Symboliser
from rankscope.binary.tables import Vector


class TreeBuilder:
    """``strings`` numbers the texts that the packed trees refer to."""

    def __init__(
        self, finder: LoopFinder, sites: Sites, symboliser: Symboliser, options: Options
    ) -> None:
        self.graph = finder.graph
        self.finder = finder
        self.sites = sites
        self.symboliser = symboliser
        self.files = symboliser.debug_info.files
        self.coalesce = options.statements
        self.drop_empty = options.empty_scopes
        self.strings = {"": 0}
        self.node_store = Vector(cython.sizeof(Node))
        self.run_store = Vector(cython.sizeof(Run))
        self.bucket_store = Vector(cython.sizeof(cython.int))
        self.ranked = Vector(cython.sizeof(Ranked))
        self.output = Vector(cython.sizeof(uint64_t))

    def take_strings(self) -> list[str]:
        """Return the texts of the trees built so far, and start a new list."""
        strings, self.strings = self.strings, {"": 0}
        return list(strings)

    def build(self, root: Loop) -> bytes:
        """Return the records of the current procedure, given its numbered loops."""
        self.node_store.length = self.run_store.length = self.output.length = 0
        self.bucket_store.fill(self.graph.op_count + 1, -1)
        self.loops: list[Loop] = []
        self.loop_nodes: list[int] = []
        self._add_loops(root, self._add(LOOP, -1, 0, 0, Position(0, 0, 0)))
        self._add_statements()
        if self.coalesce and root.children:
            for index in range(self.node_store.length):
                if self.nodes[index].kind == STATEMENT:
                    self._move_to_deepest(index)
        self._assign_runs()
        self._write_children(0, 0)
        records: bytes = self.output.data[: self.output.length * 8]
        return records

    def _add(
        self,
        kind: cython.int,
        parent: cython.int,
        loop: cython.int,
        context: cython.int,
        position: Position,
    ) -> cython.int:
        index: cython.int = self.node_store.length
        node = cython.cast(cython.pointer[Node], self.node_store.push())
        self.nodes = cython.cast(cython.pointer[Node], self.node_store.data)
        node[0] = Node(
            kind, loop, context, position, parent, -1, -1, -1, -1, -1, index, 0, 0
        )
        bucket = self._bucket(context, position)
        node.same_hash, bucket[0] = bucket[0], index
        if parent >= 0:
            node.next_sibling = self.nodes[parent].first_child
            self.nodes[parent].first_child = index
        return index

    def _bucket(self, context: cython.int, position: Position) -> cython.p_int:
        digest: cython.uint = context
        digest = digest * 40503 + position.line
        buckets = cython.cast(cython.p_int, self.bucket_store.data)
        return buckets + digest % cython.cast(cython.uint, self.bucket_store.length)

    def _find(
        self,
        kind: cython.int,
        loop: cython.int,
        context: cython.int,
        position: Position,
    ) -> cython.int:
        index: cython.int = self._bucket(context, position)[0]
        while index >= 0:
            node = self.nodes + index
            if (
                node.kind == kind
                and node.loop == loop
                and _is_at(node, context, position)
            ):
                break
            index = node.same_hash
        return index

    def _add_loops(self, loop: Loop, node: cython.int) -> cython.void:
        self.loops.append(loop)
        self.loop_nodes.append(node)
        child: Loop
        for child in loop.children:
            parent: cython.int = self._scope(loop, child.context)
            shared: cython.int = child.context.shared
            self._add_loops(
                child, self._add(LOOP, parent, child.index, shared, child.position)
            )

    def _scope(self, loop: Loop, context: Context) -> cython.int:
        """Return the node for code of a context that lies directly in a loop."""
        if context.caller is None or context.holds(loop.context):
            return self.loop_nodes[loop.index]
        node: cython.int = self._find(INLINE, loop.index, context.shared, context.call)
        if node < 0:
            parent: cython.int = self._scope(loop, context.caller)
            node = self._add(INLINE, parent, loop.index, context.shared, context.call)
        return node

    def _add_statements(self) -> cython.void:
        statement: cython.int = -1
        run = cython.cast(cython.pointer[Run], cython.NULL)
        last_loop: cython.int = -1
        for index in range(self.graph.op_count):
            op = self.graph.ops + index
            site = self.sites.sites + index
            loop: cython.int = self.finder.visits[self.graph.links[index].block].loop
            if (
                loop != last_loop
                or op.address != run.end
                or site.context != (site - 1).context
                or site.position.line != (site - 1).position.line
                or site.position.file != (site - 1).position.file
            ):
                context: Context = self.sites.context(index)
                statement = -1
                if self.coalesce:
                    statement = self._find(
                        STATEMENT, loop, context.shared, site.position
                    )
                if statement < 0:
                    parent: cython.int = self._scope(self.loops[loop], context)
                    statement = self._add(
                        STATEMENT, parent, loop, context.shared, site.position
                    )
                run = cython.cast(cython.pointer[Run], self.run_store.push())
                run[0] = Run(op.address, op.address, statement, -1)
                last_loop = loop
            run.end += op.size
            self.nodes[statement].has_call |= op.flow == CALL

    def _move_to_deepest(self, statement: cython.int) -> cython.void:
        """Give a line's code to its copy in the deepest loop of the nest, if any.

        A line that merely strayed into that loop does not draw the rest in after it.
        """
        node = self.nodes + statement
        deepest: Loop = self.loops[node.loop]
        if not deepest.children:
            return
        outer: Loop = deepest
        index: cython.int = self._bucket(node.context, node.position)[0]
        while index >= 0:
            other = self.nodes + index
            if (
                other.kind == STATEMENT
                and other.loop != node.loop
                and outer.holds(other.loop)
                and _is_at(other, node.context, node.position)
            ):
                loop: Loop = self.loops[other.loop]
                if _spans(loop, node) and (other.has_call or not node.has_call):
                    if deepest.holds(loop.index):
                        deepest, node.moved_to = loop, index
                    elif not loop.holds(deepest.index):
                        node.moved_to = statement  # Rival loops claim it.
                        return
            index = other.same_hash

    def _assign_runs(self) -> cython.void:
        runs = cython.cast(cython.pointer[Run], self.run_store.data)
        for index in range(self.run_store.length):
            run = runs + index
            statement: cython.int = run.statement
            while self.nodes[statement].moved_to != statement:
                statement = self.nodes[statement].moved_to
            node = self.nodes + statement
            if node.last_run < 0:
                node.first_run = node.last_run = index
            elif runs[node.last_run].end == run.start:
                runs[node.last_run].end = run.end
            else:
                runs[node.last_run].next = index
                node.last_run = index
            while statement >= 0 and not self.nodes[statement].has_code:
                self.nodes[statement].has_code = True
                statement = self.nodes[statement].parent

    def _write_children(self, parent: cython.int, depth: cython.int) -> cython.void:
        """Write the scopes within one, by line and then in order of creation."""
        first: cython.Py_ssize_t = self.ranked.length
        child: cython.int = self.nodes[parent].first_child
        while child >= 0:
            node = self.nodes + child
            if node.has_code or not self.drop_empty:
                key = cython.cast(uint64_t, node.position.line) << 32 | child
                entry = cython.cast(cython.pointer[Ranked], self.ranked.push())
                entry[0] = Ranked(key, child)
            child = node.next_sibling
        count: cython.Py_ssize_t = self.ranked.length - first
        ranked = cython.cast(cython.pointer[Ranked], self.ranked.data)
        sort_by_address(ranked + first, count, cython.sizeof(Ranked))
        for index in range(first, first + count):
            ranked = cython.cast(cython.pointer[Ranked], self.ranked.data)
            self._write(ranked[index].node, depth)
        self.ranked.length = first

    def _write(self, index: cython.int, depth: cython.int) -> cython.void:
        node = self.nodes + index
        runs = cython.cast(cython.pointer[Run], self.run_store.data)
        words: cython.int = 0 if node.kind == STATEMENT else 2
        run: cython.int = node.first_run
        while run >= 0:
            words, run = words + 2, runs[run].next
        file = self._text(self.files[node.position.file] or "")
        record = cython.cast(cython.pointer[Record], self.output.extend(2 + words))
        record[0] = Record(node.kind, depth, words, file, node.position.line)
        if node.kind == LOOP:
            loop: Loop = self.loops[node.loop]
            cython.cast(cython.pointer[LoopDetails], record + 1)[0] = LoopDetails(
                loop.entry, loop.irreducible, loop.vector_bits, loop.copies
            )
        elif node.kind == INLINE:
            context: Context = self.sites.contexts[node.context]
            callee = context.function
            cython.cast(cython.pointer[InlineDetails], record + 1)[0] = InlineDetails(
                self._text(callee.shown or self.symboliser.name_of(callee) or "?"),
                self._text(callee.link_name),
                self._text(self.files[callee.file] or ""),
                callee.line,
            )
        bounds = cython.cast(cython.pointer[uint64_t], record + 1)
        run = node.first_run
        while run >= 0:
            bounds[0], bounds[1] = runs[run].start, runs[run].end
            bounds, run = bounds + 2, runs[run].next
        if node.first_child >= 0:
            self._write_children(index, depth + 1)

    def _text(self, text: str) -> cython.uint:
        number = self.strings.get(text)
        if number is None:
            number = self.strings[text] = len(self.strings)
        return number


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _is_at(
    node: cython.pointer[Node], context: cython.int, position: Position
) -> cython.bint:
    same: cython.bint = (
        node.context == context
        and node.position.line == position.line
        and node.position.file == position.file
    )
    return same


@cython.cfunc
@cython.exceptval(check=False)
def _spans(loop: Loop, statement: cython.pointer[Node]) -> cython.bint:
    """Return whether a statement lies between a loop's first and last lines."""
    within: cython.bint = (
        statement.context == loop.context.shared
        and statement.position.file == loop.position.file
        and 0 < loop.position.line <= statement.position.line <= loop.last_line
    )
    return within

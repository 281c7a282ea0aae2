# cython: wraparound=False, infer_types=True
"""What the code of one machine loop says about its source: tests, lines and markers.

For C and C++, gcc leaves a *marker* in the line table where each statement begins,
even one that has no code. Optimisation moves markers far less than instructions.
"""

import cython
from cython.cimports.libc.limits import INT_MAX
from cython.cimports.rankscope.binary.decoder import BRANCH, CALL, PADDING
from cython.cimports.rankscope.binary.evidence import ALL_CODE, TESTS, TRANSFERS
from cython.cimports.rankscope.binary.sites import Position

from rankscope.binary.loops import Loop, LoopFinder
from rankscope.binary.sites import Context, Sites
from rankscope.binary.tables import Vector

_NOWHERE = cython.declare(Position, Position(0, INT_MAX, 0))


@cython.cfunc
@cython.exceptval(check=False)
def _earlier(one: Position, other: Position) -> Position:
    """Return the earlier of two positions, taking column 0 for unknown."""
    if one.line != other.line:
        return one if one.line < other.line else other
    return one if other.column == 0 or 0 < one.column <= other.column else other


class Evidence:
    """Answers questions about ``loop``. A position not found has line ``INT_MAX``.

    Only positions in ``file``, from line ``floor`` on, count as the loop's.
    """

    def __init__(self, finder: LoopFinder, sites: Sites) -> None:
        self.graph = finder.graph
        self.finder = finder
        self.sites = sites
        self.has_markers = False
        self.directive_line = 0
        self.op_store = Vector(cython.sizeof(cython.int))

    def _gather(self, loop: Loop) -> cython.void:
        """List the instructions of a loop, without its padding and inner loops."""
        self.loop = loop
        self.op_store.length = 0
        block: cython.int
        for block in loop.blocks:
            node = self.graph.blocks + block
            for op in range(node.first, node.last + 1):
                if self.graph.ops[op].role != PADDING:
                    cython.cast(cython.p_int, self.op_store.push())[0] = op
        self.ops = cython.cast(cython.p_int, self.op_store.data)
        self.op_count = self.op_store.length

    def _is_test(self, op: cython.int) -> cython.bint:
        return self.graph.ops[op].flow == BRANCH and self.finder.is_test(
            self.graph.links[op].block, self.loop
        )

    def _begins_statement(self, op: cython.int) -> cython.bint:
        site = self.sites.sites + op
        for index in range(site.first_row, site.end_row):
            row = self.sites.rows + index
            if row.begins_statement and row.line == site.position.line:
                return True
        return False

    def _level(self) -> Context:
        """Return the innermost context that holds the loop's tests and its body."""
        level: Context | None = None
        for index in range(self.op_count):
            op: cython.int = self.ops[index]
            if self._is_test(op) and self.sites.sites[op].position.line:
                context = self.sites.context(op)
                level = context if level is None else level.common(context)
        child: Loop
        for child in self.loop.children:
            level = child.context if level is None else level.common(child.context)
        if level is None:
            level = self.sites.context(self.graph.blocks[self.loop.header].first)
        if level.caller is None:
            return level
        # The tests may all lie in an iterator's operator, or stray code of the caller
        # may lie in a callee's loop. Whole statements, or much code, are not stray.
        widest: Context = level
        strays: cython.int = 0
        for index in range(self.op_count):
            op = self.ops[index]
            context = self.sites.context(op)
            if level.holds(context) or not self.sites.sites[op].position.line:
                continue
            if self.graph.ops[op].flow in (BRANCH, CALL) or (
                self.has_markers and self._begins_statement(op)
            ):
                level = level.common(context)
            else:
                strays += 1
                widest = widest.common(context)
        if 3 * strays >= self.op_count and not self.loop.children:
            return widest.common(level)
        return level

    def _choose_file(self) -> cython.void:
        """Prefer a test's file, and among those the function's own."""
        function = self.loop.context.function
        best: cython.int = -1
        self.file = function.file
        for index in range(self.op_count):
            position = self.sites.position_in(self.ops[index], self.loop.context)
            rank: cython.int = 2 * self._is_test(self.ops[index])
            rank += position.file == function.file
            if position.line and rank > best:
                best, self.file = rank, position.file
        self.floor = max(function.line, 1) if self.file == function.file else 1
        if self.directive_line and self.loop.context.caller is None:
            self.floor = self.directive_line + 1

    def _counts(self, position: Position) -> cython.bint:
        counts: cython.bint = position.file == self.file and position.line >= self.floor
        return counts

    def _earliest(self, evidence: cython.int) -> Position:
        """Return the earliest position among some instructions and the inner loops."""
        found: Position = _NOWHERE
        for index in range(self.op_count):
            op: cython.int = self.ops[index]
            if (
                evidence == ALL_CODE
                or (evidence == TESTS and self._is_test(op))
                or (evidence == TRANSFERS and self.graph.ops[op].flow in (BRANCH, CALL))
            ):
                position = self.sites.position_in(op, self.loop.context)
                if self._counts(position):
                    found = _earlier(found, position)
        child: Loop
        for child in self.loop.children:
            position = child.position
            context: Context = child.context
            while (
                context.caller is not None and context.depth > self.loop.context.depth
            ):
                position, context = context.call, context.caller
            if self._counts(position):
                found = _earlier(found, position)
        return found

    def _first_own_row(self, op: cython.int) -> cython.int:
        """Skip the markers of code that merely falls into the loop at this address.

        They are told from the loop's own by indentation.
        """
        site = self.sites.sites + op
        first: cython.int = site.first_row
        if op == 0 or not self.graph.falls_through(op - 1):
            return first
        if self.loop.holds(self.finder.visits[self.graph.links[op - 1].block].loop):
            return first
        if self.graph.ops[op - 1].role == PADDING:
            return first
        inner: cython.int = -1
        for index in range(site.end_row - 1, first - 1, -1):
            row = self.sites.rows + index
            if row.begins_statement and row.file == self.file:
                if inner >= 0 and row.column >= self.sites.rows[inner].column:
                    return index + 1
                inner = index
        return first

    def _earliest_marker(self, only_line: cython.int) -> Position:
        """Return the loop's first statement marker, on one line unless that is 0."""
        found: Position = _NOWHERE
        for index in range(self.op_count):
            op: cython.int = self.ops[index]
            for at in range(self._first_own_row(op), self.sites.sites[op].end_row):
                row = self.sites.rows + at
                position = Position(row.file, row.line, row.column)
                wanted: cython.bint = only_line == 0 or row.line == only_line
                if wanted and row.begins_statement and self._counts(position):
                    found = _earlier(found, position)
        return found

    def _starts_outside(self, inside: Position) -> cython.bint:
        """Return whether the line has a marker to the left of one in the loop.

        That is the keyword of a ``for`` or ``while``, or its initialisation.
        """
        outside: cython.bint = self._indent(inside) < inside.column
        return outside

    def _indent(self, line: Position) -> cython.int:
        """Return the column of the first marker on a line, in the whole procedure."""
        column: cython.int = INT_MAX
        for op in range(self.graph.op_count):
            site = self.sites.sites + op
            for index in range(site.first_row, site.end_row):
                row = self.sites.rows + index
                same: cython.bint = row.line == line.line and row.file == line.file
                if same and row.begins_statement:
                    column = min(column, row.column)
        return column

    def _last_marker(self, line: cython.int) -> cython.int:
        """Return the column of the loop's last marker on a line: a header's step."""
        column: cython.int = 0
        for index in range(self.op_count):
            op: cython.int = self.ops[index]
            for at in range(self._first_own_row(op), self.sites.sites[op].end_row):
                row = self.sites.rows + at
                if row.begins_statement and row.line == line and row.file == self.file:
                    column = max(column, row.column)
        return column

    def _marked_test(self) -> Position:
        """Return the earliest test that has a marker of its own.

        The condition of a loop has one, unlike that of an ``if``, or a test that
        merely inherits the line before it.
        """
        found: Position = _NOWHERE
        for index in range(self.op_count):
            op: cython.int = self.ops[index]
            test = self.sites.position_in(op, self.loop.context)
            if not (self._is_test(op) and self._counts(test)):
                continue
            first = self.graph.blocks[self.graph.links[op].block].first
            for at in range(self._first_own_row(first), self.sites.sites[op].end_row):
                row = self.sites.rows + at
                same: cython.bint = row.line == test.line and row.column == test.column
                if same and row.begins_statement:
                    found = _earlier(found, test)
        return found

    def _has_code(self, line: cython.int) -> cython.bint:
        for index in range(self.op_count):
            if self.sites.position_in(self.ops[index], self.loop.context).line == line:
                return True
        return self._inner_loop_by(line)

    def _skip_lambdas(self, test_line: cython.int) -> cython.void:
        """Ignore the markers that a lambda defined above the loop leaves in it."""
        for index in range(self.op_count):
            op: cython.int = self.ops[index]
            own: Position = self.sites.sites[op].position
            call: Position = self.sites.position_in(op, self.loop.context)
            if self._counts(own) and own.line < min(test_line, call.line):
                self.floor = own.line + 1

    def _inner_loop_by(self, line: cython.int) -> cython.bint:
        """Return whether an inner loop of this function starts on or above a line."""
        child: Loop
        for child in self.loop.children:
            if 0 < child.position.line <= line and child.context is self.loop.context:
                return True
        return False

    def _measure(self) -> cython.void:
        """Find the last line of the loop."""
        loop: Loop = self.loop
        loop.last_line = 0
        for index in range(self.op_count):
            op: cython.int = self.ops[index]
            position = self.sites.position_in(op, loop.context)
            if position.file == self.file:
                loop.last_line = max(loop.last_line, position.line)
        child: Loop
        for child in loop.children:
            if child.context is loop.context and child.position.file == self.file:
                loop.last_line = max(loop.last_line, child.last_line)

    def _marker_before(self, limit: Position) -> Position:
        """Return the last marker of the procedure on a line above a position."""
        found = Position(limit.file, 0, 0)
        for op in range(self.graph.op_count):
            site = self.sites.sites + op
            for index in range(site.first_row, site.end_row):
                row = self.sites.rows + index
                if row.begins_statement and row.file == limit.file:
                    later: cython.bint = row.line > found.line or (
                        row.line == found.line and row.column > found.column
                    )
                    if later and row.line < limit.line:
                        found = Position(row.file, row.line, row.column)
        return found

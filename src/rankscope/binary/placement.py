# cython: wraparound=False, infer_types=True
"""Find the function and the source line that each machine loop stems from.

A loop's tests are the best witnesses, but they mislead where the source has the test
last (``do ... while``), in the middle (``for (;;)``) or nowhere (under OpenMP). For C
and C++, gcc leaves a marker where each statement begins, even one that has no code,
and those settle it. Otherwise the lines and columns of the code must do.
"""

import cython
from cython.cimports.libc.limits import INT_MAX
from cython.cimports.rankscope.binary.decoder import BRANCH, CALL, PADDING
from cython.cimports.rankscope.binary.sites import Position

from rankscope.binary.loops import Loop, LoopFinder
from rankscope.binary.sites import Context, Sites
from rankscope.binary.tables import Vector

# Which instructions to believe. Compilers rarely move a branch or a call.
_TESTS = cython.declare(cython.int, 0)
_TRANSFERS = cython.declare(cython.int, 1)
_ALL_CODE = cython.declare(cython.int, 2)

_NOWHERE = cython.declare(Position, Position(0, INT_MAX, 0))
_PRAGMA_COLUMN = cython.declare(cython.int, 9)  # of "omp", which gcc points at
_LONGEST_HEADER = cython.declare(cython.int, 5)  # lines, up to the first statement


@cython.cfunc
@cython.exceptval(check=False)
def _earlier(one: Position, other: Position) -> Position:
    """Return the earlier of two positions, taking column 0 for unknown."""
    if one.line != other.line:
        return one if one.line < other.line else other
    return one if other.column == 0 or 0 < one.column <= other.column else other


class Placer:
    def __init__(
        self, finder: LoopFinder, sites: Sites, forward_substitution: bool
    ) -> None:
        self.graph = finder.graph
        self.finder = finder
        self.sites = sites
        self.forward_substitution = forward_substitution
        self.op_store = Vector(cython.sizeof(cython.int))

    def place_all(
        self, root: Loop, openmp: cython.bint, directive_line: cython.int
    ) -> cython.void:
        """Place the numbered loops of a procedure that has lines.

        ``openmp`` says that it calls that runtime or is one of its regions, which
        then starts at ``directive_line``.
        """
        producer: str = self.sites.unit.producer
        self.from_gcc = producer.startswith("GNU")
        self.has_markers = (
            self.from_gcc
            and self.sites.unit.language != "fortran"
            and self.sites.unit.has_markers
        )
        self.openmp = openmp
        self.simd = self.has_markers and "-fopenmp" in producer
        self.directive_line = directive_line
        for loop in root.children:
            self._place(loop)
            if (openmp or self.simd) and self.forward_substitution:
                self._place_governed(loop, 0)

    def _place(self, loop: Loop) -> cython.void:
        for child in loop.children:
            self._place(child)
        self._gather(loop)
        loop.context = self._level()
        self._choose_file()
        self._measure()
        test: Position = self._earliest(_TESTS)
        if not self.forward_substitution:
            self.floor = 1
            loop.first = loop.position = self._earliest(_ALL_CODE)
        elif self.has_markers:
            self._place_by_markers(test)
        else:
            self._place_by_code(test)
        if loop.position.line == INT_MAX:
            self.floor = 1
            loop.first = loop.position = self._earliest(_ALL_CODE)
        if loop.position.line == INT_MAX:
            loop.position = Position(0, 0, 0)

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
                evidence == _ALL_CODE
                or (evidence == _TESTS and self._is_test(op))
                or (
                    evidence == _TRANSFERS and self.graph.ops[op].flow in (BRANCH, CALL)
                )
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
        """Return whether the line has anything to the left of a marker in the loop.

        That is the keyword of a ``for`` or ``while``, or its initialisation.
        """
        for op in range(self.graph.op_count):
            site = self.sites.sites + op
            for index in range(site.first_row, site.end_row):
                row = self.sites.rows + index
                if (
                    row.line == inside.line
                    and row.file == inside.file
                    and row.column < inside.column
                ):
                    return True
        return False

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

    def _place_by_markers(self, test: Position) -> cython.void:
        loop: Loop = self.loop
        marked: Position = self._marked_test()
        if marked.line < loop.last_line and not self._inner_loop_by(marked.line):
            loop.first = loop.position = marked
            return
        marker: Position = self._earliest_marker(test.line)
        if marker.line != INT_MAX and self._starts_outside(marker):
            loop.first = loop.position = test
            return
        self._skip_lambdas(test.line)
        marker = self._earliest_marker(0)
        loop.first = marker if marker.line <= test.line else test
        loop.position = test if test.line == loop.first.line else loop.first
        if marker.line > test.line or marker.line == INT_MAX:
            loop.headless = False
        elif self.openmp:
            loop.headless = not self._is_header(marker)
        elif self.simd and len(loop.blocks) == 1 and marked.line == INT_MAX:
            loop.headless = test.line >= loop.last_line and not self._is_header(marker)
        if not loop.headless and loop.first.line < test.line:
            loop.position = self._keyword_from(marker)
        child: Loop
        for child in loop.children:  # as in a loop that hands out chunks
            if self.openmp and child.headless and child.first.line == loop.first.line:
                loop.headless = True

    def _keyword_from(self, marker: Position) -> Position:
        """Pass the markers of empty statements above a ``do`` or ``for (;;)``."""
        for _ in range(_LONGEST_HEADER):
            self.floor = marker.line + 1
            following: Position = self._earliest_marker(0)
            if following.column != marker.column or (
                self._has_code(marker.line) or self._has_code(following.line)
            ):
                break
            marker = following
        return marker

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

    def _is_header(self, marker: Position) -> cython.bint:
        """Tell whether a loop's first marker is of its header or of a statement."""
        if self._starts_outside(marker):
            return True
        if self._inner_loop_by(marker.line):
            return False
        has_body: cython.bint = self.loop.last_line > marker.line
        is_if: cython.bint = False
        parts: cython.int = 0
        indent: cython.int = INT_MAX
        for index in range(self.op_count):
            op: cython.int = self.ops[index]
            line: cython.int = self.sites.position_in(op, self.loop.context).line
            is_if |= line == marker.line and self.graph.ops[op].flow == BRANCH
            for at in range(self._first_own_row(op), self.sites.sites[op].end_row):
                row = self.sites.rows + at
                if row.begins_statement and row.file == marker.file:
                    if row.line == marker.line and row.column > marker.column:
                        parts += 1
                    elif row.line > marker.line:
                        indent = min(indent, row.column)
        if indent == marker.column:
            return False  # The next statement lines up with it.
        if parts or indent < marker.column:
            return True  # It has a condition and a step, or ends in a brace.
        return has_body and not is_if and not self._is_lone_brace(marker)

    def _is_lone_brace(self, marker: Position) -> cython.bint:
        """Recognise the marker that C++ has for a ``{`` below a governed header."""
        if self.sites.unit.language != "c++":
            return False
        before: Position = self._marker_before(marker)
        below: cython.bint = before.line < marker.line - 1 and (
            before.line == self.directive_line or before.column == _PRAGMA_COLUMN
        )
        return below

    def _inner_loop_by(self, line: cython.int) -> cython.bint:
        """Return whether an inner loop of this function starts on or above a line."""
        child: Loop
        for child in self.loop.children:
            if 0 < child.position.line <= line and child.context is self.loop.context:
                return True
        return False

    def _place_by_code(self, test: Position) -> cython.void:
        loop: Loop = self.loop
        if not self.from_gcc and self._is_directive(test):
            self.floor = test.line + 1
            loop.first = loop.position = self._earliest(_ALL_CODE)
            return
        loop.position = self._earliest(_TRANSFERS)
        if loop.position.line == test.line:
            loop.position = test
        loop.first = self._earliest(_ALL_CODE)
        before: cython.int = 0
        for index in range(self.op_count):
            position = self.sites.position_in(self.ops[index], loop.context)
            before += self._counts(position) and position.line < loop.position.line
        loop.tests_last = test.line >= loop.last_line
        if loop.tests_last or (3 * before >= self.op_count and not loop.children):
            loop.position = loop.first
        loop.headless = (
            self.from_gcc
            and self.openmp
            and (
                loop.tests_last
                or test.line != loop.position.line
                or self._inner_loop_by(test.line)
            )
        )

    def _is_directive(self, test: Position) -> cython.bint:
        """Tell if clang put a test on a ``#pragma``: the next line is not indented."""
        leftmost: cython.int = INT_MAX
        for index in range(self.op_count):
            position = self.sites.position_in(self.ops[index], self.loop.context)
            if self._counts(position) and position.column:
                if position.line == test.line + 1:
                    leftmost = min(leftmost, position.column)
                elif position.column < test.column:
                    return False
        return leftmost != INT_MAX and test.column in (1, leftmost)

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

    def _place_governed(self, loop: Loop, governed_line: cython.int) -> cython.void:
        """Move loops under OpenMP directives from their bodies up to their headers."""
        # Without markers, an array assignment looks headless too.
        if governed_line and not self.has_markers:
            loop.headless = loop.headless and loop.first.line == governed_line
        if loop.headless and loop.position.line:
            governed_line = loop.first.line
            loop.position = Position(loop.first.file, self._line_before(loop), 0)
        for child in loop.children:
            self._place_governed(child, governed_line)

    def _line_before(self, loop: Loop) -> cython.int:
        """Return the header's line, if anything is left of it, or else guess."""
        body: Position = loop.first
        found: cython.int = 0
        if self.has_markers and self.sites.unit.language == "c++":
            brace: Position = self._marker_before(body)
            while brace.line and brace.column == body.column:
                body, brace = brace, self._marker_before(brace)
            found = brace.line if brace.column > max(body.column, _PRAGMA_COLUMN) else 0
        elif self.has_markers and self.openmp:  # In C it computes the loop's bounds.
            for op in range(self.graph.op_count):
                position = self.sites.position_in(op, loop.context)
                inside = loop.holds(self.finder.visits[self.graph.links[op].block].loop)
                if position.file == body.file and found < position.line < body.line:
                    found = found if inside else position.line
        if found > max(self.directive_line, body.line - _LONGEST_HEADER):
            return found
        above: cython.int = max(body.line - 1, 1)
        return above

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

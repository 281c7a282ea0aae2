# cython: wraparound=False, infer_types=True
"""Find the function and the source line that each machine loop stems from.

A loop's tests are the best witnesses, but they mislead where the source has the test
last (``do ... while``), in the middle (``for (;;)``) or nowhere (under OpenMP). Markers
of statements settle it where there are any; otherwise lines and columns must do.
"""

import cython
from cython.cimports.libc.limits import INT_MAX
from cython.cimports.rankscope.binary.decoder import BRANCH
from cython.cimports.rankscope.binary.evidence import ALL_CODE, TESTS, TRANSFERS
from cython.cimports.rankscope.binary.sites import Position

from rankscope.binary.evidence import Evidence
from rankscope.binary.loops import Loop
from rankscope.binary.normalise import Normaliser

_PRAGMA_COLUMN = cython.declare(cython.int, 9)  # of "omp", which gcc points at
_LONGEST_HEADER = cython.declare(cython.int, 5)  # lines, up to the first statement


class Placer(Evidence):
    def __init__(self, normaliser: Normaliser, forward_substitution: bool) -> None:
        super().__init__(normaliser.finder, normaliser.sites)
        self.normaliser = normaliser
        self.forward_substitution = forward_substitution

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
        test: Position = self._earliest(TESTS)
        if not self.forward_substitution:
            self.floor = 1
            loop.first = loop.position = self._earliest(ALL_CODE)
        elif self.has_markers:
            self._place_by_markers(test)
            self._mend_borrowed_line()
        else:
            self._place_by_code(test)
        if loop.position.line == INT_MAX:
            self.floor = 1
            loop.first = loop.position = self._earliest(ALL_CODE)
        if loop.position.line == INT_MAX:
            loop.position = Position(0, 0, 0)

    def _place_by_markers(self, test: Position) -> cython.void:
        loop: Loop = self.loop
        marked: Position = self._marked_test()
        if marked.line < loop.last_line and not self._inner_loop_by(marked.line):
            loop.first = loop.position = marked
            return
        marker: Position = self._earliest_marker(test.line)
        if (
            marker.line == INT_MAX
            and marked.line == self._earliest_marker(0).line != INT_MAX
        ):
            test = marker = marked  # An earlier test only inherited its line.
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

    def _mend_borrowed_line(self) -> cython.void:
        """Catch a loop whose test has no line, and inherits that of an inner loop."""
        loop: Loop = self.loop
        loop.step = self._last_marker(loop.position.line)
        if not loop.irreducible and self._borrows_its_line():
            marker: Position = self._earliest_marker(0)
            if marker.line < loop.first.line:
                loop.first = marker
            loop.first.column = self._indent(loop.first)
            loop.headless = self.openmp
            if not self.openmp:
                loop.position = Position(self.file, self._line_before(loop), 0)
        child: Loop
        for child in loop.children:  # as in a loop that hands out chunks
            if self.openmp and child.headless and child.first.line == loop.first.line:
                loop.headless = True

    def _borrows_its_line(self) -> cython.bint:
        """Tell if the loop has only an inner loop's header, without that one's step."""
        loop: Loop = self.loop
        child: Loop
        for child in loop.children:
            if (
                child.context is loop.context
                and child.position.line == loop.position.line
                and child.step > loop.step
                and child.position.column == loop.position.column
                and self._indent(child.position) < child.step
                and not child.headless
                and not self.normaliser.is_same_loop(loop, child)
            ):
                return True
        return False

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

    def _place_by_code(self, test: Position) -> cython.void:
        loop: Loop = self.loop
        if not self.from_gcc and self._is_directive(test):
            self.floor = test.line + 1
            loop.first = loop.position = self._earliest(ALL_CODE)
            return
        loop.position = self._earliest(TRANSFERS)
        if loop.position.line == test.line:
            loop.position = test
        loop.first = self._earliest(ALL_CODE)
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
        if self.floor < loop.position.line < INT_MAX and self._is_at_its_body(test):
            loop.position = Position(self.file, loop.position.line - 1, 0)

    def _is_at_its_body(self, test: Position) -> cython.bint:
        """Tell if the loop's line is that of its first statement, below its keyword."""
        line: cython.int = self.loop.position.line
        if self.loop.vector_bits:
            return self.from_gcc and self._is_plain_statement(line)
        if self.from_gcc or not line < test.line < INT_MAX:
            return False
        return not (self._is_outdented(line) or self._inner_loop_by(line))

    def _is_plain_statement(self, line: cython.int) -> cython.bint:
        """Tell a vectorised statement from an array assignment, which is its own loop.

        Only the latter has several blocks. gcc 16 numbers a line's blocks in the low
        byte of the discriminator, and above that says that this is a copy.
        """
        for index in range(self.op_count):
            op: cython.int = self.ops[index]
            site = self.sites.sites + op
            if self.graph.ops[op].vector_bits and site.position.line == line:
                number = self.sites.rows[site.end_row - 1].discriminator
                plain: cython.bint = number > 0xFF and (number & 0xFF) <= 1
                return plain
        return False

    def _is_outdented(self, line: cython.int) -> cython.bint:
        """Tell if a line has code to the left of all later ones, as a header has."""
        own: cython.int = INT_MAX
        later: cython.int = INT_MAX
        for index in range(self.op_count):
            position = self.sites.position_in(self.ops[index], self.loop.context)
            if self._counts(position) and position.column:
                if position.line == line:
                    own = min(own, position.column)
                elif position.line > line:
                    later = min(later, position.column)
        return own < later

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
        if leftmost == INT_MAX:  # The directive may go on for several lines.
            return self.openmp and test.column == 1
        return test.column in (1, leftmost)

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
        """Return the header's line if it left a marker, or else that above the body.

        In C the marker is of the loop's bounds, and in C++ of the brace that ends it.
        """
        body: Position = loop.first
        above: Position = self._marker_before(body) if self.has_markers else body
        # The body may start above the statement that was taken for its first.
        while 0 < body.line - above.line <= 2 and above.column == body.column:
            if above.column == _PRAGMA_COLUMN and above.line < body.line - 1:
                break
            body, above = above, self._marker_before(above)
        near: cython.bint = body.line - _LONGEST_HEADER < above.line < body.line
        if self.sites.unit.language == "c++":
            near = near and above.column > max(body.column, _PRAGMA_COLUMN)
        else:
            near = near and self.openmp and above.line > self.directive_line
            near = near and self._indent(above) > body.column
        line: cython.int = above.line if near else max(body.line - 1, 1)
        return line

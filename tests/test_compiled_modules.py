import ast

import pytest
from support import ROOT

COMPILED = [
    path
    for path in sorted((ROOT / "src").rglob("*.py"))
    if path.read_bytes().startswith(b"# cython:")
]


def bare_exception_lists(source):
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ExceptHandler)
        and isinstance(node.type, ast.Tuple)
        and not ast.get_source_segment(source, node.type).startswith("(")
    ]


@pytest.mark.parametrize(("caught", "lines"), [("A, B", [2]), ("(A, B)", [])])
def test_bare_exception_lists_are_found(caught, lines):
    assert bare_exception_lists(f"try: pass\nexcept {caught}: pass") == lines


def test_no_compiled_module_lists_exceptions_without_parentheses():
    """Cython 3.3 reads ``except A, B`` as Python 2 did, and so catches only A."""
    found = {path: bare_exception_lists(path.read_text()) for path in COMPILED}
    assert found
    assert not {path: lines for path, lines in found.items() if lines}

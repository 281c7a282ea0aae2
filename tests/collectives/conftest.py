import pytest

from rankscope.collectives import registry


@pytest.fixture
def own_registry(monkeypatch):
    """Let a test register algorithms that no other test sees."""
    known = {
        operation: registry.algorithms_of(operation) for operation in registry._known
    }
    monkeypatch.setattr(registry, "_known", known)

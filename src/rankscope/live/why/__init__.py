"""Say who waits for whom in a running job. Start at ``diagnosis.diagnose``."""

CONFIRMATION_SECONDS = 0.6
"""For how long a rank must stand still to count as blocked, by default."""

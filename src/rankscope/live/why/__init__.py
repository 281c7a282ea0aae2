"""Say who waits for whom in a running job. Start at ``diagnosis.diagnose``."""

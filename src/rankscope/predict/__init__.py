"""Questions put to the replay engine: how long, why, and what to change."""

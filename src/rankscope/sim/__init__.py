"""The replay engine: the event loop, message matching and bandwidth sharing."""

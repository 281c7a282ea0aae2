"""Running jobs: finding them, reaching their hosts, and inspecting their ranks."""

TIMEOUT = 15.0
"""How long to wait for other hosts, by default."""
CPU_INTERVAL = 0.2
"""For how long to measure a rank's use of its core, by default."""

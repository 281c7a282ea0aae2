"""Running jobs: finding them, reaching their hosts, and inspecting their ranks."""

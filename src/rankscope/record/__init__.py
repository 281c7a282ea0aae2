"""The library preloaded into a job, what it publishes, and what it records."""

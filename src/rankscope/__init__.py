"""Why an MPI job is stuck, where its time goes, and how it would run elsewhere."""

__version__ = "0.1.0"

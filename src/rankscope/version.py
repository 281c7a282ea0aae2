"""Apart, so that an older Python can read it and pip can say which one is needed."""

__version__ = "0.1.0"

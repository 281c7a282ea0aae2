"""Where rankscope keeps what it can make again."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """Return a folder of the user's cache, which this creates if need be."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(base, "rankscope", name)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder

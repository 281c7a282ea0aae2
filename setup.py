"""Compile every module whose first line is a ``# cython:`` directive."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SOURCE = Path("src")
JOBS = min(os.cpu_count() or 1, 8)
# The build for fuzzing: a bad index or a missing object raises instead of crashing.
CHECKED = os.environ.get("RANKSCOPE_CHECKED") == "1"


def compiled_modules() -> list[Extension]:
    return [
        Extension(
            ".".join(path.relative_to(SOURCE).with_suffix("").parts),
            [str(path)],
            # No fused multiply-add, so that predictions are equal on every processor.
            extra_compile_args=["-O2", "-g0", "-ffp-contract=off"],
        )
        for path in sorted(SOURCE.rglob("*.py"))
        if path.read_bytes().startswith(b"# cython:")
    ]


if __name__ == "__main__":
    setup(
        ext_modules=cythonize(
            compiled_modules(),
            build_dir="build/checked" if CHECKED else "build/cython",
            include_path=[str(SOURCE)],
            nthreads=JOBS,
            compiler_directives={
                "language_level": 3,
                "auto_pickle": False,
                "boundscheck": CHECKED,
                "initializedcheck": CHECKED,
                "nonecheck": CHECKED,
            },
        ),
        options={"build_ext": {"parallel": JOBS}},
    )

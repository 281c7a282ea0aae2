"""Compile every module whose first line is a ``# cython:`` directive."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

SOURCE = Path("src")
JOBS = min(os.process_cpu_count() or 1, 8)
# The build for fuzzing: a bad index or a missing object raises instead of crashing.
CHECKED = os.environ.get("RANKSCOPE_CHECKED") == "1"
BUILD = Path("build", "checked" if CHECKED else "cython")


def compiled_modules() -> list[Extension]:
    return [
        Extension(
            ".".join(path.relative_to(SOURCE).with_suffix("").parts),
            [str(path)],
            # No fused multiply-add, so that predictions are equal on every processor.
            # Cython writes some helpers that it then does not call.
            extra_compile_args=[
                "-O2",
                "-g0",
                "-ffp-contract=off",
                "-Wno-unused-function",
            ],
        )
        for path in sorted(SOURCE.rglob("*.py"))
        if path.read_bytes().startswith(b"# cython:")
    ]


class BuildExtensions(build_ext):
    """Translates only when it compiles, and compiles a checkout only once."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or JOBS
        if self.inplace:
            # Each editable install would start afresh, in a temporary folder.
            self.build_lib = str(BUILD / "lib")

    def build_extensions(self) -> None:
        translated = cythonize(
            self.extensions,
            build_dir=str(BUILD),
            include_path=[str(SOURCE)],
            nthreads=JOBS,
            quiet=not self.verbose,
            compiler_directives={
                "language_level": 3,
                "auto_pickle": False,
                "boundscheck": CHECKED,
                "initializedcheck": CHECKED,
                "nonecheck": CHECKED,
            },
        )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
        super().build_extensions()

    def copy_extensions_to_source(self) -> None:
        self.force = True  # the other build's copy may be the newer
        super().copy_extensions_to_source()


if __name__ == "__main__":
    setup(ext_modules=compiled_modules(), cmdclass={"build_ext": BuildExtensions})

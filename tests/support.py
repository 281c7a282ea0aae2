"""What tests in every folder share."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
COMMAND = Path(sys.executable).with_name("rankscope")


def require(condition, reason):
    """Skip the test on a user's machine, and fail it in CI, which has everything."""
    if condition:
        return
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def require_program(name, package):
    path = shutil.which(name)
    require(path, f"needs {name} (Debian package {package})")
    return path


def shared(*parts):
    """Return a path in the reference data, which lies beside the checkout."""
    path = ROOT.parent.joinpath("shared", *parts)
    require(path.exists(), f"needs the reference data in ../shared/{'/'.join(parts)}")
    return path


def rankscope(*args, status=0, **options):
    """Run the installed command, and check its exit status and manners."""
    done = subprocess.run(
        [COMMAND, *map(str, args)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def rankscope_json(command, *args, **options):
    return json.loads(rankscope(command, "--json", *args, **options).stdout)

"""The check on the direction of imports can fail."""

import subprocess
import sys

import pytest

from support import ROOT

CHECK = ROOT / ".ci" / "check_layers.py"


@pytest.mark.parametrize(
    ("file", "line", "fault"),
    [
        ("python/orderengine/_train.py", "from . import sweeps", "thin may not use sweeps"),
        ("python/orderengine/sweeps/job.py", "from .. import merge", "sweeps may not use analysis"),
        ("python/orderengine/analysis/a/b.py", "def f(): from ...cli.sweep import run", "analysis may not use cli"),
        ("triton_backend/kernels/plan.py", "import orderengine.studies", "kernels may not use studies"),
        ("csrc/cpu/tiles.cpp", '#include "../cuda/plan.h"', "cpu may not use cuda"),
        ("csrc/bindings/module.cpp", '#include "core/error.h"', "bindings may not use core"),
        ("python/orderengine/cli/sweep.py", "from ..sweeps import load", None),
        ("csrc/cpu/tiles.cpp", '#include "host/group.h"', None),
    ],
)
def test_a_use_against_the_layers_is_named(tmp_path, file, line, fault):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text(f"\n{line}\n")
    checked = subprocess.run([sys.executable, CHECK, tmp_path], capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stderr) == ((1, f"{tmp_path / file}:2: {fault}\n") if fault else (0, ""))

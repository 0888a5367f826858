"""The examples work against the installed package, from outside the checkout."""

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT

EXAMPLES = ROOT / "examples"


def output_of(*command, **environment):
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def config(*flags):
    return output_of(sys.executable, "-m", "orderengine", "config", *flags)


@pytest.fixture
def project(tmp_path):
    return shutil.copytree(EXAMPLES / "embed", tmp_path / "my simulator")


def test_embed_with_find_package(project):
    output_of("cmake", "-S", project, "-B", project / "build", "-GNinja", f"-Dorderengine_DIR={config('--cmake-dir')}")
    output_of("cmake", "--build", project / "build")
    assert "have learned" in output_of(project / "build" / "pendulums")


@pytest.mark.parametrize("source", ["config", pytest.param("pkg-config", marks=pytest.mark.system)])
def test_embed_with_flags(project, source):
    if source == "config":
        flags = config("--cflags", "--libs")
    else:
        flags = output_of("pkg-config", "--cflags", "--libs", "orderengine", PKG_CONFIG_PATH=config("--pkg-config-dir"))
    strict = ["-std=c++17", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
    output_of("c++", *strict, project / "pendulums.cpp", *shlex.split(flags), "-o", project / "pendulums")
    assert "have learned" in output_of(project / "pendulums")


def test_config_as_json():
    values = json.loads(config("--json"))
    assert shlex.split(config("--libs")) == values["libs"]
    assert Path(values["cmake_dir"], "orderengineConfig.cmake").is_file()


def test_the_cartpole_agents_learn():
    first, *_, last = runpy.run_path(str(EXAMPLES / "cartpole.py"))["main"]()
    assert last > 4 * first

"""The examples work against the installed package, from outside the checkout."""

import json
import os
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import orderengine as oe
from orderengine import nn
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


def test_the_population_in_c_learns_resumes_to_the_same_bits_and_opens_in_python(project):
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror"]
    program, flags = project / "population", shlex.split(config("--cflags", "--libs"))
    output_of("cc", *strict, project / "population.c", *flags, "-lm", "-o", program)
    whole, parts = project / "whole.oes", project / "parts.oes"
    output_of(program, "300", whole)
    for ticks in ("70", "230"):
        output_of(program, ticks, parts)
    assert parts.read_bytes() == whole.read_bytes()

    block = [nn.LayerNorm(16), nn.Linear(16, 16), nn.Activation("gelu"), nn.Linear(16, 16)]
    net = oe.Network([nn.Linear(2, 16), nn.Residual(block), nn.Linear(16, 1)], loss="mse")
    speed, push = np.random.default_rng(0).uniform(-1, 1, (2, 100))
    law = oe.Dataset(np.column_stack([speed, push]), push - 1.1 * speed * abs(speed))
    assert np.median(oe.evaluate(net, oe.State.load(whole).weights, law).loss) < 0.05 * law.y.var()


def test_config_as_json():
    values = json.loads(config("--json"))
    assert shlex.split(config("--libs")) == values["libs"]
    assert Path(values["cmake_dir"], "orderengineConfig.cmake").is_file()


def test_the_cartpole_agents_learn():
    first, *_, last = runpy.run_path(str(EXAMPLES / "cartpole.py"))["main"]()
    assert last > 4 * first

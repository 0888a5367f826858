"""A contestant that fails costs the benchmark its own score alone."""

import json
import subprocess
import sys

from support import ROOT

CONTESTANTS = """
import os
import numpy as np
from benchmarks.contest import Entry

def enter(workload, inputs, fault=None):
    if workload.steps == 1 and fault == "raises":
        raise RuntimeError("no such card")
    if workload.steps == 1 and fault == "dies":
        os._exit(1)
    value = 2 if workload.steps == 1 and fault == "errs" else 1
    return [Entry("", lambda: np.full((workload.runs, 3), value), np.asarray)]
"""

CONTEST = """
import json, sys
from dataclasses import replace
import benchmarks
benchmarks.__path__.append(sys.path[0])
from benchmarks.contest import Contest, Contestant
from benchmarks.workloads import WORKLOADS

if __name__ == "__main__":
    faults = "raises", None, "dies", "errs"
    with Contest(Contestant(str(fault), "entrants", "enter", {"fault": fault}) for fault in faults) as contest:
        held = [contest.hold(replace(WORKLOADS[0], runs=2, steps=steps), 1) for steps in (1, 2)]
    print(json.dumps([{name: score.failure or score.seconds for name, score in each.items()} for each in held]))
"""


def test_the_others_are_timed_and_the_failed_come_back(tmp_path):
    (tmp_path / "entrants.py").write_text(CONTESTANTS)
    (tmp_path / "contest.py").write_text(CONTEST)
    (tmp_path / "benchmarks").symlink_to(ROOT / "benchmarks")
    done = subprocess.run([sys.executable, tmp_path / "contest.py"], capture_output=True, text=True, check=True)
    first, second = json.loads(done.stdout)
    assert first["raises"] == "RuntimeError: no such card"
    assert first["dies"].startswith("BrokenProcessPool")
    assert first["errs"] == "AssertionError: its deltas are off by 1"
    assert all(0 < seconds < 1 for seconds in (first["None"], *second.values()))

import dataclasses

import numpy as np
import pytest

import orderengine as oe
from support import random_problem

PHASES = ("validation", "packing", "training", "evaluation", "copies")


@pytest.mark.parametrize("held_out", [False, True])
def test_the_phases_that_ran_have_a_share_of_the_total(target, held_out):
    problem = random_problem(oe.MLP([6, 9, 4]))
    timings = problem.train(target, held_out=problem.data if held_out else None).timings
    seconds = dataclasses.asdict(timings)
    assert {phase for phase in PHASES if seconds[phase] > 0} == set(PHASES) - (set() if held_out else {"evaluation"})
    assert sum(seconds[phase] for phase in PHASES) <= timings.total
    assert timings.gflops == timings.operations / timings.total / 1e9


@pytest.mark.parametrize("gaps", [0, 0.4])
def test_operations_count_the_examples_that_were_read(target, gaps):
    problem = random_problem(oe.MLP([6, 9, 4]), runs=20, gaps=gaps)
    assert problem.train(target).timings.operations == np.count_nonzero(problem.orders >= 0) * (4 * 54 + 6 * 36)

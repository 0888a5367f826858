import dataclasses

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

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


def test_three_billion_operations_in_two_seconds_are_one_and_a_half_gflops():
    timings = random_problem(oe.MLP([6, 9, 4])).train().timings
    assert dataclasses.replace(timings, operations=3_000_000_000, training=1, total=2).gflops == 1.5
    assert dataclasses.replace(timings, total=0).gflops == 0


@pytest.mark.parametrize("gaps", [0, 0.4])
def test_operations_are_those_that_pytorch_counts(target, gaps):
    embedding = (5, 3) if gaps and target.embeddings else None
    problem = random_problem(oe.MLP([6, 9, 4], embedding=embedding), runs=20, gaps=gaps)
    read = torch.as_tensor(problem.data.x[problem.orders[problem.orders >= 0]])
    with FlopCounterMode(display=False) as counter:
        oe.to_torch(problem.net, problem.init[0])(read if embedding else read.float()).sum().backward()
    assert problem.train(target).timings.operations == counter.get_total_flops()

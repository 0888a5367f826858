"""Exchanges with PyTorch on a real GPU. The emulator's memory is no use to it."""

import numpy as np
import pytest
import torch

import orderengine as oe
from support import REFERENCE, assert_same_bits, random_problem

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU")

PROBLEM = random_problem(oe.MLP([6, 9, 4]), oe.Adam(0.01), runs=3)


def test_tensors_still_being_written_on_a_side_stream():
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        source = torch.tensor(PROBLEM.init, device="cuda")
        init = torch.zeros_like(source)
        torch.cuda._sleep(200_000_000)
        init.copy_(source)
        result = PROBLEM.train(init=init, stream=stream, keep_on_gpu=True)
        deltas = torch.from_dlpack(result.deltas)
    assert deltas.data_ptr() == result.deltas.address
    assert_same_bits(deltas.cpu().numpy(), PROBLEM.train(REFERENCE).deltas)


def test_strided_tensors():
    x = torch.tensor(np.tile(PROBLEM.data.x, 2), device="cuda")
    data = oe.Dataset(x[:, :6], PROBLEM.data.y)
    assert_same_bits(PROBLEM.but(data=data).train(), PROBLEM.train(REFERENCE))
    with pytest.raises(ValueError, match="rows must be contiguous"):
        oe.Dataset(x[:, ::2], PROBLEM.data.y)


@pytest.mark.parametrize("kernel", ["fused", "tiled"])
def test_triton_takes_and_gives_tensors(kernel):
    problem = PROBLEM.but(orders=np.tile(PROBLEM.orders, 4))  # enough steps for both CUDA graphs
    x, y, orders, init = (
        torch.tensor(array, device="cuda") for array in (problem.data.x, problem.data.y, problem.orders, problem.init)
    )
    result = problem.but(data=oe.Dataset(x, y), orders=orders, init=init).train(
        backend="triton", kernel=kernel, keep_on_gpu=True
    )
    assert result.deltas.is_cuda
    np.testing.assert_allclose(result.deltas.cpu().numpy(), problem.train(REFERENCE).deltas, atol=1e-4)

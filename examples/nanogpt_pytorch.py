"""Times one run of nanogpt.py beside the same recipe in PyTorch, from the same weights and on the same batches."""

import argparse
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import nanogpt
import numpy as np
import torch
from nanogpt import BATCH, BETAS, CLIP_NORM, DECAY, DIM, HEADS, LAYERS, LR
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

import orderengine as oe


def logits(tensors: Sequence[Tensor], tokens: Tensor) -> Tensor:
    take = iter(tensors).__next__
    table = take()
    x = functional.embedding(tokens, table) + take()
    for _ in range(LAYERS):
        qkv = functional.linear(functional.layer_norm(x, [DIM], take()), take())
        q, k, v = qkv.unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + functional.linear(heads.transpose(1, 2).flatten(2), take())
        hidden = functional.gelu(functional.linear(functional.layer_norm(x, [DIM], take()), take()))
        x = x + functional.linear(hidden, take())
    return functional.linear(functional.layer_norm(x, [DIM], take()), table)


def train_in_pytorch(net: oe.Transformer, data: oe.Dataset, steps: int) -> NDArray[np.floating]:
    tensors = [torch.tensor(tensor, requires_grad=True) for tensor in net.unflatten(net.init(0, "gpt2")).values()]
    groups = [
        {"params": [tensor for tensor in tensors if tensor.ndim == axes], "weight_decay": decay}
        for axes, decay in ((1, 0), (2, DECAY))
    ]
    optimizer = torch.optim.AdamW(groups, betas=BETAS, fused=True)
    order = nanogpt.batches(data, steps, [0]).to_array(BATCH).reshape(steps, BATCH)
    for batch, factor in zip(order, nanogpt.rate_factors(steps), strict=True):
        for group in optimizer.param_groups:
            group["lr"] = LR * factor
        x, y = (torch.tensor(side[batch], dtype=torch.int64) for side in (data.x, data.y))
        functional.cross_entropy(logits(tensors, x).flatten(0, 1), y.flatten()).backward()
        torch.nn.utils.clip_grad_norm_(tensors, CLIP_NORM)
        optimizer.step()
        optimizer.zero_grad()
    return torch.nn.utils.parameters_to_vector(tensors).detach().numpy()


def main(arguments: Sequence[str] | None = None) -> dict[str, NDArray[np.floating]]:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 file")
    parser.add_argument("--steps", type=int, default=nanogpt.STEPS)
    options = parser.parse_args(arguments)
    try:
        if options.steps < 1:
            raise ValueError("--steps must be at least 1")
        net, training, validation = nanogpt.read_text(options.text)
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")

    trainers: dict[str, Callable[[int], NDArray[np.floating]]] = {
        "orderengine": lambda steps: nanogpt.train(net, training, [0], [0], steps)[0],
        "PyTorch": lambda steps: train_in_pytorch(net, training, steps),
    }
    weights = {}
    for name, trainer in trainers.items():
        trainer(2)  # loads what it needs
        began = time.perf_counter()
        weights[name] = trainer(options.steps)
        seconds = time.perf_counter() - began
        print(f"{name}: {seconds:.1f} s, validation loss {oe.evaluate(net, weights[name], validation).loss[0]:.4f}")
    return weights


if __name__ == "__main__":
    main()

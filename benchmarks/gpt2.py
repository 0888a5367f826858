"""distilgpt2 in the engine and in Transformers: do the logits agree, and how long does a step take?"""

from __future__ import annotations

import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

import orderengine as oe
from orderengine.inputs.sample_books import sample_books

from . import output

MODEL = "distilbert/distilgpt2"
STEPS, BATCH_SIZE, CONTEXT, LR = 4, 4, 64, 1e-5


def _pytorch_step(model: Any, optimizer: torch.optim.Optimizer, rows: torch.Tensor) -> float:
    """Seconds. The first step, which may allocate, is left out."""
    times = []
    for batch in rows.split(BATCH_SIZE):
        began = time.perf_counter()
        logits = model(input_ids=batch[:, :-1], use_cache=False).logits
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), batch[:, 1:].flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:])


def run(rounds: int, out: Path) -> None:
    model = transformers.GPT2LMHeadModel.from_pretrained(MODEL)  # without dropout
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL).encode(sample_books()[0].ending, verbose=False)
    net, weights = oe.from_torch(model)
    with torch.no_grad():
        theirs = model(torch.tensor([tokens[:1024]])).logits.numpy()
    gap = float(np.abs(oe.predict(net, weights, [tokens[:1024]])[0] - theirs).max())
    print(f"Over 1,024 positions the logits differ by at most {gap:.1e}; the largest is {np.abs(theirs).max():.0f}.\n")

    net, weights = oe.from_torch(model, context=CONTEXT)
    rows = np.reshape(tokens[: STEPS * BATCH_SIZE * (CONTEXT + 1)], (-1, CONTEXT + 1))
    data, seconds = oe.Dataset(rows[:, :-1], rows[:, 1:]), {}
    for ours, kind in ((oe.SGD(LR), torch.optim.SGD), (oe.AdamW(LR), torch.optim.AdamW)):
        optimizer, samples = kind(model.parameters(), LR, fused=True), []
        for _ in range(rounds):
            timings = oe.train(net, data, range(len(data)), init=weights, optimizer=ours, batch_size=BATCH_SIZE).timings
            step = _pytorch_step(model, optimizer, torch.tensor(rows))
            samples.append((timings.training / STEPS, step, timings.total - timings.training))
        seconds[kind.__name__] = np.median(samples, axis=0).tolist()
    output.print_table(
        ["Optimizer", "orderengine, s a step", "PyTorch, s a step", "Ratio", "A call's packing and copies, s"],
        [[name, f"{a:.2f}", f"{b:.2f}", f"{b / a:.2f}", f"{call:.2f}"] for name, (a, b, call) in seconds.items()],
    )
    output.save_json(out / "gpt2.json", {"largest_gap": gap, "seconds": seconds})

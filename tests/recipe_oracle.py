"""Whole runs under any recipe, by PyTorch's optimizers and parameter groups in float64, one run at a time."""

import fnmatch
import math

import numpy as np
import torch
from torch import nn

import orderengine as oe
from oracle import Model
from support import of_run


class Muon(torch.optim.Optimizer):
    """The algorithm in the documentation of torch.optim.Muon, which itself orthogonalises in bfloat16."""

    def __init__(self, params, **settings):
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            (weight,), mu, (a, b, c) = group["params"], group["momentum"], group["ns_coefficients"]
            buffer = self.state[weight]["buffer"] = mu * self.state[weight].get("buffer", 0) + weight.grad
            x = (1 - mu) * (weight.grad + mu * buffer if group["nesterov"] else buffer)
            x = x / x.norm().clamp(min=group["eps"])
            for _ in range(int(group["ns_steps"])):
                x = a * x + b * x @ x.T @ x + c * x @ x.T @ x @ x.T @ x
            rows, columns = weight.shape
            is_matched = group["adjust_lr_fn"] == "match_rms_adamw"
            adjustment = 0.2 * math.sqrt(max(rows, columns)) if is_matched else math.sqrt(max(1, rows / columns))
            weight -= group["lr"] * (group["weight_decay"] * weight + adjustment * x)


class Lion(torch.optim.Optimizer):
    """Algorithm 2 of Chen et al. 2023."""

    def __init__(self, params, **settings):
        super().__init__(params, settings)

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            (weight,), (beta1, beta2) = group["params"], group["betas"]
            momentum = self.state[weight].get("momentum", 0)
            weight -= group["lr"] * (
                (beta1 * momentum + (1 - beta1) * weight.grad).sign() + group["weight_decay"] * weight
            )
            self.state[weight]["momentum"] = beta2 * momentum + (1 - beta2) * weight.grad


OPTIMIZERS = {"muon": Muon, "lion": Lion}


def factor_at(schedule, step, steps):
    """As the manual states them, with the standard library's cosine."""
    if schedule is None or isinstance(schedule, np.ndarray):
        return 1 if schedule is None else schedule[step]
    given = schedule.settings
    warmup, steps, end = given["warmup"], given.get("steps", steps), given.get("end")
    if step < warmup or schedule.shape == "constant":
        return min(1, (step + 1) / max(warmup, 1))
    if schedule.shape == "step":
        return given["gamma"] ** ((step - warmup) // given.get("step_size", math.ceil((steps - warmup) / 3)))
    u = min(1, (step - warmup) / (steps - warmup))
    return end + (1 - end) * (1 - u if schedule.shape == "linear" else (1 + math.cos(math.pi * u)) / 2)


def hidden_matrices(net):
    matrices = [name for name, shape in net.shapes.items() if len(shape) == 2]
    linear = [name for name in matrices if "embedding" not in name and "positions" not in name]
    return linear if isinstance(getattr(net, "layers", [None])[-1], oe.nn.TiedHead) else linear[:-1]


def _optimizers(model, ours, kinds):
    """One for each tensor that trains."""
    settings = ours.__getstate__()
    shared = {name: settings.pop(name) for name in ("schedule", "clip_norm", "lr_scale", "decay_scale")}
    tensors = dict(zip(model.net.shapes, model.parameters(), strict=True))
    hidden = hidden_matrices(model.net)

    def scale(scales, name):
        return [1, *(factor for key, factor in (shared[scales] or {}).items() if fnmatch.fnmatchcase(name, key))][-1]

    for name, tensor in tensors.items():
        own, kind = dict(settings), kinds.get(ours._KIND) or getattr(torch.optim, type(ours).__name__)
        if isinstance(ours, oe.Muon):
            adamw = {"betas": own.pop("betas"), "eps": own.pop("adamw_eps"), "lr": own.pop("adamw_lr") or own["lr"]}
            if name not in hidden:
                own, kind = adamw | {"weight_decay": own["weight_decay"]}, torch.optim.AdamW
        own["lr"] *= scale("lr_scale", name)
        own["weight_decay"] *= scale("decay_scale", name)
        tensor.requires_grad_(scale("lr_scale", name) != 0)
        if tensor.requires_grad:
            yield kind([tensor], **own), own["lr"]


def example_losses(model, x, y, label_smoothing=0.0):
    """Each example's summed loss, and its count of terms."""
    losses, terms = [], []
    for k in range(len(x)):
        outputs, wanted = model.scored(x[k : k + 1], y[k : k + 1])
        if model.net.loss == "cross_entropy":
            model.criterion = nn.CrossEntropyLoss(label_smoothing=label_smoothing)
        terms.append(len(wanted))
        losses.append(model.loss_of(outputs, wanted) * len(wanted) if len(wanted) else 0 * outputs.sum())
    return torch.stack(losses), np.array(terms)


def _train_run(problem, kinds):
    model, recipe, ours = Model(problem.net, problem.init[0]), problem.recipe, problem.optimizer
    optimizers = list(_optimizers(model, ours, kinds))
    weights = np.ravel(recipe.get("example_weights", np.ones(len(problem.data))))
    steps = np.array_split(problem.orders[0], range(problem.batch_size, problem.orders.shape[1], problem.batch_size))
    batches = [slots[slots >= 0] for slots in steps if (slots >= 0).any()]
    start, taken, total, count = model.weights(), 0, 0, 0
    for batch in batches:
        losses, terms = example_losses(
            model, problem.data.x[batch], problem.data.y[batch], recipe.get("label_smoothing", 0)
        )
        if not terms.sum():
            continue
        loss = losses @ torch.tensor(weights[batch], dtype=torch.float64)
        model.zero_grad()
        (loss / terms.sum()).backward()
        if ours.clip_norm is not None:
            nn.utils.clip_grad_norm_(model.parameters(), ours.clip_norm)
        for optimizer, lr in optimizers:
            optimizer.param_groups[0]["lr"] = lr * factor_at(ours.schedule, taken, len(batches))
            optimizer.step()
        taken, total, count = taken + 1, total + loss.item(), count + terms.sum()
    return model.weights() - start, [total / count]


def train(problem, **kinds):
    """Each run's delta and mean loss. The network has no dropout. `kinds` replace the optimizers of these names."""
    runs = [_train_run(of_run(problem, run), OPTIMIZERS | kinds) for run in range(len(problem.orders))]
    return map(np.array, zip(*runs, strict=True))

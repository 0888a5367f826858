"""Derivatives through a whole run, by PyTorch's autograd through its unrolled steps in float64."""

import fnmatch

import numpy as np
import torch
from torch import nn

import orderengine as oe
from oracle import Model
from recipe_oracle import factor_at, hidden_matrices
from support import of_run

FIELDS = ("value", "by_example", "by_slot", "by_rate", "by_init", "by_probe")


class RowLosses(nn.Module):
    """The loss of each scored row, and its example."""

    def __init__(self, net):
        super().__init__()
        self.model = Model(net)

    def forward(self, data, examples, label_smoothing=0):
        x, y = data.x[examples], data.y[examples]
        outputs, wanted = self.model.scored(x, y)
        self.model.criterion.reduction, self.model.criterion.label_smoothing = "none", label_smoothing
        losses = self.model.loss_of(outputs, wanted)
        rows = (y >= 0).sum(axis=1) if y.shape == x.shape and y.dtype.kind == "i" else len(wanted) // len(x)
        return losses if losses.ndim == 1 else losses.mean(1), np.repeat(np.arange(len(x)), rows)


def root(x):
    """With the derivative 0 at 0."""
    return torch.where(x > 0, torch.where(x > 0, x, 1).sqrt(), 0)


def moved(ours, weight, gradient, state, lr, decay, count, is_hidden):
    if isinstance(ours, oe.SGD):
        gradient = gradient + decay * weight
        state["b"] = ours.momentum * state.get("b", 0) + gradient
        return weight - lr(ours.lr) * (gradient + ours.momentum * state["b"] if ours.nesterov else state["b"])
    if isinstance(ours, oe.RMSprop):
        gradient = gradient + decay * weight
        state["v"] = ours.alpha * state.get("v", 0) + (1 - ours.alpha) * gradient**2
        state["a"] = ours.alpha * state.get("a", 0) + (1 - ours.alpha) * gradient * ours.centered
        state["b"] = ours.momentum * state.get("b", 0) + gradient / (root(state["v"] - state["a"] ** 2) + ours.eps)
        return weight - lr(ours.lr) * state["b"]
    if is_hidden:
        mu, (a, b, c), (rows, columns) = ours.momentum, ours.ns_coefficients, weight.shape
        state["b"] = mu * state.get("b", 0) + (1 - mu) * gradient
        x = mu * state["b"] + (1 - mu) * gradient if ours.nesterov else state["b"]
        x = x / root(x.square().sum()).clamp(min=ours.eps)
        for _ in range(ours.ns_steps):
            x = a * x + b * x @ x.T @ x + c * x @ x.T @ x @ x.T @ x
        adjustment = 0.2 * max(rows, columns) ** 0.5 if ours.adjust_lr_fn else max(1, rows / columns) ** 0.5
        return weight - lr(ours.lr) * (decay * weight + adjustment * x)
    (beta1, beta2), is_muon, is_coupled = ours.betas, isinstance(ours, oe.Muon), type(ours) is oe.Adam
    gradient = gradient + decay * weight * is_coupled
    state["m"] = beta1 * state.get("m", 0) + (1 - beta1) * gradient
    state["v"] = beta2 * state.get("v", 0) + (1 - beta2) * gradient**2
    direction = (
        state["m"]
        / (1 - beta1**count)
        / (root(state["v"] / (1 - beta2**count)) + (ours.adamw_eps if is_muon else ours.eps))
    )
    return weight - lr((is_muon and ours.adamw_lr) or ours.lr) * (direction + decay * weight * (not is_coupled))


def _scale(scales, name):
    return [1, *(factor for key, factor in (scales or {}).items() if fnmatch.fnmatchcase(name, key))][-1]


def _unrolled(problem, targets, probes):
    net, ours, order, size = problem.net, problem.optimizer, problem.orders[0], problem.batch_size
    module, steps = RowLosses(net), -(-len(order) // size)
    keys, step_of = [key for key, _ in module.named_parameters()], module.model.step

    def losses(weights, *arguments):
        return torch.func.functional_call(module, dict(zip(keys, weights.values(), strict=True)), arguments)

    def mean_loss(weights, data):
        step_of.slots = None
        return losses(weights, data, np.arange(len(data)))[0].mean()

    def leaf(values):
        return torch.tensor(np.array(values), dtype=torch.float64, requires_grad=True)

    by_example = leaf(np.ravel(problem.recipe.get("example_weights", np.ones(len(problem.data)))))
    by_slot, by_rate, by_probe = leaf(np.zeros(len(order))), leaf(np.zeros(steps)), leaf(np.zeros((len(probes), steps)))
    init = leaf(problem.init[0])
    parts = init.split([int(np.prod(shape)) for shape in net.shapes.values()])
    weights = {name: part.view(shape) for (name, shape), part in zip(net.shapes.items(), parts, strict=True)}
    learning = [name for name in weights if _scale(ours.lr_scale, name)]
    hidden, states, count = hidden_matrices(net) if isinstance(ours, oe.Muon) else [], {name: {} for name in weights}, 0
    non_empty = len(set(np.flatnonzero(order >= 0) // size))
    for step in range(steps):
        places = step * size + np.flatnonzero(order[step * size :][:size] >= 0)
        if not len(places):
            continue
        step_of.seed, step_of.count, step_of.slots = problem.dropout_seeds[0], count, (places - step * size).tolist()
        rows, owners = losses(weights, problem.data, order[places], problem.recipe.get("label_smoothing", 0))
        if not len(rows):
            continue
        loss = (rows * (by_example[order[places]] + by_slot[places])[owners]).mean()
        loss = loss + sum(by_probe[k, step] * mean_loss(weights, probe) for k, probe in enumerate(probes))
        gradients = torch.autograd.grad(loss, [weights[name] for name in learning], create_graph=True)
        norm = root(sum(gradient.square().sum() for gradient in gradients))
        clipping = 1 if norm + 1e-6 <= (ours.clip_norm or np.inf) else ours.clip_norm / (norm + 1e-6)
        factor = factor_at(ours.schedule, count, non_empty) + by_rate[step]
        count += 1
        for name, gradient in zip(learning, gradients, strict=True):
            lr = (factor * _scale(ours.lr_scale, name)).mul
            decay = ours.weight_decay * _scale(ours.decay_scale, name)
            weights[name] = moved(
                ours, weights[name], gradient * clipping, states[name], lr, decay, count, name in hidden
            )
    for target in targets:
        value = mean_loss(weights, target)
        leaves = by_example, by_slot, by_rate, init, by_probe
        yield value.detach(), *torch.autograd.grad(value, leaves, retain_graph=True, materialize_grads=True)


def influence(problem, targets, probes=()):
    """{field: (runs, targets, ...)}"""
    runs = [list(_unrolled(of_run(problem, run), targets, probes)) for run in range(len(problem.orders))]
    return {name: np.array([[each[k].numpy() for each in run] for run in runs]) for k, name in enumerate(FIELDS)}

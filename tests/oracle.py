"""What each call should give, worked out by PyTorch in float64, one run at a time."""

import itertools

import numpy as np
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

import orderengine as oe
from layer_oracle import Step, spelled_out, to_modules

torch.set_num_threads(1)


LOSSES = {"cross_entropy": nn.CrossEntropyLoss, "mse": nn.MSELoss, "binary_cross_entropy": nn.BCEWithLogitsLoss}


class Model(nn.Module):
    def __init__(self, net, weights=None):
        super().__init__()
        self.net = net
        self.step = Step()
        self.layers = to_modules(spelled_out(net) if isinstance(net, oe.MLP) else net.layers, self.step)
        self.criterion = LOSSES[net.loss]()
        self.double()
        if weights is not None:
            vector_to_parameters(torch.tensor(weights, dtype=torch.float64), self.parameters())

    def forward(self, x):
        x = torch.tensor(x)
        return self.layers(x.long() if isinstance(self.layers[0], nn.Embedding) else x.double())

    def scored(self, x, y):
        """The rows of the outputs that have targets, and those targets."""
        outputs = self(x)
        if outputs.ndim == 2:
            return outputs, y
        if y.shape == x.shape and y.dtype.kind == "i":
            return outputs[torch.tensor(y >= 0)], y[y >= 0]
        if y[0].size == outputs[0].numel():
            return outputs.flatten(0, 1), y.reshape(-1, outputs.shape[2])
        return outputs[:, -1], y

    def loss(self, x, y):
        return self.loss_of(*self.scored(x, y))

    def loss_of(self, outputs, y):
        y = torch.tensor(y)
        if y.ndim > 1 or outputs.shape[1] == 1:
            return self.criterion(outputs, y.double().reshape(outputs.shape))
        if self.net.loss == "mse":
            return self.criterion(outputs, nn.functional.one_hot(y.long(), outputs.shape[1]).double())
        return self.criterion(outputs, y.long())

    def accuracy(self, x, y):
        outputs, y = self.scored(x, y)
        outputs = outputs.detach().numpy()
        if y.ndim == 1 and outputs.shape[1] > 1:
            return np.mean(outputs.argmax(1) == y)
        if self.net.loss == "cross_entropy":
            return np.mean(outputs.argmax(1) == y.argmax(1))
        return None if self.net.loss == "mse" else np.mean((outputs > 0) == (y.reshape(outputs.shape) > 0.5))

    def weights(self):
        return parameters_to_vector(self.parameters()).detach().numpy().copy()


def _of_run(values, run, rank=1):
    values = np.array(values, ndmin=rank)
    return values[run if len(values) > 1 else 0]


def _optimizer(ours, run, parameters):
    def number(values):
        return float(_of_run(values, run))

    common = {"lr": number(ours.lr), "weight_decay": number(ours.weight_decay)}
    if isinstance(ours, oe.SGD):
        momentum = number(ours.momentum)
        return torch.optim.SGD(parameters, momentum=momentum, nesterov=ours.nesterov and momentum > 0, **common)
    kind = torch.optim.AdamW if isinstance(ours, oe.AdamW) else torch.optim.Adam
    return kind(parameters, betas=tuple(map(number, ours.betas)), eps=number(ours.eps), **common)


def _train_run(problem, run):
    model = Model(problem.net, _of_run(problem.init, run, 2))
    optimizer = _optimizer(problem.optimizer, run, model.parameters())
    rate, schedule = optimizer.param_groups[0]["lr"], problem.optimizer.schedule
    factors = itertools.repeat(1.0) if schedule is None else iter(_of_run(schedule, run, 2).tolist())
    order = _of_run(problem.orders, run, 2)
    path, losses, counts = [model.weights()], [], []
    for first in range(0, len(order), problem.batch_size):
        examples = order[first : first + problem.batch_size]
        batch = examples[examples != -1]
        model.step.seed = _of_run(problem.dropout_seeds or 0, run)
        model.step.count, model.step.slots = int(np.count_nonzero(counts)), np.flatnonzero(examples != -1).tolist()
        outputs, y = model.scored(problem.data.x[batch], problem.data.y[batch]) if len(batch) else ([], [])
        counts.append(len(y))
        losses.append(np.nan)
        if len(y):
            optimizer.param_groups[0]["lr"] = rate * next(factors)
            optimizer.zero_grad()
            loss = model.loss_of(outputs, y)
            loss.backward()
            optimizer.step()
            losses[-1] = loss.item()
        path.append(model.weights())
    return path, losses, counts


class History:
    """`path`: `(runs, steps + 1, P)` weights. `losses` and `counts`: each step's mean loss and rows scored."""

    def __init__(self, problem):
        runs = max(len(np.atleast_2d(problem.orders)), len(np.atleast_2d(problem.init)), np.size(problem.optimizer.lr))
        each = [_train_run(problem, run) for run in range(runs)]
        self.path, self.losses, self.counts = map(np.array, zip(*each, strict=True))
        self.deltas = self.path[:, -1] - self.path[:, 0]

    def mean_loss(self, start, stop):
        """The mean loss of the examples read in these steps, or NaN if there are none."""
        counts = self.counts[:, start:stop]
        with np.errstate(invalid="ignore"):
            return np.nansum(self.losses[:, start:stop] * counts, axis=1) / counts.sum(axis=1)


def evaluate(net, weights, data):
    """Each run's loss, and each run's accuracy or None."""
    models = [Model(net, row) for row in weights]
    accuracy = [model.accuracy(data.x, data.y) for model in models]
    losses = np.array([model.loss(data.x, data.y).item() for model in models])
    return losses, None if accuracy[0] is None else np.array(accuracy)


def predict(net, weights, x):
    return np.array([Model(net, row)(x).detach().numpy() for row in weights])


def gradient(net, weights, data):
    def one(model):
        return parameters_to_vector(torch.autograd.grad(model.loss(data.x, data.y), list(model.parameters()))).numpy()

    return np.array([one(Model(net, row)) for row in weights])


def hvp(net, weights, data, vectors):
    """By a second backward pass."""

    def one(model, vector):
        parameters = list(model.parameters())
        first = parameters_to_vector(torch.autograd.grad(model.loss(data.x, data.y), parameters, create_graph=True))
        second = torch.autograd.grad(first @ torch.tensor(vector), parameters, materialize_grads=True)
        return torch.cat([part.flatten() for part in second]).numpy()

    return np.array([one(Model(net, row), vector) for row, vector in zip(weights, vectors, strict=True)])


TOLERANCE = {"float64": 1e-8, "float32": 2e-4}


def assert_close(actual, expected, dtype):
    """Each run's largest error is within the type's tolerance, relative to that run's largest value."""
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    for run, (got, wanted) in enumerate(zip(np.nan_to_num(actual), np.nan_to_num(expected), strict=True)):
        error, size = np.abs(got - wanted).max(), np.abs(wanted).max()
        assert error <= TOLERANCE[dtype] * size, f"run {run} in {dtype} is off by {error:.3g} in {size:.3g}"

"""Each recipe alone and all together, with values that differ by run."""

import numpy as np

import orderengine as oe
from layered_problems import EXAMPLES, gpt, layered_problem
from orderengine import schedules

NETWORKS = {"dense": oe.MLP([5, 37, 9, 4], activation="tanh"), "transformer": gpt(dim=18, layers=1)}


def recipes(runs):
    """{name: (optimizer, keywords of train)}"""

    def each(*values):
        return np.resize(values, runs)

    weights = np.random.default_rng(3).random((runs, EXAMPLES)).round(1) * 2
    lr, clip = each(0.01, 0.02, 0.005), each(0.05, np.inf, 0.6)
    scales = {
        "lr_scale": {"*.bias": each(2, 0, 1), "*0.*": each(0, 0.5, 0)},
        "decay_scale": {"*": 3, "*bias": each(0, 1)},
    }
    everything = {"clip_norm": clip, "schedule": schedules.cosine(warmup=each(2, 0, 1), end=0.1), **scales}
    objective = {"label_smoothing": each(0.1, 0, 0.3), "example_weights": weights}
    centred = {"alpha": each(0.9, 0.5), "eps": 1e-3, "weight_decay": 0.1, "momentum": each(0.9, 0), "centered": True}
    muon = {"momentum": each(0.9, 0.5), "ns_steps": each(5, 2, 0), "adamw_eps": 1e-4, "eps": each(1e-7, 10)}
    matched = {"nesterov": False, "adjust_lr_fn": "match_rms_adamw", "adamw_lr": each(0.003, 0.001), "adamw_eps": 1e-4}
    return {
        "clip sgd": (oe.SGD(10 * lr, weight_decay=0.1, clip_norm=clip), {}),
        "clip adam": (oe.Adam(lr, eps=1e-3, weight_decay=0.1, clip_norm=clip), {}),
        "lr_scale": (oe.SGD(lr, 0.9, lr_scale=scales["lr_scale"]), {}),
        "frozen in all runs": (oe.SGD(lr, 0.9, clip_norm=clip, lr_scale={"*[01].*": 0, "*1.*bias": 1}), {}),
        "decay_scale": (oe.AdamW(lr, eps=1e-4, weight_decay=0.3, decay_scale=scales["decay_scale"]), {}),
        "constant": (oe.SGD(lr, schedule=schedules.constant(warmup=each(3, 0))), {}),
        "linear": (oe.SGD(lr, schedule=schedules.linear(warmup=1, steps=each(4, 9), end=each(0, 0.2))), {}),
        "cosine": (oe.AdamW(lr, eps=1e-4, schedule=everything["schedule"]), {}),
        "step": (oe.SGD(lr, 0.5, schedule=schedules.step(each(2, 1), each(0.5, 0.9, 0.1), warmup=1)), {}),
        "step in thirds": (oe.SGD(lr, schedule=schedules.step(gamma=0.5)), {}),
        "label_smoothing": (oe.SGD(lr), {"label_smoothing": objective["label_smoothing"]}),
        "example_weights": (oe.SGD(lr), {"example_weights": weights}),
        "rmsprop": (oe.RMSprop(lr, eps=1e-4), {}),
        "rmsprop centred": (oe.RMSprop(lr, **centred), {}),
        "muon": (oe.Muon(lr, **muon), {}),
        "muon matched": (oe.Muon(lr, ns_coefficients=(each(1.5, 2), -1.5, 0.5), **matched), {}),
        "lion": (oe.Lion(lr, (each(0.9, 0.5), 0.8), 0.1), {}),
        "all sgd": (oe.SGD(lr, 0.8, True, 0.1, **everything), objective),
        "all adamw": (oe.AdamW(lr, eps=1e-4, weight_decay=0.2, **everything), objective),
        "all rmsprop": (oe.RMSprop(lr, **centred, **everything), objective),
        "all lion": (oe.Lion(lr, weight_decay=0.2, **everything), objective),
        "all muon": (oe.Muon(lr, **muon, **everything), objective),
    }


RECIPES = list(recipes(1))


def recipe_problem(net, name, runs=3, labels="some", **shape):
    optimizer, keywords = recipes(runs)[name]
    net = NETWORKS.get(net, net) if isinstance(net, str) else net
    return layered_problem(net, optimizer, labels, runs=runs, **{"steps": 7} | shape).but(recipe=keywords)


def takes(target, problem):
    return target.takes(problem.net) and not (target.kernel == "lanes" and isinstance(problem.optimizer, oe.Muon))

"""Update rules. Each moves a tile of weights in the epilogue of the product that gave their gradient.

A rule takes the weights w, their gradient g, their moments m and v, and `Numbers`. It returns the new w, m and v. A
moment that the optimizer doesn't keep comes as zeros, and what is returned for it is dropped.
"""

from typing import NamedTuple, TypeAlias

import triton
import triton.language as tl

Tile: TypeAlias = tl.tensor


class Numbers(NamedTuple):
    """One run's settings at one step."""

    lr: tl.tensor  # times the schedule
    decay: tl.tensor
    beta1: tl.tensor  # the momentum of SGD and RMSprop
    beta2: tl.tensor  # RMSprop's alpha; 0 for SGD, like eps
    eps: tl.tensor
    correction1: tl.tensor  # 1 - beta1^t, where t counts the run's non-empty steps from 1
    correction2: tl.tensor  # 1 - beta2^t


@triton.jit
def sgd(w: Tile, g: Tile, m: Tile, v: Tile, n: Numbers) -> tuple[Tile, Tile, Tile]:
    """m = beta1 m + g + decay w;  w -= lr m"""
    m = n.beta1 * m + (g + n.decay * w)
    return w - n.lr * m, tl.where(n.beta1 != 0, m, 0.0), v


@triton.jit
def nesterov(w: Tile, g: Tile, m: Tile, v: Tile, n: Numbers) -> tuple[Tile, Tile, Tile]:
    """g += decay w;  m = beta1 m + g;  w -= lr (g + beta1 m)"""
    g += n.decay * w
    m = n.beta1 * m + g
    return w - n.lr * (g + n.beta1 * m), tl.where(n.beta1 != 0, m, 0.0), v


@triton.jit
def _adam_step(g: Tile, m: Tile, v: Tile, n: Numbers) -> tuple[Tile, Tile, Tile]:
    """m and v move towards g and g^2;  the step is lr (m / correction1) / (sqrt(v / correction2) + eps)"""
    m = n.beta1 * m + (1 - n.beta1) * g
    v = n.beta2 * v + (1 - n.beta2) * g * g
    return n.lr / n.correction1 * m / (tl.sqrt(v / n.correction2) + n.eps), m, v


@triton.jit
def adam(w: Tile, g: Tile, m: Tile, v: Tile, n: Numbers) -> tuple[Tile, Tile, Tile]:
    """w -= Adam's step on g + decay w"""
    step, m, v = _adam_step(g + n.decay * w, m, v, n)
    return w - step, m, v


@triton.jit
def adamw(w: Tile, g: Tile, m: Tile, v: Tile, n: Numbers) -> tuple[Tile, Tile, Tile]:
    """w = (1 - lr decay) w - Adam's step on g"""
    step, m, v = _adam_step(g, m, v, n)
    return w * (1 - n.lr * n.decay) - step, m, v


@triton.jit
def rmsprop(w: Tile, g: Tile, m: Tile, v: Tile, n: Numbers) -> tuple[Tile, Tile, Tile]:
    """g += decay w;  v moves towards g^2;  m = beta1 m + g / (sqrt(v) + eps);  w -= lr m"""
    g += n.decay * w
    v = n.beta2 * v + (1 - n.beta2) * g * g
    m = n.beta1 * m + g / (tl.sqrt(v) + n.eps)
    return w - n.lr * m, m, v


@triton.jit
def centred_rmsprop(w: Tile, g: Tile, m: Tile, v: Tile, a: Tile, n: Numbers) -> tuple[Tile, Tile, Tile, Tile]:
    """The same with the root of v - a^2, where the third moment a moves towards g"""
    g += n.decay * w
    v, a = n.beta2 * v + (1 - n.beta2) * g * g, n.beta2 * a + (1 - n.beta2) * g
    m = n.beta1 * m + g / (tl.sqrt(tl.maximum(v - a * a, 0.0)) + n.eps)
    return w - n.lr * m, m, v, a


@triton.jit
def lion(w: Tile, g: Tile, m: Tile, v: Tile, n: Numbers) -> tuple[Tile, Tile, Tile]:
    """w = (1 - lr decay) w - lr sign(beta1 m + (1 - beta1) g);  m moves towards g by beta2"""
    mix = n.beta1 * m + (1 - n.beta1) * g
    sign = tl.where(mix > 0, 1.0, tl.where(mix < 0, -1.0, mix))
    return w * (1 - n.lr * n.decay) - n.lr * sign, n.beta2 * m + (1 - n.beta2) * g, v


@triton.jit
def accumulate(w: Tile, g: Tile, m: Tile, v: Tile, n: Numbers) -> tuple[Tile, Tile, Tile]:
    """m += g, which is how `gradient` adds up its blocks"""
    return w, m + g, v
